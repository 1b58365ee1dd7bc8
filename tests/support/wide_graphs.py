"""Random graphs of wide operations, and the check that folding keeps their results."""

import math
from collections import Counter

import numpy as np

from tosaspv import ops
from tosaspv.ir import UNKNOWN, DType, Graph
from tosaspv.ops import wide
from tosaspv.ops.checker import require_valid
from tosaspv.ops.reference import evaluate
from tosaspv.ops.target import Target
from tosaspv.passes.folding import fold

INTEGERS = [DType.BOOL, DType.INT8, DType.INT16, DType.INT32]
FLOATS = [DType.FP8E4M3, DType.FP8E5M2, DType.FP16, DType.BF16, DType.FP32]
_SPECIAL = [np.nan, np.inf, -np.inf]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_array(rng, dtype, shape, special=False):
    """Integers are often extreme. Floats are small whole numbers, whose sums are exact."""
    if dtype is DType.BOOL:
        return np.asarray(rng.random(shape) < pick(rng, [0.1, 0.5, 0.9]))
    if dtype.is_float:
        data = rng.integers(-2, 3, shape).astype(np.float32)
        data = np.where(special & (rng.random(shape) < 0.2), rng.choice(_SPECIAL, shape), data)
        return data.astype(np.float32).astype(dtype.numpy)
    low, high = dtype.range
    extremes = rng.choice([low, high, -1, 0], shape)
    data = np.where(rng.random(shape) < 0.3, extremes, rng.integers(low, high + 1, shape))
    return data.astype(dtype.numpy)


class Case:
    """Collects a graph's inputs and the arrays for them."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.arrays = [], []

    def input(self, array, dtype=None):
        self.inputs.append(ops.input(f"x{len(self.inputs)}", array.shape, dtype or array.dtype))
        self.arrays.append(array)
        return self.inputs[-1]

    def random(self, dtype, shape):
        return self.input(random_array(self.rng, DType.of(dtype), shape), dtype)

    def maybe_constant(self, array, dtype):
        return ops.const(array, dtype) if self.rng.random() < 0.25 else self.input(array, dtype)

    def graph(self, result):
        return Graph(self.inputs, result)

    def folded(self, result, run=evaluate, log=None):
        """The graph as TOSA at level 8K, which must give the same as the unfolded one."""
        graph = self.graph(result)
        folded = fold(graph, target=Target(), log=log)
        require_valid(folded, Target())
        wanted, found = evaluate(graph, self.arrays), run(folded, self.arrays)
        for expected, actual in zip(wanted, found, strict=True):
            assert_same(actual, expected, f"{graph}\n{folded}")
        return folded


def assert_same(actual, expected, message=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64), message)


def operators_in(graph, ignoring=("RESHAPE", "TRANSPOSE")):
    return Counter(node.op.name for node in graph.nodes if node.op.name not in ignoring)


def _random_maps(rng, is_pooling):
    """Each operand's axes as (index, size), in any order."""
    image, window, result = [], [], []
    roles = {"n": (image, result), "g": (image, result)}
    if not is_pooling:
        roles |= {"g": (image, window, result), "c": (image, window), "f": (window, result)}
    for loop, users in roles.items():
        if rng.random() < (0.4 if loop == "g" else 0.8):
            size = int(rng.integers(1, 4))
            for axes in users:
                axes.append((loop, size))
    for position, tap in list(zip("zyx", "ijk", strict=True))[: pick(rng, [0, 1, 2, 2, 2, 3])]:
        count, taps, stride = (int(n) for n in rng.integers(1, (4, 3, 4)))
        dilation, offset, spare = (pick(rng, odds) for odds in ([1, 1, 2], [0, 0, 1], [0, 0, 2]))
        size = offset + (count - 1) * stride + (taps - 1) * dilation + 1 + spare
        if rng.random() < 0.1:
            offset, dilation = offset + (taps - 1) * dilation, -dilation
        image.append((f"{stride}*{position}{dilation:+}*{tap}+{offset}", size))
        window.append((tap, taps))
        result.append((position, count))
    if is_pooling and (not window or rng.random() < 0.1):
        image.append(("c", 3))
    for axes in (image, window, result):
        rng.shuffle(axes)
    return image, window, result


def _random_factor(case, shape, dtype, special):
    """An operand, and what the body does to its element."""
    rng = case.rng
    kind = FLOATS if dtype.is_float else INTEGERS
    narrow = pick(rng, [dtype, *(each for each in kind if each.bits < dtype.bits)])
    value = case.maybe_constant(random_array(rng, narrow, shape, special), narrow)
    if narrow is dtype:
        return value, lambda element: element
    extend = wide.extf if dtype.is_float else pick(rng, [wide.extsi, wide.extui])
    middles = [each for each in kind if narrow.bits < each.bits < dtype.bits]
    if middles and rng.random() < 0.3:
        first = wide.extf if dtype.is_float else pick(rng, [wide.extsi, wide.extui])
        value = first(value, pick(rng, middles))
    if rng.random() < 0.5:
        return value, lambda element: extend(element, dtype)
    return pick(rng, [extend, extend, ops.cast])(value, dtype), lambda element: element


