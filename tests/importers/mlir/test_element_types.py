"""The types that MLIR has and TOSA 1.0 lacks: i64, f64 and unsigned integers."""

import numpy as np
import pytest
from support.interfaces import callers_types
from support.model_files import load_text

from tosaspv.ir import DType, GraphError, UnsupportedError
from tosaspv.ops.reference import evaluate

INDICES = """
func.func @main(%ids: tensor<2xi64>) -> (tensor<2xi32>, tensor<2xi64>) {
  %step = tosa.const values(dense<STEP> : tensor<1xi64>) : () -> tensor<1xi64>
  %0 = tosa.add %ids, %step : (tensor<2xi64>, tensor<1xi64>) -> tensor<2xi64>
  %1 = tosa.clamp %0 min_val(0) max_val(9223372036854775807) : (tensor<2xi64>) -> tensor<2xi64>
  %2 = tosa.cast %1 : (tensor<2xi64>) -> tensor<2xi32>
  return %2, %1 : tensor<2xi32>, tensor<2xi64>
}"""

DOUBLES = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %k = tosa.const values(dense<[0.1, 0x4000000000000000]> : tensor<2xf64>) : () -> tensor<2xf64>
  %0 = tosa.cast %x : (tensor<2xf32>) -> tensor<2xf64>
  %1 = tosa.add %0, %k : (tensor<2xf64>, tensor<2xf64>) -> tensor<2xf64>
  %2 = tosa.clamp %1 min_val(0.3) max_val(1.0e300) : (tensor<2xf64>) -> tensor<2xf64>
  %3 = tosa.cast %2 : (tensor<2xf64>) -> tensor<2xf32>
  return %3 : tensor<2xf32>
}"""

UNSIGNED_RESCALE = """
func.func @main(%x: tensor<2x!quant.uniform<u8:f32, 0.5:128>>) -> tensor<2xi8> {
  %one = tosa.const values(dense<1073741824> : tensor<1xi32>) : () -> tensor<1xi32>
  %shift = tosa.const values(dense<30> : tensor<1xi8>) : () -> tensor<1xi8>
  %from = tosa.const values(dense<128> : tensor<1xui8>) : () -> tensor<1xui8>
  %to = tosa.const values(dense<0> : tensor<1xi8>) : () -> tensor<1xi8>
  %0 = tosa.rescale %x, %one, %shift, %from, %to
    scale32(true) rounding_mode<SINGLE_ROUND> per_channel(false)
    : (tensor<2xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> tensor<2xi8>
  return %0 : tensor<2xi8>
}"""


def unary(operation, source, target):
    return f"""func.func @main(%x: tensor<2x{source}>) -> tensor<2x{target}> {{
      %0 = tosa.{operation} : (tensor<2x{source}>) -> tensor<2x{target}>
      return %0 : tensor<2x{target}>
    }}"""


def test_i64_is_narrowed_with_a_note(tmp_path):
    graph = load_text(tmp_path, INDICES.replace("STEP", "-3"))
    assert [node.op.name for node in graph.nodes] == ["ADD", "MAXIMUM", "MINIMUM"]
    assert graph.inputs[0].dtype is DType.INT32
    assert callers_types(graph) == {"ids": "int64", "output_1": "int64"}
    assert "narrowed to i32" in graph.origin.notes[0]
    assert [each.tolist() for each in evaluate(graph, [np.int32([1, 10])])] == [[0, 7], [0, 7]]


def test_an_i64_constant_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(GraphError, match=r"4:3: ADD: .*must fit i32.*2147483648"):
        load_text(tmp_path, INDICES.replace("STEP", "2147483648"))


@pytest.mark.parametrize(("name", "sign"), [("maximum", -1), ("minimum", 1)])
def test_an_i64_bound_may_be_out_of_reach_on_its_open_side_only(tmp_path, name, sign):
    text = INDICES.replace("tosa.add", f"tosa.{name}")
    graph = load_text(tmp_path, text.replace("STEP", str(sign * (2**63 - 1))))
    assert evaluate(graph, [np.int32([1, 2**31 - 1])])[0].tolist() == [1, 2**31 - 1]
    with pytest.raises(GraphError, match="must fit i32"):
        load_text(tmp_path, text.replace("STEP", str(-sign * 2**40)))


def test_f64_is_computed_in_f32_with_a_note(tmp_path):
    graph = load_text(tmp_path, DOUBLES)
    assert "computed in f32" in graph.origin.notes[0]
    np.testing.assert_array_equal(evaluate(graph, [np.float32([0, 1])])[0], np.float32([0.3, 3]))


def test_f64_is_refused_in_the_interface(tmp_path):
    with pytest.raises(UnsupportedError, match="the type f64"):
        load_text(tmp_path, unary("cast %x", "f32", "f64"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (unary("cast %x", "ui8", "f32"), [200, 3]),
        (unary("cast %x", "ui8", "i32"), [200, 3]),
        (unary("cast %x", "ui8", "i8"), [-56, 3]),
        (unary("cast %x input_unsigned(true)", "i8", "i16"), [200, 3]),
        (unary("cast %x", "i8", "i16"), [-56, 3]),
        (unary("reverse %x axis(0)", "ui8", "ui8"), [3, -56]),
        (UNSIGNED_RESCALE, [72, -125]),
    ],
)
def test_unsigned_operands_keep_their_value(tmp_path, text, expected):
    (result,) = evaluate(load_text(tmp_path, text), [np.uint8([200, 3]).view(np.int8)])
    assert result.tolist() == expected


def test_an_unsigned_interface_is_recorded_for_every_shape(tmp_path):
    text = unary("reverse %x axis(0)", "ui8", "ui8").replace("2x", "?x")
    graph = load_text(tmp_path, text).resized([(3,)])
    assert callers_types(graph) == {"x": "uint8", "output_0": "uint8"}


@pytest.mark.parametrize(
    "text",
    [
        unary("abs %x", "ui8", "ui8"),
        unary("cast %x", "f32", "ui8"),
        unary("cast %x", "ui32", "f32"),
    ],
)
def test_an_operator_that_would_misread_unsigned_data_is_refused(tmp_path, text):
    with pytest.raises(UnsupportedError, match="no unsigned form"):
        load_text(tmp_path, text)
