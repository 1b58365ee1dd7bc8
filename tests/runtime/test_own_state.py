"""The state that a graph itself declares."""

import numpy as np
import pytest

import tosaspv
from tosaspv import ops
from tosaspv.ir import Quantization


def counter(first=(100, 200)):
    x, total = ops.input("x", (2,), "i32"), ops.input("total", (2,), "i32")
    graph = tosaspv.Graph([x, total], {"before": total, "after": ops.add(total, x)})
    return graph.with_state({"after": "total"}, {"total": np.int32(first)})


def befores(session, runs=3):
    return [session.run(np.int32([1, 2]))["before"].tolist() for _ in range(runs)]


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_a_session_starts_at_the_first_values_and_resets_to_them(backend):
    with tosaspv.Session(counter(), backend) as session:
        assert befores(session) == [[100, 200], [101, 202], [102, 204]]
        session.reset_state()
        assert befores(session, 1) == [[100, 200]]


def test_an_empty_mapping_makes_the_state_ordinary():
    with tosaspv.Session(counter(), "numpy", state={}) as session:
        assert session.run([np.int32([1, 2]), np.int32([5, 5])])["after"].tolist() == [6, 7]


def test_given_pairs_add_to_those_of_the_graph():
    with tosaspv.Session(counter(), "numpy", state={"before": "x"}) as session:
        session.run()
        session.run()
        assert session.read_state()["total"].tolist() == [200, 400]


def test_a_first_value_may_be_a_list(tmp_path):
    tosaspv.save(counter().with_state({"after": "total"}, {"total": [3, 4]}), tmp_path / "m.spv")
    with tosaspv.Session(tosaspv.load(tmp_path / "m.spv"), "numpy") as session:
        assert befores(session, 2) == [[3, 4], [4, 6]]


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ({"totals": [1, 2]}, "'totals' is given a first value"),
        ({"x": [1, 2]}, "'x' is given a first value"),
        ({"total": [1.5, 2]}, "cannot hold its first value 1.5"),
        ({"total": [1, 2**31]}, "cannot hold its first value 2147483648"),
    ],
)
def test_a_first_value_is_never_dropped_or_changed(first, message):
    with pytest.raises(tosaspv.GraphError, match=message):
        counter().with_state({"after": "total"}, first)


def test_a_state_that_does_not_fit_is_refused():
    with pytest.raises(tosaspv.GraphError, match=r"first value has the shape \[3\]"):
        counter(first=(1, 2, 3))
    with pytest.raises(tosaspv.GraphError, match="the graph lacks it"):
        counter().with_state({"later": "total"})
    with pytest.raises(tosaspv.GraphError, match="takes dictionaries"):
        counter().with_state([("after", "total")])


@pytest.mark.parametrize("suffix", [".spv", ".vgf"])
@pytest.mark.parametrize("first", [None, np.full(70_000, 7), np.arange(70_000)], ids=type)
def test_files_keep_the_state(tmp_path, suffix, first):
    h = ops.input("h", (70_000,), "i32")
    graph = tosaspv.Graph([h], {"y": ops.negate(h), "next": ops.add(h, h)})
    graph = graph.with_state({"next": "h"}, {"h": first})
    tosaspv.save(graph, tmp_path / f"m{suffix}")
    assert tosaspv.load(tmp_path / f"m{suffix}").interface == graph.interface


def test_legalizing_keeps_the_state():
    h = ops.input("h", (2,), "i8")
    next = ops.cast(ops.add(ops.cast(h, "i32"), 1), "i8")
    deep = ops.reverse(ops.reshape(h, (1, 1, 1, 1, 2)), axis=4)
    graph = tosaspv.Graph([h], {"y": ops.reshape(deep, (2,)), "next": next})
    graph = graph.with_state({"next": "h"}, {"h": np.int8([1, 5])})
    with tosaspv.Session(graph, "numpy", target=tosaspv.Target.named("plain-int")) as session:
        assert [session.run()["y"].tolist() for _ in range(2)] == [[5, 1], [6, 2]]


@pytest.mark.parametrize("to", ["int8", "f16"])
def test_quantizing_takes_a_stream_and_keeps_the_state(to):
    x, h = (ops.input(name, (1, 8), "f32") for name in "xh")
    next = ops.add(ops.mul(h, 0.5), x)
    graph = tosaspv.Graph([x, h], {"y": ops.add(next, h), "next": next})
    graph = graph.with_state({"next": "h"}, {"h": np.float32([range(-4, 4)])})
    stream = np.random.default_rng(0).uniform(-2, 2, (40, 1, 8)).astype(np.float32)
    floats = tosaspv.Session(graph, "numpy")
    narrow = tosaspv.Session(tosaspv.quantize(graph, stream, to=to), "numpy", real_values=True)
    for sample in stream[:4]:
        np.testing.assert_allclose(narrow.run(sample)["y"], floats.run(sample)["y"], atol=0.2)


def test_ends_of_different_scales_are_refused():
    graph = counter().with_state({})
    records = [
        each._replace(quantization=Quantization(1, n))
        for n, each in enumerate(graph.interface.tensors)
    ]
    with pytest.raises(tosaspv.GraphError, match="'after' has another sign or scale"):
        graph.with_interface(graph.interface.with_tensors(records)).with_state({"after": "total"})


@pytest.mark.parametrize("to", ["int8", "f16"])
def test_quantizing_keeps_the_pairs_that_it_is_given(to):
    x, h = (ops.input(name, (1, 8), "f32") for name in "xh")
    graph = tosaspv.Graph([x, h], {"y": ops.negate(h), "next": ops.add(ops.mul(h, 0.5), x)})
    stream = np.random.default_rng(0).uniform(-2, 2, (40, 1, 8)).astype(np.float32)
    quantized = tosaspv.quantize(graph, stream, to=to, state={"next": "h"})
    assert quantized.interface.state == {"next": "h"}


def test_a_resized_graph_starts_at_what_the_first_array_held_when_it_was_given(tmp_path):
    (tmp_path / "m.mlir").write_text("""
        func.func @main(%x: tensor<?xi32>, %h: tensor<1xi32>) -> (tensor<?xi32>, tensor<1xi32>) {
          %y = tosa.add %x, %h : (tensor<?xi32>, tensor<1xi32>) -> tensor<?xi32>
          return %y, %h : tensor<?xi32>, tensor<1xi32>
        }""")
    graph, first = tosaspv.load(tmp_path / "m.mlir"), np.int32([7])
    (_, h), (y, next) = graph.interface.names
    graph = graph.with_state({next: h}, {h: first})
    first[0] = 99
    assert tosaspv.Session(graph, "numpy").run(np.int32([1, 2]))[y].tolist() == [8, 9]
