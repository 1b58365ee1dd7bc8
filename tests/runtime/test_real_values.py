"""Between the caller's elements and the graph's."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support.interfaces import with_callers_types

from tosaspv import Graph, InputError, Session, ops
from tosaspv.ir import Quantization


def echo(dtype, size, quantization=None, caller_dtype=None):
    """`y` is `x` with the same record, and `raw` shows what the graph holds."""
    x = ops.input("x", (size,), dtype)
    graph = with_callers_types(Graph([x], {"y": x, "raw": x}), x=caller_dtype, y=caller_dtype)
    records = [
        record if record.name == "raw" else record._replace(quantization=quantization)
        for record in graph.interface.tensors
    ]
    return graph.with_interface(graph.interface.with_tensors(records))


def by_onnx(operator, x, scale, zero_point):
    node = helper.make_node(operator, ["x", "scale", "zero_point"], ["y"])
    feeds = {"x": x, "scale": np.array(scale), "zero_point": np.array(zero_point)}
    return ReferenceEvaluator(node).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("dtype", "zero_point"),
    [("i8", np.int8(-3)), ("i8", np.uint8(131)), ("i16", np.int16(0)), ("i16", np.uint16(40000))],
)
def test_floats_are_quantized_as_onnx_does(dtype, zero_point):
    scale = np.float32(0.037)
    steps = np.random.default_rng(1).normal(0, 2 ** (8 * zero_point.itemsize - 1), 2000)
    x = (np.concatenate([steps, np.round(steps) + 0.5]) * scale).astype(np.float32)
    graph = echo(dtype, x.size, Quantization(float(scale), int(zero_point)), zero_point.dtype.name)
    outputs = Session(graph, "numpy", real_values=True).run(x)
    integers = by_onnx("QuantizeLinear", x, scale, zero_point)
    np.testing.assert_array_equal(outputs["raw"].view(integers.dtype), integers)
    reals = by_onnx("DequantizeLinear", integers, scale, zero_point)
    np.testing.assert_array_equal(outputs["y"], reals, strict=True)


@pytest.mark.parametrize("backend", ["numpy", "compute", "graph"])
def test_what_is_out_of_range_saturates(backend):
    with Session(echo("i32", 3, Quantization(0.5, 0)), backend, real_values=True) as session:
        raw = session.run(np.float64([-np.inf, 1.5, 1e300]))["raw"]
    assert raw.tolist() == [-(2**31), 3, 2**31 - 1]


@pytest.mark.parametrize(
    ("real_values", "given", "message"),
    [
        (True, np.float32([0, np.nan]), "input 'x' holds NaN"),
        (True, np.int8([0, 1]), r"needs float32 \[2\], and got int8"),
        (False, np.float32([0, 1]), r"needs int8 \[2\], and got float32 \[2\]; real_values=True"),
    ],
)
def test_the_wrong_kind_of_value_is_refused(real_values, given, message):
    with pytest.raises(InputError, match=message):
        Session(echo("i8", 2, Quantization(0.5, 0)), "numpy", real_values=real_values).run(given)


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        ("f32", np.float64([0.5, -np.inf])),
        ("f32", np.float16([0.5, 65504])),
        ("f32", np.array([0.5, -3], ml_dtypes.bfloat16)),
        ("f16", np.float32([0.5, 65504])),
        ("i32", np.uint64([0, 2**31 - 1])),
        ("i32", np.uint32([0, 2**32 - 1])),
        ("i32", np.uint8([0, 255])),
        ("i32", np.int16([-5, 7])),
        ("i8", np.array([False, True])),
        ("i4", np.array([-8, 7], ml_dtypes.int4)),
    ],
    ids=lambda each: str(getattr(each, "dtype", each)),
)
def test_any_type_of_the_callers_comes_back_as_it_went(dtype, given):
    y = Session(echo(dtype, 2, caller_dtype=given.dtype.name), "numpy").run(given)["y"]
    np.testing.assert_array_equal(y, given, strict=True)


def test_a_float_that_would_overflow_is_refused():
    with pytest.raises(InputError, match=r"'x' holds 1e\+300, which does not fit f32"):
        Session(echo("f32", 2, caller_dtype="f8"), "numpy").run(np.float64([1, 1e300]))


def test_axes_that_the_graph_has_merged_are_apart_for_the_caller():
    graph, given = echo("i32", 6), np.arange(6, dtype=np.int32).reshape(1, 2, 1, 1, 1, 1, 3)
    records = [record._replace(caller_shape=given.shape) for record in graph.interface.tensors]
    session = Session(graph.with_interface(graph.interface.with_tensors(records)), "numpy")
    kept = session.run_on_device(given)["y"]
    assert kept.shape == given.shape
    np.testing.assert_array_equal(session.run(kept)["y"], given, strict=True)
    with pytest.raises(InputError, match=r"needs int32 \[1, 2, 1, 1, 1, 1, 3\], and got int32 \[2"):
        session.run(given.reshape(2, 3))


def test_an_input_goes_by_its_aliases_and_a_name_outranks_one():
    a, b = ops.input("a", (1,), "i32"), ops.input("b", (1,), "i32")
    graph = Graph([a, b], {"y": ops.sub(a, b)})
    first, *others = graph.interface.tensors
    records = [first._replace(aliases=("left", "b")), *others]
    session = Session(graph.with_interface(graph.interface.with_tensors(records)), "numpy")
    five, two = np.int32([5]), np.int32([2])
    assert session.run({"b": two, "left": five})["y"] == [3]
    with pytest.raises(InputError, match="'a' is given twice, as 'a' and 'left'"):
        session.run({"a": five, "left": five, "b": two})
