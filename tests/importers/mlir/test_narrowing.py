"""An i64 is held in an i32, so a result is right or an error."""

import numpy as np
import pytest

import tosaspv
from tosaspv.decompose.source_checks import with_source_checks
from tosaspv.importers.mlir.reader import read_mlir

I64 = "tensor<1xi64>"
OPERATIONS = {
    "mul": f"tosa.mul %x, %y, %zero : ({I64}, {I64}, tensor<1xi8>)",
    "add": f"tosa.add %x, %y : ({I64}, {I64})",
    "left": f"tosa.logical_left_shift %x, %y : ({I64}, {I64})",
    "right": f"tosa.logical_right_shift %x, %y : ({I64}, {I64})",
    "signed": f"tosa.arithmetic_right_shift %x, %y {{round = false}} : ({I64}, {I64})",
    "clz": f"tosa.clz %x : ({I64})",
    "cast": "tosa.cast %real : (tensor<1xf32>)",
}


def run(operation, x, y, backend):
    text = f"""func.func @main(%x: {I64}, %y: {I64}, %real: tensor<1xf32>) -> {I64} {{
      %zero = "tosa.const"() <{{values = dense<0> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %0 = {OPERATIONS[operation]} -> {I64}
      return %0 : {I64}
    }}"""
    graph = with_source_checks(read_mlir(memoryview(text.encode()), "m.mlir"))
    session = tosaspv.Session(graph, backend)
    return session.run([np.int64([x]), np.int64([y]), np.float32([x])])


@pytest.mark.parametrize(
    ("operation", "x", "y", "want"),
    [
        ("mul", -46340, 46340, -(46340**2)),
        ("left", -1, 31, -(2**31)),
        ("left", 0, 40, 0),
        ("right", 41, 2, 10),
        ("right", -41, 0, -41),
        ("signed", -41, 40, -1),
        ("clz", 1, 0, 63),
        ("cast", -(2**31), 0, -(2**31)),
    ],
)
@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_a_result_that_fits_is_right(operation, x, y, want, backend):
    assert run(operation, x, y, backend)["output_0"].tolist() == [want]


@pytest.mark.parametrize(
    ("operation", "x", "y"),
    [
        ("mul", 100000, 100000),
        ("add", 2**30, 2**30),
        ("left", 1, 31),
        ("right", -41, 2),
        ("cast", 2**31 - 1, 0),  # As an f32 it is 2 ** 31.
    ],
)
@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_a_result_that_does_not_fit_is_an_error(operation, x, y, backend):
    with pytest.raises(tosaspv.GraphError, match=r"m\.mlir:3:7: .*overflow"):
        run(operation, x, y, backend)


def test_an_integer_is_not_rounded_on_its_way_through_f64():
    text = f"""func.func @main(%x: {I64}) -> {I64} {{
      %0 = tosa.cast %x : ({I64}) -> tensor<1xf64>
      %1 = tosa.cast %0 : (tensor<1xf64>) -> {I64}
      return %1 : {I64}
    }}"""
    graph = with_source_checks(read_mlir(memoryview(text.encode()), "m.mlir"))
    session = tosaspv.Session(graph, "numpy")
    assert session.run(np.int64([2**24 - 1]))["output_0"].tolist() == [2**24 - 1]
    with pytest.raises(tosaspv.GraphError, match=r"m\.mlir:2:7: .*precision"):
        session.run(np.int64([2**24 + 1]))