def _random_combiner(rng, dtype, is_pooling):
    if dtype.is_float:
        extremes = [wide.maximumf, wide.minimumf, wide.maxnumf, wide.minnumf]
        return pick(rng, [wide.addf, *extremes]) if is_pooling else wide.addf
    sums = [wide.addi, wide.ori, wide.xori] if dtype is DType.BOOL else [wide.addi]
    extremes = [wide.maxsi, wide.maxui, wide.minsi, wide.minui] + [wide.andi] * (len(sums) > 1)
    return pick(rng, sums + extremes * is_pooling)


def _random_initial(case, shape, dtype, special):
    rng = case.rng
    if rng.random() < 0.3:
        return case.maybe_constant(random_array(rng, dtype, shape, special), dtype)
    repeated = [size if rng.random() < 0.2 else 1 for size in shape]
    data = random_array(rng, dtype, repeated, special) if rng.random() < 0.6 else 0
    return ops.const(np.broadcast_to(data, shape), dtype)


def random_window(case):
    rng = case.rng
    is_pooling = bool(rng.random() < 0.5)
    dtype = pick(rng, [*INTEGERS, DType.INT32, DType.INT32, *FLOATS[2:]])
    maps = _random_maps(rng, is_pooling)
    image, window, result = (" ".join(index for index, _ in axes) for axes in maps)
    shapes = [[size for _, size in axes] for axes in maps]
    combine = _random_combiner(rng, dtype, is_pooling)
    special = combine is not wide.addf or rng.random() < 0.2
    (a, read_a), (b, read_b) = (_random_factor(case, shape, dtype, special) for shape in shapes[:2])
    zero_point = int(rng.integers(-128, 128)) if dtype.is_integer and rng.random() < 0.3 else None
    multiply = wide.mulf if dtype.is_float else wide.andi if dtype is DType.BOOL else wide.muli
    flip = pick(rng, [1, -1])

    def body(*elements):
        x, y = elements[:2][::flip]
        term = read_a(x)
        if not is_pooling:
            term = term if zero_point is None else wide.subi(term, zero_point)
            term = multiply(*[term, read_b(y)][:: pick(rng, [1, -1])])
        return combine(*[elements[2], term][:: pick(rng, [1, -1])])

    indexing = f"{', '.join([image, window][::flip])} -> {result}"
    initial = _random_initial(case, shapes[2], dtype, special)
    return wide.window_reduction(indexing, [a, b][::flip], initial, body)


def _random_index(case, number):
    rng = case.rng
    if rng.random() < 0.5:
        return number
    if rng.random() < 0.6:
        return case.input(np.array(number, np.int32))
    listed = wide.from_elements([case.random("i16", ()), ops.const(number, "i16")])
    return wide.extract(wide.index_cast(listed), [1])


def _random_cast(rng, value):
    if value.dtype.is_float:
        dtype = pick(rng, [each for each in FLOATS if each.bits != value.dtype.bits])
        return (wide.extf if dtype.bits > value.dtype.bits else wide.truncf)(value, dtype)
    dtype = pick(rng, INTEGERS + FLOATS[2:])
    if dtype.is_float:
        return pick(rng, [wide.sitofp, wide.uitofp])(value, dtype)
    choices = [wide.index_cast, wide.index_castui]
    choices += [wide.extsi, wide.extui] * (dtype.bits > value.dtype.bits)
    choices += [wide.trunci] * (dtype.bits < value.dtype.bits)
    return pick(rng, choices)(value, dtype)


def _random_slice(case, value, shape):
    rng, spans = case.rng, []
    for length in shape:
        stride = pick(rng, [1, 1, 1, 2, 3, -1])
        size = int(rng.integers(1, math.ceil(length / abs(stride)) + 1))
        reach = (size - 1) * abs(stride)
        spans.append((int(rng.integers(length - reach)) + reach * (stride < 0), size, stride))
    offsets, sizes, strides = (
        [_random_index(case, n) for n in row] for row in zip(*spans, strict=True)
    )
    drop = [axis for axis, size in enumerate(sizes) if size == 1 and rng.random() < 0.5]
    kept = [size for axis, (_, size, _) in enumerate(spans) if axis not in drop]
    return wide.extract_slice(value, offsets, sizes, strides, drop), kept


def random_extraction(case):
    """Slices, element casts and partial shape casts, and last an extract or a whole shape cast."""
    rng = case.rng
    shape = [int(size) for size in rng.integers(1, 8, rng.integers(1, 4))]
    dtype = pick(rng, INTEGERS + FLOATS)
    value = case.maybe_constant(random_array(rng, dtype, shape), dtype)
    for kind in rng.integers(3, size=4):
        if kind == 0 and shape:
            value, shape = _random_slice(case, value, shape)
        elif kind == 1:
            value = _random_cast(rng, value)
        else:
            value = wide.shape_cast(value, [pick(rng, [size, UNKNOWN]) for size in shape])
    if rng.random() < 0.3:
        return wide.extract(value, [_random_index(case, int(rng.integers(n))) for n in shape])
    return wide.shape_cast(value, shape)
