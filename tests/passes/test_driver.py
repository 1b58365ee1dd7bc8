import numpy as np
import pytest
from support.folding import assert_folds, assert_stays, graph_of, ramp, tensor

from tosaspv import ops
from tosaspv.ir import (
    Constant,
    DType,
    Graph,
    GraphError,
    InputError,
    Location,
    Node,
    Origin,
    TensorType,
    Value,
)
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import located_at, operator
from tosaspv.ops.target import Target
from tosaspv.passes import FoldLog, driver, rule
from tosaspv.passes.folding import fold

x = tensor("f32", 2, 3)
HERE = Location("model.mlir", 7, 3)


@operator(None)
def mystery(input: Value) -> TensorType:
    return input.type


def names(graph):
    return [node.op.name for node in graph.nodes]


def test_interface_names_and_locations_are_kept():
    unused = tensor("i8", 1, name="unused")
    bounds = {
        "min_val": 1.0,
        "max_val": 9.0,
        "nan_mode": ops.clamp(x, 0, 1).producer.attributes["nan_mode"],
    }
    last = Node(ops.clamp, [ops.clamp(x, 0, 6)], bounds, [x.type], HERE, ["relu"]).output
    origin = Origin(notes=("a note",))
    folded = fold(Graph([unused, x], {"b": last, "a": ops.identity(x), "c": last}, "net", origin))
    assert (folded.inputs, list(folded.outputs)) == ((unused, x), ["b", "a", "c"])
    assert (folded.name, folded.origin, x.name) == ("net", origin, "x")
    (node,) = folded.nodes
    assert (node.location, node.output.name) == (HERE, "relu")


def test_the_given_graph_is_untouched():
    graph = graph_of(ops.abs(ops.reshape(ops.identity(x), [6])))
    text = str(graph)
    assert str(fold(graph)) != text == str(graph)


def test_a_rule_fires_once_the_other_user_has_died():
    turned = ops.transpose(x, [1, 0])
    graph = graph_of([ops.transpose(ops.abs(turned), [1, 0]), ops.transpose(turned, [1, 0])])
    assert names(fold(graph)) == ["ABS"]


def test_own_rule_goes_first_and_its_nodes_are_folded():
    @rule(ops.sub)
    def subtract_by_adding(node):
        left, right = node.inputs
        return ops.add(left, ops.negate(right))

    assert_folds("subtract_by_adding", ops.sub(x, 2), ops.add(x, -2), rules=[subtract_by_adding])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda node: ops.reshape(x, [6]), r"must return f32\[2, 3\] or None"),
        (lambda node: True, "must return"),
        (lambda node: ops.abs(node.output), "used the result that it replaces"),
        (lambda node: ops.add(*node.inputs[::-1]), "never settle"),
    ],
)
def test_a_faulty_rule_is_named(function, message):
    with pytest.raises(InputError, match=message) as error:
        fold(graph_of(ops.add(x, 2)), rules=[rule(ops.add)(function)])
    assert "<lambda>" in str(error.value)


def test_a_rule_must_be_declared():
    with pytest.raises(InputError, match="@rule"):
        fold(graph_of(x), rules=[lambda node: None])
    with pytest.raises(InputError, match="@rule"):
        rule(lambda node: None)


@pytest.mark.parametrize(
    "detour",
    [
        lambda v: ops.cast(ops.cast(v, "bf16"), "f32"),
        lambda v: ops.reshape(ops.reshape(v, [1, 2, 3]), [2, 3]),
    ],
    ids=["extension", "rank"],
)
def test_a_rewrite_needs_nothing_new_unless_the_target_has_it(detour):
    graph, log = graph_of(ops.exp(x)), FoldLog()
    rules = [rule(ops.exp)(lambda node: detour(node.inputs[0]))]
    assert fold(graph, rules=rules, log=log) is graph
    assert [(each.applied, each.operator) for each in log.decisions] == [(False, "EXP")]
    assert fold(graph, rules=rules, target=Target("FP", "", max_rank=2)) is graph
    assert "EXP" not in names(fold(graph, rules=rules, target=Target()))


def test_only_a_target_holds_a_rewrite_to_its_profiles():
    result = ops.slice(ops.cast(tensor("i8", 4), "f32"), [1], [2])
    assert names(fold(graph_of(result))) == ["SLICE", "CAST"]
    assert_stays(result, target=Target("PRO-FP"))


def test_padding_stays_within_the_level():
    padded = ops.pad(tensor("f32", 1, 1, 1, 1), [0, 0, 9000, 0, 0, 0, 0, 0])
    result = ops.conv2d(padded, ramp("f32", 1, 1, 1, 1))
    assert_stays(result)
    assert names(fold(graph_of(result), target=Target(level="none"))) == ["CONV2D"]


def test_long_concat_merges_as_far_as_the_level_allows():
    last = x
    for _ in range(100):
        last = ops.concat([last, x], 0)
    folded = fold(graph_of(last))
    assert [len(node.inputs) for node in folded.nodes] == [64, 38]


def test_what_is_not_tosa_is_refused_with_its_reason():
    @rule(mystery)
    def solve(node, context):
        context.explain("it is too deep")

    with located_at(HERE):
        graph = graph_of(mystery(x))
    log = FoldLog()
    with pytest.raises(GraphError, match=r"model.mlir:7:3: MYSTERY: .* it is too deep"):
        fold(graph, rules=[solve], log=log)
    assert list(map(str, log.decisions)) == [
        "model.mlir:7:3: MYSTERY: solve declined: it is too deep"
    ]


