"""Resizing, sampling, normalizations, recurrent cells and attention, against ONNX Runtime."""

import functools

import numpy as np
import onnx
import onnxruntime
import pytest
from support.decomposing import assert_close, assert_same, folded_names, normal, run
from support.onnx_models import Model, runtime_results

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math.einsum import einsum
from tosaspv.decompose.nn import attention, normalization, recurrent, resizing, sampling
from tosaspv.ir import GraphError


def by_runtime(operator, *arrays, outputs=1, **attributes):
    model = Model(opset=23)
    names = model.node(operator, *arrays, outputs=outputs, **attributes)
    results = runtime_results(model.proto(names), {})
    return results[0] if outputs == 1 else results


RESIZES = [
    {"coordinates": "asymmetric", "rounding": "floor"},
    {"coordinates": "tf_half_pixel_for_nn", "rounding": "floor"},
    {"mode": "linear"},
    {"mode": "linear", "coordinates": "align_corners"},
    {"mode": "cubic"},
    {"mode": "linear", "antialias": True, "exclude_outside": True},
]


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "align_corners"])
def test_nearest_resize_breaks_ties_as_onnx_runtime_does(coordinates, rounding):
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 19]>
        resize (float[A, B] x, int64[2] sizes) => (float[C, D] y) {{
            y = Resize <coordinate_transformation_mode = "{coordinates}",
                nearest_mode = "{rounding}"> (x, , , sizes)
        }}""")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    rng = np.random.default_rng(0)
    for _ in range(80):
        x, sizes = normal(rng, *rng.integers(1, 30, 2)), rng.integers(1, 40, 2)
        options = {"sizes": sizes.tolist(), "coordinates": coordinates, "rounding": rounding}
        got = run(functools.partial(resizing.resize, **options), x)
        assert_same(got, session.run(None, {"x": x, "sizes": sizes})[0])


@pytest.mark.parametrize("ours", RESIZES[2:])
def test_resize(ours):
    rng, theirs = np.random.default_rng(0), dict(ours)
    theirs["coordinate_transformation_mode"] = theirs.pop("coordinates", None)
    for _ in range(25):
        x = normal(rng, 1, 2, *rng.integers(1, 23, 2))
        sizes = [1, 2, *rng.choice([2, 4, 23, 29, 401], 2).tolist()]
        got = run(functools.partial(resizing.resize, sizes=sizes, **ours), x)
        assert_close(got, by_runtime("Resize", x, None, None, sizes, **theirs))


def test_resize_of_three_axes():
    x, sizes = normal(np.random.default_rng(1), 2, 2, 3, 4, 5), (2, 2, 7, 3, 9)
    got = run(lambda x: resizing.resize(x, sizes, "linear"), x)
    assert_close(got, by_runtime("Resize", x, None, None, sizes, mode="linear"))


@pytest.mark.parametrize("ours", RESIZES[:3])
@pytest.mark.parametrize("size", [5, 20, 40])
def test_the_usual_resizes_are_one_operator(ours, size):
    x = np.zeros((1, 10, 10, 3), "f4")
    assert folded_names(lambda x: resizing.resize(x, (1, size, size, 3), **ours), x) == ["RESIZE"]


def test_a_resize_that_falls_on_pixels_is_still_made_of_resizes():
    x = np.zeros((1, 10, 10, 3), "f4")
    names = folded_names(lambda x: resizing.resize(x, (1, 20, 20, 3), **RESIZES[3]), x)
    assert {*names} == {"RESHAPE", "RESIZE", "SELECT"}


def test_a_crop_may_reach_outside():
    options = {"coordinates": "tf_crop_and_resize", "regions": [(0.25, 1.25)], "outside": 9}
    got = run(lambda x: resizing.resize(x, [3], "linear", **options), np.float32([0, 2, 4]))
    assert_same(got, np.float32([1, 3, 9]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [False, True])
def test_grid_sample(mode, padding, corners):
    rng = np.random.default_rng(2)
    x, grid = normal(rng, 2, 3, 4, 5), 2 * normal(rng, 2, 6, 7, 2)
    got = run(
        lambda x, grid: sampling.grid_sample(shapes.channels_last(x), grid, mode, padding, corners),
        x,
        grid,
    )
    want = by_runtime("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=corners)
    assert_close(got, np.moveaxis(want, 1, -1))


def test_normalizations():
    rng = np.random.default_rng(3)
    x, (scale, bias, mean) = normal(rng, 2, 6, 3, 6) + 9, normal(rng, 3, 6)

    def agrees(ours, operator, *operands, **attributes):
        assert_close(run(ours, *operands), by_runtime(operator, *operands, **attributes))

    def layer_norm(x, scale, bias):
        return normalization.layer_norm(x, -1, scale, bias, 0.1)

    def batch_norm(x, scale, bias, mean, variance):
        return normalization.batch_norm(x, mean, variance, scale, bias, 0.1, 1)

    def group_norm(groups):
        return lambda x, scale, bias: normalization.group_norm(x, groups, scale, bias, 0.1, 1)

    def rms_norm(x, scale):
        return normalization.rms_norm(x, -1, scale, 0.1)

    def local_response_norm(x):
        return normalization.local_response_norm(x, 1, 1, 1, 0.1, 0.75, 2)

    agrees(layer_norm, "LayerNormalization", x, scale, bias, epsilon=0.1)
    agrees(batch_norm, "BatchNormalization", x, scale, bias, mean, mean**2, epsilon=0.1)
    agrees(group_norm(2), "GroupNormalization", x - 9, scale, bias, epsilon=0.1, num_groups=2)
    agrees(group_norm(6), "InstanceNormalization", x, scale, bias, epsilon=0.1)
    agrees(rms_norm, "RMSNormalization", x, scale, epsilon=0.1)
    agrees(lambda x: normalization.lp_normalize(x, 1), "LpNormalization", x, axis=1)
    agrees(local_response_norm, "LRN", x, size=3, alpha=0.3, beta=0.75, bias=2.0)


def test_a_large_mean_does_not_drown_the_variance():
    got = run(lambda x: normalization.layer_norm(x, 0, None, None, 0), np.float32([9999, 10001]))
    assert_close(got, [-1, 1])


def test_squares_of_f16_do_not_overflow():
    got = run(lambda x: normalization.layer_norm(x, 0, None, None, 0), np.float16([-900, 900]))
    assert_same(got, np.float16([-1, 1]))


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("reverse", [False, True])
def test_sequences_of_unequal_lengths(kind, reverse):
    rng, lengths = np.random.default_rng(4), np.int32([5, 2])
    rows = 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    x, *parameters = (
        normal(rng, *s) for s in [(5, 2, 3), (1, rows, 3), (1, rows, 4), (1, 2 * rows)]
    )
    weight, recurrence = (ops.const(each[0]) for each in parameters[:2])
    bias, recurrent_bias = map(ops.const, parameters[2].reshape(2, rows))
    if kind == "GRU":
        cell = recurrent.Gru(weight, recurrence, bias, recurrent_bias, linear_before_reset=True)
    else:
        cell = getattr(recurrent, kind.title())(weight, recurrence, ops.add(bias, recurrent_bias))

    def build(x, lengths):
        zeros = [ops.const(np.zeros((2, 4)))] * (2 if kind == "LSTM" else 1)
        outputs, state = recurrent.unroll(cell, x, zeros, lengths, reverse)
        return [outputs, state[-1]]

    outputs, last = run(build, x, lengths)
    wanted, *states = by_runtime(
        kind,
        x,
        *parameters,
        lengths,
        outputs=3 if kind == "LSTM" else 2,
        hidden_size=4,
        direction="reverse" if reverse else "forward",
        linear_before_reset=1 if kind == "GRU" else None,
    )
    assert_close(outputs, wanted[:, 0])
    assert_close(last, states[-1][0])


def test_attention():
    rng = np.random.default_rng(5)
    operands = normal(rng, 2, 6, 3, 4), normal(rng, 2, 2, 5, 4), normal(rng, 2, 2, 5, 7)
    for mask in (normal(rng, 3, 5), np.arange(15).reshape(3, 5) % 2 == 0):
        want = by_runtime("Attention", *operands, mask)
        assert_close(run(attention.attention, *operands, mask), want)
    got = run(lambda *operands: attention.attention(*operands, scale=9, causal=True), *operands)
    assert_close(got, by_runtime("Attention", *operands, scale=9.0, is_causal=1))


def test_attention_has_the_plain_form():
    operands = [np.zeros((1, heads, 3, 4), "f4") for heads in (6, 2, 2)]
    names = folded_names(attention.attention, *operands, np.zeros((3, 3), "f4"))
    softmax = "REDUCE_MAX SUB EXP REDUCE_SUM RECIPROCAL MUL"
    arithmetic = [name for name in names if name not in ("RESHAPE", "TRANSPOSE")]
    finding_blind_rows = "EQUAL LOGICAL_NOT REDUCE_ANY"
    assert arithmetic == f"{finding_blind_rows} MATMUL MUL ADD {softmax} MATMUL SELECT".split()


@pytest.mark.parametrize(
    ("interleaved", "real", "imaginary"), [(False, [0, 1], [2, 3]), (True, [0, 2], [1, 3])]
)
def test_rotary_is_a_complex_product(interleaved, real, imaginary):
    rng = np.random.default_rng(6)
    x, angles = normal(rng, 3, 5), normal(rng, 3, 2)
    turned, want = (x[:, real] + 1j * x[:, imaginary]) * np.exp(1j * angles), x.copy()
    want[:, real], want[:, imaginary] = turned.real, turned.imag
    assert_close(
        run(lambda *a: attention.rotary(*a, interleaved), x, np.cos(angles), np.sin(angles)), want
    )


@pytest.mark.parametrize("seed", range(80))
def test_einsum(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcdE", rng.integers(1, 4, 5), strict=True))
    terms = ["".join(rng.choice([*sizes], rng.integers(0, 4))) for _ in range(rng.integers(1, 4))]
    batches = [[(), (2,), (3, 1), (3, 2)][rng.integers(4)] for _ in terms]
    operands = [normal(rng, *b, *map(sizes.get, t)) for b, t in zip(batches, terms, strict=True)]
    output = "".join(rng.permutation(sorted({*"".join(terms)}))[: rng.integers(4)])
    equation = ", ".join(f"...{term}" for term in terms) + (f" -> {output}..." if seed % 3 else "")
    got = run(lambda *operands: einsum(equation, operands), *operands)
    assert_close(got, np.einsum(equation, *operands))


@pytest.mark.parametrize("equation", ["a", "ab,ab", "ab->c", "ab->aa", "a1", "......", "aa"])
def test_a_bad_equation_is_refused(equation):
    with pytest.raises(GraphError, match=r"equation|broadcast"):
        run(lambda x: einsum(equation, [x]), np.zeros((2, 3), "f4"))
