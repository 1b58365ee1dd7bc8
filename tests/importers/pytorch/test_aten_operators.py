"""Operators against PyTorch's own kernels. Each test exports many at once, as exporting is slow."""

import math

import pytest
from support.torch_modules import (
    Function,
    assert_agrees,
    assert_results,
    normal,
    operators_of,
    torch,
)

import tosaspv

F, nn = torch.nn.functional, torch.nn
BOTH = ("numpy", "compute")
MASK = torch.tensor([False, True, True, False])
SPECIALS = torch.tensor([0, -0.0, 1, -1, 0.5, -2.5, 3, math.inf, -math.inf, math.nan])


def named(*names):
    return lambda *tensors: {name: getattr(torch, name)(*tensors) for name in names}


def test_functions_of_one_number_on_ordinary_and_special_values():
    names = """abs acos acosh angle asin asinh atan atanh ceil cos cosh erf erfc erfinv exp exp2
        expm1 floor frexp isinf isnan log log10 log1p log2 neg reciprocal relu round rsqrt sigmoid
        sign signbit sin sinh sqrt tan tanh trunc"""
    assert_agrees(named(*names.split()), torch.cat([SPECIALS, normal(30)]))


def test_functions_of_two_numbers():
    names = "add atan2 copysign div eq fmax fmin ge gt hypot le lt maximum minimum mul ne pow sub"
    a, b = torch.cartesian_prod(SPECIALS, SPECIALS).T.contiguous()
    assert_agrees(named(*names.split()), a, b)


def test_tails_keep_their_digits():
    x = torch.linspace(0.01, 9, 200)
    graph = tosaspv.from_torch(
        Function(lambda x, y: (x.erfc(), y.erfinv(), x.hypot(y * 1e30))), (x, x)
    )
    y = 1 - torch.exp(-x * 1.7)
    found = tosaspv.Session(graph, "numpy").run([x, y]).values()
    for got, want in zip(found, (x.erfc(), y.erfinv(), x.hypot(y * 1e30)), strict=True):
        torch.testing.assert_close(torch.from_numpy(got), want, rtol=1e-5, atol=0)


def test_exact_quotients_roots_and_logarithms_reach_their_roundings():
    def whole(x):
        results = (x * 7 / 7).ceil(), (x * x).sqrt().long(), x % x, (x * 3) // x
        return *results, (2 ** (x % 20)).log2().floor(), (x * 5).div(x, rounding_mode="trunc")

    assert_agrees(whole, torch.arange(1.0, 200), backends=BOTH)


def test_activations():
    def activations(x):
        plain = F.gelu, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.selu, F.logsigmoid, F.relu6
        tuned = F.gelu(x, approximate="tanh"), F.softplus(x, 3, 2), F.celu(x, 2), F.leaky_relu(x, 3)
        return (
            *(each(x) for each in plain),
            *tuned,
            x.softmax(0),
            x.log_softmax(1),
            x.round(decimals=1),
        )

    assert_agrees(activations, normal(5, 6) * 3)


def test_types_promote_and_wrap_as_in_pytorch():
    def mixed(byte, small, long, flag):
        wrapped = byte + byte, byte - 200, ~byte, byte >> 2, small * 3, small.to(torch.uint8)
        promoted = byte + small, byte / 255, long * 0.5, flag + flag, flag * long, byte > small
        whole = long // -3, long % -3, long.fmod(3), long**2, byte.sum(), flag.cumsum(0), byte.max()
        moved = byte.flip(0), F.pad(byte, (1, 1), value=7), torch.cat([byte, long]), byte.argmax()
        return (
            *wrapped,
            *promoted,
            *whole,
            *moved,
            torch.add(long, byte, alpha=3),
            long.clamp(min=-(2**40)),
        )

    byte, small = torch.tensor([0, 100, 200, 255]).byte(), torch.tensor([-128, -1, 5, 127]).char()
    assert_agrees(mixed, byte, small, torch.tensor([-7, 0, 7, 40000]), MASK, backends=BOTH)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_keep_their_types(dtype):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Hardswish(), nn.MaxPool2d(2), nn.Flatten(2)
    after = nn.TransformerEncoderLayer(9, 3, 8), nn.RMSNorm(9)
    module = nn.Sequential(*layers, *after, Function(lambda x: (x * 1e-3 * 1e5, x.erf())))
    graph = assert_agrees(module.to(dtype), normal(1, 3, 8, 8).to(dtype))
    products = [node for node in graph.nodes if node.op.name in ("CONV2D", "MATMUL")]
    weights = [node.inputs[1] for node in products if node.inputs[1].known is not None]
    assert {each.dtype for each in weights} == {graph.inputs[0].dtype}


