"""How PyTorch is to decompose a program: its own table, and ours for what that table leaves whole.

These run while PyTorch traces, so they are written with its operators, and write nothing in place.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch._decomp import get_decompositions
from torch.nn import functional

from tosaspv.decompose.math.scans import doublings
from tosaspv.importers.pytorch import aten as _translators  # noqa: F401  (They fill `WHOLE`.)
from tosaspv.importers.pytorch.aten_table import WHOLE, F, names_of
from tosaspv.importers.pytorch.training_results import training_result

Tensor: TypeAlias = Any
aten = torch.ops.aten

_BORROWED = [aten.addmv, aten.dist, aten.max_pool2d_with_indices_backward]
"""PyTorch has decompositions of these, but outside the table that leads to core ATen."""
_OURS: dict[Any, Callable[..., Any]] = {}


def decompositions() -> dict[Any, Callable[..., Any]]:
    """Made for each program, as a library may have registered more operators by then."""
    table = torch.export.default_decompositions().materialize()
    kept = {op: each for op, each in table.items() if WHOLE.isdisjoint(names_of(op))}
    return {**kept, **get_decompositions(_BORROWED), **_OURS, **_choosing_scales()}


def _choosing_scales() -> dict[Any, Callable[..., Any]]:
    """For dynamic quantization, whose operators exist once a quantizer has been imported."""
    library, operators = (
        sys.modules.get("torch.ao.quantization.fx._decomposed"),
        torch.ops.quantized_decomposed,
    )
    if library is None:
        return {}
    asymmetric = library._choose_qparams_per_token_asymmetric_impl
    return {
        operators.choose_qparams.tensor: _scale_and_zero_point,
        operators.choose_qparams_symmetric.tensor: _symmetric_scale,
        operators.choose_qparams_per_token.default: library.choose_qparams_per_token,
        operators.choose_qparams_per_token_asymmetric.default: asymmetric,
    }


def _scale_and_zero_point(
    x: Tensor, low: int, high: int, least: float, _: Any
) -> tuple[Tensor, Tensor]:
    below, above = x.amin().clamp(max=0).reshape(1), x.amax().clamp(min=0).reshape(1)
    scale = ((above - below) / (high - low)).float().clamp(min=least)
    return scale.double(), (low - (below / scale).round()).clamp(low, high).long()


def _symmetric_scale(
    x: Tensor, low: int, high: int, least: float, dtype: Any
) -> tuple[Tensor, Tensor]:
    scale = (x.abs().amax().reshape(1) / ((high - low) / 2)).float().clamp(min=least)
    return scale.double(), torch.full((1,), 128 if dtype == torch.uint8 else 0)


def _composes(*operators: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        _OURS.update(dict.fromkeys(operators, function))
        return function

    return register


_OURS |= {
    aten.narrow_copy.default: torch.narrow,
    aten.permute_copy.default: torch.permute,
    aten.unbind_copy.int: lambda x, axis=0: [*x.unbind(axis)],
    aten.view_copy.default: torch.reshape,
}


@_composes(aten.embedding_renorm.default)
def _with_rows_shortened(table: Tensor, indices: Tensor, longest: float, p: float) -> Tensor:
    rows = table[indices.flatten()]
    norms = torch.linalg.vector_norm(rows, p, 1, keepdim=True)
    shortened = torch.where(norms > longest, rows * (longest / (norms + 1e-7)), rows)
    return table.index_put([indices.flatten()], shortened)


@_composes(aten.fake_quantize_per_tensor_affine_cachemask.default)
def _on_grid(
    x: Tensor, scale: Tensor | float, zero_point: Tensor | int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    """A zero point that is a float is added before rounding, and an integer after."""
    given: Tensor = scale if torch.is_tensor(scale) else torch.full((), scale, dtype=torch.float32)
    step = given.float()
    steps = x.float() * step.reciprocal()
    is_fractional = torch.is_tensor(zero_point) and torch.is_floating_point(zero_point)
    whole = (steps + zero_point).round() if is_fractional else steps.round() + zero_point
    kept = whole.nan_to_num(low).clamp(low, high)
    return ((kept - zero_point) * step).to(x.dtype), kept == whole


@_composes(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def _on_given_grid(
    x: Tensor, scale: Tensor, zero_point: Tensor, is_enabled: Tensor, low: int, high: int
) -> tuple[Tensor, Tensor]:
    rounded, fits = _on_grid(x, scale.reshape(()), zero_point.reshape(()).int(), low, high)
    is_off = is_enabled.reshape(()) == 0
    return torch.where(is_off, x, rounded), fits | is_off


@_composes(aten.fake_quantize_per_channel_affine_cachemask.default)
def _on_channels_grids(
    x: Tensor, scales: Tensor, zero_points: Tensor, axis: int, low: int, high: int
) -> tuple[Tensor, Tensor]:
    shape = -1, *[1] * (x.ndim - 1 - axis % x.ndim)
    return _on_grid(x, scales.reshape(shape), zero_points.reshape(shape), low, high)


@_composes(aten.fmax.default)
def _greater_number(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a >= b) | b.isnan(), a, b)


@_composes(aten.fmin.default)
def _lesser_number(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a <= b) | b.isnan(), a, b)


@_composes(aten.ldexp.Tensor)
def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    return x * torch.exp2(exponent)


@_composes(aten.addbmm.default)
def _add_products(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@_composes(aten.bilinear.default)
def _bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
    halves = (a @ weight.transpose(0, 1).flatten(1)).unflatten(-1, (weight.shape[0], -1))
    sums = (halves * b.unsqueeze(-2)).sum(-1)
    return sums if bias is None else sums + bias


@_composes(aten._cdist_forward.default)
def _distances(a: Tensor, b: Tensor, p: float, _mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@_composes(aten._pdist_forward.default)
def _pair_distances(x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@_composes(aten.put.default)
def _put(x: Tensor, indices: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put([indices.flatten()], source.flatten(), accumulate).view(x.shape)


@_composes(aten.index_reduce.default)
def _index_reduce(
    x: Tensor, axis: int, indices: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    rows, new = (torch.atleast_1d(each).movedim(axis, -1) for each in (x, source))
    spread = indices.flatten().long().expand(new.shape)
    reduced = rows.scatter_reduce(-1, spread, new, reduce, include_self=include_self)
    return reduced.movedim(-1, axis).reshape(x.shape)


@_composes(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _search(
    rows: Tensor,
    sought: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor = None,
) -> Tensor:
    """A binary search, which finds one bit of each count at a time."""
    sought = (
        sought
        if torch.is_tensor(sought)
        else torch.scalar_tensor(sought, dtype=torch.result_type(rows, sought))
    )
    rows, size = rows if sorter is None else rows.gather(-1, sorter), int(rows.shape[-1])
    flat = sought.reshape(*rows.shape[:-1], -1)
    counts = torch.zeros_like(flat, dtype=torch.int64)
    for step in reversed([*doublings(size + 1)]):
        found = rows.gather(-1, (counts + step).clamp(max=size) - 1)
        is_past = found > flat if right or side == "right" else found >= flat
        counts = torch.where(is_past, counts, (counts + step).clamp(max=size))
    return counts.reshape(sought.shape).to(torch.int32 if out_int32 else torch.int64)


@_composes(aten.bucketize.Tensor, aten.bucketize.Scalar)
def _bucketize(x: Tensor, boundaries: Tensor, **options: Any) -> Tensor:
    return _search(boundaries, x, **options)


def _ranked(
    x: Tensor, axis: int, keep: bool, choose: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """An element of each row and its index. `choose` finds its place in the sorted row."""
    ordered, indices = torch.atleast_1d(x).movedim(axis, -1).sort(stable=True)
    place = choose(ordered).expand(*ordered.shape[:-1], 1)
    first, second = (each.gather(-1, place).movedim(-1, axis) for each in (ordered, indices))
    return (first, second) if keep and x.ndim else (first.squeeze(axis), second.squeeze(axis))


def _numbers_in(rows: Tensor) -> Tensor:
    return (~rows.isnan()).sum(-1, keepdim=True)


@_composes(aten.kthvalue.default)
def _kth(x: Tensor, k: int, axis: int = -1, keep: bool = False) -> tuple[Tensor, Tensor]:
    return _ranked(x, axis, keep, lambda _: torch.full((1,), k - 1))


@_composes(aten.median.dim)
def _median(x: Tensor, axis: int, keep: bool = False) -> tuple[Tensor, Tensor]:
    def middle_or_nan(rows: Tensor) -> Tensor:
        numbers = _numbers_in(rows)
        return torch.where(numbers < rows.shape[-1], numbers, (rows.shape[-1] - 1) // 2)

    return _ranked(x, axis, keep, middle_or_nan)


@_composes(aten.nanmedian.dim)
def _median_of_numbers(x: Tensor, axis: int, keep: bool = False) -> tuple[Tensor, Tensor]:
    return _ranked(x, axis, keep, lambda rows: (_numbers_in(rows) - 1).clamp(min=0) // 2)


_OURS[aten.median.default] = lambda x: _median(x.flatten(), 0)[0]
_OURS[aten.nanmedian.default] = lambda x: _median_of_numbers(x.flatten(), 0)[0]


@_composes(aten.mode.default)
def _mode(x: Tensor, axis: int = -1, keep: bool = False) -> tuple[Tensor, Tensor]:
    def end_of_longest_run(rows: Tensor) -> Tensor:
        return (torch.arange(rows.shape[-1]) - _search(rows, rows)).argmax(-1, keepdim=True)

    return _ranked(x, axis, keep, end_of_longest_run)


def _running_extreme(
    is_better: Callable[..., Tensor], x: Tensor, axis: int
) -> tuple[Tensor, Tensor]:
    """The latest of equal elements wins, and NaN beats any number."""
    best = torch.atleast_1d(x).movedim(axis, -1)
    steps = torch.arange(best.shape[-1])
    places = steps.expand(best.shape)
    for distance in doublings(int(best.shape[-1])):
        earlier = [
            each.index_select(-1, (steps - distance).clamp(min=0)) for each in (best, places)
        ]
        wins = is_better(earlier[0], best) | (earlier[0].isnan() & ~best.isnan())
        best, places = torch.where(wins, earlier[0], best), torch.where(wins, earlier[1], places)
    return best.movedim(-1, axis).reshape(x.shape), places.movedim(-1, axis).reshape(x.shape)


_OURS[aten.cummax.default] = functools.partial(_running_extreme, torch.gt)
_OURS[aten.cummin.default] = functools.partial(_running_extreme, torch.lt)


@_composes(aten.logcumsumexp.default)
def _running_log_sum_exp(x: Tensor, axis: int) -> Tensor:
    sums = torch.atleast_1d(x).movedim(axis, -1)
    for distance in doublings(int(sums.shape[-1])):
        sums = torch.logaddexp(sums, functional.pad(sums, (distance, -distance), value=-math.inf))
    return sums.movedim(-1, axis).reshape(x.shape)


@_composes(aten.histc.default)
def _histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    x = x.flatten()
    low, high = x.aminmax() if min == max else (x.new_full((), min), x.new_full((), max))
    low, high = low - (low == high).to(x.dtype), high + (low == high).to(x.dtype)
    is_inside = (low <= x) & (x <= high)
    places = torch.where(is_inside, (x - low) * bins / (high - low), 0).long().clamp(max=bins - 1)
    return x.new_zeros(bins).scatter_add(0, places, is_inside.to(x.dtype))


@_composes(aten._histogramdd_bin_edges.default)
def _bin_edges(
    points: Tensor, bins: Sequence[int], *, range: Sequence[float] | None = None, **_: Any
) -> list[Tensor]:
    edges = []
    for axis, count in enumerate(bins):
        ends = points[..., axis].aminmax() if range is None else range[2 * axis : 2 * axis + 2]
        low, high = (points.new_zeros(()) + end for end in ends)
        margin = (low == high) * 0.5
        edges.append(torch.lerp(low - margin, high + margin, torch.arange(count + 1) / count))
    return edges


@_composes(aten._histogramdd_from_bin_tensors.default)
def _counts_between(
    points: Tensor, edges: Sequence[Tensor], *, weight: Tensor = None, density: bool = False
) -> Tensor:
    """The last bin along each axis holds its upper edge too."""
    columns = points.reshape(-1, len(edges)).unbind(1)
    shares = torch.ones_like(columns[0]) if weight is None else weight.flatten()
    places, volumes = [], points.new_ones(())
    for column, own in zip(columns, edges, strict=True):
        shares = torch.where((own[0] <= column) & (column <= own[-1]), shares, 0)
        places.append((_search(own, column, right=True) - 1).clamp(0, len(own) - 2))
        volumes = volumes[..., None] * own.diff()
    counts = torch.zeros_like(volumes).index_put(places, shares, accumulate=True)
    return counts / counts.sum() / volumes if density else counts


@_composes(aten._histogramdd_from_bin_cts.default)
def _counts_in(
    points: Tensor, bins: Sequence[int], *, range: Sequence[float] | None = None, **options: Any
) -> Tensor:
    return _counts_between(points, _bin_edges(points, bins, range=range), **options)


@_composes(aten.histogram.bin_ct, aten.histogram.bins_tensor)
def _counts_and_edges(
    x: Tensor, bins: Tensor | int = 100, *, range: Sequence[float] | None = None, **options: Any
) -> tuple[Tensor, Tensor]:
    points = x.reshape(-1, 1)
    edges = _bin_edges(points, [bins], range=range) if isinstance(bins, int) else [bins]
    return _counts_between(points, edges, **options), edges[0]


@_composes(aten.nonzero_static.default)
def _first_nonzero(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    if not x.ndim:
        return x.new_zeros((size, 0), dtype=torch.int64)
    places = _search((x != 0).flatten().cumsum(0), torch.arange(size) + 1)
    coordinates = [
        places // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.ndim)
    ]
    return torch.where(places[:, None] < x.numel(), torch.stack(coordinates, 1), fill_value)


@_composes(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _by_frequency: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    weights: Tensor = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Sequence[Tensor]:
    """Padding goes to one more bag, which is dropped."""
    count = offsets.shape[0] - has_last_offset
    bags = _search(offsets, torch.arange(indices.shape[0]), right=True) - 1
    bags = torch.where(indices == padding, count, bags)
    rows = table.index_select(0, indices)
    rows = rows if weights is None else rows * weights[:, None]
    empty = table.new_zeros(count + 1, table.shape[1])
    reduce = ("sum", "mean", "amax")[mode]
    reduced = empty.scatter_reduce(
        0, bags[:, None].expand(rows.shape), rows, reduce, include_self=reduce == "sum"
    )
    others = (training_result(like, "embedding_bag") for like in (bags, offsets, offsets))
    return reduced[:count], *others


_FLASH_ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default


@_composes(_FLASH_ATTENTION)
def _flash_attention(*operands: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """PyTorch's decomposition gives the weights in place of each row's log-sum-exp."""
    decomposed = get_decompositions([_FLASH_ATTENTION])[_FLASH_ATTENTION]
    attended, weights = decomposed(*operands, **options)
    return attended, training_result(weights[..., 0], "flash attention")
