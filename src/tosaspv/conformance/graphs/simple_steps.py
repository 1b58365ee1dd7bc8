"""The steps that random graphs are made of: single operators, and the patterns that rules match.

A step takes the generator and a tensor, and returns a new tensor. It need not be legal for that
tensor: the generator drops a step that is refused, and tries another.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.conformance.graphs.generator import (
    ANY,
    BOOL,
    F32,
    FLOATS,
    FP8,
    I8,
    I16,
    I32,
    I48,
    INTEGERS,
    Generator,
    step,
)
from tosaspv.ir import DType, Value
from tosaspv.ops.declaration import OPERATORS, Operator


def _one_of(g: Generator, dtype: DType, names: str) -> Operator:
    """One of the named operators that have a row for `dtype`."""
    operators = [OPERATORS[name] for name in names.upper().split()]
    return g.pick(*(op for op in operators if rows_for(op, dtype)))


def rows_for(op: Operator, dtype: DType) -> list[Mapping[str, DType]]:
    """The types of each row in which the first operand has `dtype`."""
    return [row.types for row in op.rows or () if row.types[op.operands[0].name] is dtype]


def result_of(op: Operator, *arguments: object, **attributes: object) -> Value:
    """For an operator that is chosen at random, whose signature is not known."""
    result: Value = op(*arguments, **attributes)
    return result


def modes_for(g: Generator, op: Operator) -> dict[str, Any]:
    flags = {"nan_mode": g.pick("PROPAGATE", "PROPAGATE", "IGNORE"), "round": g.chance(0.5)}
    return {each.name: flags[each.name] for each in op.attributes if each.name in flags}


@step((BOOL, *INTEGERS, *FLOATS), 4)
def unary(g: Generator, x: Value) -> Value:
    names = "abs negate ceil floor bitwise_not logical_not clz exp sin cos erf sigmoid tanh"
    op = _one_of(g, x.dtype, names + " reciprocal rsqrt log")
    if op is ops.negate and x.dtype is I8:
        return ops.negate(x, g.zero_point(I8), g.zero_point(I8))
    return result_of(op, op(x) if g.chance(0.3) else x)


@step((BOOL, *INTEGERS, *FLOATS), 7)
def binary(g: Generator, x: Value) -> Value:
    names = (
        "add add sub mul mul intdiv maximum minimum equal greater greater_equal "
        "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor "
        "arithmetic_right_shift logical_left_shift logical_right_shift"
    )
    op = _one_of(g, x.dtype, names)
    if "SHIFT" in op.name:
        distance = g.numbers.integers(0, g.pick(1, x.dtype.bits), g.broadcast_shape(x))
        return result_of(op, x, g.tensor(distance, x.dtype), **modes_for(g, op))
    operands = [x, g.partner(x)][:: g.pick(1, 1, -1)]
    if op is ops.mul and x.dtype is I32:
        return result_of(op, *operands, g.pick(0, 0, 1, 3, 31), **modes_for(g, op))
    return result_of(op, *operands, **modes_for(g, op))


@step((BOOL, *INTEGERS, *FLOATS))
def select(g: Generator, x: Value) -> Value:
    condition = g.operand(g.broadcast_shape(x), BOOL)
    condition = ops.logical_not(condition) if g.chance(0.3) else condition
    return ops.select(condition, *[x, g.partner(x)][:: g.pick(1, -1)])


@step((I8, I16, *FLOATS), 2)
def clamps(g: Generator, x: Value) -> Value:
    bounds = [*x.dtype.range, -20, 0, 6, 90] if x.dtype.is_integer else [-0.0, 0.0, -1, 2, 6]
    bounds += [-math.inf, math.inf] * 2 if x.dtype.is_float else []
    for _ in range(g.pick(1, 1, 2)):
        low, high = sorted(g.pick(*bounds) for _ in range(2))
        x = ops.clamp(x, low, high, **modes_for(g, ops.clamp))
    return x


@step(FLOATS)
def power(g: Generator, x: Value) -> Value:
    if g.chance(0.6):
        return ops.pow(x, g.pick(1, 2, 2, 3, 4))
    return ops.pow(ops.add(ops.abs(x), 0.5), g.partner(x))


@step(ANY, 3)
def casts(g: Generator, x: Value) -> Value:
    first = x.dtype
    for _ in range(g.pick(1, 1, 2)):
        types = [row["output"] for row in rows_for(ops.cast, x.dtype)]
        x = ops.cast(x, first if first in types and g.chance(0.4) else g.pick(*types))
    return g.pick(slices, gather)(g, x) if g.chance(0.25) else x


@step((I8, I16))
def table(g: Generator, x: Value) -> Value:
    entries = g.numbers.integers(-128, 128, 256 if x.dtype is I8 else 513)
    return ops.table(x, ops.const(entries * (1 if x.dtype is I8 else 100), x.dtype))


@step((*INTEGERS, I48), 3)
def rescale(g: Generator, x: Value, out_type: DType | None = None) -> Value:
    out_type = out_type or g.pick(I8, I8, I16, I32)
    bits = 15 if x.dtype is I48 or g.chance(0.15) else 31
    count = x.shape[-1] if x.rank and g.chance(0.5) else 1
    multiplier = g.numbers.integers(2 ** (bits - 1), 2**bits, count)
    shift = bits + max(g.magnitude(x).bit_length() - 7, 0) + g.numbers.integers(-1, 2, count)
    if g.chance(0.1):
        multiplier[:], shift[:] = 2 ** (bits - 1), bits - 1
    unsigned = g.pick("", "", "", "", "input", "output") if {x.dtype, out_type} <= {I8, I16} else ""
    return ops.rescale(
        x,
        ops.const(multiplier, I32 if bits == 31 else I16),
        ops.const(shift, I8),
        g.zero_point(x.dtype),
        g.zero_point(out_type),
        rounding_mode=g.pick("SINGLE_ROUND", "DOUBLE_ROUND") if bits == 31 else "SINGLE_ROUND",
        input_unsigned=unsigned == "input",
        output_unsigned=unsigned == "output",
        out_type=out_type,
    )


@step((BOOL, *INTEGERS, *FLOATS, *FP8), 2)
def reduce(g: Generator, x: Value) -> Value:
    names = "reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum argmax"
    op = _one_of(g, x.dtype, names)
    return result_of(op, x, g.axis(x), **modes_for(g, op))


@step(FLOATS)
def softmax(g: Generator, x: Value) -> Value:
    axis = g.pick(x.rank - 1, g.axis(x))
    powers = ops.exp(ops.sub(x, ops.reduce_max(x, axis)))
    return ops.mul(powers, ops.reciprocal(ops.reduce_sum(powers, axis)))


@step(FLOATS)
def layer_norm(g: Generator, x: Value) -> Value:
    def mean(value: Value) -> Value:
        return ops.mul(ops.reduce_sum(value, x.rank - 1), 1 / x.shape[-1])

    centred = ops.sub(x, mean(x))
    scale = ops.rsqrt(ops.add(mean(ops.mul(centred, centred)), 2**-7))
    return ops.add(ops.mul(ops.mul(centred, scale), g.per_channel(x)), g.per_channel(x))


@step(FLOATS)
def swish(g: Generator, x: Value) -> Value:
    return ops.mul(x, ops.sigmoid(x))


@step(ANY, 3)
def reshape(g: Generator, x: Value) -> Value:
    return g.with_rank(ops.reshape(x, [x.type.size]), g.pick(1, 2, 3, 4, 4, 5))


@step(ANY, 2)
def transpose(g: Generator, x: Value) -> Value:
    return ops.transpose(x, g.numbers.permutation(x.rank))


@step(ANY, 3)
def between_transposes(g: Generator, x: Value) -> Value:
    perms = g.numbers.permutation(x.rank)
    x = ops.transpose(x, perms)
    for _ in range(g.pick(1, 2, 3)):
        x = g.grow(x, (unary, binary, clamps, casts, reduce, swish, slices, pad, concat, repeat))
    return ops.transpose(x, np.argsort(perms)) if x.rank == len(perms) else x


@step(ANY, 2)
def slices(g: Generator, x: Value) -> Value:
    for _ in range(g.pick(1, 1, 2)):
        sizes = [g.pick(size, g.between(1, size)) for size in x.shape]
        starts = [g.between(0, whole - size) for whole, size in zip(x.shape, sizes, strict=True)]
        x = ops.slice(x, starts, sizes)
    return x


@step(ANY, 2)
def pad(g: Generator, x: Value) -> Value:
    value = g.pick(0, 1)
    for _ in range(g.pick(1, 1, 2)):
        x = ops.pad(x, [g.pick(0, 0, 0, 1, 2) for _ in range(2 * x.rank)], g.pick(value, 0))
    return slices(g, x) if g.chance(0.4) else x


@step(ANY, 2)
def concat(g: Generator, x: Value) -> Value:
    axis = g.axis(x)
    for _ in range(g.pick(1, 1, 2)):
        shape = (*x.shape[:axis], g.pick(x.shape[axis], 1, 3), *x.shape[axis + 1 :])
        parts = [x, *(g.operand(shape, x.dtype) for _ in range(g.pick(0, 1, 1, 2)))]
        x = ops.concat(parts[:: g.pick(1, -1)], axis)
    return slices(g, x) if g.chance(0.4) else x


@step(ANY, 2)
def repeat(g: Generator, x: Value) -> Value:
    axis = g.axis(x)
    multiples = [g.pick(1, 1, 2) for _ in x.shape]
    choices: list[tuple[Operator, list[object]]] = [
        (ops.tile, [multiples]),
        (ops.reverse, [axis]),
        (ops.identity, []),
    ]
    op, arguments = g.pick(*choices)
    x = result_of(op, x, *arguments)
    return result_of(op, x, *arguments) if g.chance(0.4) else x


@step((*INTEGERS, *FLOATS, *FP8))
def gather(g: Generator, x: Value) -> Value:
    x = g.with_rank(x, 3)
    batch, rows, channels = x.shape
    count = g.between(1, rows)
    indices = g.tensor([g.numbers.permutation(rows)[:count] for _ in range(batch)], I32)
    if g.chance(0.4):
        return ops.scatter(x, indices, g.operand((batch, count, channels), x.dtype))
    return ops.gather(x, indices)


@step((I8, I16, I32, *FLOATS))
def update_cache(g: Generator, x: Value) -> Value:
    """As PyTorch's exporter scatters along an inner axis."""
    front = ops.transpose(g.with_rank(x, 3), (1, 0, 2))
    rows = ops.reshape(front, (1, front.shape[0], front.type.size // front.shape[0]))
    indices = g.tensor([g.numbers.permutation(rows.shape[1])[: g.pick(1, 2)]], I32)
    written = ops.scatter(rows, indices, g.operand((*indices.shape, rows.shape[2]), x.dtype))
    return ops.transpose(ops.reshape(written, front.shape), (1, 0, 2))


@step((I8, I16, *FLOATS))
def resize(g: Generator, x: Value) -> Value:
    up, down = g.pick((1, 1), (2, 2), (2, 1), (4, 2), (3, 1))
    offset = g.pick(0, -1) if down == 1 else 0
    mode = g.pick("NEAREST_NEIGHBOR", "BILINEAR")
    return ops.resize(g.with_rank(x, 4), [up, down] * 2, [offset] * 2, [0, 0], mode)


@step((F32,))
def fourier(g: Generator, x: Value) -> Value:
    x = g.with_rank(x, 3)
    x = ops.slice(
        x, [0, 0, 0], [x.shape[0], *(2 ** min(n.bit_length() - 1, 3) for n in x.shape[1:])]
    )
    if g.chance(0.5):
        parts = ops.rfft2d(x)
    else:
        parts = ops.fft2d(x, g.operand(x.shape, F32), inverse=g.chance(0.5))
    return g.pick(*parts, ops.sub(*parts))
