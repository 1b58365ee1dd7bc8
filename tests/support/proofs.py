"""Integer graphs as z3 terms, to prove that two agree for all inputs.

The operators are stated here again, from the specification's pseudocode, so that a proof does not
rest on the numpy reference. A tensor is an array of 64-bit terms, in which no TOSA step overflows.
"""

import functools
import operator

import numpy as np
import z3
from support.float_terms import SORTS, FloatElements

from tosaspv.ir import DType, Graph
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.traits import Trait
from tosaspv.ops.wide.window_reduction import extents_of

BITS = 64
SECONDS = 600
"""By the clock, so it allows for a busy machine."""
ANY_MULTIPLIER = 1_234_567_891
"""In a constant, it stands for every multiplier at once. A rule must pass it on unread."""


def number(value):
    return z3.BitVecVal(int(value), BITS)


def truth(condition):
    return z3.If(condition, number(1), number(0))


def wrapped(x, bits):
    return z3.SignExt(BITS - bits, z3.Extract(bits - 1, 0, x))


def unsigned(x, bits):
    return z3.ZeroExt(BITS - bits, z3.Extract(bits - 1, 0, x))


def greater(a, b):
    return z3.If(a > b, a, b)


def lesser(a, b):
    return z3.If(a < b, a, b)


def each(function, *tensors):
    return np.asarray(np.frompyfunc(function, len(tensors), 1)(*tensors), object)


def terms_of(array, dtype):
    if dtype.is_float:
        return each(lambda a: z3.FPVal(a, SORTS[dtype]), array.astype(float).astype(object))
    return each(number, array.astype(object))


def entry(entries, index):
    """`entries[index]`, as a tree of choices on the bits of `index`."""
    for bit in range((len(entries) - 1).bit_length()):
        is_set = z3.Extract(bit, bit, index) == 1
        pairs = [entries[at : at + 2] for at in range(0, len(entries), 2)]
        entries = [z3.If(is_set, pair[-1], pair[0]) for pair in pairs]
    return entries[0]


class Products:
    """Products by `ANY_MULTIPLIER`, as unknowns of which z3 is told only what holds for them all.

    That proves more than one multiplier would, and sooner: no multiplication is left to solve.
    """

    def __init__(self):
        self.facts = []
        self._known = []

    def times(self, a, b):
        if not b.eq(number(ANY_MULTIPLIER)):
            return a * b
        product, extreme = z3.FreshConst(a.sort()), (a << 31) - a
        is_between = z3.And(lesser(extreme, 0) <= product, product <= greater(extreme, 0))
        self.facts.append(z3.Implies(a == wrapped(a, 32), is_between))
        for other, other_product in self._known:
            self.facts += [
                z3.Implies(a == other << k, product == other_product << k) for k in range(31)
            ]
        self._known.append((a, product))
        return product


