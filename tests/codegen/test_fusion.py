"""What shares a kernel, and that sharing changes no result."""

import numpy as np
import pytest

from tosaspv import Session, ops
from tosaspv.codegen import lower
from tosaspv.conformance.graphs.random_samples import random_case
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.program.device_profile import DeviceProfile


def kernels(draft, outputs, max_bindings=16):
    plan = lower(draft.graph(outputs), DeviceProfile(max_bindings=max_bindings))
    return [" ".join(dispatch.operators) for dispatch in plan.dispatches]


def test_a_residual_block_ends_in_its_convolution(draft):
    x = draft.input((1, 8, 8, 16), "i8")
    y = ops.conv2d(x, draft.const((16, 1, 1, 16), "i8"))
    y = ops.rescale(ops.add(y, ops.cast(x, "i32")), 2**30, 38, out_type="i8")
    assert kernels(draft, ops.clamp(y, 0)) == ["CONV2D CAST ADD RESCALE CLAMP"]


def test_of_two_convolutions_the_one_left_out_stores_its_narrowest_result(draft):
    x = draft.input((1, 8, 8, 16), "i8")
    sums = [ops.conv2d(x, draft.const((16, 1, 1, 16), "i8")) for _ in range(2)]
    narrow = [ops.rescale(each, 2**30, 38, out_type="i8") for each in sums]
    total = ops.add(*(ops.cast(each, "i32") for each in narrow))
    assert kernels(draft, total) == ["CONV2D RESCALE", "CAST CONV2D RESCALE CAST ADD"]


def test_softmax_and_layer_norm_are_one_kernel_each(draft):
    x = draft.input((64, 100), "f32")
    odds = ops.exp(ops.sub(x, ops.reduce_max(x, 1)))
    assert len(kernels(draft, ops.mul(odds, ops.reciprocal(ops.reduce_sum(odds, 1))))) == 1
    centred = ops.sub(x, ops.mul(ops.reduce_sum(x, 1), 0.01))
    variance = ops.mul(ops.reduce_sum(ops.mul(centred, centred), 1), 0.01)
    assert len(kernels(draft, ops.mul(centred, ops.rsqrt(ops.add(variance, 1e-5))))) == 1


def test_layout_operators_become_index_arithmetic(draft, any_device):
    x, y = draft.input((4, 6, 10), "i8"), draft.input((9, 3), "i8")
    x = ops.slice(ops.reshape(ops.transpose(x, (2, 0, 1)), (24, 10)), (3, 1), (7, 8))
    x = ops.concat([ops.pad(ops.reverse(x, 1), (1, 1, 0, 2), 5), y], 1)
    assert len(draft.check(x, any_device).dispatches) == 1


def test_fused_casts_still_round(draft, device):
    x = draft.given(np.int32([2**24 + 1, -1118800518, 2**31 - 1, 7]))
    draft.check(ops.cast(ops.cast(x, "f32"), "i32"), device)


def test_a_reshape_alone_costs_no_kernel(draft):
    assert kernels(draft, ops.reshape(draft.input((4, 6), "f32"), (24,))) == []


def test_work_is_not_repeated_for_a_broadcast_or_for_two_users(draft):
    x, scale = draft.input((8, 64, 64), "f32"), ops.exp(draft.input((1, 1, 64), "f32"))
    assert kernels(draft, ops.mul(x, scale)) == ["EXP", "MUL"]
    shared = ops.exp(x)
    assert kernels(draft, ops.add(shared, ops.reverse(shared, 1))) == ["EXP", "REVERSE ADD"]


def test_kernels_fit_the_bindings_of_the_device(draft, device):
    parts = [draft.input((2, 3), "i32") for _ in range(11)]
    total = parts[0]
    for part in parts[1:]:
        total = ops.add(total, ops.add(part, draft.const((2, 3), "i32")))
    plan = draft.check([total, ops.concat(parts, 1)], device.masked(max_bindings=4))
    assert max(len(dispatch.arguments) for dispatch in plan.dispatches) == 4


def test_what_depends_on_no_input_runs_once(draft, any_device):
    weight = ops.mul(ops.cast(draft.const((8, 3, 3, 4), "i8"), "f32"), 0.5)
    y = ops.conv2d(draft.input((1, 6, 6, 4), "f32"), weight)
    plan = draft.check([y, ops.reduce_max(draft.const((5, 3), "i8"), 1)], any_device)
    assert [dispatch.operators for dispatch in plan.dispatches] == [("CONV2D",)]
    assert plan.preparations[0].operators == ("CAST", "MUL", "CONV2D")


def test_a_long_chain_is_cut_up_and_shares_its_code(draft):
    x = draft.input((16,), "f32")
    for _ in range(3000):
        x = ops.abs(x)
    plan = lower(draft.graph(x), DeviceProfile())
    assert sum(len(dispatch.operators) for dispatch in plan.dispatches) == 3000
    assert len({dispatch.code for dispatch in plan.dispatches}) <= 2
    assert sum(plan.buffer_sizes) <= 4 * 256


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_random_graphs(any_device, seed):
    case = random_case(seed)
    with Session(case.graph, "compute", fold=False, device=any_device) as session:
        assert case.mismatch(session.run(case.inputs).values()) is None


def test_a_reduction_stores_its_narrowest_result_for_a_product_to_add(draft):
    x, parts = draft.input((1, 8, 8, 16), "i8"), draft.input((2, 8, 8, 16), "i32")
    narrow = ops.rescale(ops.reduce_sum(parts, 0), 2**30, 38, out_type="i8")
    total = ops.add(ops.cast(narrow, "i32"), ops.conv2d(x, draft.const((16, 1, 1, 16), "i8")))
    assert kernels(draft, total) == ["REDUCE_SUM RESCALE", "CAST CONV2D ADD"]


@pytest.mark.parametrize("function", [arithmetic.divide, arithmetic.power])
def test_exact_arithmetic_is_one_kernel(draft, function):
    """Half grown, the group reads more values than there are bindings."""
    x, y = (draft.input((64, 100), "f32") for _ in range(2))
    graph = with_exact_arithmetic(draft.graph(function(x, y)))
    assert len(graph.nodes) > 64
    assert len(lower(graph, DeviceProfile(max_bindings=8)).dispatches) == 1


def test_a_table_of_two_gathers_fuses_with_a_product_and_a_reduction(draft, any_device):
    """Plain PRO-INT has no interpolating TABLE, so a quantized GELU or softmax looks like this."""

    def interpolated(x):
        flat = ops.reshape(ops.bitwise_and(x, 0x7FFF), (1, x.type.size))
        entry = ops.arithmetic_right_shift(flat, 7, round=False)
        tables = (np.arange(256, dtype=np.int32).reshape(1, 256, 1) ** n % 251 for n in (2, 3))
        slope, base = (ops.reshape(ops.gather(table, entry), flat.shape) for table in tables)
        return ops.reshape(ops.add(ops.mul(slope, flat), base), x.shape)

    x = draft.input((1, 8, 8, 32), "i8")
    y = interpolated(ops.conv2d(x, draft.const((32, 1, 1, 32), "i8")))
    outputs = ops.sub(y, interpolated(ops.reduce_sum(y, 3)))
    assert len(kernels(draft, outputs)) == 2
    graph, inputs = draft.graph(outputs), [np.arange(2048).astype(np.int8).reshape(x.shape)]
    [expected] = Session(graph, "numpy").run(inputs).values()
    with Session(graph, "compute", device=any_device) as session:
        np.testing.assert_array_equal(*session.run(inputs).values(), expected)