def test_reductions():
    def reduced(x):
        plain = (
            x.sum(),
            x.prod(1),
            x.mean((0, 2), True),
            x.amin(-1),
            x.max(1),
            x.argmin(),
            x[0, 0, 0].sum(0),
        )
        spread = x.var(1), x.std((0, 1), correction=0), torch.var_mean(x, 2), x.logsumexp(1)
        norms = [torch.linalg.vector_norm(x, p, 2) for p in (0, 1, 2, 3.5, -math.inf)]
        running = x.cumsum(1), x.cumprod(2), x.logcumsumexp(1), (x > 1).any(1), (x > -2).all()
        return plain, spread, norms, running, x[:, :, :4].det(), x[:, :, :4].slogdet()

    assert_agrees(reduced, normal(3, 4, 5))


def test_ranks_with_ties_and_nan():
    def ranked(x):
        middles = x.median(1), x.nanmedian(1), x.median(), x[:2].mode(1), x[:2].kthvalue(2).values
        found = torch.bucketize(x[:2], torch.tensor([-1.0, 0, 0, 2]), right=True)
        counts = x[:2].histc(4, -2, 2), x[:2].histogram(4, range=(-2.0, 2.0))
        ordered = x.sort(stable=True), x.sort(descending=True, stable=True), x.topk(2, 0).values
        return middles, found, counts, ordered, x.cummax(1), torch.nonzero_static(x > 0, size=20)

    x = normal(4, 7).round()
    x[2, 3], x[3, 1], x[3, 4] = math.nan, math.nan, math.inf
    assert_agrees(ranked, x)


def test_rearrangements():
    def moved(x):
        y = x.clone()
        y[1:, ::2], y[0, 1] = 5, x[1, 2]
        y.diagonal(1, 1, 2).mul_(2)
        pads = [F.pad(x, (2, -1, 1, 3), mode) for mode in ("constant", "reflect", "replicate")]
        views = x.unfold(1, 2, 2), x.diagonal(-1, 2, 0), x.mT.as_strided((2, 3), (7, 2), 1)
        joined = torch.hstack([x[0, 0], x[:0, 0, 0], x[1, 1]]), x.split([1, 3], 1), x.roll(2, 2)
        return y, pads, F.pad(x, (2, 1), "circular"), views, joined, x.repeat(2, 1, 1, 2), x.tril()

    assert_agrees(moved, normal(3, 4, 5))


def test_a_rank_above_the_level_is_merged():
    assert_agrees(lambda x: (x.permute(6, 0, 5, 1, 4, 2, 3) + 1).sum(2), normal(*[2] * 7))


def test_indices_and_masks():
    def indexed(x, i, mask):
        read = (
            x[i],
            x[:, i, i],
            x[i, :, i[:, None]],
            x[MASK],
            x[i[0]],
            x.gather(1, i.abs().expand(2, 2, 4)),
        )
        y, z = x.clone(), x.clone()
        y[mask], z[:, mask] = x[0], x[:, :2]
        z[x > 1] = 3
        written = (
            x.index_add(1, i.abs(), x),
            x.index_copy(2, i[2:], x[..., :2]),
            x.index_put((i[:2], i[2:]), x[0, 0]),
            x.masked_scatter(mask, x),
        )
        return (
            read,
            y,
            z,
            written,
            F.one_hot(i.abs(), 4),
            F.embedding_bag(i.abs(), x[0], torch.tensor([0, 1, 1])),
        )

    assert_agrees(indexed, normal(4, 4, 4), torch.tensor([2, -1, 2, 0]), MASK, backends=BOTH)


def test_scattered_reductions():
    def scattered(x, i):
        kinds = [(r, own) for r in ("sum", "prod", "mean", "amax", "amin") for own in (True, False)]
        return [x[:3].scatter_reduce(0, i, x, reduce, include_self=own) for reduce, own in kinds]

    assert_agrees(scattered, normal(5), torch.tensor([0, 0, 2, 2]))


