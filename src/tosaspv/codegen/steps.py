"""The operations that exist only between TOSA and kernels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.codegen.packed_format import PackedFormat
from tosaspv.codegen.problem import Fusing, Problem
from tosaspv.ir import DType, Ints, NanMode, Node, TensorType, Value
from tosaspv.ops.declaration import operator
from tosaspv.ops.families.binary import broadcast_shape
from tosaspv.ops.traits import VIEW, Trait


class Scaling(NamedTuple):
    scale32: bool = True
    rounds_twice: bool = False
    has_short_shift: bool = True
    """Some channel may shift by 32 or less."""
    input_unsigned: bool = False
    output_unsigned: bool = False


@operator(None)
def add_term(total: Value, term: Value) -> TensorType:
    """One more term of a sum whose order is free, such as a bias."""
    return TensorType(total.dtype, broadcast_shape(total, term))


@operator(None)
def sum_of_parts(parts: Value) -> TensorType:
    """Along the first axis, which is short. Unlike a reduction, it can join any kernel."""
    return TensorType(parts.dtype, parts.shape[1:])


@operator(None, traits=(*VIEW, Trait.REPEATS))
def repeat(input: Value, counts: Ints, start: Ints, shape: Ints) -> TensorType:
    """Each element `counts` times over along each axis. Of that, `shape` from `start` on."""
    return TensorType(input.dtype, shape)


def is_whole_repeat(node: Node) -> bool:
    """Whether it is a `repeat` that leaves nothing out."""
    if node.op is not repeat:
        return False
    return node.output.type.size == node.inputs[0].type.size * math.prod(node.attributes["counts"])


@operator(None)
def rescale(
    input: Value,
    multiplier: Value,
    shift: Value,
    input_zp: Value,
    output_zp: Value,
    scaling: Scaling,
    out_type: DType,
) -> TensorType:
    """RESCALE with i32 parameters that broadcast, and all else decided."""
    return TensorType(out_type, input.shape)


@operator(None)
def clamp(input: Value, low: Value, high: Value, nan_mode: NanMode) -> TensorType:
    """CLAMP with its bounds as operands."""
    return input.type


@operator(None)
def multiply(input1: Value, input2: Value, shift: int) -> TensorType:
    """MUL with its shift decided."""
    dtype = input1.dtype if input1.dtype.is_float else DType.INT32
    return TensorType(dtype, broadcast_shape(input1, input2))


@operator(None)
def position_if_equal(input1: Value, input2: Value, axis: int) -> TensorType:
    """The position along `axis` where the two are equal or both NaN, or else the largest i32."""
    return TensorType(DType.INT32, input1.shape)


@operator(None)
def count_if(mask: Value, axis: int) -> TensorType:
    """The position along `axis`, counted from 1, where the mask is true. Elsewhere it is 0."""
    return TensorType(DType.INT32, mask.shape)


@operator(None)
def fourier_pass(signal: Value, twiddles: Value, axis: int, done: int, radix: int) -> TensorType:
    """One pass along `axis` of a signal whose real and imaginary parts are stacked.

    `twiddles` holds, for each angle, the cosine and then the sine that each part needs.
    """
    return signal.type


@operator(None, traits=(*VIEW, Trait.REPEATS))
def unpack(words: Value, format: PackedFormat, result: TensorType) -> TensorType:
    """Weights [1, columns, ..., depth]. Their one user reads through this, as through a view."""
    return result


@operator(None)
def anchor(
    operands: Sequence[Value], problem: Problem, choice: object, fusing: Fusing, result: TensorType
) -> TensorType:
    """What the strategy in `choice` writes a kernel of its own for."""
    return result
