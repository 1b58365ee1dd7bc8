"""Seeded graphs that pose each of codegen's problems. They know nothing of any strategy."""

import contextlib
import math

import numpy as np

from tosaspv import GraphError, ops
from tosaspv.codegen.strategies.attention.problem import Attention
from tosaspv.codegen.strategies.pointwise import Elementwise
from tosaspv.codegen.strategies.products.by_groups import Grouped
from tosaspv.codegen.strategies.products.problem import Product
from tosaspv.codegen.strategies.rows import Reduction
from tosaspv.codegen.strategies.scatter import Scattering
from tosaspv.codegen.strategies.windows.problem import WindowProblem
from tosaspv.conformance.graphs.intervals import Interval, Unjudgeable, exactly
from tosaspv.conformance.graphs.random_samples import Sample
from tosaspv.conformance.selftest.draft import Draft
from tosaspv.ir import DType, Graph
from tosaspv.ops.reference import evaluate

F32, F16, I8, I16, I32 = DType.FP32, DType.FP16, DType.INT8, DType.INT16, DType.INT32
CHANNELS = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 20, 32, 33, 40, 72)


class Drawing(Draft):
    def __init__(self, seed):
        super().__init__(has_specials=True)
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.random.random() < share)

    def each(self, count, *choices):
        return tuple(self.pick(*choices) for _ in range(count))

    def data(self, shape, dtype, specials=0.5):
        """An input. Infinities favour the end channels, which a tile's overhang reads again."""
        array = self._elements(shape, dtype)
        if dtype.is_float and self.chance(specials):
            rows = array.reshape(-1, shape[-1])
            anywhere = self.random.integers(shape[-1], size=2)
            numbers = (math.inf, -math.inf, self.pick(math.nan, math.inf), -0.0)
            for channel, number in zip((0, -1, *anywhere), numbers, strict=True):
                rows[self.random.integers(len(rows)), channel] = number
        return self.given(array)

    def factor(self, shape, dtype):
        return self.weight(shape, dtype) if self.chance(0.75) else self.input(shape, dtype)

    def zero_point(self, dtype, share=0.7):
        return int(self.random.integers(-128, 128)) if dtype is I8 and self.chance(share) else 0

    def axis(self, kernel, stride, dilation=1):
        """The input's size and its two pads, with which the last window ends on the edge."""
        extent = (kernel - 1) * dilation + 1
        before, after = self.each(2, 0, 0, extent // 2, extent - 1)
        size = (self.pick(1, 2, 3, 4, 5, 7, 9) - 1) * stride + extent - before - after
        return size + stride * max(0, -(-(1 - size) // stride)), before, after

    def window(self, kernel, stride, dilation):
        axes = list(map(self.axis, kernel, stride, dilation))
        return [size for size, *_ in axes], [pad for _, *pads in axes for pad in pads]

    def followed(self, x):
        """By what a kernel would run on its results."""
        if x.dtype is I32 and self.chance(0.7):
            return ops.rescale(x, 2**30, 39, out_type=I8)
        if x.dtype.is_float and self.chance(0.3):
            return ops.add(x, self.input(x.shape, x.dtype))
        return x

    def near_the_reference(self, outputs):
        """For chains, through which the specification's bounds grow too wide to say anything."""
        graph, arrays, allowed = Graph([*self._arrays], outputs), [*self._arrays.values()], []
        share = 4e-3 if any(value.dtype is F16 for value in graph.inputs) else 1e-5
        for result in evaluate(graph, arrays):
            error = np.abs(result[np.isfinite(result)]).max(initial=1) * result.dtype.type(share)
            is_float = result.dtype.kind == "f"
            allowed.append(
                Interval(result - error, result + error) if is_float else exactly(result)
            )
        return Sample(graph, arrays, allowed)


def _convolved(d, op, x, columns, kernel, **attributes):
    dtype = I8 if x.dtype is I16 else x.dtype
    shape = (columns, *kernel, x.shape[-1])
    if op is ops.depthwise_conv2d:
        shape = (*kernel, x.shape[-1], columns)
    if x.dtype is F16:
        attributes["acc_type"] = d.pick(F16, F32)
    zero_points = {"input_zp": d.zero_point(x.dtype), "weight_zp": d.zero_point(dtype, 0.25)}
    return op(x, d.factor(shape, dtype), **zero_points, **{"local_bound": True} | attributes)


def convolution(d):
    axes, dtype = d.pick(2, 2, 2, 3), d.pick(F32, F32, F16, I8, I8, I16)
    kernel, stride = d.each(axes, 1, 1, 2, 3, 3), d.each(axes, 1, 1, 1, 2, 3)
    dilation = d.each(axes, 1, 1, 2, 3)
    sizes, pad = d.window(kernel, stride, dilation)
    x = d.data((d.pick(1, 1, 2), *sizes, d.pick(*CHANNELS[: 9 if dtype is F16 else None])), dtype)
    op = ops.conv2d if axes == 2 else ops.conv3d
    geometry = {"pad": pad, "stride": stride, "dilation": dilation}
    return d.followed(_convolved(d, op, x, d.pick(*CHANNELS), kernel, **geometry))


def convolution_with_a_loose_bound(d):
    """3 by 3, and at most one thing away from a dense window."""
    geometry = {"stride": (1, 1), "dilation": (1, 1)}
    geometry[d.pick("stride", "dilation", "dilation")] = d.pick((1, 1), (1, 1), (1, 2), (2, 1))
    sizes, pad = d.window((3, 3), *geometry.values())
    x = d.input((d.pick(1, 2), *sizes, d.pick(8, 9, 16, 19)), F32)
    weight = d.weight((d.pick(*CHANNELS), 3, 3, x.shape[-1]), F32)
    return d.followed(ops.conv2d(x, weight, pad=pad, **geometry))


def transposed_convolution(d):
    kernel, stride = d.each(2, 1, 2, 3, 4, 5), d.each(2, 1, 2, 2, 3)
    shape = (d.pick(1, 2), *d.each(2, 2, 3, 4, 5), d.pick(*CHANNELS[:10]))
    x = d.data(shape, d.pick(F32, F32, F16, I8, I16))
    out_pad = [d.pick(0, 1, 2, -(taps // 2)) for taps in kernel for _ in range(2)]
    geometry = {"out_pad": out_pad, "stride": stride}
    return d.followed(_convolved(d, ops.transpose_conv2d, x, d.pick(*CHANNELS), kernel, **geometry))


def matmul(d):
    dtype, batches = d.pick(F32, F32, F16, I8, I8, I16), d.pick(1, 1, 3)
    rows, columns = d.pick(1, 1, 2, 3, 9, 37, 64), d.pick(*CHANNELS)
    depth = d.pick(*CHANNELS, *{F16: (), F32: (131, 515)}.get(dtype, (131, 1030, 4099)))
    a = d.data((batches, rows, depth), dtype)
    if d.chance():
        b = d.factor((batches, depth, columns), dtype)
    else:
        b = ops.transpose(d.factor((batches, columns, depth), dtype), (0, 2, 1))
    wider = {"out_type": F32} if dtype is F16 and d.chance() else {}
    return d.followed(ops.matmul(a, b, d.zero_point(dtype), d.zero_point(dtype, 0.25), **wider))


def grouped_convolution(d):
    dtype, count, depth = d.pick(F32, F16, I8), d.pick(3, 4, 5), d.pick(*CHANNELS[:9])
    kernel, stride, dilation = d.each(2, 1, 2, 3), d.each(2, 1, 1, 2), d.each(2, 1, 1, 2)
    sizes, pad = d.window(kernel, stride, dilation)
    batch, first, columns = d.pick(1, 2), d.pick(0, 0, 3), d.pick(*CHANNELS[:9])
    x, zero_point = d.data((batch, *sizes, first + count * depth), dtype), d.zero_point(dtype)
    geometry = {"pad": pad, "stride": stride, "dilation": dilation, "local_bound": True}
    parts = []
    for start in range(first, x.shape[3], depth):
        part = ops.slice(x, (0, 0, 0, start), (batch, *sizes, depth))
        bias = d.weight((d.pick(1, columns),), I32 if dtype is I8 else dtype)
        weight = d.weight((columns, *kernel, depth), dtype)
        parts.append(ops.conv2d(part, weight, bias, zero_point, **geometry))
    return d.followed(ops.concat(parts, 3))


def sibling_products(d):
    """As attention's Q, K and V, which become one product where their followers are alike."""
    dtype, rows, depth = d.pick(F32, F16, I8), d.pick(1, 5, 18), d.pick(*CHANNELS[:12])
    x, results = d.data((1, rows, depth), dtype), []
    for columns in d.each(3, 16, 16, 32, 48, 6):
        y = ops.matmul(x, d.weight((1, depth, columns), dtype), d.pick(0, 0, 0, 5 * (dtype is I8)))
        bias = d.weight((1, 1, d.pick(1, columns)), y.dtype)
        y = ops.sub(*d.pick((y, bias), (y, bias), (y, bias), (bias, y)))
        y = ops.rescale(y, 2**30, d.pick(38, 38, 38, 39), out_type=I8) if dtype is I8 else y
        results.append(ops.transpose(ops.reshape(y, (rows, 2, columns // 2)), (1, 0, 2)))
    return results


def tied_embedding(d):
    table = d.weight((1, d.pick(5, 22, 67), d.pick(*CHANNELS)), d.pick(F32, F16, I8))
    tokens = d.random.integers(table.shape[1], size=(1, d.pick(1, 3, 18)), dtype=np.int32)
    return ops.matmul(ops.gather(table, d.given(tokens)), ops.transpose(table, (0, 2, 1)))


def packed_product(d):
    dtype, rows, columns = d.pick(F32, F32, F16), d.pick(1, 1, 2, 4, 7, 19, 37), d.pick(*CHANNELS)
    blocks, size, bits = d.pick(1, 2, 5), d.pick(8, 12, 16, 32), d.pick(2, 4, 4, 8)
    lower = d.pick(ops.logical_right_shift, ops.arithmetic_right_shift)
    codes, zeros = (lower(d.weight((columns, blocks, n), I8), 8 - bits) for n in (size, 1))
    zeros = d.pick(1, ops.cast(zeros, dtype), d.weight(zeros.shape, dtype))
    scales = d.weight((d.pick(1, columns), d.pick(1, blocks), 1), dtype)
    reals = ops.mul(ops.sub(ops.cast(codes, dtype), zeros), scales)
    depth = blocks * size - d.pick(0, 0, 1, 4)
    weights = ops.reshape(reals, (1, columns, blocks * size))
    weights = ops.slice(weights, (0, 0, 0), (1, columns, depth))
    if d.chance():
        b = ops.transpose(weights, (0, 2, 1))
        return d.followed(ops.matmul(d.data((1, rows, depth), dtype), b))
    x, filters = d.data((1, rows, 3, depth), dtype), ops.reshape(weights, (columns, 1, 1, depth))
    geometry = {"pad": (0, 0, *d.pick((0, 0), (1, 1))), "stride": (1, d.pick(1, 2))}
    return d.followed(ops.conv2d(x, filters, **geometry))


def _depthwise(d, dtype, **options):
    kernel, stride, dilation = d.each(2, 1, 2, 3, 3, 5), d.each(2, 1, 1, 2), d.each(2, 1, 1, 2)
    sizes, pad = d.window(kernel, stride, dilation)
    x = d.data((d.pick(1, 2), *sizes, d.pick(*CHANNELS[:12])), dtype, **options)
    geometry = {"pad": pad, "stride": stride, "dilation": dilation}
    return _convolved(d, ops.depthwise_conv2d, x, d.pick(1, 1, 2, 3), kernel, **geometry)


def separable_convolution(d):
    x = _depthwise(d, d.pick(F32, F16, I8), specials=0.25)
    x = ops.clamp(x, -6, 6) if x.dtype.is_float else ops.rescale(x, 2**30, 38, out_type=I8)
    return d.followed(_convolved(d, ops.conv2d, x, d.pick(*CHANNELS), (1, 1)))


def depthwise_convolution(d):
    return d.followed(_depthwise(d, d.pick(F32, F16, I8, I16)))


def pooling(d):
    kernel, stride = d.each(2, 1, 2, 3, 5, 7), d.each(2, 1, 1, 2, 3)
    sizes, pad = (kernel, (0, 0, 0, 0)) if d.chance(0.3) else d.window(kernel, stride, (1, 1))
    x = d.data((d.pick(1, 2), *sizes, d.pick(*CHANNELS[:12])), d.pick(F32, F16, I8, I16))
    geometry = {"kernel": kernel, "stride": stride, "pad": pad}
    if d.chance():
        return ops.max_pool2d(x, **geometry, nan_mode=d.pick("PROPAGATE", "IGNORE"))
    return ops.avg_pool2d(x, d.zero_point(x.dtype), d.zero_point(x.dtype), **geometry)


def attention(d):
    dtype, batches = d.pick(F32, F32, F32, F16), d.pick(1, 2, 3)
    queries, keys = d.pick(1, 2, 3, 7, 16, 17, 21, 40), d.pick(2, 3, 8, 19, 33, 64, 131)
    depth, width = d.each(2, 1, 3, 4, 5, 6, 8, 16, 20)
    left, right = (d.input((batches, count, depth), dtype) for count in (queries, keys))
    scores = ops.mul(ops.matmul(left, ops.transpose(right, (0, 2, 1))), depth**-0.5)
    if d.chance(0.3):
        scores = ops.add(scores, d.data((d.pick(1, batches), queries, keys), dtype, specials=0.3))
    if d.chance(0.6):
        is_seen = np.tri(queries, keys, d.pick(-2, 0, keys // 2), bool)[None]
        scores = ops.select(d.given(d.pick(is_seen, ~is_seen)), scores, -math.inf)
    powers = ops.exp(ops.sub(scores, ops.reduce_max(scores, 2)))
    weights = ops.mul(powers, ops.reciprocal(ops.reduce_sum(powers, 2)))
    if d.chance(0.3):
        weights = ops.select(ops.equal(weights, weights), weights, 0)
    if d.chance(0.6):
        return ops.matmul(weights, d.input((batches, keys, width), dtype))
    is_used = d.random.random((batches, keys, 1)) < 0.7
    cache = np.where(is_used, d.random.standard_normal((batches, keys, width)), math.nan)
    return ops.matmul(weights, ops.select(d.given(is_used), d.given(cache.astype(dtype.numpy)), 0))


def reduction(d):
    dtype = d.pick(F32, F32, F16, I8, I16, I32)
    length = d.pick(2, 3, 9, 31, 64, 67, 200, *(() if dtype is F16 else (4099,)))
    x = d.data((d.pick(1, 2, 5), length, d.pick(1, 1, 2, 3, 4, 8, 24)), dtype)
    has_sums = dtype not in (I8, I16)
    op = d.pick(ops.reduce_max, ops.reduce_min, ops.argmax, *[ops.reduce_sum] * 3 * has_sums)
    if op is ops.argmax and dtype is I32:
        op = ops.reduce_max
    mode = {} if op is ops.reduce_sum else {"nan_mode": d.pick("PROPAGATE", "IGNORE")}
    reduced = op(x, 1, **mode)
    return ops.sub(x, reduced) if has_sums and op is not ops.argmax and d.chance() else reduced


def elementwise(d):
    shape = d.each(d.pick(2, 3, 4), 1, 2, 3, 4, 6, 7, 8, 12) if d.chance(0.9) else (259, 260)
    x = d.data(shape, d.pick(F32, F16, I8, I16, I32))
    for _ in range(d.pick(1, 2, 3)):
        axis = int(d.random.integers(x.rank))
        match d.pick("turn", "turn", "turn", "reverse", "pad", "slice", "combine"):
            case "turn":
                x = ops.transpose(x, d.random.permutation(x.rank).tolist())
            case "reverse":
                x = ops.reverse(x, axis)
            case "pad":
                x = ops.pad(x, d.each(2 * x.rank, 0, 0, 1, 4), 3)
            case "slice":
                start = [size // d.pick(2, 3, 99) for size in x.shape]
                x = ops.slice(x, start, np.subtract(x.shape, start).tolist())
            case "combine":
                other = d.input([d.pick(1, size) for size in x.shape], x.dtype)
                x = (ops.mul if x.dtype.is_float else ops.bitwise_xor)(x, other)
    return x


def scattering(d):
    batches, rows, channels = d.pick(1, 2), d.pick(1, 5, 18), d.pick(*CHANNELS)
    count, dtype = d.pick(1, (rows + 1) // 2, rows), d.pick(F32, F16, I8, I16)
    indices = np.int32([d.random.permutation(rows)[:count] for _ in range(batches)])
    values, updates = (d.data((batches, size, channels), dtype) for size in (rows, count))
    return ops.scatter(values, d.given(indices), updates)


CASES = {
    Product: (
        convolution,
        matmul,
        convolution_with_a_loose_bound,
        transposed_convolution,
        separable_convolution,
        convolution,
        matmul,
        tied_embedding,
        grouped_convolution,
        sibling_products,
        packed_product,
    ),
    Grouped: (grouped_convolution,),
    WindowProblem: (pooling, depthwise_convolution, pooling),
    Attention: (attention,),
    Reduction: (reduction,),
    Elementwise: (elementwise,),
    Scattering: (scattering,),
}
_CHAINS = (attention, separable_convolution)


def case(problem_type, seed):
    """A graph, its inputs and its allowed results. One that cannot be judged is drawn again."""
    build = CASES[problem_type][seed % len(CASES[problem_type])]
    for attempt in range(20):
        drawing = Drawing((seed, attempt))
        judged = drawing.near_the_reference if build in _CHAINS else drawing.within_bounds
        built = build(drawing)
        with contextlib.suppress(Unjudgeable, GraphError):
            return judged(built if isinstance(built, list) else [built])
    raise AssertionError(f"{build.__name__} draws nothing that can be judged")
