"""Reading a module's type declarations."""

from collections.abc import Callable, Mapping

from tosaspv.ir import UNKNOWN, DType, TensorType
from tosaspv.ir.input_shapes import Declared
from tosaspv.serializer.declarations import ArrayType, GraphType, ScalarType, StructType, Type
from tosaspv.serializer.scope import Scope
from tosaspv.serializer.spelling import ELEMENT_TYPES, marked_type
from tosaspv.spirv import Op
from tosaspv.support.limits import MAX_RANK

_DTYPES = {spelling: dtype for dtype, spelling in ELEMENT_TYPES.items()}
_MOST_BITS = 64


def _integer(scope: Scope) -> Type:
    _, bits, signedness, *_ = scope.operands(3)
    dtype = None if signedness else _DTYPES.get((Op.TypeInt, bits))
    return ScalarType(dtype, _width(scope, bits), is_integer=True, is_signed=bool(signedness))


def _float(scope: Scope) -> Type:
    _, bits, *encoding = scope.operands(2)
    return ScalarType(_DTYPES.get((Op.TypeFloat, bits, *encoding)), _width(scope, bits))


def _width(scope: Scope, bits: int) -> int:
    if not 1 <= bits <= _MOST_BITS:
        raise scope.error(f"a scalar cannot have {bits} bits")
    return bits


def _tensor(scope: Scope) -> Type:
    result, element_id, *extent = scope.operands(2)
    element = scope.type_as(element_id, ScalarType, "a scalar type")
    if element.dtype is None:
        raise scope.fault("type", f"a tensor's elements must be of a TOSA type; found {element}")
    if not extent:
        return Declared(element.dtype, None)
    rank = scope.integer(extent[0])
    if not 1 <= rank <= MAX_RANK:
        raise scope.fault("rank", f"a tensor's rank must be from 1 to {MAX_RANK}; found {rank}")
    if len(extent) == 1:
        return Declared(element.dtype, (UNKNOWN,) * rank)
    sizes = scope.constant(extent[1])
    if not isinstance(sizes, list) or len(sizes) != rank:
        raise scope.error(f"its shape must be an array of {rank} sizes")
    encoded = TensorType(element.dtype, tuple(map(scope.as_integer, sizes)))
    return Declared(
        *marked_type(encoded, scope.names[result]) if result in scope.names else encoded
    )


def _array(scope: Scope) -> Type:
    _, element_id, *length = scope.operands(2)
    element = scope.any_type(element_id)
    if not isinstance(element, ScalarType | Declared):
        raise scope.error("in a graph, an array holds scalars or tensors")
    return ArrayType(element, scope.integer(length[0]) if length else None)


def _struct(scope: Scope) -> Type:
    members = scope.operands(2)[1:]
    return StructType(tuple(scope.type_as(id, Declared, "a tensor type") for id in members))


def _graph(scope: Scope) -> Type:
    _, input_count, *ids = scope.operands(3)
    types = tuple(map(scope.any_type, ids))
    if input_count >= len(types):
        raise scope.error(f"{len(types)} types cannot be {input_count} inputs and an output")
    return GraphType(types[:input_count], types[input_count:])


TYPE_READERS: Mapping[int, Callable[[Scope], Type]] = {
    Op.TypeBool: lambda _: ScalarType(DType.BOOL, 1),
    Op.TypeInt: _integer,
    Op.TypeFloat: _float,
    Op.TypeTensorARM: _tensor,
    Op.TypeArray: _array,
    Op.TypeRuntimeArray: _array,
    Op.TypeStruct: _struct,
    Op.TypeGraphARM: _graph,
}
