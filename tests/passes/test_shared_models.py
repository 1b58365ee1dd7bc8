import numpy as np
import pytest

from tosaspv.api.loading import load
from tosaspv.ops.reference import evaluate
from tosaspv.passes.folding import fold

# The OpExtInst count in the module from Arm's model converter 0.11.
ARM_INSTRUCTIONS = {
    "ad_int8": 22,
    "kws_f32": 37,
    "kws_int8": 63,
    "narrow_resnet_f32": 120,
    "resnet18_int8": 89,
    "resnet8_f32": 30,
    "resnet8_int8": 80,
    "small_bert_f32": 156,
    "upscaler_int8": 34,
    "vww_f32": 63,
    "vww_int8": 99,
}


def assert_expected(graph, folder):
    inputs = [np.load(folder / f"input_{index}.npy") for index in range(len(graph.inputs))]
    for index, found in enumerate(evaluate(graph, inputs)):
        expected = np.load(folder / f"expected_{index}.npy")
        tolerance = 1e-4 * np.nanmax(np.abs(expected)) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ARM_INSTRUCTIONS)
def test_no_more_instructions_than_arm(shared, name):
    folder = shared / "models" / name
    for path in filter(lambda path: path.exists(), (folder / "model.tosa", folder / "model.mlir")):
        folded = fold(load(path))
        assert len(folded.nodes) <= ARM_INSTRUCTIONS[name]
        assert_expected(folded, folder)


def test_batch_norms_and_transposes_go(shared):
    folded = fold(load(shared / "models/narrow_resnet_f32/model.mlir"))
    assert len(folded.nodes) <= 35
    assert sum(node.op.name == "TRANSPOSE" for node in folded.nodes) <= 2


def test_pitfalls(shared):
    folders = sorted(path.parent for path in shared.glob("pitfalls/*/expected_0.npy"))
    assert folders
    for folder in folders:
        assert_expected(fold(load(folder / "model.mlir")), folder)
