"""On a CPU, lanes move their words at shared addresses. Sizes here leave some of them spare."""

import numpy as np
import pytest

from tosaspv import ops
from tosaspv.spirv import Op, read_instructions


def broadcasts(dispatch):
    return sum(each[0] == Op.GroupNonUniformBroadcast for each in read_instructions(dispatch.code))


@pytest.mark.parametrize("dtype", ["f32", "i8"])
@pytest.mark.parametrize("channels", [3, 12, 32])
def test_lanes_that_move_words_together_give_what_others_do(draft, device, dtype, channels):
    x = draft.input((1, 7, 9, channels), dtype)
    results = [
        ops.conv2d(x, draft.const((12, 3, 3, channels), dtype), pad=(1, 1, 0, 2)),
        ops.depthwise_conv2d(x, draft.const((3, 3, channels, 1), dtype), pad=(1, 1, 1, 1)),
    ]
    together = draft.check(results, device)
    apart = draft.check(results, device.masked(has_lanes_in_order=False))
    assert all(map(broadcasts, together.dispatches)) == device.profile.has_lanes_in_order
    assert not any(map(broadcasts, apart.dispatches))


def test_each_lane_looks_up_its_own_row(draft, device):
    rows = draft.given(np.random.default_rng(0).integers(0, 50, (1, 16), np.int32))
    draft.check(ops.gather(draft.const((1, 50, 3), "f32"), rows), device)
