"""An operator of f16 whose result fits gives it, though a sum or product on the way would not."""

import numpy as np
import pytest
from support.onnx_models import Model, operators_in

import tosaspv

LARGE = np.full((1, 2, 8, 8), 40000, np.float16)
MATRIX = np.full((8, 8), 300, np.float16)
CASES = {
    "Gemm": (lambda m: m.Gemm(m.input(MATRIX), MATRIX, alpha=1 / 32), 22500),
    "Gemm with C": (lambda m: m.Gemm(m.input(MATRIX / 8), MATRIX, -LARGE[0, 0]), 50000),
    "Gemm with beta": (
        lambda m: m.Gemm(m.input(MATRIX / 8), MATRIX, LARGE[0, 0], beta=-2.0),
        10000,
    ),
    "FusedMatMul": (
        lambda m: m.contributed("FusedMatMul", m.input(MATRIX), MATRIX, alpha=1 / 32),
        22500,
    ),
    "Einsum": (
        lambda m: m.Einsum(m.input(MATRIX), MATRIX, 1 / MATRIX, equation="ij,jk,ik->ik"),
        2400,
    ),
    "Sum": (lambda m: m.Sum(m.input(LARGE), LARGE, -LARGE), 40000),
    "Mean": (lambda m: m.Mean(m.input(LARGE), LARGE), 40000),
    "ReduceMean": (lambda m: m.ReduceMean(m.input(LARGE)), 40000),
    "ReduceL2": (lambda m: m.ReduceL2(m.input(MATRIX)), 2400),
    "ReduceLogSum": (lambda m: m.ReduceLogSum(m.input(LARGE)), np.log(128 * 40000)),
    "AveragePool": (lambda m: m.AveragePool(m.input(LARGE), kernel_shape=[3, 3]), 40000),
    "GlobalAveragePool": (lambda m: m.GlobalAveragePool(m.input(LARGE)), 40000),
    "GlobalLpPool": (lambda m: m.GlobalLpPool(m.input(MATRIX[None, None])), 2400),
    "RMS": (
        lambda m: m.SimplifiedLayerNormalization(m.input(MATRIX), np.ones(8, np.float16)),
        1,
    ),
    "variance": (
        lambda m: m.Abs(m.MeanVarianceNormalization(m.input(LARGE * np.float16([1, -1] * 4)))),
        1,
    ),
}


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("name", CASES)
def test_the_result_is_finite(name, backend):
    m, (build, expected) = Model(), CASES[name]
    with tosaspv.Session(m.graph(build(m)), backend) as session:
        [result] = session.run(m.feeds).values()
    assert result.dtype == np.float16
    np.testing.assert_allclose(result, expected, rtol=2e-3)


def test_a_scaled_product_keeps_its_narrow_operands():
    m = Model()
    graph = tosaspv.fold(m.graph(m.Gemm(m.input(MATRIX), m.input(MATRIX), alpha=0.1)))
    assert operators_in(graph).count("CAST") == 1
