"""Whole float networks, quantized for plain PRO-INT, give the same bits everywhere.

Building their Vulkan pipelines takes minutes, so pytest leaves those to a run of this file:

    PYTHONPATH=tests python tests/passes/quantize/test_networks.py ../shared
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support.arm_reference import on_reference_model
from support.model_files import inputs_of
from support.quantizing import PLAIN, extremes, types_in

import tosaspv
from tosaspv.runtime.conversion import Conversion

NETWORKS = [
    "models/kws_f32/model.tosa",
    "models/narrow_resnet_f32/model.tosa",
    "models/resnet8_f32/model.tosa",
    "models/small_bert_f32/model.tosa",
    "models/vww_f32/model.tosa",
    "tflite/models/mp_face_detection_short_range/model.tflite",
    "tflite/models/mp_face_detection_full_range_sparse/model.tflite",
]


def shifted(array, random):
    """Rolled along its long axes, so that a picture still looks like one."""
    amounts = [random.integers(size) if size > 3 else 0 for size in array.shape]
    return np.roll(array, amounts, tuple(range(array.ndim)))


def check_network(model, backends, scratch, count):
    """Calibrates on shifts of the case's input. Runs that input, and one of extreme elements."""
    random, given = np.random.default_rng(0), inputs_of(model.parent)
    samples = [[shifted(array, random) for array in given] for _ in range(count)]
    quantized = tosaspv.quantize(tosaspv.load(model), samples, PLAIN, test_samples=[given])
    assert not quantized.report.warning
    tosaspv.save(quantized, scratch / "model.vgf", fold=False, target=PLAIN, validate=True)
    graph = tosaspv.load(scratch / "model.vgf")
    assert not any(dtype.is_float for dtype in types_in(graph))

    usual = [
        Conversion.of(value.dtype, record, real_values=True).to_graph(array, record.name)
        for value, record, array in zip(graph.inputs, graph.interface.inputs, given, strict=True)
    ]
    runs = usual, extremes(graph, random)[6]
    expected = [on_reference_model(graph, inputs, scratch) for inputs in runs]
    for backend in backends:
        with tosaspv.Session(graph, backend, target=PLAIN) as session:
            for inputs, outputs in zip(runs, expected, strict=True):
                for found, wanted in zip(session.run(inputs).values(), outputs, strict=True):
                    np.testing.assert_array_equal(found, wanted, err_msg=backend)
    return quantized


@pytest.mark.parametrize("name", NETWORKS[:5], ids=lambda name: Path(name).parent.name)
def test_equal_bits_in_arms_reference_model(shared, tmp_path, name):
    check_network(shared / name, ["numpy"], tmp_path, count=2)


if __name__ == "__main__":
    for name in sys.argv[2:] or NETWORKS:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(sys.argv[1], name)
            graph = check_network(model, ["numpy", "compute", "graph"], Path(folder), count=16)
        errors = ", ".join(f"{output.snr:.1f} dB" for output in graph.report.outputs)
        print(
            f"{model.parent.name}: equal bits; {len(graph.nodes)} operators; {errors}", flush=True
        )
