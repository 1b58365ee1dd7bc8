"""Every tiling of every kind of product, forced on whatever device there is."""

import numpy as np
import pytest

from tosaspv import ops
from tosaspv.lowering import lower
from tosaspv.lowering.lowering import lower_with
from tosaspv.lowering.plan import DeviceProfile
from tosaspv.lowering.strategies import Problem, candidate_tilings, choose_tiling


def quantized_convolution(draft):
    x, weight = draft.input((2, 9, 8, 8), "i8"), draft.const((72, 3, 3, 8), "i8")
    y = ops.conv2d(x, weight, draft.const((72,), "i32"), -7, pad=(1, 1, 1, 0), stride=(1, 2))
    multipliers = draft.random.integers(2**29, 2**30, 72)
    return ops.clamp(ops.rescale(y, multipliers, [40] * 72, out_type="i8"), -100)


def ragged_convolution(draft):
    x, weight = draft.input((1, 7, 6, 3), "i8"), draft.input((5, 2, 3, 3), "i8")
    y = ops.conv2d(x, weight, draft.input((1,), "i32"), 5, pad=(2, 0, 1, 1), dilation=(2, 1))
    return ops.rescale(y, 2**30, 39, out_type="i8")


def transposed_int4(draft):
    x, weight = draft.input((1, 4, 3, 6), "i8"), draft.const((4, 3, 2, 6), "i4")
    return ops.transpose_conv2d(x, weight, input_zp=3, out_pad=(-1, 1, 0, 2), stride=(2, 3))


def wide_volume(draft):
    x, weight = draft.input((1, 3, 4, 4, 5), "i16"), draft.const((6, 2, 2, 2, 5), "i8")
    return ops.conv3d(x, weight, draft.const((6,), "i48"), weight_zp=-9, pad=(1, 0, 0, 1, 1, 1))


def half_matmul_with_an_infinity(draft):
    a = draft.data((3, 70, 37), "f16")
    a[0, 0, -1] = np.inf
    return ops.matmul(draft.given(a), draft.input((3, 37, 66), "f16"))


def long_matmul(draft):
    return ops.matmul(draft.input((1, 2, 20_003), "i8"), draft.input((1, 20_003, 3), "i8"), 3, -4)


PRODUCTS = [
    quantized_convolution,
    ragged_convolution,
    transposed_int4,
    wide_volume,
    half_matmul_with_an_infinity,
    long_matmul,
]


@pytest.mark.parametrize("name", ["row lanes", "column lanes", "registers", "shared memory"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_each_tiling(draft, device, product, name):
    def forced(graph, profile):
        def choose(_node, problem):
            return [t for t in candidate_tilings(problem, profile) if t.name == name][-1]

        return lower_with(graph, profile, choose)

    output = product(draft)
    takes_bytes = product in PRODUCTS[:3]
    for dot in {False, takes_bytes}:
        plan = draft.check(output, device.masked(fast_dot_product=dot), forced)
        [kernel] = [d.name for d in plan.dispatches if d.name.startswith("product")]
        assert name in kernel
        assert ("dot product" in kernel) == dot
        assert ("splits" in kernel) == (product is long_matmul)


@pytest.mark.parametrize(
    ("is_cpu", "rows", "columns", "name"),
    [
        (True, 3136, 64, "row lanes"),
        (True, 1, 1000, "column lanes"),
        (False, 1, 1000, "column lanes"),
        (False, 3136, 64, "shared memory"),
        (False, 3136, 8, "registers"),
    ],
)
def test_the_choice_follows_the_shape_and_the_device(is_cpu, rows, columns, name):
    problem = Problem(1, rows, columns, 576, 4, fits_dot_product=False, is_wide=False)
    tiling = choose_tiling(problem, DeviceProfile(is_cpu=is_cpu))
    assert tiling.name == name
    assert tiling.row_lanes * tiling.column_lanes <= DeviceProfile().max_workgroup_size


def test_the_tuner_keeps_the_fastest_and_remembers_it(draft, device, tmp_path):
    output, timed = ragged_convolution(draft), []

    def measure(plan):
        timed.append(plan)
        return 1 if any("shared memory" in d.name for d in plan.dispatches) else 2

    def tuned(graph, profile):
        return lower(graph, profile, cache=tmp_path, measure=measure)

    first = draft.check(output, device, tuned)
    assert any("shared memory" in dispatch.name for dispatch in first.dispatches)
    timed.clear()
    assert tuned(draft.graph(output), device.profile).dispatches == first.dispatches
    assert not timed


@pytest.mark.parametrize(
    ("dtype", "kernel", "stride", "out_pad"),
    [
        ("f32", (4, 2), (2, 2), (-1, 3, 2, -1)),
        ("f32", (3, 3), (2, 2), (0, 1, -2, 0)),
        ("i8", (3, 5), (2, 3), (2, -2, -4, 4)),
        ("i16", (2, 3), (2, 1), (0, 0, 1, 1)),
    ],
)
def test_transposed_convolutions(draft, device, dtype, kernel, stride, out_pad):
    x = draft.input((2, 4, 5, 3), dtype)
    weight = draft.const((2, *kernel, 3), "f32" if dtype == "f32" else "i8")
    zero_points = (6 if dtype == "i8" else 0), (0 if dtype == "f32" else -5)
    draft.check(ops.transpose_conv2d(x, weight, [1, -2], *zero_points, out_pad, stride), device)


@pytest.mark.parametrize(
    ("dtype", "shape", "kernel", "copies"),
    [("i8", (1, 32, 32, 16), 3, 1), ("f32", (1, 64, 64, 4), 3, 1), ("i8", (2, 7, 6, 3), 5, 2)],
)
def test_windows(draft, any_device, dtype, shape, kernel, copies):
    x, zero_point = draft.input(shape, dtype), 9 if dtype == "i8" else 0
    weight = draft.const((kernel, kernel, shape[3], copies), dtype)
    geometry = {"pad": (kernel // 2,) * 4}
    results = [
        ops.depthwise_conv2d(x, weight, 1, zero_point, -zero_point, **geometry),
        ops.max_pool2d(x, (kernel, kernel), **geometry),
    ]
    if dtype == "i8":
        results.append(ops.avg_pool2d(x, 9, -2, kernel=(kernel, kernel), **geometry))
    draft.check(results, any_device)


def test_many_tiny_matrices_are_multiplied_where_they_lie(draft, any_device):
    product = ops.matmul(draft.input((500, 3, 4), "i8"), draft.input((500, 4, 2), "i8"), 5, -6)
    assert draft.check(product, any_device).dispatches[-1].name.startswith("rows")


@pytest.mark.parametrize(("shape", "axis"), [((5, 200), 1), ((3, 67, 2), 1), ((6, 90), 0)])
def test_reductions(draft, any_device, shape, axis):
    data = draft.data(shape, "f32")
    data.flat[7] = np.nan
    x, narrow = draft.given(data), draft.input(shape, "i8")
    results = [
        ops.sub(x, ops.reduce_sum(x, axis)),
        ops.argmax(x, axis, nan_mode="IGNORE"),
        ops.reduce_min(narrow, axis),
        ops.reduce_all(ops.greater(x, -3), axis),
    ]
    draft.check(results, any_device)
