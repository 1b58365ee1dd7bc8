"""What convolutions and max pooling take in: the PAD before them, the scale and shift after."""

import math
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, DType, NanMode, Node, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import having, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.passes.fold.constants import may_replace
from tosaspv.passes.matching import constant, made_by, padding_of, rebuilt, uniform
from tosaspv.passes.rules import Context, Replacement, rule

_CONVOLUTIONS = having(Trait.CONVOLVES)

_LONGEST_AFFINE_CHAIN = 4
"""Batch norm, spelled out, subtracts, multiplies twice and adds."""
_MOST_WRITTEN_OUT = 2**22


@rule(ops.conv2d, ops.conv3d, ops.depthwise_conv2d)
def pad_into_convolution(node: Node, context: Context) -> Replacement:
    """Let a convolution do the padding, where a PAD's value is the input's zero point.

    Padding then adds nothing to a sum. Float weights must be finite constants, as `0 * inf` is NaN.
    """
    source, weight, _, zero_point, _ = node.inputs
    pad = _pad_behind(source, context)
    if pad is None:
        return None
    element = uniform(pad.inputs[2])
    if element is None or element != uniform(zero_point):
        context.explain("the PAD's value is not the input's zero point")
        return None
    if weight.dtype.is_float and (weight.known is None or not _is_finite(weight.known)):
        context.explain("the weights may not be finite")
        return None
    return _with_padding_of(pad, node)


@rule(ops.max_pool2d)
def pad_into_max_pool(node: Node, context: Context) -> Replacement:
    """Let MAX_POOL2D do the padding, where a PAD's value is the least of its type.

    That value never wins, unless NaN is ignored. For floats it is -inf, not the least finite one.
    """
    pad = _pad_behind(node.inputs[0], context)
    dtype = node.output.dtype
    if pad is None or uniform(pad.inputs[2]) != (-math.inf if dtype.is_float else dtype.range[0]):
        return None
    if dtype.is_float and node.attributes["nan_mode"] == NanMode.IGNORE:
        return None
    return _with_padding_of(pad, node)


def _pad_behind(value: Value, context: Context) -> Node | None:
    """Looks through a TRANSPOSE, which is what follows a PAD in an NCHW network."""
    transpose = made_by(value, ops.transpose)
    if transpose and not context.has_other_users(value):
        value = transpose.inputs[0]
    return made_by(value, ops.pad)


def _with_padding_of(pad: Node, node: Node) -> Value | None:
    source, padding = pad.inputs[0], padding_of(pad)
    if transpose := made_by(node.inputs[0], ops.transpose):
        source = rebuilt(transpose, source)
        padding = [padding[axis] for axis in transpose.attributes["perms"]]
    batch, *spatial, channels = padding
    if any(batch + channels):
        return None
    extra = [size for pair in spatial for size in pair]
    total = tuple(a + b for a, b in zip(node.attributes["pad"], extra, strict=True))
    return rebuilt(node, source, pad=total)


class _Affine(NamedTuple):
    """A convolution's sum times `scale` plus `bias`, both by channel."""

    convolution: Node
    scale: Array
    bias: Array
    keeps_zeros: bool
    """False if a zero result could be -0.0, which a convolution does not give."""


@rule(ops.add, ops.sub)
def bias_into_convolution(node: Node, context: Context) -> Replacement:
    """Add an integer constant for each channel to the bias of the convolution before it.

    Integer addition is associative, and the new bias must fit its type.
    """
    affine = None if node.output.dtype.is_float else _affine_behind(node, context)
    if affine is None or np.any(affine.scale != 1):
        return None
    least, greatest = DType.INT32.range
    if affine.bias.min() < least or affine.bias.max() > greatest:
        return None
    source, weight, bias = affine.convolution.inputs[:3]
    return rebuilt(affine.convolution, source, weight, constant(affine.bias, bias))


