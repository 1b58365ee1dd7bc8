"""Reductions, products, convolutions and poolings, against numpy and plain loops."""

import numpy as np
import pytest
from support.decomposing import assert_close, assert_same, folded_names, normal, run

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import products, reductions
from tosaspv.decompose.nn import convolution, pooling
from tosaspv.ops.windows import Window

REDUCTIONS = {
    reductions.total: np.sum,
    reductions.product: np.prod,
    reductions.greatest: np.max,
    reductions.least: np.min,
    reductions.mean: np.mean,
    reductions.l1_norm: lambda x, *a, **k: np.sum(abs(x), *a, **k),
    reductions.l2_norm: lambda x, *a, **k: np.sqrt(np.sum(x * x, *a, **k)),
}


@pytest.mark.parametrize("axes", [None, -1, (0, 2), ()])
@pytest.mark.parametrize("function", REDUCTIONS, ids=lambda function: function.__name__)
def test_reductions(function, axes):
    x = normal(np.random.default_rng(0), 3, 1, 5)
    whole = (np.sign(x) + x).astype("i4")
    for keep in (False, True):
        got = run(lambda x, keep=keep: function(x, axes, keep), x)
        assert_close(got, REDUCTIONS[function](x, axes, keepdims=keep))
    want = np.asarray(REDUCTIONS[function](whole, axes)).astype("i4")
    assert_same(run(lambda x: function(x, axes), whole), want)


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1001], [-np.inf, -np.inf], [np.inf, 0]])
    assert_close(run(lambda x: reductions.log_sum_exp(x, 1), x), np.logaddexp.reduce(x, 1))


@pytest.mark.parametrize("dtype", ["?", "i1", "i4", "f4"])
def test_places_of_extremes_with_ties(dtype):
    x = (np.random.default_rng(1).integers(-2, 2, (9, 7)) * 64).astype(dtype)
    assert_same(run(lambda x: reductions.argmin(x, 0), x), x.argmin(0).astype("i4"))
    last = 6 - x[:, ::-1].argmax(1, keepdims=True).astype("i4")
    assert_same(run(lambda x: reductions.argmax(x, -1, keep=True, last=True), x), last)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((4,), (4,)),
        ((2, 3, 4), (4,)),
        ((4,), (2, 4, 5)),
        ((2, 3, 4), (4, 5)),
        ((2, 1, 3, 4), (6, 4, 5)),
        ((2, 6, 3, 4), (2, 1, 4, 5)),
    ],
)
def test_matmul_is_that_of_numpy(left, right):
    rng = np.random.default_rng(2)
    a, b = normal(rng, *left), normal(rng, *right)
    assert_close(run(products.matmul, a, b), a @ b)
    a, b = (30 * a).astype("i4"), (30 * b).astype("i4")
    for dtype in ("i1", "i4"):
        got = run(lambda a, b: products.matmul(a, b, 3, -7), a.astype(dtype), b.astype(dtype))
        assert_same(got, np.asarray((a - 3) @ (b + 7)))


def test_linear():
    rng = np.random.default_rng(3)
    x, weight = normal(rng, 2, 3, 4), normal(rng, 5, 4)
    for bias in (normal(rng, 5), normal(rng, 3, 1)):
        assert_close(run(products.linear, x, weight, bias), x @ weight.T + bias)


def random_window(rng):
    """A window, and the sizes of an image that it fits."""
    axes = rng.integers(1, 4)
    kernel, stride = rng.integers(1, 4, (2, axes)).tolist()
    dilation = rng.integers(1, rng.choice([2, 3]), axes).tolist()
    window = Window.of(kernel, stride, dilation, [rng.integers(0, k, 2).tolist() for k in kernel])
    return window, [extent + int(rng.integers(0, 5)) for extent in window.extents]


def taps_within(window, counts, sizes):
    """Each (step, tap, pixel) at which a window sees the image."""
    for step in np.ndindex(*counts):
        for tap in np.ndindex(*window.kernel):
            pixel = np.multiply(step, window.stride) + np.multiply(tap, window.dilation)
            pixel -= np.array(window.pads)[:, 0]
            if np.all((pixel >= 0) & (pixel < sizes)):
                yield step, tap, tuple(pixel)


