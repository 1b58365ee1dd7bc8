"""The quantizer sets aside the steps that make f32 arithmetic exact: they need all 24 bits."""

import numpy as np
import pytest
from support.onnx_models import Model

import tosaspv


@pytest.mark.parametrize("options", [{}, {"to": "f16"}])
def test_exact_arithmetic_is_quantized_as_its_estimate(options):
    samples = [*np.random.default_rng(0).uniform(1, 20, (16, 4, 32)).astype(np.float32)]
    m = Model()
    graph = m.graph(m.Sqrt(m.Div(m.Add(m.Sin(m.input(samples[0])), 2.0), 7.0)))
    assert len(graph.nodes) > 150
    quantized = tosaspv.quantize(graph, samples, **options)
    assert len(quantized.nodes) < 100
    assert quantized.report.outputs[0].snr > 25