@rule(ops.add, ops.sub, ops.mul, changes_rounding=True)
def batch_norm_into_convolution(node: Node, context: Context) -> Replacement:
    """Fold a float scale and shift for each channel into the convolution before them.

    A convolution is linear in its weights and bias. Both must stay finite, no weight may vanish,
    and a scale that is not positive waits for a shift, which hides the sign that it gives a zero.
    """
    affine = _affine_behind(node, context) if node.output.dtype.is_float else None
    if affine is None or not affine.keeps_zeros:
        return None
    source, weight, bias = affine.convolution.inputs[:3]
    keeps_weight = np.all(affine.scale == 1)
    if not (
        keeps_weight or weight.known is None or may_replace([weight], weight.type.nbytes, context)
    ):
        return None
    with np.errstate(all="ignore"):
        new_weight = weight if keeps_weight else _scaled_weight(affine)
        new_bias = affine.bias.astype(bias.dtype.numpy)
    if new_weight is None or not _is_finite(new_bias):
        context.explain("the weights or the bias cannot hold the scale and shift")
        return None
    return rebuilt(affine.convolution, source, new_weight, constant(new_bias, bias))


def _affine_behind(last: Node, context: Context) -> _Affine | None:
    steps: list[tuple[Node, Value]] = []
    node: Node | None = last
    while (
        node and not operator_of(node).has(Trait.CONVOLVES) and len(steps) < _LONGEST_AFFINE_CHAIN
    ):
        variable, operand = node.inputs[:2]
        if variable.known is not None and node.op is not ops.sub:
            variable, operand = operand, variable
        if operand.known is None or variable.type != last.output.type:
            return None
        if node.op is ops.mul and not variable.dtype.is_float:
            return None
        steps.append((node, operand))
        node = made_by(variable, ops.add, ops.sub, ops.mul, *_CONVOLUTIONS)
        if context.has_other_users(variable):
            return None
    if node is None or not operator_of(node).has(Trait.CONVOLVES):
        return None
    with np.errstate(all="ignore"):
        return _composed(node, steps[::-1])


def _composed(convolution: Node, steps: list[tuple[Node, Value]]) -> _Affine | None:
    """Works in 64-bit floats, which also hold these few sums of 32-bit integers exactly."""
    bias = convolution.inputs[2].known
    if bias is None:
        return None
    bias, scale, keeps_zeros = bias.astype(np.float64), np.ones(1), np.ones(1, bool)
    for node, operand in steps:
        assert operand.known is not None
        data = without_repeats(operand.known)
        if data.size != data.shape[-1]:
            return None
        numbers = data.reshape(-1).astype(np.float64)
        if node.op is ops.mul:
            scale, bias = scale * numbers, bias * numbers
            keeps_zeros = keeps_zeros & (numbers > 0)
        else:
            shift = numbers if node.op is ops.add else -numbers
            bias = bias + shift
            keeps_zeros = keeps_zeros | (shift != 0) | ~np.signbit(shift)
    return _Affine(convolution, scale, bias, bool(keeps_zeros.all()))


def _scaled_weight(affine: _Affine) -> Value | None:
    weight = affine.convolution.inputs[1]
    old = weight.known
    if old is None or weight.dtype is not affine.convolution.output.dtype:
        return None
    if old.size > _MOST_WRITTEN_OUT and without_repeats(old).size < old.size:
        return None  # Scaling would write out a huge weight that is stored as one element.
    if affine.convolution.op is ops.depthwise_conv2d:
        scale = np.broadcast_to(affine.scale, math.prod(old.shape[2:])).reshape(old.shape[2:])
    else:
        scale = affine.scale.reshape(-1, *[1] * (old.ndim - 1))
    scaled = np.multiply(old, scale.astype(np.float32), dtype=np.float32, order="C")
    np.add(scaled, 0, out=scaled, where=scale < 0)  # A sparse weight's zeros must not be -0.0.
    new = scaled.astype(old.dtype, copy=False)
    # A device may flush a subnormal weight to zero, and then an infinite input would give NaN.
    smallest_normal = 2.0**-14 if weight.dtype is DType.FP16 else 2.0**-126
    vanished = new < smallest_normal  # In place from here, as weights are large.
    vanished &= new > -smallest_normal
    vanished &= scale != 0
    if not _is_finite(new) or np.any(np.abs(old[vanished]) >= smallest_normal):
        return None
    return constant(new, weight)


def _is_finite(data: Array) -> bool:
    return bool(np.isfinite(without_repeats(data)).all())


RULES = (
    pad_into_convolution,
    pad_into_max_pool,
    bias_into_convolution,
    batch_norm_into_convolution,
)