@pytest.mark.parametrize("seed", range(60))
def test_convolutions(seed):
    rng = np.random.default_rng(seed)
    window, sizes = random_window(rng)
    groups, reads, writes = rng.integers(1, 3, 3).tolist()
    is_transposed = seed % 2
    spans = np.array(window.extents) - np.sum(window.pads, 1)
    counts = [
        (size - span) // by + 1 for size, span, by in zip(sizes, spans, window.stride, strict=True)
    ]
    x = rng.integers(-128, 128, (2, *(counts if is_transposed else sizes), groups, reads))
    weight = rng.integers(-128, 128, (groups, writes, *window.kernel, reads))
    bias = rng.integers(-999, 999, groups * writes)
    want = np.zeros((2, *(sizes if is_transposed else counts), groups, writes), int)
    for step, tap, pixel in taps_within(window, counts, sizes):
        source, result = (step, pixel) if is_transposed else (pixel, step)
        want[:, *result] += np.einsum("ngi,goi->ngo", x[:, *source] - 5, weight[:, :, *tap] + 3)
    function = convolution.convolve
    if is_transposed:
        function, window = convolution.convolve_transposed, window.fitted(sizes, counts)
    got = run(
        lambda *operands: function(*operands, window, groups, 5, -3),
        x.reshape(*x.shape[:-2], -1).astype("i1"),
        weight.reshape(-1, *weight.shape[2:]).astype("i1"),
        bias.astype("i4"),
    )
    assert_same(got, (want.reshape(*want.shape[:-2], -1) + bias).astype("i4"))


@pytest.mark.parametrize("seed", range(60))
def test_poolings(seed):
    rng = np.random.default_rng(seed)
    window, sizes = random_window(rng)
    ceil_mode = bool(seed % 2)
    x = normal(rng, 1, *sizes, 1)
    counts = window.output_sizes(sizes, ceil_mode)
    seen = np.full((*counts, *window.kernel), np.nan)
    for step, tap, pixel in taps_within(window, counts, sizes):
        seen[*step, *tap] = x[0, *pixel, 0]
    seen = seen.reshape(1, *counts, 1, -1)
    greatest = np.nanmax(seen, -1).astype("f4")
    assert_same(run(lambda x: pooling.max_pool(x, window, ceil_mode), x), greatest)
    assert_same(x.flat[run(lambda x: pooling.max_pool_places(x, window, ceil_mode), x)], greatest)
    assert_close(run(lambda x: pooling.average_pool(x, window, ceil_mode), x), np.nanmean(seen, -1))
    norms = np.nansum(abs(seen) ** 3, -1) ** (1 / 3)
    assert_close(run(lambda x: pooling.lp_pool(x, window, 3, ceil_mode), x), norms)


def test_padding_counts_toward_an_average_but_an_overhang_does_not():
    x = np.float32([1, 2, 3, 4, 5, 6]).reshape(1, 6, 1)
    window = Window.of([3], [2], pads=[(1, 1)])
    got = run(lambda x: pooling.average_pool(x, window, ceil_mode=True, count_padding=True), x)
    assert_close(got.ravel(), [1, 3, 5, 3])


def test_same_padding():
    window = Window.of([2, 3], [1, 2], [1, 2])
    assert window.same([4, 6]).pads == ((0, 1), (1, 2))
    assert window.same([4, 6], extra_first=True).pads == ((1, 0), (2, 1))


def test_transposes_between_layers_fold_away():
    def layers(x):
        for groups in (1, 4):
            weight = shapes.channels_last(ops.const(np.ones((4, 4 // groups, 3, 3), "f4")))
            y = convolution.convolve(
                shapes.channels_last(x), weight, None, Window.of([3, 3]), groups
            )
            x = ops.tanh(shapes.channels_first(y))
        return x

    names = folded_names(layers, np.zeros((1, 4, 9, 9), "f4"))
    assert names.count("TRANSPOSE") == 2
    assert "DEPTHWISE_CONV2D" in names


@pytest.mark.parametrize(("taps", "dilation", "stride"), [(9, 2, 1), (23, 3, 2), (36, 2, 5)])
def test_a_long_window_shares_its_pairs(taps, dilation, stride):
    x = normal(np.random.default_rng(taps), 2, 90, 3)
    window = Window.of([taps], [stride], [dilation], [(4, 1)])
    padded = np.pad(x, [(0, 0), (4, 1), (0, 0)], constant_values=np.nan)
    seen = np.lib.stride_tricks.sliding_window_view(padded, window.extents[0], 1)
    means = np.nanmean(seen[:, ::stride, :, ::dilation], 3)
    assert_close(run(lambda x: pooling.average_pool(x, window), x), means)
    assert folded_names(lambda x: pooling.window_sums(x, window), x).count("ADD") < 10