@pytest.mark.parametrize("backend", BOTH)
def test_what_pytorch_would_report_is_reported(backend):
    def risky(x, read, written, long, mask):
        y = x.clone()
        y[mask] = x[:2]
        torch._assert_async(x[0] < 100, "x is too large")
        return x.index_select(0, read), x.scatter(0, written, 1.0), long * long, y

    good = [normal(4), torch.tensor([3]), torch.tensor([3]), torch.tensor([3]), MASK]
    faults = [
        (0, torch.full((4,), 200.0), "x is too large"),
        (1, torch.tensor([4]), "4"),
        (1, torch.tensor([-1]), "-1"),
        (2, torch.tensor([-1]), "negative|-1"),
        (3, torch.tensor([2**20]), "64-bit"),
        (4, ~MASK | MASK, "must select 2"),
    ]
    with tosaspv.Session(tosaspv.from_torch(Function(risky), good), backend) as session:
        for position, bad, message in faults:
            with pytest.raises(tosaspv.TosaError, match=message):
                session.run([*good[:position], bad, *good[position + 1 :]])
            assert_results(session.run(good), risky(*good))


def test_poolings():
    def pooled(x):
        averages = [
            F.avg_pool2d(
                x, 3, 2, 1, ceil_mode=True, count_include_pad=counted, divisor_override=divisor
            )
            for counted, divisor in [(True, None), (False, None), (True, 5)]
        ]
        deep = (
            F.avg_pool3d(x, (2, 3, 2), (1, 2, 3), 1, True),
            F.max_pool3d(x, 2, return_indices=True),
        )
        greatest = F.max_pool2d(x, 2, 2, 1, 2, True, True), F.max_pool1d(x[0], 3)
        sizes = 1, (7, 4), (3, 5), (9, 3)
        adaptive = [(F.adaptive_avg_pool2d(x, n), F.adaptive_max_pool2d(x, n, True)) for n in sizes]
        return averages, deep, greatest, adaptive, F.fold(F.unfold(x, 3, 2, 1), (7, 8), 3, 2, 1)

    assert_agrees(pooled, normal(2, 3, 7, 8))


def test_resizes():
    def resized(x):
        results = [
            F.interpolate(x[0], size=64),
            F.interpolate(x[None], scale_factor=1.5, mode="trilinear"),
        ]
        for size in ({"size": (9, 15)}, {"scale_factor": 1.7}, {"scale_factor": (0.6, 1.01)}):
            modes = "nearest", "nearest-exact", "bilinear", "bicubic"
            results += [F.interpolate(x, mode=mode, **size) for mode in modes]
            for option in ("align_corners", "antialias"):
                results += [F.interpolate(x, mode=m, **size, **{option: True}) for m in modes[2:]]
        return results, F.grid_sample(x, x[..., :2], "bilinear", "reflection", False)

    assert_agrees(resized, normal(1, 2, 5, 26))


def test_products_and_normalizations():
    def layers(x, w):
        convolved = (
            F.conv2d(x, w, w[:, 0, 0, 0], 2, 1, groups=2),
            F.conv1d(x[0, 0, :2], w[..., 0], padding="same"),
        )
        spread = F.conv_transpose2d(x, w, None, 2, 1, 1, 2), F.conv3d(x[None], w[:, :, None])
        matrices = (
            x @ x[0].mT,
            F.linear(x, x[0, 0], x[0, 0, :, 0]),
            torch.addmm(x[0, 0, 0], x[0, 0], x[1, 1], beta=2, alpha=3),
        )
        normal = (
            F.group_norm(x, 2),
            F.instance_norm(x),
            F.layer_norm(x, (6, 6)),
            F.rms_norm(x, (6,)),
            F.normalize(x),
        )
        return (
            convolved,
            spread,
            matrices,
            normal,
            torch.cdist(x[0], x[1]),
            F.bilinear(w[0, 0, :, :2], w[1, 1], w[..., 0, :].contiguous()),
        )

    assert_agrees(layers, normal(2, 4, 6, 6), normal(4, 2, 3, 3))


def test_attention():
    def attended(q, k, mask):
        attend = F.scaled_dot_product_attention
        masked = attend(q, q, q, mask), attend(q, q, q, torch.where(mask, 0.5, -math.inf))
        shared = (
            attend(q, k, k, is_causal=True, enable_gqa=True),
            attend(q, k[:1, :1], k[:1, :1], scale=2),
        )
        return (
            masked,
            shared,
            attend(q[0, 0], k[0, 0], k[0, 1]),
            attend(q[None], q[:, None], q[:, None], mask),
        )

    assert_agrees(
        attended, normal(2, 4, 4, 8), normal(2, 2, 6, 8), MASK[:, None] & MASK, backends=BOTH
    )


