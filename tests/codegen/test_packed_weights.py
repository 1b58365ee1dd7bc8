"""Narrow weights stay narrow on the device, and give the results of their expanded form."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support.kernels import Draft, run_plan
from support.onnx_models import Model, assert_close, floats, graph_of, integers, runtime_results

from tosaspv import Target, fold, ops
from tosaspv.codegen import Planner, lower
from tosaspv.codegen.contents import Catalog
from tosaspv.codegen.expand import narrow_weights
from tosaspv.ops.reference import evaluate
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.plan import Program

COLUMNS, DEPTH = 328, 512


def few_bits(rows, bits=4, block=32, depth=DEPTH, zeros=None, dtype=np.float32):
    model, rng, blocks = Model(), np.random.default_rng(0), -(-depth // block)
    weights = integers(rng, np.uint8, COLUMNS, blocks, block * bits // 8)
    scales = floats(rng, COLUMNS, blocks).astype(dtype) / 8
    zero_points = {
        None: None,
        "packed": integers(rng, np.uint8, COLUMNS, -(-blocks * bits // 8)),
        "real": rng.uniform(6, 9, scales.shape).astype(dtype),
    }[zeros]
    x = model.input(floats(rng, rows, depth).astype(dtype))
    sizes = {"K": depth, "N": COLUMNS, "bits": bits, "block_size": block}
    product = model.contributed("MatMulNBits", x, weights, scales, zero_points, **sizes)
    return model, model.Add(product, floats(rng, COLUMNS).astype(dtype))


def blocked(rows, depth=DEPTH, element=np.int8):
    model, rng = Model(), np.random.default_rng(0)
    shape = (-(-depth // 64), COLUMNS)
    weights, zeros = (integers(rng, element, *each) for each in ((depth, COLUMNS), shape))
    reals = model.DequantizeLinear(weights, floats(rng, *shape), zeros, axis=0, block_size=64)
    return model, model.MatMul(model.input(floats(rng, rows, depth)), reals)


def nibbles(rows, depth=DEPTH, element=TensorProto.INT4):
    model, rng = Model(), np.random.default_rng(0)
    bytes = rng.bytes(depth * COLUMNS // 2)
    model.initializers.append(helper.make_tensor("w", element, (depth, COLUMNS), bytes, raw=True))
    reals = model.DequantizeLinear("w", floats(rng, depth // 32, COLUMNS), axis=0, block_size=32)
    return model, model.MatMul(model.input(floats(rng, rows, depth)), reals)


def tied(rows):
    model, rng = Model(), np.random.default_rng(0)
    table = model.name_of(integers(rng, np.uint8, COLUMNS, DEPTH // 32, 16))
    scales = model.name_of(floats(rng, COLUMNS, DEPTH // 32))
    tokens, blocks = model.input(rng.integers(0, COLUMNS, (1, rows))), {"bits": 4, "block_size": 32}
    by_row = model.Reshape(table, np.int64([COLUMNS, -1]))
    x = model.contributed("GatherBlockQuantized", by_row, tokens, scales, **blocks)
    return model, model.contributed("MatMulNBits", x, table, scales, K=DEPTH, N=COLUMNS, **blocks)


def halves(rows, is_widened):
    model, rng = Model(), np.random.default_rng(0)
    weights, x = floats(rng, DEPTH, COLUMNS).astype(np.float16), floats(rng, rows, DEPTH)
    if is_widened:
        return model, model.MatMul(model.input(x), model.Cast(weights, to=1))
    return model, model.MatMul(model.input(x.astype(np.float16)), weights)


MODELS = {
    "4 bits": few_bits,
    "2 bits": lambda rows: few_bits(rows, bits=2),
    "8 bits with zero points": lambda rows: few_bits(rows, bits=8, block=128, zeros="packed"),
    "a short last block": lambda rows: few_bits(rows, block=16, depth=523, zeros="packed"),
    "real zero points": lambda rows: few_bits(rows, zeros="real"),
    "4 bits in f16": lambda rows: few_bits(rows, zeros="packed", dtype=np.float16),
    "DequantizeLinear": blocked,
    "unsigned, with a short last block": lambda rows: blocked(rows, 500, np.uint8),
    "int4": nibbles,
    "uint4": lambda rows: nibbles(rows, element=TensorProto.UINT4),
    "a tied embedding": tied,
    "widened f16": lambda rows: halves(rows, is_widened=True),
    "f16": lambda rows: halves(rows, is_widened=False),
}


def held_bytes(*plans):
    """All but the inputs and the outputs. The last plan is the one whose working memory counts."""
    constants = sum(sum(each.buffer_sizes.values()) for each in Program(None, plans).constants)
    return constants + sum(plans[-1].scratch_sizes)


@pytest.mark.parametrize("name", MODELS)
def test_one_row_and_many_take_little_more_than_the_file(name):
    protos = [model.proto(y) for model, y in map(MODELS[name], (5, 1))]
    graphs = [fold(graph_of(proto)) for proto in protos]
    for family in FAMILIES if name == "4 bits" else ("cpu", "generic"):
        plans = Planner(FAMILIES[family]).program(graphs).variants
        assert held_bytes(*plans) < 1.3 * protos[0].ByteSize(), family


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("family", "rows"), [("cpu", 11), ("mali", 1), ("nvidia", 9)])
def test_the_results_are_onnx_runtimes(device, name, family, rows):
    model, y = MODELS[name](rows)
    proto, stand_in = model.proto(y), device.masked(profile=device.profile.as_family(family))
    graph = fold(graph_of(proto))
    inputs = [model.feeds[x.name].astype(x.dtype.numpy) for x in graph.inputs]
    [result] = run_plan(lower(graph, stand_in.profile), stand_in, inputs)
    assert_close(result, *runtime_results(proto, model.feeds))


@pytest.mark.parametrize("make", [few_bits, nibbles])
def test_the_graph_holds_no_more_than_the_file(make):
    model, y = make(1, depth=2048)
    graph = fold(graph_of(proto := model.proto(y)))
    assert sum(constant.type.nbytes for constant in graph.constants) < proto.ByteSize()


def test_a_target_without_shifts_of_bytes_gets_the_weights_unpacked():
    model, y = few_bits(2)
    graph = fold(graph_of(proto := model.proto(y)), target=Target("PRO-FP"))
    assert_close(*evaluate(graph, [*model.feeds.values()]), *runtime_results(proto, model.feeds))


def test_families_share_the_words_and_a_new_shape_packs_nothing(monkeypatch):
    graphs = [fold(graph_of(model.proto(y))) for model, y in map(few_bits, (1, 40))]
    catalog = Catalog()
    planners = [Planner(FAMILIES[name], catalog=catalog) for name in ("cpu", "mali", "apple")]
    first = planners[0].plan(graphs[0])
    monkeypatch.setattr(narrow_weights, "pack_codes", None)
    others = [planner.plan(graphs[1]) for planner in planners]
    assert held_bytes(*others, first) < 1.1 * held_bytes(first)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("low", "high"), [(0, 3), (-8, 7), (0, 16), (-128, 127)])
def test_rows_of_a_table_are_exact(any_device, dtype, low, high):
    draft, rng = Draft(), np.random.default_rng(0)
    codes = ops.const(rng.integers(low, high, (37, 3, 24), np.int8, endpoint=True))
    zeros = ops.const(rng.integers(low, high, (37, 3, 1), np.int8, endpoint=True))
    scales = ops.const(
        rng.standard_normal((37, 3, 1)) * 2.0 ** rng.integers(-20, 5, (37, 1, 1)), dtype
    )
    table = ops.mul(scales, ops.sub(ops.cast(codes, dtype), ops.cast(zeros, dtype)))
    rows = ops.gather(ops.reshape(table, (1, 37, 72)), draft.given(np.int32([range(37)])))
    assert not draft.check(rows, any_device).preparations


@pytest.mark.parametrize("element", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_other_narrow_floats(device, element):
    draft = Draft()
    weights = ops.cast(draft.data((70, 1, 1, 45), "f32").astype(element), "f32")
    assert not draft.check(
        ops.conv2d(draft.input((1, 2, 3, 45), "f32"), weights), device
    ).preparations


def test_a_weight_with_two_users_is_held_once(device):
    draft = Draft()
    weights = ops.mul(ops.cast(draft.const((1, 256, 256), "i8"), "f32"), 0.5)
    results = [ops.matmul(draft.input((1, rows, 256), "f32"), weights) for rows in (2, 2, 7)]
    assert held_bytes(draft.check(results, device)) < 1.1 * 256 * 256


def test_weights_that_would_not_shrink_are_prepared(device):
    draft = Draft()
    codes = ops.const(np.arange(40 * 24, dtype=np.int16).reshape(1, 40, 24))
    each = ops.mul(
        ops.cast(draft.const((1, 40, 24), "i8"), "f32"), np.float32(codes.known / 1024 + 1 / 3)
    )
    x = draft.input((1, 2, 40), "f32")
    results = [ops.matmul(x, weights) for weights in (each, ops.mul(ops.cast(codes, "f32"), 0.5))]
    plan, found = draft.run(results, device)
    assert len(plan.preparations) == 2
    for result, expected in zip(
        found, evaluate(draft.graph(results), [*draft.arrays.values()]), strict=True
    ):
        assert_close(result, expected)
