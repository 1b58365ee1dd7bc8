import graphlib
import pickle
import random

import numpy as np
import pytest
from support.interfaces import with_callers_types

from tosaspv import ops
from tosaspv.ir import UNKNOWN, Constant, Fault, Graph, GraphError, Location, Node
from tosaspv.ir.mapping import copied, map_graph
from tosaspv.ir.resizable import ResizableGraph

X = ops.input("x", (2,), "f32")


def test_nodes_are_those_needed_each_after_its_operands():
    rng, values = random.Random(0), [X]
    for _ in range(200):
        values.append(ops.add(rng.choice(values), rng.choice(values)))
    nodes = Graph([X], values[-1]).nodes
    operands = {node: {value.producer for value in node.inputs} - {None} for node in nodes}
    assert set(graphlib.TopologicalSorter(operands).static_order()) == set(nodes)
    assert all(operands[node] <= set(nodes[:position]) for position, node in enumerate(nodes))
    assert set().union(*operands.values()) == set(nodes[:-1])


def test_a_long_chain_needs_no_recursion():
    value = X
    for _ in range(20_000):
        value = Node(ops.abs, [value], {}, [X.type]).output
    assert len(Graph([X], value).nodes) == 20_000


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ([], ops.abs(X)),
        ([X], []),
        ([X, ops.input("x", (1,), "i8")], X),
        ([ops.const(1)], X),
        ([X], {"y": np.zeros(2)}),
    ],
)
def test_a_wrong_interface_is_refused(inputs, outputs):
    with pytest.raises(GraphError, match=r"\[interface\]"):
        Graph(inputs, outputs)


def test_a_constant_cannot_be_written_through():
    constant = Constant(X.type, np.zeros(2, np.float32))
    with pytest.raises(ValueError, match="read-only"):
        constant.data[0] = 1


def test_a_graph_prints_a_line_a_node_and_quotes_odd_names():
    odd = ops.input("a, b\n", (2,), "f32")
    graph = Graph([odd], {"y": ops.reshape(ops.add(odd, [1, 2]), [1, 2])})
    assert str(graph).splitlines() == [
        'graph main(%"a, b\\n": f32[2]):',
        '  %0: f32[2] = ADD(%"a, b\\n", f32[2]{1.0, 2.0})',
        "  %1: f32[1, 2] = RESHAPE(%0, [1, 2])",
        "  return y=%1",
    ]


def test_a_refusal_keeps_its_faults_between_processes():
    fault = Fault("axis", "too great", "ARGMAX", Location("m.mlir", 3, 7))
    error = pickle.loads(pickle.dumps(GraphError(fault, fault)))
    assert error.faults == (fault, fault)
    assert str(error) == "m.mlir:3:7: ARGMAX: too great [axis] (and 1 more)"


def test_other_outputs_do_not_inherit_the_way_back_to_the_source():
    x = ops.input("x", (1,), "f32")
    graph = Graph(x, ops.exp(x)).with_notes("kept")
    derived = ResizableGraph(graph, [(UNKNOWN,)], lambda shapes: graph).with_outputs([ops.log(x)])
    assert (type(derived), derived.origin.notes) == (Graph, ("kept",))


def test_mapping_converts_each_node_and_keeps_the_interface():
    x = ops.input("x", (2,), "i32")
    graph = with_callers_types(Graph(x, {"y": ops.abs(ops.negate(x)), "z": x}), y="int64")

    def without_abs(node, operands):
        return operands if node.op is ops.abs else copied(node, operands)

    other = ops.input("x", (2,), "i32")
    mapped = map_graph(graph, without_abs, {x: other})
    assert str(mapped) == str(Graph(other, {"y": ops.negate(other), "z": other}))
    assert (mapped.inputs, mapped.interface) == ((other,), graph.interface)


def test_an_interface_must_name_the_tensors():
    x = ops.input("x", (2,), "i32")
    with pytest.raises(GraphError, match="must name the graph's inputs and outputs"):
        Graph(x, {"y": x}).with_interface(Graph(x, {"z": x}).interface)


@pytest.mark.parametrize(
    "build", [lambda x: Graph(x, {1: x}), lambda x: Graph(x, x, 5), lambda x: Graph(x, None)]
)
def test_an_interface_of_the_wrong_python_types_is_refused(build):
    with pytest.raises(GraphError, match="interface"):
        build(ops.input("x", (1,), "f32"))
