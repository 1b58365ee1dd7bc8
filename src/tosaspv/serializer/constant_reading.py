"""Evaluating a module's constants, with the values given for specialization constants."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tosaspv.ir import UNKNOWN, Array, Constant, DType, InputError, TensorType, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.conditions import without_repeats
from tosaspv.serializer.declarations import ArrayType, Item, Scalar, ScalarType, Type, describe
from tosaspv.serializer.scope import Scope
from tosaspv.serializer.specialization import evaluate, pattern_of
from tosaspv.serializer.spelling import encoded_type
from tosaspv.spirv import Decoration, Op
from tosaspv.support.limits import MAX_TENSOR_BYTES

_BYTES_IN_A_REFERENCE = 8


def constant_type(scope: Scope, type: Type) -> TensorType:
    if not isinstance(type, Declared) or type.shape is None or UNKNOWN in type.shape:
        raise scope.error("its type must be a tensor type with a shape")
    tensor = TensorType(type.dtype, type.shape)
    if 0 in tensor.shape and tensor.dtype is not DType.SHAPE:
        raise scope.fault("dimension", f"every dimension must be at least 1; found {tensor}")
    if tensor.nbytes > MAX_TENSOR_BYTES:
        raise scope.error(f"a constant of {tensor} is over {MAX_TENSOR_BYTES:,} bytes")
    return tensor


def tensor_constant(type: TensorType, bits: Array) -> Constant:
    """`bits` has, or broadcasts to, the encoded shape."""
    if type.dtype is DType.SHAPE:
        return Constant(type, np.zeros(0, np.int64))
    is_odd_bool = type.dtype is DType.BOOL and bits.max() > 1
    data = bits != 0 if is_odd_bool else bits.view(type.dtype.numpy)
    return Constant(type, np.broadcast_to(data, encoded_type(type).shape).reshape(type.shape))


def extract(scope: Scope, item: Item, indices: Sequence[int]) -> Item:
    for index in indices:
        if isinstance(item, list) and index < len(item):
            item = item[index]
        elif isinstance(item, Constant) and item.rank > 1 and index < item.shape[0]:
            data = None if item.data is None else item.data[index]
            item = Constant(TensorType(item.dtype, item.shape[1:]), data)
        else:
            raise scope.error(f"part {index} cannot be taken from {describe(item)}")
    return item


def _scalar(scope: Scope, type_id: int, pattern: int) -> Scalar:
    type = scope.type_as(type_id, ScalarType, "a scalar type")
    return Scalar(type, pattern & ((1 << type.bits) - 1))


def _number(scope: Scope) -> Item:
    type, _, low, *high = scope.operands(3)
    return _scalar(scope, type, low | (high[0] << 32 if high else 0))


def _truth(value: bool) -> Callable[[Scope], Item]:
    return lambda scope: _scalar(scope, scope.operands(2)[0], value)


def _specializable(default: Callable[[Scope], Item]) -> Callable[[Scope], Item]:
    def read(scope: Scope) -> Item:
        type_id, result, *_ = scope.operands(2)
        number = scope.decorations.get((result, Decoration.SpecId))
        if number is None or number not in scope.specialized:
            return default(scope)
        type = scope.type_as(type_id, ScalarType, "a scalar type")
        pattern = pattern_of(scope.specialized[number], type)
        if pattern is None:
            problem = f"specialization constant {number} is {type}"
            raise InputError(
                f"{scope.file}: {problem}, and cannot be {scope.specialized[number]!r}"
            )
        return _scalar(scope, type_id, pattern)

    return read


def _null(scope: Scope) -> Item:
    return _zero(scope, scope.any_type(scope.operands(2)[0]))


def _zero(scope: Scope, type: Type) -> Item:
    if isinstance(type, ScalarType):
        return Scalar(type, 0)
    if isinstance(type, ArrayType):
        return _repeated(scope, _zero(scope, type.element), type)
    tensor = constant_type(scope, type)
    return tensor_constant(tensor, np.zeros(1, f"u{tensor.dtype.numpy.itemsize}"))


def _repeated(scope: Scope, part: Item, type: ArrayType) -> Item:
    scope.spend(_BYTES_IN_A_REFERENCE * (type.length or 0))
    return [part] * (type.length or 0)


def _replicated(scope: Scope) -> Item:
    type_id, _, part_id, *_ = scope.operands(3)
    type, part = scope.any_type(type_id), scope.constant(part_id)
    if isinstance(type, ArrayType):
        return _repeated(scope, part, type)
    # Arm's converter repeats one element at any rank; the extension's text repeats one row.
    return _tensor(scope, constant_type(scope, type), [part], of_elements=isinstance(part, Scalar))


def _composite(scope: Scope) -> Item:
    type_id, _, *ids = scope.operands(3)
    type = scope.any_type(type_id)
    parts = [scope.constant(id) for id in ids]
    if not isinstance(type, Declared):
        return parts
    tensor = constant_type(scope, type)
    shape = encoded_type(tensor).shape
    if len(parts) != shape[0]:
        raise scope.error(f"{tensor} needs {shape[0]} parts, and has {len(parts)}")
    distinct = parts[:1] if len(set(ids)) == 1 else parts
    return _tensor(scope, tensor, distinct, of_elements=len(shape) == 1)


def _tensor(scope: Scope, type: TensorType, parts: Sequence[Item], of_elements: bool) -> Item:
    dtype, shape = encoded_type(type)
    unsigned = np.dtype(f"u{dtype.numpy.itemsize}")
    if of_elements:
        patterns = [p.pattern for p in parts if isinstance(p, Scalar) and p.type.dtype is dtype]
        if len(patterns) < len(parts):
            raise scope.error(f"each part of {type} must be a scalar of {dtype}")
        return tensor_constant(type, np.array(patterns, unsigned))
    row_type = TensorType(dtype, shape[1:])
    rows = [part.known for part in parts if isinstance(part, Value) and part.type == row_type]
    if len(rows) < len(parts):
        raise scope.error(f"each part of {type} must be {row_type}")
    known = [row.view(unsigned) for row in rows if row is not None]
    if len(known) < len(rows):
        return Constant(type, None)
    is_one_value = len(known) == 1 and without_repeats(known[0]).size == 1
    if not is_one_value:  # A repeated row is only a view, but would be written in full.
        scope.spend(type.nbytes)
    return tensor_constant(type, without_repeats(known[0]) if len(known) == 1 else np.stack(known))


def _operation(scope: Scope) -> Item:
    type, _, opcode, *operands = scope.operands(4)
    if opcode == Op.CompositeExtract:
        return extract(scope, scope.constant(operands[0]), operands[1:])
    arguments = [scope.constant(id) for id in operands]
    scalars = [argument for argument in arguments if isinstance(argument, Scalar)]
    pattern = evaluate(opcode, scalars) if len(scalars) == len(arguments) else None
    if pattern is None:
        name = scope.instruction._replace(opcode=opcode).name
        raise scope.error(f"{name} cannot be evaluated on these operands")
    return _scalar(scope, type, pattern)


CONSTANT_READERS: Mapping[int, Callable[[Scope], Item]] = {
    Op.Constant: _number,
    Op.SpecConstant: _specializable(_number),
    Op.ConstantTrue: _truth(True),
    Op.SpecConstantTrue: _specializable(_truth(True)),
    Op.ConstantFalse: _truth(False),
    Op.SpecConstantFalse: _specializable(_truth(False)),
    Op.ConstantNull: _null,
    Op.Undef: _null,
    Op.ConstantComposite: _composite,
    Op.SpecConstantComposite: _composite,
    Op.ConstantCompositeReplicateEXT: _replicated,
    Op.SpecConstantCompositeReplicateEXT: _replicated,
    Op.SpecConstantOp: _operation,
}
