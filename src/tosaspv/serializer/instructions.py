"""One TOSA instruction to a node, which is recorded as written even when it is illegal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosaspv.ir import UNKNOWN, Constant, DType, GraphError, Location, Node, TensorType, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.conditions import Undecided, Violation, require, shape_values
from tosaspv.ops.declaration import Operator
from tosaspv.ops.parameters import OPERAND_KINDS, Kind, Parameter
from tosaspv.ops.signature import TOSA_VERSION
from tosaspv.serializer.declarations import Item, Scalar, describe
from tosaspv.serializer.spelling import ENUMERATIONS, encoded_parameters, encoded_type
from tosaspv.support.limits import MAX_RANK

_MOST_LISTED = 2 * MAX_RANK
"""The longest shape or array attribute: PAD's padding at the highest rank."""


class Unbound(Operator):
    """Stands for `operator` in a node that could not be bound to its parameters.

    With a `Violation` the operands are wrong, and the checker meets that on binding them. With
    `Undecided` the data of `absent` attributes is missing, so that types can be checked but shapes
    cannot. Those lead the node's inputs, so that the graph is seen to lack their data.
    """

    def __init__(self, operator: Operator, reason: Violation | Undecided, absent: int = 0) -> None:
        super().__init__(
            operator.__wrapped__,
            operator.name,
            operator.rows,
            traits=(),
            version=TOSA_VERSION,
            limits=lambda: (),
            needs=lambda: None,
            other_types=lambda: {},
            multiply_adds=lambda: 0,
        )
        self._reason = reason
        self._absent = absent

    def bind(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(self._reason, Violation):
            raise self._reason
        return super().bind(inputs[self._absent :], attributes)

    def infer(self, arguments: Mapping[str, Any]) -> tuple[TensorType, ...]:
        raise self._reason


def read_node(
    operator: Operator, operands: Sequence[Item], results: Sequence[Declared], location: Location
) -> Node:
    """A result takes its declared type, except where the encoding has left that open."""
    types = [
        TensorType(each.dtype, (UNKNOWN,) if each.shape is None else each.shape) for each in results
    ]
    try:
        inputs, attributes = _arguments(operator, operands, types[0].dtype)
    except Violation as reason:
        tensors = [operand for operand in operands if isinstance(operand, Value)]
        return Node(Unbound(operator, reason), tensors, {}, types, location)
    if absent := _absent_attributes(operator, operands):
        stand_in = Unbound(operator, Undecided(), len(absent))
        return Node(stand_in, [*absent, *inputs], attributes, types, location)
    if any(type.shape == (1,) or not type.is_static for type in types):
        inferred = _inferred(operator, inputs, attributes, location)
        if inferred and _fits(inferred, results):
            return inferred
    return Node(operator, inputs, attributes, types, location)


def _absent_attributes(operator: Operator, operands: Sequence[Item]) -> list[Constant]:
    return [
        item
        for parameter, item in zip(encoded_parameters(operator), operands, strict=False)
        if parameter.kind is Kind.INTS and isinstance(item, Constant) and item.data is None
    ]


def _inferred(
    operator: Operator, inputs: Sequence[Value], attributes: Mapping[str, Any], location: Location
) -> Node | None:
    try:
        return operator.build(inputs, attributes, location)
    except GraphError:
        return None


def _fits(node: Node, results: Sequence[Declared]) -> bool:
    """Rank 0 fits [1], as which it is written: ARGMAX of a vector is legal only so."""
    return len(node.outputs) == len(results) and all(
        declared.dtype is output.dtype and declared.admits(encoded_type(output.type).shape)
        for output, declared in zip(node.outputs, results, strict=True)
    )


def _arguments(
    operator: Operator, operands: Sequence[Item], result_dtype: DType
) -> tuple[list[Value], dict[str, Any]]:
    parameters = encoded_parameters(operator)
    if parameters[-1].kind is Kind.TENSORS:
        fixed = len(parameters) - 1
        if len(operands) == len(parameters) and isinstance(listed := operands[-1], list):
            operands = [*operands[:fixed], *listed]
        parameters += parameters[-1:] * (len(operands) - len(parameters))
    if len(operands) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        statement = f"there must be {len(parameters)} operands ({names})"
        require(False, "operand-count", statement, operands=len(operands))
    pairs = list(zip(parameters, operands, strict=True))
    first = next(item for parameter, item in pairs if parameter.kind in OPERAND_KINDS)
    stored = {
        p.name: _attribute(p, item, first) for p, item in pairs if p.kind not in OPERAND_KINDS
    }
    inputs = [_operand(p, item) for p, item in pairs if p.kind in OPERAND_KINDS]
    return inputs, {name: stored.get(name, result_dtype) for name, _, _ in operator.attributes}


def _operand(parameter: Parameter, item: Item) -> Value:
    if parameter.kind is Kind.SHAPE:
        _require_constant(parameter.name, item, f"{parameter.name} must be a constant")
        return _shape(parameter.name, item)
    if not isinstance(item, Value):
        raise _wrong(parameter.name, "a tensor", item)
    return item


def _shape(name: str, item: Item) -> Constant:
    if isinstance(item, Constant) and item.dtype is DType.SHAPE:
        return item
    if not isinstance(item, Constant) or item.dtype is not DType.INT32 or item.rank != 1:
        raise _wrong(name, "a rank-1 tensor of i32", item)
    statement = f"{name} must have at most {_MOST_LISTED} values"
    require(item.shape[0] <= _MOST_LISTED, "length", statement, **{name: item.type})
    data = None if item.data is None else item.data.astype(np.int64)
    return Constant(TensorType(DType.SHAPE, item.shape), data)


def _attribute(parameter: Parameter, item: Item, first_input: Item) -> Any:
    name, kind, _ = parameter
    _require_constant(name, item, f"{name}, an attribute ahead of the inputs, must be a constant")
    if kind is Kind.INTS:
        values = _shape(name, item)
        return () if values.data is None else shape_values(values)
    dtype = DType.BOOL if kind is Kind.BOOL else DType.INT32
    if kind is Kind.SCALAR and isinstance(first_input, Value):
        dtype = encoded_type(first_input.type).dtype
    if not isinstance(item, Scalar) or item.type.dtype is not dtype:
        raise _wrong(name, f"a scalar of {dtype}", item)
    number = item.number(dtype)
    if kind not in ENUMERATIONS:
        return number
    members = {value: member for member, value in ENUMERATIONS[kind].items()}
    if number not in members:
        legal = ", ".join(f"{value} ({member})" for value, member in members.items())
        require(False, "attribute", f"{name} must be one of {legal}", **{name: number})
    return members[number]


def _require_constant(name: str, item: Item, statement: str) -> None:
    if isinstance(item, Value) and not isinstance(item, Constant):
        source = f"a result of {item.producer.op.name}" if item.producer else "an input"
        require(False, "constant", statement, **{name: f"{source} ({item.type})"})


def _wrong(name: str, wanted: str, item: Item) -> Violation:
    return Violation("type", f"{name} must be {wanted}; found {name} = {describe(item)}")
