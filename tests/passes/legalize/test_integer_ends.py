"""A quantized model's float inputs and outputs, for a target that has no floats."""

import numpy as np
import pytest

import tosaspv
from tosaspv import DType, ops
from tosaspv.decompose.quantized.real_values import dequantize, quantize

PLAIN_INT = tosaspv.Target.named("plain-int")


def model(before=lambda x: x, after=lambda x: x):
    x = ops.input("x", (2, 3), "f32")
    integers = ops.reverse(quantize(before(x), 0.05, -7, DType.INT8), 1)
    return tosaspv.Graph([x], {"y": after(dequantize(integers, 0.3, 20))})


@pytest.mark.parametrize("before", [lambda x: x, lambda x: ops.clamp(x, 0, np.inf)])
def test_the_ends_become_the_models_own_integers(before):
    graph = model(before)
    legal = tosaspv.fold(graph, target=PLAIN_INT)
    assert tosaspv.validate(legal, PLAIN_INT).ok
    assert [each.quantization.zero_point for each in legal.interface.tensors] == [-7, 20]
    assert "'x', 'y' became i8" in legal.origin.notes[0]
    x = np.float32([[-100, -1.01, 0], [0.26, 3, 100]])
    found = tosaspv.Session(legal, "numpy", real_values=True).run(x)["y"]
    np.testing.assert_allclose(found, tosaspv.Session(graph, "numpy").run(x)["y"], rtol=1e-6)


@pytest.mark.parametrize("step", [ops.abs, ops.sigmoid, lambda x: ops.mul(x, [[1.0, 2.0, 3.0]])])
def test_an_end_that_does_more_than_convert_stays_float(step):
    ends = (
        tosaspv.fold(model(before=step), target=PLAIN_INT),
        tosaspv.fold(model(after=step), target=PLAIN_INT),
    )
    assert ends[0].inputs[0].dtype is ends[1].outputs["y"].dtype is DType.FP32


def test_a_target_with_floats_keeps_them():
    folded = tosaspv.fold(model(), target=tosaspv.Target.named("base"))
    assert folded.inputs[0].dtype is folded.outputs["y"].dtype is DType.FP32
