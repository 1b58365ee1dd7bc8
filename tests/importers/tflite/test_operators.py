"""Generated models of one operator give what LiteRT's reference kernels do.

TFLITE_SEEDS=100 in the environment draws more of each.
"""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from support.tflite_cases import CASES, Draw
from support.tflite_models import litert_results

import tosaspv
from tosaspv.importers.tflite import read_tflite
from tosaspv.importers.tflite.calls import TRANSLATIONS
from tosaspv.ops.checker import require_valid

SEEDS = int(os.environ.get("TFLITE_SEEDS", 4))


def check(draw, **session):
    data = bytes(draw)
    graph = read_tflite(memoryview(data), "model.tflite")
    require_valid(graph, tosaspv.Target())
    with tosaspv.Session(graph, **session) as running:
        found = running.run(draw.arrays).values()
    for ours, theirs in zip(found, litert_results(data, draw.arrays, draw.kernels), strict=True):
        if theirs.dtype.kind == "c":
            theirs = np.stack([theirs.real, theirs.imag], -1)
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs, strict=True)
        else:
            bound = draw.tolerance * np.abs(theirs).max()
            np.testing.assert_allclose(ours, theirs, 0, bound, strict=True)
    return graph


@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_an_operator_agrees_with_litert(name, dtype):
    for seed in range(SEEDS):
        print("seed", seed)
        graph = check(Draw(name, dtype, seed), backend="numpy")
        ends = (*graph.inputs, *graph.outputs.values())
        if not any(value.dtype.is_float for value in ends):
            assert not any(node.output.dtype.is_float for node in graph.nodes)


def test_every_operator_is_generated():
    tested_elsewhere = {"DENSIFY", "IF", "WHILE", "STABLEHLO_COMPOSITE"}
    tested_elsewhere |= {"TFLite_Detection_PostProcess"}
    tested_elsewhere |= {"VAR_HANDLE", "CALL_ONCE", "READ_VARIABLE", "ASSIGN_VARIABLE"}
    assert {name for name, _ in CASES} == TRANSLATIONS.keys() - tested_elsewhere


def test_the_manual_lists_the_operators():
    tool = runpy.run_path(Path(__file__).parents[3] / "tools" / "generate_tflite_table.py")
    assert tool["PAGE"].read_text("utf-8") == tool["page"](), "run tools/generate_tflite_table.py"