@pytest.mark.parametrize(
    "results",
    [
        lambda x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(x, x, x),
        lambda x: torch.embedding_bag(x[0, 0], torch.tensor([1, 0, 3]), torch.tensor([0, 2])),
        lambda x: torch.embedding_bag(x[0, 0], torch.tensor([1]), torch.tensor([0])),
    ],
)
def test_a_result_for_training_is_refused_only_where_it_is_used(results):
    x = normal(1, 2, 4, 8)
    assert_agrees(lambda x: results(x)[0], x)
    with pytest.raises(tosaspv.UnsupportedError, match="only the first result of"):
        tosaspv.from_torch(Function(lambda x: results(x)[1].sum() + x), (x,))


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(4, 6, 2, proj_size=3, bidirectional=True),
        lambda: nn.GRU(4, 6, 2, batch_first=True),
        lambda: nn.RNN(4, 6, nonlinearity="relu", bias=False),
    ],
)
def test_recurrent_layers(layer):
    torch.manual_seed(0)
    assert_agrees(layer(), normal(3, 2, 4))


def test_spectra():
    def filtered(x):
        window = torch.hann_window(32)
        bins = torch.stft(x, 32, 8, window=window, return_complex=True)
        turned = torch.polar(bins.abs().sqrt(), torch.ones(())) * bins.conj() / (bins + 20j)
        planes = torch.fft.irfft2(torch.fft.rfft2(x, norm="ortho") * 2, (2, 127)), torch.fft.ifft(x)
        return torch.istft(bins * 0.5, 32, 12, window=window), turned, planes

    assert_agrees(filtered, normal(2, 128))


def test_constants_are_computed_by_pytorch_in_their_own_types():
    def with_table(x):
        large = torch.arange(4) * 2**40 + 3
        return x * torch.special.i0(torch.arange(4, dtype=torch.float64)).float() + large % 7

    assert len(operators_of(tosaspv.fold(assert_agrees(with_table, normal(4))))) == 2


def test_branches_and_numbers_from_data():
    def choosing(x, i):
        chosen = torch.cond(i[0] < 4, lambda: x[i] * 2, lambda: x[:1] + 1)
        return chosen, x * (x.max().item() + 1)

    graph = tosaspv.from_torch(Function(choosing), (normal(4), torch.tensor([1])))
    with tosaspv.Session(graph, "numpy") as session:
        x = normal(4)
        for index, chosen in [(2, x[2:3] * 2), (9, x[:1] + 1)]:
            assert_results(session.run([x, torch.tensor([index])]), (chosen, x * (x.max() + 1)))


@pytest.mark.parametrize("backend", BOTH)
def test_a_shift_of_int64_is_right_or_reported(backend):
    small, large = torch.tensor([1, -3, 2047]), torch.tensor([1, 2, 2048])
    graph = assert_agrees(lambda x: (x << 20, x.int() << 30), small)
    with tosaspv.Session(graph, backend) as session, pytest.raises(tosaspv.GraphError, match="i32"):
        session.run(large)


def test_fake_quantization_rounds_as_pytorch_does():
    def rounded(x, scales, zero_points):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, 0, 31),
            torch.fake_quantize_per_tensor_affine(x, scales[:1], zero_points[:1], -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zero_points, 0, -8, 7),
            torch.fake_quantize_per_channel_affine(x, scales, zero_points + 0.5, 0, -8, 7),
        )

    halves = torch.arange(-45, 90).reshape(3, -1) * 0.05
    assert_agrees(rounded, halves, torch.tensor([0.1, 0.3, 0.7]), torch.tensor([1, 0, -3]).int())


def test_operators_of_torchvision():
    vision = pytest.importorskip("torchvision.ops", reason="needs torchvision")

    def pooled(x, rows, offsets, weight, mask):
        return (
            vision.roi_align(x, rows, (2, 3), 0.5, 2),
            vision.roi_align(x, rows, 2, 1.0, 3, aligned=True),
            vision.deform_conv2d(x, offsets, weight, None, (2, 1), (1, 0), (1, 2)),
            vision.deform_conv2d(
                x, offsets, weight, weight[:, 0, 0, 0], (2, 1), (1, 0), (1, 2), mask
            ),
        )

    rows = torch.tensor([[1, 0.5, 1, 5, 4.2], [0, -3, 2, 9, 2.1]])
    moves = normal(2, 24, 3, 4), normal(6, 2, 3, 2), normal(2, 12, 3, 4)
    assert_agrees(pooled, normal(2, 4, 5, 6), rows, *moves)