class Terms:
    """The outputs of a graph, and the REQUIREs under which they are defined."""

    def __init__(self, graph, given, times=operator.mul):
        """`given` has the terms of the inputs, by name."""
        self.requires, self.times = [], times
        values = {value: given[value.name] for value in graph.inputs}
        values |= {value: terms_of(value.known, value.dtype) for value in graph.constants}
        for node in graph.nodes:
            self.node, self.dtype = node, node.output.dtype
            values[node.output] = self._result(node, [values[value] for value in node.inputs])
        self.outputs = [term for value in graph.outputs.values() for term in values[value].flat]

    def _result(self, node, operands):
        name, op = node.op.name.lower().rpartition(".")[2], operator_of(node)
        if hasattr(FloatElements, name) and (node.inputs[0].dtype.is_float or self.dtype.is_float):
            return each(getattr(FloatElements(node, self.requires), name), *operands)
        if op.is_tosa and op.has(Trait.MOVES_DATA) and not op.has(Trait.INDEXED):
            return self._moved(node, operands)
        if name in _PLAIN:
            return each(_PLAIN[name], *operands)
        if name in _MUST_FIT:
            return each(lambda *terms: self.fitting(_MUST_FIT[name](*terms)), *operands)
        if name in _WRAPPING:
            return each(functools.partial(self._wrapping, name), *operands)
        return getattr(self, name)(*operands, **node.attributes)

    def _moved(self, node, operands):
        """Only for where elements go is the reference used: it moves their numbers."""
        terms, arrays = [], []
        for value, tensor in zip(node.inputs, operands, strict=True):
            numbered = np.arange(len(terms), len(terms) + tensor.size).reshape(tensor.shape)
            arrays.append(value.known if value.dtype is DType.SHAPE else numbered)
            terms += tensor.flat
        assert len(terms) <= node.output.dtype.range[1]
        (places,) = operator_of(node).compute(node, arrays)
        return each(terms.__getitem__, places.astype(object))

    def _wrapping(self, name, *terms):
        bits = self.node.inputs[0].dtype.bits
        signed = [-term if bits == 1 else term for term in terms]
        result = _WRAPPING[name](*(unsigned(t, bits) if name.endswith("ui") else t for t in signed))
        return unsigned(result, 1) if self.dtype is DType.BOOL else wrapped(result, self.dtype.bits)

    def within(self, x, low, high):
        self.requires += [x >= low, x <= high]
        return x

    def fitting(self, x, dtype=None):
        return self.within(x, *(dtype or self.dtype).range)

    def saturated(self, x):
        low, high = map(number, self.dtype.range)
        return lesser(greater(x, low), high)

    def cast(self, x, out_type):
        return each(lambda a: truth(a != 0) if out_type.bits == 1 else wrapped(a, out_type.bits), x)

    def unsigned_cast(self, x, out_type):
        return self.cast(each(lambda a: unsigned(a, self.node.inputs[0].dtype.bits), x), out_type)

    def clamp(self, x, min_val, max_val, nan_mode):
        return each(lambda a: lesser(greater(a, number(min_val)), number(max_val)), x)

    def maximum(self, x, y, nan_mode):
        return each(greater, x, y)

    def minimum(self, x, y, nan_mode):
        return each(lesser, x, y)

    def negate(self, x, input_zp, output_zp):
        def element(a):
            return self.saturated(self.fitting(input_zp[0] - a, DType.INT32) + output_zp[0])

        return each(element, x)

    def intdiv(self, x, y):
        self.requires += [b != 0 for b in y.flat]
        return each(lambda a, b: self.fitting(a / b), x, y)

    def mul(self, x, y, shift):
        bits = shift[0].as_long()
        if bits == 0:
            return each(lambda a, b: wrapped(a * b, 32), x, y)
        return each(lambda a, b: self.fitting((self.times(a, b) + 2 ** (bits - 1)) >> bits), x, y)

    def _amount(self, b):
        return self.within(b, 0, self.dtype.bits - 1)

    def arithmetic_right_shift(self, x, y, round):
        def element(a, b):
            last_out = z3.If(b > 0, (a >> (b - 1)) & 1, number(0))
            return (a >> self._amount(b)) + (last_out if round else 0)

        return each(element, x, y)

    def logical_left_shift(self, x, y):
        return each(lambda a, b: wrapped(a << self._amount(b), self.dtype.bits), x, y)

    def logical_right_shift(self, x, y):
        bits = self.dtype.bits
        return each(lambda a, b: wrapped(unsigned(a, bits) >> self._amount(b), bits), x, y)

    def _scaled(self, a, multiplier, shift, scale32=True, twice=False):
        half = 2 ** (shift - 1)
        if scale32:
            self.within(a, -half, half - 1)
        first_half = z3.If(a >= 0, number(2**30), number(-(2**30))) if twice and shift > 31 else 0
        result = (self.times(a, multiplier) + half + first_half) >> shift
        return result if scale32 else self.fitting(result, DType.INT32)

    def rescale(self, x, multiplier, shift, input_zp, output_zp, **options):
        input_bits, bits = self.node.inputs[0].dtype.bits, self.dtype.bits
        twice = options["rounding_mode"] == "DOUBLE_ROUND"

        def element(a, multiplier, shift):
            zero = input_zp[0]
            if options["input_unsigned"]:
                a, zero = unsigned(a, input_bits), unsigned(zero, input_bits)
            a = self._scaled(a - zero, multiplier, shift.as_long(), options["scale32"], twice)
            if not options["output_unsigned"]:
                return self.saturated(self.fitting(a + output_zp[0], DType.INT32))
            a = self.fitting(a + unsigned(output_zp[0], bits), DType.INT32)
            return wrapped(lesser(greater(a, number(0)), number(2**bits - 1)), bits)

        return each(element, x, multiplier, shift).reshape(x.shape)

    def table(self, x, table):
        def element(a):
            index = (a + 32768) >> 7
            base = entry(list(table[:-1]), index)
            slope = self.fitting(entry(list(np.diff(table)), index), DType.INT16)
            return (base << 7) + slope * (a & 127)

        return each(element, x)

    def gather(self, values, indices):
        result = np.empty(self.node.output.shape, object)
        for n, w, c in np.ndindex(result.shape):
            index = self.within(indices[n, w], 0, values.shape[1] - 1)
            result[n, w, c] = entry(list(values[n, :, c]), index)
        return result

    def row_gather(self, values, indices, row_count):
        steps = np.arange(row_count[0].as_long()).astype(object)
        return self.gather(values, (indices[..., None] + steps).reshape(len(indices), -1))

    def extract_slice(self, x, offset, size, stride, drop):
        """Of one axis."""
        places = [offset[()] + stride[()] * step for step in range(size[()].as_long())]
        return np.array([entry(list(x), self.within(at, 0, len(x) - 1)) for at in places])

    def window_reduction(self, *operands, indexing, body):
        *inputs, initial = operands
        extents, result = extents_of(self.node), initial.copy()
        loops = [*indexing.parallel, *indexing.reduced]
        step = Graph(body.arguments, body.result)
        for place in np.ndindex(*(extents[loop] for loop in loops)):
            at, own = dict(zip(loops, place, strict=True)), place[: len(indexing.parallel)]
            elements = [
                x[tuple(i.offset + sum(at[loop] * by for loop, by in i.terms) for i in indices)]
                for x, indices in zip(inputs, indexing.operands, strict=True)
            ]
            pairs = zip(body.arguments, [*elements, result[own]], strict=True)
            (result[own],) = Terms(step, {a.name: np.array(term) for a, term in pairs}).outputs
        return result

    def _sum(self, terms, dtype=None):
        return functools.reduce(lambda a, b: self.fitting(a + b, dtype), terms, number(0))

    def _along(self, function, x, axis):
        rows = np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis])
        return np.array([function(list(row)) for row in rows]).reshape(self.node.output.shape)

    def reduce_sum(self, x, axis):
        return self._along(self._sum, x, axis)

    def reduce_max(self, x, axis, nan_mode):
        return self._along(functools.partial(functools.reduce, greater), x, axis)

    def reduce_min(self, x, axis, nan_mode):
        return self._along(functools.partial(functools.reduce, lesser), x, axis)

    def argmax(self, x, axis, nan_mode, beats=operator.gt):
        def first_best(row):
            best, place = row[0], number(0)
            for index, a in enumerate(row):
                best, place = z3.If(beats(a, best), a, best), z3.If(beats(a, best), index, place)
            return place

        return self._along(first_best, x, axis)

    def argmin(self, x, axis, nan_mode):
        return self.argmax(x, axis, nan_mode, operator.lt)

    def matmul(self, a, b, a_zp, b_zp, out_type):
        result = np.empty(self.node.output.shape, object)
        for n, h, w in np.ndindex(result.shape):
            result[n, h, w] = self._sum((a[n, h] - a_zp) * (b[n, :, w] - b_zp))
        return result

    def matmul_t(self, a, b, a_zp, b_zp, out_type):
        columns = np.broadcast_to(b.swapaxes(1, 2), (len(a), b.shape[2], b.shape[1]))
        return self.matmul(a, columns, a_zp, b_zp, out_type)

    def _windows(self, function, x, kernel, pad, stride, dilation=(1, 1)):
        """`function` gets the channel, and each tap that is not padding with its pixel."""
        result = np.empty(self.node.output.shape, object)
        for n, *place, channel in np.ndindex(result.shape):
            taps = []
            for tap in np.ndindex(*kernel):
                read = np.multiply(place, stride) + np.multiply(tap, dilation) - pad[::2]
                if all(read >= 0) and all(read < x.shape[1:-1]):
                    taps.append((tap, x[n, *read]))
            result[n, *place, channel] = function(channel, taps)
        return result

    def conv2d(self, x, weight, bias, input_zp, weight_zp, pad, stride, dilation, **_):
        def element(c, taps):
            rows = [(pixel - input_zp) * (weight[c][tap] - weight_zp) for tap, pixel in taps]
            return self.fitting(self._sum(np.ravel(rows)) + bias[c % len(bias)])

        return self._windows(element, x, weight.shape[1:-1], pad, stride, dilation)

    conv3d = conv2d

    def depthwise_conv2d(self, x, weight, bias, input_zp, weight_zp, pad, stride, dilation, **_):
        def element(c, taps):
            source, copy = divmod(c, weight.shape[3])
            rows = [
                (pixel[source] - input_zp) * (weight[tap][source, copy] - weight_zp)
                for tap, pixel in taps
            ]
            return self.fitting(self._sum(np.ravel(rows)) + bias[c % len(bias)])

        return self._windows(element, x, weight.shape[:2], pad, stride, dilation)

    def transpose_conv2d(self, x, weight, bias, input_zp, weight_zp, out_pad, stride, **_):
        result = np.empty(self.node.output.shape, object)
        for n, *place, c in np.ndindex(result.shape):
            rows = []
            for tap in np.ndindex(weight.shape[1:3]):
                read, rest = np.divmod(np.subtract(place, out_pad[::2]) - tap, stride)
                if not any(rest) and all(read >= 0) and all(read < x.shape[1:3]):
                    rows.append((x[n, *read] - input_zp) * (weight[c][tap] - weight_zp))
            result[n, *place, c] = self.fitting(self._sum(np.ravel(rows)) + bias[c % len(bias)])
        return result

    def max_pool2d(self, x, kernel, stride, pad, nan_mode):
        def element(c, taps):
            return functools.reduce(greater, [pixel[c] for _, pixel in taps])

        return self._windows(element, x, kernel, pad, stride)

    def avg_pool2d(self, x, input_zp, output_zp, kernel, stride, pad, acc_type):
        def element(c, taps):
            total = self._sum([pixel[c] - input_zp[0] for _, pixel in taps], acc_type)
            bits = (len(taps) - 1).bit_length()
            multiplier = number(((2**30 + 1) << bits) // len(taps))
            return self.saturated(self._scaled(total, multiplier, 30 + bits) + output_zp[0])

        return self._windows(element, x, kernel, pad, stride)


_PLAIN = {
    **dict.fromkeys(["bitwise_and", "logical_and"], operator.and_),
    **dict.fromkeys(["bitwise_or", "logical_or"], operator.or_),
    **dict.fromkeys(["bitwise_xor", "logical_xor"], operator.xor),
    "bitwise_not": operator.invert,
    "logical_not": lambda a: a ^ 1,
    "equal": lambda a, b: truth(a == b),
    "greater": lambda a, b: truth(a > b),
    "greater_equal": lambda a, b: truth(a >= b),
    "select": lambda c, a, b: z3.If(c != 0, a, b),
}
_MUST_FIT = {"add": operator.add, "sub": operator.sub, "abs": lambda a: z3.If(a < 0, -a, a)}
_WRAPPING = {
    **dict.fromkeys(["extsi", "extui", "trunci"], lambda a: a),
    **dict.fromkeys(["maxsi", "maxui"], greater),
    **dict.fromkeys(["minsi", "minui"], lesser),
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
}
"""MLIR's operations. Those that end in "ui" read their operands as unsigned."""


def _variables(graph, high_bits):
    """With `high_bits`, each element starts with those."""

    def element(name, dtype):
        if dtype.is_float:
            return z3.FP(name, SORTS[dtype])
        if high_bits is None:
            bits = z3.BitVec(name, dtype.bits)
        else:
            bits = z3.Concat(high_bits, z3.BitVec(name, dtype.bits - high_bits.size()))
        return (z3.ZeroExt if dtype is DType.BOOL else z3.SignExt)(BITS - dtype.bits, bits)

    def tensor(value):
        names = [f"{value.name}{index}" for index in range(value.type.size)]
        return np.array([element(name, value.dtype) for name in names]).reshape(value.shape)

    return {value.name: tensor(value) for value in graph.inputs}


def _solution(*conditions):
    solver = z3.Then("simplify", "fpa2bv", "simplify", "bit-blast", "sat").solver()
    solver.set(timeout=1000 * SECONDS)
    solver.add(*conditions)
    verdict = solver.check()
    assert verdict != z3.unknown, "z3 could not decide"
    return solver.model() if verdict == z3.sat else None


def counterexample(before, after, agree=operator.eq):
    """Inputs for which `before` is defined, and `after` is not or differs. None is a proof."""
    has_table = any(node.op.name == "TABLE" for node in before.nodes)
    high_bits = z3.BitVec("line", 9) if has_table else None
    given, products = _variables(before, high_bits), Products()
    old, new = Terms(before, given, products.times), Terms(after, given, products.times)
    claims = [*new.requires, *(agree(*pair) for pair in zip(old.outputs, new.outputs, strict=True))]
    defined = z3.And(old.requires)
    wrong = z3.And(*products.facts, defined, z3.Not(z3.And(claims)))
    if not has_table:
        assert _solution(defined) is not None, "no input is legal, so there is nothing to prove"
        return _solution(wrong)
    # One line of a table at a time is far quicker than all 512 at once.
    lines = (z3.substitute(wrong, (high_bits, z3.BitVecVal(line, 9))) for line in range(512))
    return next((model for model in map(_solution, lines) if model is not None), None)
