"""Every option is read, or must have its default."""

import itertools
import re

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support.tflite_models import Kind, Model, litert_results, ours

from tosaspv import UnsupportedError
from tosaspv.importers.tflite import options

X = np.float32([[1, -2, 3], [-4, 5, -6]])
ALIKE = {"Sub": "Add", "Div": "Mul", "Shape": "ArgMax", "ArgMin": "ArgMax", "Unpack": "Pack"}
ALIKE |= {"SplitV": "Split", "DepthToSpace": "SpaceToDepth"}


def assert_agrees(model):
    np.testing.assert_array_equal(ours(model), litert_results(bytes(model), model.arrays))


def test_the_classes_are_the_schemas_tables():
    unions = (schema.BuiltinOptions, 0), (schema.BuiltinOptions2, options.NEWER)
    names = {
        first + code: name.removesuffix("Options")
        for union, first in unions
        for name, code in vars(union).items()
        if name.endswith("Options")
    }
    for code, kind in options.TABLES.items():
        assert kind.__name__ == ALIKE.get(names[code], names[code])
        fields = vars(getattr(schema, f"{kind.__name__}OptionsT")())
        theirs = [re.sub("([A-Z])", r"_\1", field).lower() for field in fields]
        ours = [field for field in kind._fields if field not in ("new_height", "new_width")]
        assert ours == [field for field in theirs if field != "quant_spec"]


@pytest.mark.parametrize(
    ("name", "table", "given", "message"),
    [
        ("L2_NORMALIZATION", "L2Norm", {"fused_activation_function": 1}, "'fused_activation_f"),
        ("FULLY_CONNECTED", "FullyConnected", {"weights_format": 1}, "'weights_format'"),
        ("FULLY_CONNECTED", "FullyConnected", {"quant_spec": [1]}, "'number 5'"),
        ("NEG", "Random", {"seed": 256}, "'number 0'"),
    ],
)
def test_an_option_that_is_not_read_is_refused(name, table, given, message):
    model = Model()
    model.apply(name, [model.input(X), model.constant(X)], "float32", table=table, **given)
    with pytest.raises(UnsupportedError, match=f"{name}.*its option {message}"):
        ours(model)


def test_defaults_may_be_written_out():
    model = Model()
    y = model.apply("L2_NORMALIZATION", [model.input(X)], "float32", table="L2Norm")
    model.apply("FULLY_CONNECTED", [y, model.constant(X), -1], "float32", table="FullyConnected")
    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)
    builder.Finish(model.file.Pack(builder), b"TFL3")
    np.testing.assert_array_equal(ours(model, bytes(builder.Output())), ours(model))


@pytest.mark.parametrize("type", ["FLOAT32", "INT32", "INT64"])
def test_the_type_of_the_bias_decides_the_sums_though_there_is_no_bias(type):
    model, rng, shape = Model(), np.random.default_rng(0), [1, 8, 8, 4]
    x = model.input(rng.integers(-30000, 30000, shape, np.int16), Kind("int16", 0.001))
    weight = model.constant(rng.integers(-127, 128, (4, 3, 3, 4), np.int8), Kind("int8", 0.0013))
    given = {"stride_w": 1, "stride_h": 1, "quantized_bias_type": getattr(schema.TensorType, type)}
    operands = model.constant(shape), weight, x
    model.apply("TRANSPOSE_CONV", operands, Kind("int16", 0.0007), table="TransposeConv", **given)
    assert_agrees(model)


def test_a_slice_whose_end_is_an_offset():
    """An end past the axis is left out, as LiteRT then reads beyond its input."""
    forward = itertools.product((-9, -3, -4, 0, 2), (1, 3), (1, 2), (0, 1))
    backward = itertools.product((-2, 3, 9), (-1, -3), (-1, -2), (0, 1))
    for *bounds, mask in (*forward, *backward):
        model = Model()
        operands = model.input(np.arange(5, dtype="f4")), *(model.constant([n]) for n in bounds)
        given = {"offset": True, "begin_mask": mask}
        model.apply("STRIDED_SLICE", operands, "float32", table="StridedSlice", **given)
        assert_agrees(model)
