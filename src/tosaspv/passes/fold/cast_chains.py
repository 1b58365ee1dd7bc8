"""CASTs merge, move past extraction, and fold into operators that accumulate in more bits."""

import numpy as np

from tosaspv import ops
from tosaspv.ir import Constant, DType, Node, TensorType, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import having, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.passes.fold.constants import may_replace
from tosaspv.passes.matching import made_by, may_overtake, rebuilt, uniform
from tosaspv.passes.rules import Context, Replacement, rule

_CONVOLUTIONS = having(Trait.CONVOLVES)

_FLOATS = (DType.FP16, DType.BF16, DType.FP32)
WIDER: dict[DType, tuple[DType, ...]] = {
    DType.BOOL: (DType.INT8, DType.INT16, DType.INT32),
    DType.INT8: (DType.INT16, DType.INT32, *_FLOATS),
    DType.INT16: (DType.INT32, DType.FP32),
    DType.FP8E4M3: _FLOATS,
    DType.FP8E5M2: _FLOATS,
    DType.FP16: (DType.FP32,),
    DType.BF16: (DType.FP32,),
}
"""The types that hold every value of each type."""


def _widens(narrow: DType, wider: DType) -> bool:
    return wider in WIDER.get(narrow, ())


@rule(ops.cast)
def merge_casts(node: Node) -> Replacement:
    """Merge two CASTs if the first loses nothing, or if both drop an integer's high bits.

    The second sees the same number either way. An integer that passes through a float must fit the
    last type, as a float saturates where an integer wraps.
    """
    inner = made_by(node.inputs[0], ops.cast)
    if inner is None:
        return None
    source = inner.inputs[0]
    first, middle, last = source.dtype, inner.output.dtype, node.output.dtype
    if not _widens(first, middle):
        truncates = first.is_integer and middle.is_integer and last.is_integer
        return rebuilt(node, source) if truncates and _widens(last, middle) else None
    if first is last:
        return source
    if first.is_integer and middle.is_float and last.is_integer and not _widens(first, last):
        return None
    return rebuilt(node, source)


@rule(ops.slice, ops.gather)
def cast_after_extraction(node: Node, context: Context) -> Replacement:
    """CAST after a SLICE or GATHER, not before, so that fewer elements are converted.

    A CAST converts each element by itself.
    """
    cast = made_by(node.inputs[0], ops.cast)
    if cast is None or context.has_other_users(cast.output) or not may_overtake(cast):
        return None
    if node.output.type.size > cast.output.type.size:
        return None
    return rebuilt(cast, rebuilt(node, cast.inputs[0]))


@rule(ops.matmul, ops.mul, *_CONVOLUTIONS)
def narrow_operands(node: Node, context: Context) -> Replacement:
    """Drop the widening CASTs before a MATMUL, MUL or convolution, where TOSA has the row.

    The narrow operator multiplies the same numbers, and has the same accumulator and result.
    """
    if node.op is ops.mul and (node.output.dtype.is_float or uniform(node.inputs[2]) != 0):
        return None
    return _on_narrow_operands(node, node.output.dtype, context)


@rule(ops.cast)
def narrow_convolution(node: Node, context: Context) -> Replacement:
    """Drop the CASTs around an f32 convolution of f16 or bf16 operands, with no bias.

    The narrow convolution accumulates in f32 too, and rounds once at the end.
    """
    convolution = _sole_source(node, context)
    if convolution is None or uniform(convolution.inputs[2]) != 0:
        return None
    return _on_narrow_operands(convolution, node.output.dtype, context)


@rule(ops.cast, changes_rounding=True)
def narrow_biased_convolution(node: Node, context: Context) -> Replacement:
    """Drop the CASTs around an f32 convolution of f16 or bf16 operands and bias.

    TOSA rounds the sum before it adds the bias, so there is one more rounding.
    """
    convolution = _sole_source(node, context)
    return _on_narrow_operands(convolution, node.output.dtype, context) if convolution else None


