from fractions import Fraction

import numpy as np
import pytest

import tosaspv
from tosaspv import ops
from tosaspv.decompose.quantized import combining, lookups, real_values, scaling
from tosaspv.decompose.quantized.encoding import every_element, round_away
from tosaspv.ir import DType
from tosaspv.ops.numerics import multiplier_and_shift
from tosaspv.ops.quantized_types import Encoding, Quantized

I8, I16, I32 = DType.INT8, DType.INT16, DType.INT32


def evaluated(function, *arrays):
    inputs = [ops.input(f"x{n}", array.shape, array.dtype) for n, array in enumerate(arrays)]
    graph = tosaspv.Graph(inputs, function(*inputs))
    with tosaspv.Session(graph, backend="numpy") as session:
        return session.run(list(arrays))["output_0"]


def elements(rng, dtype, count=200):
    low, high = dtype.range
    spread = rng.integers(low, high, count, endpoint=True) >> rng.integers(0, dtype.bits, count)
    return np.append(spread, [low, high]).astype(dtype.numpy)


@pytest.mark.parametrize("seed", range(60))
def test_rescale_saturates_for_any_scale_and_zero_point(seed):
    rng = np.random.default_rng(seed)
    source, result = rng.choice([I8, I16, I32]), rng.choice([I8, I16])
    before = 0 if source is I32 else int(rng.choice(elements(rng, source)))
    after = int(rng.choice(elements(rng, result)))
    scale, x = 2 ** rng.uniform(-36, 13), elements(rng, source)
    found = evaluated(lambda x: scaling.rescale(x, scale, result, before, after), x)
    exact = np.clip((x.astype(float) - before) * scale + after, *result.range)
    assert np.abs(found - exact).max() <= 0.501


def test_a_multiplier_is_the_nearest():
    scales = np.append(2 ** np.random.default_rng(0).uniform(-31, 28, 99), 1 - 2.0**-40)
    for scale, multiplier, shift in zip(scales, *multiplier_and_shift(scales), strict=True):
        assert 2**30 <= multiplier < 2**31
        assert abs(Fraction(scale) * 2 ** int(shift) - int(multiplier)) <= 0.5


@pytest.mark.parametrize("scale", [-1, np.nan, np.inf, 2.0**29])
def test_impossible_scales_are_refused(scale):
    with pytest.raises(tosaspv.UnsupportedError, match="can be scaled by 0 to"):
        multiplier_and_shift(scale)


@pytest.mark.parametrize("rounded", [np.rint, round_away])
@pytest.mark.parametrize("dtype", [I8, I16])
def test_quantize_equals_a_division_at_every_half(dtype, rounded):
    scale, zero_point = np.float32([1 / 255, 0.5, 0.0371]), np.array([-128, 3, 0])
    halves = ((every_element(dtype)[:, None] - zero_point + 0.5) * scale).astype(np.float32)
    far = np.float32([[np.inf], [-np.inf], [1e30]]).repeat(3, 1)
    x = np.concatenate([halves, np.nextafter(halves, far[0]), np.nextafter(halves, far[1]), far])
    found = evaluated(lambda x: real_values.quantize(x, scale, zero_point, dtype, rounded), x)
    np.testing.assert_array_equal(found, np.clip(rounded(x / scale) + zero_point, *dtype.range))


@pytest.mark.parametrize("source", [I8, I16])
@pytest.mark.parametrize("result", [I8, I16])
@pytest.mark.parametrize("function", [np.tanh, np.sin])
def test_a_table_follows_its_function(source, result, function):
    x = every_element(source).astype(source.numpy)
    scale, encoding = 2.0 ** (2 - source.bits), Encoding(2.0 ** (1 - result.bits), 5, dtype=result)
    found = evaluated(
        lambda x: lookups.tabulated(Quantized(scale, 3, value=x), function, encoding), x
    )
    exact = np.clip(function((x - 3.0) * scale) / encoding.scale + 5, *result.range)
    assert np.abs(found - exact).max() <= (3 if source is result is I16 else 0.5)


@pytest.mark.parametrize("dtype", [I8, I16])
@pytest.mark.parametrize("zero_point", [0, -100])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply"])
def test_arithmetic_is_the_real_result_rounded(dtype, zero_point, name):
    rng = np.random.default_rng(0)
    a, b = elements(rng, dtype), elements(rng, dtype)
    result = Encoding(0.05, 7, dtype=dtype)

    def build(a, b):
        return getattr(combining, name)(
            Quantized(0.03, zero_point, value=a), Quantized(0.002, value=b), result
        )

    real = getattr(np, name)((a.astype(float) - zero_point) * 0.03, b * 0.002)
    assert np.abs(evaluated(build, a, b) - np.clip(real / 0.05 + 7, *dtype.range)).max() <= 0.501
