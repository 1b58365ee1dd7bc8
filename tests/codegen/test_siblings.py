"""Products that share their input, and a depthwise convolution with the product after it."""

import numpy as np
import pytest

from tosaspv import fold, ops
from tosaspv.codegen import lower
from tosaspv.decompose.nn.convolution import convolve
from tosaspv.ops.windows import Window
from tosaspv.program.device_profile import FAMILIES


@pytest.fixture(params=["cpu", "mali", "nvidia"])
def family(request, device):
    return device.masked(profile=device.profile.as_family(request.param))


def products(plan):
    return [each for each in plan.dispatches if each.multiply_adds]


def as_heads(x):
    return ops.transpose(ops.reshape(x, (1, 5, x.shape[-1] // 4, 4)), (0, 2, 1, 3))


def test_projections_of_one_input_are_one_product(draft, family):
    x = draft.input((1, 5, 24), "f32")
    heads = []
    for width, bias in [(8, draft.const((1, 1, 8), "f32")), (20, 2), (12, -1)]:
        heads.append(as_heads(ops.add(bias, ops.matmul(x, draft.const((1, 24, width), "f32")))))
    [merged] = products(draft.check(heads, family))
    assert merged.multiply_adds == 5 * 24 * 40


@pytest.mark.parametrize(("zero_points", "count"), [((3, 3), 1), ((3, 4), 2)])
def test_only_followers_that_are_alike_are_merged(draft, family, zero_points, count):
    x, heads = draft.input((1, 5, 1, 8), "i8"), []
    for zero_point in zero_points:
        sums = ops.conv2d(x, draft.const((16, 1, 1, 8), "i8"), draft.const((16,), "i32"), -7)
        heads.append(as_heads(ops.rescale(sums, 2**30, 39, output_zp=zero_point, out_type="i8")))
    assert len(products(draft.check(heads, family))) == count


def separable(draft, dtype, stride=1):
    x = draft.input((1, 12, 10, 24), dtype)
    taps = draft.const((3, 3, 24, 1), dtype)
    sums = ops.depthwise_conv2d(x, taps, 1, pad=(1, 2 - stride) * 2, stride=(stride, stride))
    if dtype == "i8":
        middle = ops.rescale(sums, 2**30, 38, out_type="i8")
    else:  # As in a hard swish, it is used twice.
        middle = ops.mul(sums, ops.clamp(sums, 0, 1))
    return middle, ops.conv2d(middle, draft.const((28, 1, 1, 24), dtype), 2)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_a_depthwise_convolution_runs_in_the_next_ones_kernel(draft, device, dtype, stride):
    middle, y = separable(draft, dtype, stride)
    [kernel] = draft.check(y, device.as_family("mali")).dispatches
    assert kernel.multiply_adds == middle.type.size * (9 + 28)


def test_a_depthwise_result_that_is_needed_elsewhere_is_stored(draft):
    middle, y = separable(draft, "f32")
    plan = lower(draft.graph([y, ops.reduce_max(middle, 1)]), FAMILIES["mali"])
    assert not np.any(["separable" in each.name for each in plan.dispatches])


@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_a_frameworks_groups_are_one_product(draft, family, dtype):
    x, weight = draft.input((2, 8, 8, 48), dtype), draft.const((24, 3, 3, 4), dtype)
    bias = draft.const((24,), "f32" if dtype == "f32" else "i32")
    window = Window.of((3, 3), (2, 2), None, [(1, 1), (1, 1)])
    y = convolve(x, weight, bias, window, 12, 0 if dtype == "f32" else 7)
    [y] = fold(draft.graph(y)).outputs.values()
    [product] = products(draft.check(y, family))
    assert product.multiply_adds == y.type.size * 36


def test_groups_out_of_order_stay_apart(draft, device):
    x = draft.input((1, 3, 3, 12), "f32")
    parts = [ops.slice(x, (0, 0, 0, first), (1, 3, 3, 4)) for first in (0, 8, 4)]
    y = ops.concat([ops.conv2d(part, draft.const((4, 1, 1, 4), "f32")) for part in parts], 3)
    assert len(products(draft.check(y, device))) == 3