def test_lowering_may_need_anything_that_the_target_has():
    rules = [rule(mystery)(lambda node: ops.cast(ops.cast(node.inputs[0], "bf16"), "f32"))]
    graph = graph_of(mystery(x))
    assert names(fold(graph, rules=rules)) == ["CAST", "CAST"]
    with pytest.raises(GraphError, match=r"MYSTERY.*EXT-BF16"):
        fold(graph, rules=rules, target=Target(extensions=""))


def test_single_round_converts_and_says_so():
    def rounded(value, shift):
        return ops.rescale(value, 2**30, shift, rounding_mode="DOUBLE_ROUND", out_type="i8")

    graph = graph_of(rounded(tensor("i32", 4), 40))
    assert check(fold(graph)).requirements.extensions == ("EXT-DOUBLEROUND",)
    folded = fold(graph, single_round=True, target=Target(extensions=""))
    assert check(folded).requirements.extensions == ()
    assert "results may change" in folded.origin.notes[0]
    assert not fold(graph_of(rounded(tensor("i32", 4), 31)), single_round=True).origin.notes


def test_reloading_folds_with_the_same_options():
    def load(shapes):
        source = tensor("f32", *shapes[0])
        graph = Graph([source], ops.pow(ops.abs(source), 3))
        return ResizableGraph(graph, [(-1, 2)], load)

    assert names(fold(load([(1, 2)]), exact=True).resized([(4, 2)])) == ["ABS", "POW"]


def test_a_deep_chain_takes_few_rewrites():
    last = x
    for _ in range(500):
        last = ops.sigmoid(ops.reshape(ops.transpose(last, [1, 0]), [2, 3]))
    graph, log = graph_of(last), FoldLog()
    folded = fold(graph, log=log)
    assert log.fired.total() < 3 * len(graph.nodes)
    assert fold(folded) is folded


def test_broken_constant_data_is_an_error():
    with located_at(HERE):
        quotient = ops.intdiv(ramp("i32", 2), ops.sub(ramp("i32", 2), 2))
    with pytest.raises(GraphError, match=r"model.mlir:7:3: INTDIV"):
        fold(graph_of(quotient))


def test_constants_without_data_are_left_alone():
    first, second = (Constant(TensorType(DType.FP32, (2, 3)), None) for _ in range(2))
    folded = fold(graph_of(ops.add(ops.abs(first), ops.abs(second))))
    assert (names(folded), folded.constants) == (["ABS", "ABS", "ADD"], (first, second))


def test_growth_is_capped():
    log = FoldLog()
    assert names(fold(graph_of(ops.tile(ramp("f32", 4), [10**5])), log=log)) == ["TILE"]
    assert "would grow" in log.decisions[0].reason
    huge = ops.const(np.broadcast_to(np.float32(2), (2**14, 2**14)))
    assert_stays(ops.exp(huge))


def test_growth_is_capped_over_the_whole_graph(monkeypatch):
    monkeypatch.setattr(driver, "MAX_CONSTANT_GROWTH_BYTES", 2**18)
    folded = fold(graph_of([ops.tile(ops.const([start]), [2**13]) for start in range(20)]))
    assert 0 < len(folded.nodes) < 20
    assert sum(constant.type.nbytes for constant in folded.constants) < 1.1 * 2**18


def test_weights_stay_views():
    weights = ramp("f32", 64, 64)
    (folded,) = fold(graph_of(ops.transpose(ops.reshape(weights, [32, 128]), [1, 0]))).constants
    assert np.shares_memory(folded.data, weights.known)


def test_large_constants_are_shared_only_if_equal():
    data = np.zeros((3, 1000), np.float32)
    data[1, 500] = data[2, 500] = -0.0
    wide = tensor("f32", 1000)
    folded = fold(graph_of([ops.maximum(wide, ops.const(row)) for row in (*data, data[0])]))
    first, second, third, fourth = folded.outputs.values()
    assert first is fourth is not second is third


def test_attributes_of_either_zero_differ():
    assert_stays([ops.clamp(x, 0.0, 1), ops.clamp(x, -0.0, 1)])


@pytest.mark.parametrize(
    "typo", [lambda: ops.reduce_sum(x, axes=0), ops.add, lambda: ops.maximum(x, x, "ignored")]
)
def test_a_wrong_call_in_a_rule_raises(typo):
    with pytest.raises(InputError, match=r"rule <lambda> called \w+ wrongly"):
        fold(graph_of(ops.exp(x)), rules=[rule(ops.exp)(lambda node: typo())])


def test_a_rule_that_only_makes_what_is_illegal_is_told(caplog):
    fold(graph_of(ops.exp(x)), rules=[rule(ops.exp)(lambda node: ops.reduce_sum(x, 5))])
    assert "never fired" in caplog.text and "axis" in caplog.text


def test_checking_names_the_rule_that_changes_a_result():
    @rule(ops.negate)
    def sound(node):
        inner = node.inputs[0].producer
        return inner.inputs[0] if inner and inner.op is ops.negate else None

    @rule(ops.clamp, changes_rounding=True)
    def unsound(node):
        return ops.maximum(node.inputs[0], node.attributes["min_val"])

    graph = graph_of(ops.clamp(ops.negate(ops.negate(x)), 0, 6))
    assert names(fold(graph, rules=[sound], check=True)) == ["CLAMP"]
    with pytest.raises(GraphError, match="rule unsound changed a result: 6 became"):
        fold(graph, rules=[sound, unsound], check=True)


def test_checking_allows_rounding_only_where_a_rule_declares_it():
    def inverse(node):
        return ops.exp(ops.negate(x))

    graph = graph_of(ops.reciprocal(ops.exp(x)))
    fold(graph, rules=[rule(ops.reciprocal, changes_rounding=True)(inverse)], check=True)
    with pytest.raises(GraphError, match="mark it changes_rounding"):
        fold(graph, rules=[rule(ops.reciprocal)(inverse)], check=True)
