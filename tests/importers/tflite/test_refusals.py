"""What the TFLite reader cannot take gets one clear error."""

import numpy as np
import pytest
from support.tflite_cases import Draw
from support.tflite_models import Kind, Model, filled_in, litert_results, ours

import tosaspv
from tosaspv import FormatError, GraphError, UnsupportedError
from tosaspv.passes.reporting import open_checks

X = np.float32([[1, -2, 3], [-4, 5, -6]])


def test_every_unknown_operator_is_named_at_once_and_can_be_cut_away(tmp_path):
    model = Model()
    x = model.input(X)
    for name in ("NEG", "FlexErf", "Convolution2DTransposeBias", "UNIQUE", "FlexErf"):
        x = model.apply(name, [x], "float32")
    message = (
        r"model.tflite: operator 1 \('FlexErf'\): layer 't2': the Flex operator 'FlexErf' is not "
        r"supported; nor is the custom operator 'Convolution2DTransposeBias', UNIQUE; .* cut"
    )
    with pytest.raises(UnsupportedError, match=message):
        tosaspv.load(model.saved(tmp_path))
    assert list(tosaspv.load(model.saved(tmp_path), outputs=["t1"]).outputs) == ["t1"]


def test_a_custom_operator_is_not_the_builtin_of_its_name():
    model = Model()
    model.apply("CUSTOM", [model.input(X)], "float32")
    model.file.operatorCodes[0].customCode = "NEG"
    with pytest.raises(UnsupportedError, match="the custom operator 'NEG'"):
        ours(model)


def test_a_broken_rule_names_its_layer():
    model = Model()
    model.graph.tensors[model.apply("ADD", map(model.input, (X, X.T)), "float32")].name = "net/add"
    with pytest.raises(GraphError, match=r"operator 0 \(ADD\): layer 'net/add': .*\[3, 2\]"):
        ours(model)


def test_a_shape_that_depends_on_the_data():
    model = Model()
    model.apply("RESHAPE", [model.input(X), model.input(np.int32([6]), name="size")], "float32")
    with pytest.raises(UnsupportedError, match="its shape, tensor 'size', must not depend"):
        ours(model)


def test_strings():
    model = Model()
    model.apply("RESHAPE", [model.input(X, "string"), model.constant([6])], "string")
    with pytest.raises(UnsupportedError, match="'t0' has the type string"):
        ours(model)


@pytest.mark.parametrize("kind", [Kind("int8", -1), Kind("int8", np.nan), Kind("int8", 1, 200)])
def test_an_impossible_encoding(kind):
    model = Model()
    model.apply("QUANTIZE", [model.input(X)], kind)
    with pytest.raises(FormatError, match="impossible scale or zero point"):
        ours(model)


def test_a_constant_with_too_few_bytes():
    model = Model()
    model.apply("ADD", [model.input(X), model.constant(X[0], shape=X.shape)], "float32")
    with pytest.raises(FormatError, match="12 bytes for 6 elements"):
        ours(model)


def test_a_small_file_cannot_hold_a_huge_sparse_constant():
    model, sparsity = Model(), filled_in("SparsityParameters")
    model.apply("DENSIFY", [model.constant(X, shape=[2**20] * 2, sparsity=sparsity)], "float32")
    with pytest.raises(UnsupportedError, match="expands to over"):
        ours(model)


def test_a_small_file_cannot_hold_an_endless_sequence():
    draw = Draw("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32", seed=0)
    draw.graph.tensors[0].shape[:2] = 2**20, 2**20
    with pytest.raises(UnsupportedError, match="more than 16,384 steps"):
        ours(draw)


def test_a_truncated_file(tmp_path):
    model = Model()
    model.apply("ADD", [model.input(X), model.constant(X)], "float32")
    path, data = model.saved(tmp_path), bytes(model)
    for length in (12, len(data) // 2, len(data) - 40):
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match=r"model\.tflite: truncated or damaged"):
            tosaspv.load(path)


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize(
    ("name", "dtype", "wrong", "message"),
    [
        ("DIV", "int8", 0, "must not be 0"),
        ("SQRT", "int8", -1, "must not be negative"),
        ("RSQRT", "int16", -1, "must not be negative"),
    ],
)
def test_data_at_which_litert_stops(tmp_path, backend, name, dtype, wrong, message):
    model, kind, count = Model(), Kind(dtype, 0.1), 1 + (name == "DIV")
    model.apply(name, [model.input(np.array([5, 9], dtype), kind) for _ in range(count)], kind)
    session = tosaspv.Session(tosaspv.load(model.saved(tmp_path)), backend)
    expected = litert_results(bytes(model), model.arrays)
    np.testing.assert_array_equal([*session.run(model.arrays).values()], expected)
    model.arrays[-1][1] = wrong
    with pytest.raises(RuntimeError, match="failed to invoke"):
        litert_results(bytes(model), model.arrays)
    with pytest.raises(tosaspv.TosaError, match=message):
        session.run(model.arrays)


def summing_shorts(operator, bias, scale):
    """1,024 terms of 127 times the input pass 32 bits from an input of 16,514."""
    model, result = Model(), Kind("int16", scale)
    x = model.input(np.zeros((1, 1, 1, 1024), np.int16), Kind("int16", 1.0))
    weights = np.full((1, 1, 1, 1024), 127, np.int8)
    if operator == "BATCH_MATMUL":
        right = model.constant(weights.astype(np.int16), Kind("int16", 1.0))
        model.apply(operator, [x, right], result, table="BatchMatMul", adj_y=True)
        return model
    operands = [x, model.constant(weights, Kind("int8", 1.0))]
    operands.append(model.constant(np.zeros(1, bias), Kind(bias, 1.0)))
    options = {"stride_h": 1, "stride_w": 1, "quantized_bias_type": 2 if bias == "int32" else 4}
    model.apply(operator, operands, result, table="Conv2D", **options)
    return model


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize(
    "case", [("CONV_2D", "int64", 1.0), ("CONV_2D", "int32", 2.0**16), ("BATCH_MATMUL", "", 1.0)]
)
def test_a_sum_of_shorts_that_litert_would_wrap_is_reported(tmp_path, backend, case):
    model = summing_shorts(*case)
    fitting, wrapping = (np.full((1, 1, 1, 1024), x, np.int16) for x in (-16_513, 16_514))
    with tosaspv.Session(tosaspv.load(model.saved(tmp_path)), backend) as session:
        assert [*session.run(fitting).values()] == litert_results(bytes(model), [fitting])
        with pytest.raises(GraphError, match=r"\[overflow\]"):
            session.run(wrapping)


def test_a_sum_of_shorts_that_cannot_wrap_has_no_check(tmp_path):
    model = summing_shorts("CONV_2D", "int64", 2.0)
    assert not open_checks(tosaspv.load(model.saved(tmp_path)))
