"""The variants of a program hold each weight once, whichever of them decides its layout."""

import gc

import numpy as np
import pytest
from support.kernels import Draft

from tosaspv import Graph, ops
from tosaspv.codegen import Planner, contents
from tosaspv.codegen.contents import Catalog
from tosaspv.codegen.strategies.sums import column_sums
from tosaspv.ops.declaration import Operator
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.plan import Kind, Program
from tosaspv.spirv import Op, read_instructions

ORDERS = pytest.mark.parametrize("order", [(1, 128), (128, 1)], ids=str)


def layer(rows, dtype, taps=1, channels=256, columns=256, *, draft=None, is_quantized=False):
    """Its weights are equal each time, and in new memory, as a reader gives them."""
    draft, shape = draft or Draft(), (columns, taps, taps, channels)
    weight = Draft(1).const(shape, "i8" if is_quantized else dtype)
    if is_quantized:
        weight = ops.mul(ops.cast(weight, "f32"), 0.5)
    x = draft.input((1, rows + taps - 1, taps, channels), dtype)
    if dtype == "i8":
        return draft.graph(ops.conv2d(x, weight, input_zp=-3))
    return draft.graph(ops.conv2d(x, weight, acc_type=dtype))


def constant_bytes(*plans):
    return sum(sum(each.buffer_sizes.values()) for each in Program(None, plans).constants)


