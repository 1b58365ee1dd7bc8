"""Layers whose shapes take a path of their own."""

import numpy as np
import pytest

from tosaspv import ops


@pytest.mark.parametrize("dtype", ["f32", "i8"])
@pytest.mark.parametrize("kernel", [(3, 3), (1, 11), (11, 1)])
def test_blocks_of_pixels_may_overhang_an_odd_image(draft, any_device, kernel, dtype):
    x = draft.input((2, 29, 27, 19), dtype)
    plan = draft.check(ops.depthwise_conv2d(x, draft.const((*kernel, 19, 1), dtype)), any_device)
    assert plan.dispatches[0].name in ("window (2x2x1)", "window (1x4x1)", "window (4x1x1)")


@pytest.mark.parametrize("nan_mode", ["PROPAGATE", "IGNORE"])
def test_a_wide_max_pool_goes_one_axis_at_a_time(draft, any_device, nan_mode):
    image = draft.data((1, 12, 13, 4), "f32")
    image[0, :6, :6, 0] = np.nan
    y = ops.max_pool2d(draft.given(image), (5, 7), pad=(2, 1, 3, 0), nan_mode=nan_mode)
    assert len(draft.check(y, any_device).dispatches) == 2


@pytest.mark.parametrize(("dtype", "zero_points"), [("f32", ()), ("f16", ()), ("i8", (3, -128))])
def test_one_token_attends_to_a_cache_without_packing_it(draft, any_device, dtype, zero_points):
    query, keys = draft.input((3, 1, 20), dtype), draft.input((3, 70, 20), dtype)
    scores = ops.matmul(query, ops.transpose(keys, (0, 2, 1)), *zero_points)
    plan = draft.check(scores, any_device)
    assert len(plan.dispatches) == 1 or dtype != "f32"
    assert sum(plan.buffer_sizes) < 2 * keys.type.nbytes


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
