"""Random graphs as cases, and the shrinking of those that fail."""

import numpy as np
import pytest

from tosaspv import Graph, Target, load, ops
from tosaspv.cli import main
from tosaspv.conformance.graphs.as_cases import write_sample
from tosaspv.conformance.graphs.intervals import exactly
from tosaspv.conformance.graphs.random_samples import Sample
from tosaspv.ops.checker import check
from tosaspv.ops.reference import evaluate

# Workers are new processes, so this is how they come to have a backend that fuses wrongly.
FAULTY_FUSION = """
import os
from tosaspv.ops import reference

def evaluate(graph, arrays, sound=reference.evaluate):
    pairs = {{(x.producer.op.name, n.op.name) for n in graph.nodes for x in n.inputs if x.producer}}
    results = sound(graph, arrays)
    return {fault} if ("ABS", "CLZ") in pairs else results

reference.evaluate = evaluate
"""


def conformance(*words):
    return main(["conformance", "--backend", "numpy", "-j", "1", *map(str, words)])


def test_graphs_fit_their_target_and_depend_on_the_seed_alone(tmp_path):
    words = ["--generate", "--graphs", "--profiles", "int", "--extensions", "none", "--max-rank", 4]
    assert conformance(tmp_path / "a", *words, "--count", 12) == 0
    assert conformance(tmp_path / "b", *words, "--count", 2) == 0
    modules = sorted(tmp_path.glob("a/graphs/*/test.spv"))
    assert len({module.read_bytes() for module in modules}) == 12
    for graph in map(load, modules):
        assert len(graph.nodes) > 1 and not check(graph, Target("int", "none", max_rank=4)).faults
    again = sorted(tmp_path.glob("b/graphs/*/test.spv"))
    assert [each.read_bytes() for each in again] == [each.read_bytes() for each in modules[:2]]


def test_a_float_is_judged_by_its_interval(tmp_path, capsys):
    words = ["--generate", "--graphs", "--profiles", "fp", "--count", 8]
    assert conformance(tmp_path / "a", *words) == 0
    floats = [file for file in tmp_path.glob("a/*/*/ref_0.npy") if np.load(file).dtype.kind == "f"]
    for file in floats:
        np.save(file, np.nan_to_num(np.load(file.with_name("bounds_ref_0.npy")), posinf=0) + 1)
    assert conformance(tmp_path / "a", "--no-shrink", "--failures", tmp_path / "f") == 1
    assert f" and {len(floats)} failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("fault", "words"), [("[~each for each in results]", "wrong"), ("os.abort()", "crashed")]
)
def test_a_failing_graph_is_shrunk_to_what_fails(tmp_path, monkeypatch, capsys, fault, words):
    x = ops.input("x", [5], "i32")
    fused = ops.clz(ops.abs(ops.sub(ops.bitwise_not(x), 3)))
    graph = Graph([x], [ops.add(ops.reverse(fused, 0), x), ops.negate(x)])
    inputs = [np.int32([1, -7, 300, 0, 9])]
    write_sample(Sample(graph, inputs, [*map(exactly, evaluate(graph, inputs))]), tmp_path / "g/a")
    (tmp_path / "sitecustomize.py").write_text(FAULTY_FUSION.format(fault=fault))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert conformance(tmp_path / "g", "--failures", tmp_path / "g/failures") == 1
    assert words in capsys.readouterr().out.partition("shrunk to")[2]
    shrunk = load(tmp_path / "g/failures/a/shrunk/test.spv")
    assert [node.op.name for node in shrunk.nodes] == ["ABS", "CLZ"]
    monkeypatch.delenv("PYTHONPATH")
    assert conformance(tmp_path / "g", "--failures", tmp_path / "g/failures") == 0
    assert "1 passed and 0 failed" in capsys.readouterr().out