FORMS = {
    "f32": {"dtype": "f32"},
    "f16": {"dtype": "f16", "channels": 250, "columns": 200},
    "i8": {"dtype": "i8"},
    "3 by 3": {"dtype": "f32", "taps": 3},
    "dequantized": {"dtype": "f32", "is_quantized": True},
    "one column": {"dtype": "f32", "channels": 9001, "columns": 1},
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("form", FORMS)
@ORDERS
def test_one_row_and_many_hold_one_copy(family, form, order):
    planner = Planner(FAMILIES[family])
    first, second = (planner.plan(layer(rows, **FORMS[form])) for rows in order)
    assert constant_bytes(first, second) <= 1.01 * constant_bytes(first)
    assert len(Program(None, (first, second)).constants[-1].preparations) <= len(first.preparations)


@pytest.mark.parametrize("family", ["cpu", "mali", "nvidia"])
@pytest.mark.parametrize("order", [(1, 40), (40, 1)], ids=str)
@pytest.mark.parametrize("form", [("f32", 1, 70, 72), ("i8", 3, 20, 36), ("f16", 2, 3, 8)], ids=str)
def test_a_tile_reads_the_layout_of_another(device, family, order, form):
    device = device.as_family(family)
    planner, plans = Planner(device.profile), []
    for rows in order:
        draft = Draft()
        outputs = [*layer(rows, *form, draft=draft).outputs.values()]
        plans.append(draft.check(outputs, device, lambda graph, _: planner.plan(graph)))
    assert plans[0].dispatches[-1].name != plans[1].dispatches[-1].name


def loads_of_single_words(code):
    instructions = [*read_instructions(code)]
    storage_buffer = 12
    words = {each.operands[0] for each in instructions if each.opcode == Op.TypeInt}
    pointers = {
        each.operands[0]
        for each in instructions
        if each.opcode == Op.TypePointer and each.operands[1] == storage_buffer
        if each.operands[2] in words
    }
    return sum(
        each.opcode == Op.AccessChain and each.operands[0] in pointers for each in instructions
    )


@pytest.mark.parametrize("family", ["mali", "adreno", "radeon", "nvidia", "apple"])
@pytest.mark.parametrize("dtype", ["f32", "f16", "i8", "dequantized"])
@ORDERS
def test_another_tiles_layout_is_read_in_vectors(family, dtype, order):
    def single_words(plan):
        [product] = [each for each in plan.dispatches if each.multiply_adds]
        return loads_of_single_words(product.code)

    def graph_for(rows):
        if dtype != "dequantized":
            return layer(rows, dtype)
        draft = Draft()
        weight = ops.mul(ops.cast(draft.const((1, 512, 512), "i8"), "f32"), 0.5)
        return draft.graph(ops.matmul(draft.input((1, rows, 512), "f32"), weight))

    planner = Planner(FAMILIES[family])
    _, shared = (planner.plan(graph_for(rows)) for rows in order)
    assert single_words(shared) <= single_words(Planner(FAMILIES[family]).plan(graph_for(order[1])))


def test_a_new_shape_neither_hashes_nor_packs_a_weight(monkeypatch):
    planner = Planner(FAMILIES["cpu"])
    first = planner.plan(layer(64, "i8"))
    compute, computed = Operator.compute, []
    monkeypatch.setattr(Operator, "compute", lambda *a: computed.append(a[0]) or compute(*a))
    monkeypatch.setattr(contents, "digest_of", None)
    assert planner.plan(layer(2, "i8")).constants == first.constants
    assert computed == []
    Planner(FAMILIES["cpu"]).plan(layer(2, "i8"))
    assert {ops.transpose, column_sums} <= {*computed}


def test_weights_that_differ_only_in_the_middle_are_kept_apart(device):
    planner, plans = Planner(device.profile), []
    for middle in (0, 1, 2, 1):
        draft, weight = Draft(), np.ones((1, 80, 80), np.float32)
        weight[0, 40, 40] = middle
        y = ops.matmul(draft.given(np.ones((1, 5, 80), np.float32)), weight)
        plans.append(draft.check(y, device, lambda graph, _: planner.plan(graph)))
    assert len(Program(None, plans).constants) == 3


def test_a_program_forgets_what_no_plan_holds():
    def with_table(length):
        x = ops.input("x", (length,), "f32")
        return Graph([x], ops.add(x, np.arange(length, dtype=np.float32)))

    catalog = Catalog()
    planner = Planner(FAMILIES["generic"], catalog=catalog)
    kept = planner.plan(with_table(5000))
    entries = len(catalog.entries)
    for length in range(5001, 5005):
        planner.plan(with_table(length))
    gc.collect()
    assert len(catalog.entries) == entries
    assert planner.plan(with_table(5000)).constants == kept.constants


def test_programs_for_lesser_devices_share_the_weights():
    best, catalog = FAMILIES["nvidia"], Catalog()
    ladder = [best, best.as_family("mali"), FAMILIES["generic"]]
    planners = [Planner(device, catalog=catalog) for device in ladder]
    plans = [planner.plan(layer(128, "i8")) for planner in planners]
    assert len({plan.needs.features for plan in plans}) == 3
    assert constant_bytes(*plans) <= 1.05 * constant_bytes(plans[0])


def test_each_region_has_its_kind():
    x, old = (ops.input(name, (64, 100), "f32") for name in ("x", "old"))
    odds = ops.exp(ops.add(x, np.arange(6400, dtype=np.float32).reshape(x.shape)))
    outputs = {"y": ops.add(odds, ops.reverse(odds, 0)), "x": x, "new": ops.add(old, x)}
    plan = Planner(FAMILIES["mali"], state={"new": "old"}).plan(Graph([x, old], outputs))
    assert {each.region.kind for step in plan.dispatches for each in step.arguments} == {*Kind}
    assert [port.region.kind for port in plan.outputs] == [Kind.OUTPUT, Kind.INPUT]


@pytest.mark.parametrize("family", ["cpu", "nvidia"])
def test_a_tied_embedding_stays_one_constant(family):
    def graph_for(tokens):
        draft = Draft()
        table = draft.const((1, 1000, 64), "f32")
        rows = ops.gather(table, draft.given(np.zeros((1, tokens), np.int32)))
        return draft.graph(ops.matmul(rows, ops.transpose(table, (0, 2, 1))))

    program = Planner(FAMILIES[family]).program([*map(graph_for, (1, 128, 2))])
    assert constant_bytes(*program.variants) == 1000 * 64 * 4
