"""Simplified index arithmetic must equal Python's, as computed by the device."""

import random

import numpy as np
import pytest

from tosaspv.codegen.shader import Bool, Index, Shader, ravel, unravel
from tosaspv.ir import DType, TensorType
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Argument, Dispatch, Kind, Plan, Port, Region
from tosaspv.runtime.vulkan.compute import ComputeExecutor

GROUPS, LANES, EXPRESSIONS = 12, 10, 150


def random_step(choose, known):
    (a, x), (b, y) = choose(known), choose(known)
    n, c = choose([2, 3, 4, 4, 6, 8, 12]), choose(range(-9, 10))
    return choose(
        [
            lambda: (a * n + c, x * n + c),
            lambda: (a * n + b, x * n + y),
            lambda: (c - a, c - x),
            lambda: (a // n, x // n),
            lambda: (a % n, x % n),
            lambda: (a // n * n + a % n, x),
            lambda: (a.clamped(n), np.clip(x, 0, n - 1)),
        ]
    )()


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(device, seed):
    choose, shader = random.Random(seed).choice, Shader(device.profile)
    group, lane = shader.launch(GROUPS, LANES)
    known = list(zip((group, lane), np.indices((GROUPS, LANES)), strict=True))
    words, expected = [], []
    for _ in range(EXPRESSIONS):
        index, values = random_step(choose, known)
        assert index.low <= values.min() <= values.max() <= index.high
        known.append((index, values))
        size = choose([4, 7, 8, 24])
        inside, safe = index.within(size), index.confined(size)
        assert 0 <= safe.low <= safe.high < size
        inside = inside.to_int() if isinstance(inside, Bool) else shader.integer(inside)
        words += [index.value, inside, inside * safe.value]
        is_inside = (values >= 0) & (values < size)
        expected += [values, is_inside, is_inside * values]
    results = shader.buffers.open(0, is_written=True, by_address=False)
    results.store((group * LANES + lane) * len(words), words)

    type = TensorType(DType.INT32, (GROUPS, LANES, len(words)))
    region = Region(0, 0, type.nbytes, Kind.OUTPUT)
    dispatch = Dispatch(
        shader.finish(), (Argument(region, True),), shader.workgroups, False, "", ()
    )
    plan = Plan((), (Port(type, region),), (dispatch,))
    with ComputeExecutor(plan, device) as executor:
        np.testing.assert_array_equal(executor.run([])[0], np.stack(expected, axis=-1))


def test_a_reshape_cancels_against_the_next():
    shader = Shader(DeviceProfile())
    offset, _ = shader.launch(3 * 5 * 7, 1)
    assert ravel(shader, unravel(offset, (3, 5, 7)), (3, 5, 7)) == offset


def test_neighbours_share_their_divisions_and_checks():
    shader = Shader(DeviceProfile())
    word, _ = shader.launch(100, 1)
    first, last = (unravel(word * 4 + step, (50, 8)) for step in (0, 3))
    assert first[0] == last[0]
    assert (last[1] - first[1]) == Index(shader, 3)
    assert first[1].within(4).id == last[1].within(4).id
