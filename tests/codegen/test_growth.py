"""A plan's memory, code and work grow no faster than the job."""

import numpy as np
import pytest

from tosaspv import ops
from tosaspv.codegen import lower
from tosaspv.program.device_profile import FAMILIES

EITHER = pytest.mark.parametrize("family", ["cpu", "mali", "nvidia"])


def planned(draft, output, family):
    return lower(draft.graph(output), FAMILIES[family])


@EITHER
@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("form", ["plain", "transposed", "dequantized"])
def test_a_weight_is_packed_once_however_often_it_is_used(draft, family, rows, form):
    y, weight = draft.input((1, rows, 512), "f32"), draft.const((1, 512, 512), "f32")
    if form == "dequantized":
        weight = ops.mul(ops.cast(draft.const((1, 512, 512), "i8"), "f32"), 0.01)
    for _ in range(20):
        y = ops.matmul(y, ops.transpose(weight, (0, 2, 1)) if form == "transposed" else weight)
    assert sum(planned(draft, y, family).buffer_sizes) < 3.5 * weight.type.nbytes


@EITHER
@pytest.mark.parametrize("tokens", [1, 40])
def test_a_tied_embedding_is_on_the_device_once(draft, family, tokens):
    table = draft.const((1, 1000, 64), "f32")
    rows = ops.gather(table, draft.given(np.zeros((1, tokens), np.int32)))
    plan = planned(draft, ops.matmul(rows, ops.transpose(table, (0, 2, 1))), family)
    assert sum(data.nbytes for _, data in plan.uploads) == table.type.nbytes
    assert not plan.preparations


def test_a_chain_of_shuffles_makes_code_in_proportion(draft, device):
    y = draft.input((6, 35, 22), "i32")
    for step in range(24):
        shape = [(10, 21, 22), (14, 33, 10), (6, 35, 22), (55, 4, 21)][step % 4]
        y = ops.transpose(ops.reshape(y, shape), [(2, 0, 1), (1, 0, 2), (0, 2, 1)][step % 3])
    assert sum(len(dispatch.code) for dispatch in draft.check(y, device).dispatches) < 2**16


@pytest.mark.parametrize("kernel", [7, 40, 48])
def test_a_transposed_convolution_multiplies_none_of_its_gaps(draft, device, kernel):
    x, weight = draft.input((1, 1, 10, 6), "f32"), draft.const((1, 1, kernel, 6), "f32")
    plan = draft.check(ops.transpose_conv2d(x, weight, stride=(1, 16)), device)
    assert sum(dispatch.work for dispatch in plan.dispatches) < 2 * 10 * 6 * kernel + 2000


def test_an_infinity_reaches_only_its_own_results(draft, device):
    image = draft.data((1, 3, 3, 2), "f32")
    image[0, 1, 1, 0] = np.inf
    weight = np.ones((1, 3, 3, 2), np.float32)
    draft.check(ops.transpose_conv2d(draft.given(image), weight, stride=(2, 2)), device)


@EITHER
def test_one_long_sum_is_not_padded_to_a_tile(draft, family):
    x, weight = draft.input((1, 1, 100_000), "f32"), draft.const((1, 100_000, 1), "f32")
    assert sum(planned(draft, ops.matmul(x, weight), family).buffer_sizes) < 2.1 * x.type.nbytes


def test_kernels_that_differ_in_an_offset_or_a_scalar_share_their_code(draft, any_device):
    x, state = draft.input((1, 12, 8), "f32"), draft.input((1, 1, 8), "f32")
    weight, outputs = draft.const((1, 8, 8), "f32"), []
    for step in range(12):
        given = ops.mul(ops.slice(x, (0, step, 0), (1, 1, 8)), step - 5)
        state = ops.clamp(ops.add(ops.matmul(state, weight), given), -step - 1, 4)
        outputs.append(state)
    plan = draft.check(outputs, any_device)
    assert len({dispatch.code for dispatch in plan.dispatches}) == 1


def test_layers_that_differ_in_their_zero_points_share_their_code(draft, device):
    y = draft.input((1, 4, 4, 8), "i8")
    for step in range(1, 5):
        y = ops.conv2d(y, draft.const((8, 3, 3, 8), "i8"), input_zp=-step, pad=(1, 1, 1, 1))
        y = ops.rescale(y, 2**30 + step, 37 + step, output_zp=step, out_type="i8")
    assert len({dispatch.code for dispatch in draft.check(y, device).dispatches}) == 1


def test_work_is_bounded_in_each_dispatch_and_submission(draft, any_device):
    y = draft.input((1, 48, 48, 16), "i8")
    for _ in range(2):
        y = ops.conv2d(y, draft.const((16, 3, 3, 16), "i8"), input_zp=3, pad=(1, 1, 1, 1))
        y = ops.rescale(y, 2**30, 40, out_type="i8")
    most = 2**21
    plan = draft.check(y, any_device.masked(max_submission_work=most))
    assert sum(dispatch.multiply_adds for dispatch in plan.dispatches) == 2 * 48 * 48 * 16 * 144
    starts = [number for number, each in enumerate(plan.dispatches) if each.starts_submission]
    assert len(starts) >= 4
    work = np.add.reduceat([dispatch.work for dispatch in plan.dispatches], [0, *starts])
    assert work.max() <= most


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_steps_that_write_into_one_concat_share_their_code(draft, device, axis, dtype):
    steps, weight = [draft.input((1, 3, 8), dtype)], ops.const(np.eye(8)[None, ::-1], dtype)
    for _ in range(24):
        steps.append(ops.add(ops.matmul(steps[-1], weight), 1))
    plan = draft.check(ops.concat(steps[1:], axis), device)
    assert len(plan.dispatches) == 24
    assert len({dispatch.code for dispatch in plan.dispatches}) <= 3
