"""`.tosa` files that we write, as Arm's tools and our own reader see them."""

import numpy as np
import pytest
from support import arm_sdk
from support.arm_reference import on_reference_model
from support.cases import sample
from support.interfaces import with_callers_types
from support.model_files import content_of
from support.mutations import fuzz

import tosaspv
from tosaspv import Graph, Session, TosaError, ops
from tosaspv.ir import Location
from tosaspv.ops.declaration import located_at
from tosaspv.ops.reference import evaluate
from tosaspv.support.errors import Requirement

REQUIRED = Requirement("Add", "overflow", "the sum must fit")


def saved_and_loaded(graph, folder):
    tosaspv.save(graph, folder / "a.tosa", fold=False)
    return tosaspv.load(folder / "a.tosa")


def test_every_operator_and_type_reads_back(tmp_path):
    for case in sample("positive"):
        source = tosaspv.load(case.folder / case.graph_file)
        if not any(node.op is ops.pow for node in source.nodes):
            assert content_of(saved_and_loaded(source, tmp_path)) == content_of(source), case.folder


def test_arms_tools_take_it_and_agree(tmp_path):
    rng = np.random.default_rng(0)
    x, same = ops.input("x", [1, 5, 5, 3], "i8"), ops.input("t0", [3], "f16")
    weight = ops.const(rng.integers(-7, 8, (3, 3, 3, 3)), "i4")
    y = ops.conv2d(x, weight, np.int32([1, 2, 3]), 5, pad=[1, 0, 0, 1], stride=[1, 3])
    outputs = {"y": y, "again": y, "x": x, "k": ops.const([7], "i32"), "": ops.clamp(same, -1, 0.5)}
    graph = Graph([x, same], outputs)
    inputs = [rng.integers(-128, 128, x.shape, np.int8), np.float16([-3, 0.25, 9])]
    wanted = [each.tolist() for each in evaluate(graph, inputs)]
    assert [each.tolist() for each in on_reference_model(graph, inputs, tmp_path)] == wanted
    converted = tosaspv.load(arm_sdk.convert(tmp_path / "model.tosa", tmp_path / "a.vgf"))
    assert [each.tolist() for each in evaluate(converted, inputs)] == wanted


def test_it_keeps_the_interface_the_state_and_requirements(tmp_path):
    x, total = ops.input("x", [2], "i8"), ops.input("total", [2], "i32")
    with located_at(Location(place="node 3", requirement=REQUIRED)):
        after = ops.add(total, ops.cast(x, "i32"))
    graph = with_callers_types(Graph([x, total], {"before": total, "after": after}), x="u1")
    graph = graph.with_state({"after": "total"}, {"total": np.int32([5, 6])})
    loaded = saved_and_loaded(graph, tmp_path)
    assert loaded.interface == graph.interface
    assert loaded.nodes[-1].location.requirement == REQUIRED
    with Session(loaded, "numpy") as session:
        assert [session.run([np.uint8([1, 2])])["before"].tolist() for _ in "ab"] == [
            [5, 6],
            [6, 8],
        ]


def test_what_it_cannot_hold_is_refused(tmp_path):
    x = ops.input("x", [2**14, 2**15], "i32")
    large = Graph([x], ops.add(x, np.broadcast_to(np.int32(3), x.shape)))
    with pytest.raises(TosaError, match=r"a \.tosa holds up to"):
        tosaspv.save(large, tmp_path / "a.tosa", fold=False, target=tosaspv.Target(level="none"))
    with pytest.raises(TosaError, match="without bindings"):
        tosaspv.save(large, tmp_path / "a.tosa", bindings={"x": (1, 1)})
    assert not list(tmp_path.iterdir())


def test_a_damaged_one_gives_a_graph_or_a_refusal(tmp_path):
    x = ops.input("x", [2], "i8")
    graph = with_callers_types(Graph([x], {"y": ops.bitwise_not(x)}), x="u1", y="u1")
    graph = graph.with_state({"y": "x"})
    tosaspv.save(graph, tmp_path / "a.tosa")
    assert fuzz(tosaspv.load, tmp_path / "b.tosa", (tmp_path / "a.tosa").read_bytes(), 500) < 500
