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
    assert not any(dispatch.name.startswith("product") for dispatch in plan.dispatches)