@rule(ops.rescale)
def narrow_accumulator(node: Node, context: Context) -> Replacement:
    """Compute a MATMUL or convolution in i8, if its i8 input was widened and a RESCALE follows.

    It applies where no sum can leave 32 bits, so the RESCALE reads the same numbers.
    """
    sums = made_by(node.inputs[0], ops.matmul, *_CONVOLUTIONS)
    if sums is None or sums.output.dtype is not DType.INT48 or context.has_other_users(sums.output):
        return None
    if _largest_sum(sums) > DType.INT32.range[1]:
        return None
    narrow = _on_narrow_operands(sums, DType.INT32, context)
    if narrow is None:
        return None
    return rebuilt(node, narrow, *node.inputs[1:3], ops.const(np.zeros(1, np.int32)))


def _largest_sum(node: Node) -> float:
    largest_product = 128 * 255  # A weight may have a zero point.
    if node.op is ops.matmul:
        return node.inputs[0].shape[-1] * largest_product
    weight, bias = node.inputs[1:3]
    if bias.known is None:
        return np.inf
    terms = weight.type.size // node.output.shape[-1]
    return terms * largest_product + int(np.abs(without_repeats(bias.known)).max())


def _sole_source(cast: Node, context: Context) -> Node | None:
    source = cast.inputs[0]
    if not _widens(cast.output.dtype, source.dtype) or not source.dtype.is_float:
        return None
    return None if context.has_other_users(source) else made_by(source, *_CONVOLUTIONS)


def _on_narrow_operands(node: Node, result: DType, context: Context) -> Value | None:
    """`node` on what its factors were widened from, by the row that gives `result`."""
    casts = filter(None, (_path_to_cast(factor) for factor in node.inputs[:2]))
    narrow = next((path[-1].inputs[0].dtype for path in casts), None)
    if narrow is None or not _widens(narrow, node.inputs[0].dtype):
        return None
    operator = operator_of(node)
    attributes = dict(node.attributes)
    if "out_type" in attributes:
        attributes["out_type"] = result
    wanted = {operator.operands[0].name: narrow, "output": result}
    if "acc_type" in attributes:
        wanted["acc_type"] = attributes["acc_type"] if result.is_float else result
        attributes["acc_type"] = wanted["acc_type"]
    row = operator.rows.find(wanted) if operator.rows else None
    if row is None:
        return None
    operands = []
    for parameter, operand in zip(operator.operands, node.inputs, strict=True):
        narrowed = _narrowed(operand, row.types.get(parameter.name, operand.dtype))
        if narrowed is None:
            return None
        is_copy = narrowed is not operand and operand.known is not None
        if is_copy and not may_replace([operand], narrowed.type.nbytes, context):
            return None
        operands.append(narrowed)
    return operator.build(operands, attributes, node.location).output


def _path_to_cast(value: Value) -> list[Node] | None:
    """The nodes from `value` back to a CAST, if all the others only rearrange it."""
    path: list[Node] = []
    while node := made_by(value, ops.cast, ops.reshape, ops.transpose):
        path.append(node)
        if node.op is ops.cast:
            return path
        if not may_overtake(node):
            break
        value = node.inputs[0]
    return None


def _narrowed(value: Value, dtype: DType) -> Value | None:
    """The same numbers as `dtype`, if that takes no CAST."""
    if value.dtype is dtype:
        return value
    if value.known is not None:
        data = without_repeats(value.known)
        with np.errstate(all="ignore"):
            narrow = data.astype(dtype.numpy)
        if not np.all(narrow.astype(data.dtype) == data):
            return None
        return Constant(TensorType(dtype, value.shape), np.broadcast_to(narrow, value.shape))
    path = _path_to_cast(value)
    if path is None or path[-1].inputs[0].dtype is not dtype:
        return None
    value = path.pop().inputs[0]
    for node in reversed(path):
        value = rebuilt(node, value)
    return value


RULES = (
    merge_casts,
    cast_after_extraction,
    narrow_operands,
    narrow_convolution,
    narrow_biased_convolution,
    narrow_accumulator,
)
