"""The one rounding of real numbers to integers."""

import numpy as np
import onnx.reference
import pytest

from tosaspv.ir import DType, Quantization
from tosaspv.ops.quantized_types import Encoding


@pytest.mark.parametrize("scale", [0.1, 1 / 255, 3.0])
def test_ties_fall_as_in_quantize_linear(scale):
    scale, reals = np.float32(scale), np.float32(np.arange(-300, 300) / 2 * scale)
    node = onnx.helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["y"])
    given = {"x": reals, "scale": np.array(scale), "zero": np.array(5, np.int8)}
    (expected,) = onnx.reference.ReferenceEvaluator(node).run(None, given)
    encoding = Encoding(float(scale), 5, dtype=DType.INT8)
    np.testing.assert_array_equal(encoding.encoded(reals), expected, strict=True)
    np.testing.assert_allclose(encoding.rounded(reals), encoding.decoded(expected), rtol=1e-6)


def test_infinities_saturate_and_nan_is_zero():
    reals = np.float32([-np.inf, np.nan, np.inf, 3e38])
    low, high = DType.INT32.range
    assert Quantization(1e-3, 7).nearest(reals, low, high).tolist() == [low, 7, high, high]


def test_records_are_equal_by_their_numbers():
    by_channel = [Quantization(np.array([0.5, last]), 1) for last in (2, 2, 3)]
    assert len({*by_channel, Quantization(0.5, 1), Quantization(np.array(0.5), 1)}) == 3
