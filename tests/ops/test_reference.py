"""What Arm's generated cases do not reach. `conformance/test_sample.py` runs those."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tosaspv import ops
from tosaspv.api.loading import load
from tosaspv.ir import Constant, DType, Graph, GraphError, InputError, TensorType
from tosaspv.ops import windows
from tosaspv.ops.reference import evaluate

LEAST, MOST = DType.INT32.range


def run(build, *arrays):
    inputs = [ops.input(f"x{n}", array.shape, array.dtype) for n, array in enumerate(arrays)]
    return evaluate(Graph(inputs, build(*inputs)), arrays)[0]


def i32(*values):
    return np.array(values, np.int32)


def f32(*values):
    return np.array(values, np.float32)


STEEP_TABLE = np.int16([-32768, 32767] * 256 + [0])
ROWS = np.zeros((1, 2, 1), np.int8)
UNPREDICTABLE = [
    ("overflow", ops.add, i32(MOST), i32(1)),
    ("overflow", ops.sub, i32(LEAST), i32(1)),
    ("overflow", ops.abs, i32(LEAST)),
    ("overflow", ops.negate, i32(LEAST)),
    ("overflow", ops.intdiv, i32(LEAST), i32(-1)),
    ("overflow", lambda a, b: ops.mul(a, b, 1), i32(MOST), i32(3)),
    ("overflow", lambda x: ops.reduce_sum(x, 0), i32(MOST, 1, -1)),
    ("overflow", lambda x: ops.rescale(x, 1, 8, out_type="i8"), i32(128)),
    ("overflow", lambda x: ops.rescale(x, np.int16([8]), 2, out_type="i8"), i32(MOST)),
    ("overflow", lambda x: ops.conv2d(x, [[[[1]]]], [MOST]), np.ones((1, 1, 1, 1), np.int8)),
    ("division-by-zero", ops.intdiv, i32(1), i32(0)),
    ("shift", ops.arithmetic_right_shift, i32(1), i32(32)),
    ("shift", ops.logical_right_shift, np.int8([1]), np.int8([-1])),
    ("domain", ops.pow, f32(-1), f32(2)),
    ("domain", ops.pow, f32(0), f32(0)),
    ("domain", lambda x: ops.pow(x, 0.5), f32(-1)),
    ("index", ops.gather, ROWS, i32([-1])),
    ("index", ops.scatter, ROWS, i32([0, 2]), ROWS),
    ("repeated-index", ops.scatter, ROWS, i32([1, 1]), ROWS),
    ("table-slope", lambda x: ops.table(x, STEEP_TABLE), np.int16([0])),
]


@pytest.mark.parametrize("case", UNPREDICTABLE, ids=[case[0] for case in UNPREDICTABLE])
def test_data_that_breaks_a_rule_is_reported(case):
    rule, build, *arrays = case
    with pytest.raises(GraphError, match=rf"found .*\[{rule}\]"):
        run(build, *arrays)


def test_a_constant_whole_exponent_takes_any_base():
    assert run(lambda x: ops.pow(x, [2, 3, -1]), f32(-3, -2, -4)).tolist() == [9, -8, -0.25]


def test_a_float_cast_rounds_to_even_and_saturates():
    floats = f32(0.5, 1.5, -2.5, 3e9, -np.inf, np.nan)
    assert run(lambda x: ops.cast(x, "i32"), floats).tolist() == [0, 2, -2, MOST, LEAST, 0]


def test_an_integer_rounds_once_to_bf16():
    just_above_a_tie = 2**30 + 2**22 + 1
    assert float(run(lambda x: ops.cast(x, "bf16"), i32(just_above_a_tie))[0]) == 2**30 + 2**23


@pytest.mark.parametrize(("bits", "dtype"), [(0x7C01, np.float16), (0x7F81, ml_dtypes.bfloat16)])
def test_a_signalling_nan_is_ignored_like_any_other(bits, dtype):
    values = np.uint16([bits, 0, bits]).view(dtype)
    assert run(lambda x: ops.reduce_max(x, 0, "IGNORE"), values).tolist() == [0]
    assert run(lambda x: ops.minimum(x, -1, "IGNORE"), values).tolist() == [-1] * 3
    assert run(lambda x: ops.argmax(x, 0, "IGNORE"), values) == 1


def test_erf_is_the_standard_librarys_to_the_last_place():
    x = np.concatenate([np.linspace(-6, 6, 2001), np.geomspace(1e-30, 1, 200)]).astype(np.float32)
    np.testing.assert_array_max_ulp(run(ops.erf, x), f32(*map(math.erf, x)), 1)


@pytest.mark.parametrize("shift", [1, 31, 32, 62, 63])
def test_a_shifted_product_rounds_as_exact_arithmetic_does(shift):
    a = i32(LEAST, MOST, LEAST, -3, 3)
    b = i32(LEAST, MOST, MOST, 1, 1) >> max(0, 32 - shift)
    exact = [
        math.floor(Fraction(int(x) * int(y), 2**shift) + Fraction(1, 2))
        for x, y in zip(a, b, strict=True)
    ]
    assert run(lambda a, b: ops.mul(a, b, shift), a, b).tolist() == exact


def test_a_convolution_in_many_blocks_is_the_sum_over_numpys_windows(monkeypatch):
    monkeypatch.setattr(windows, "_BLOCK_ELEMENTS", 100)
    rng = np.random.default_rng(0)
    image = rng.integers(-128, 128, (2, 7, 8, 3), np.int8)
    weight = rng.integers(-128, 128, (4, 3, 2, 3), np.int8)
    padded = np.pad(image.astype(int) - 5, [(0, 0), (1, 1), (0, 2), (0, 0)])
    patches = sliding_window_view(padded, (3, 2), (1, 2))[:, ::2]
    result = run(lambda x: ops.conv2d(x, weight, 0, 5, pad=(1, 1, 0, 2), stride=(2, 1)), image)
    np.testing.assert_array_equal(result, np.einsum("nhwcyx,oyxc->nhwo", patches, weight))


def test_a_pooling_window_that_is_nearly_all_padding_costs_nothing():
    geometry = {"kernel": (8192, 8192), "stride": (8191, 8191), "pad": (8191,) * 4}
    pixel = np.full((1, 1, 1, 64), -7, np.int8)
    for pool in (ops.max_pool2d, ops.avg_pool2d):
        result = run(lambda x, pool=pool: pool(x, **geometry), pixel)
        np.testing.assert_array_equal(result, np.full((1, 2, 2, 64), -7, np.int8), strict=True)


def test_a_constant_without_data_is_named():
    absent = Constant(TensorType(DType.FP32, (1,)), None, "weights")
    with pytest.raises(InputError, match="weights"):
        evaluate(Graph([], ops.exp(absent)), [])


def test_real_networks_give_arms_results_unfolded(shared):
    for model in sorted(shared.glob("models/*/model.tosa")):
        graph = load(model)
        inputs = [np.load(model.with_name(f"input_{n}.npy")) for n in range(len(graph.inputs))]
        for n, result in enumerate(evaluate(graph, inputs)):
            expected = np.load(model.with_name(f"expected_{n}.npy"))
            tolerance = 1e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(result, expected, 0, tolerance, err_msg=model.parent.name)


def test_an_average_saturates_after_its_zero_point_is_added():
    image = np.int8([127, 101, 0, 2]).reshape(1, 1, 4, 1)
    for zero_points, means in {(0, 100): [127, 101], (-100, -100): [114, 1]}.items():
        found = run(
            lambda x, z=zero_points: [ops.avg_pool2d(x, *z, kernel=(1, 2), stride=(1, 2))], image
        )
        assert found.ravel().tolist() == means
