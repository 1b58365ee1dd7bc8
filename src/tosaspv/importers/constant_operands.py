"""Constants that producers write as a CONST and a few operators, most often a RESHAPE."""

from collections.abc import Mapping, Sequence
from typing import Any

from tosaspv.importers.shape_operands import without_placeholders
from tosaspv.ir import Constant, DType, Graph, Input, Node, TensorType, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.checker import check
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import Operator, current_location
from tosaspv.ops.parameters import Kind
from tosaspv.ops.reference import evaluate
from tosaspv.ops.traits import Trait
from tosaspv.support.limits import MAX_CHECKED_ELEMENTS

_MOST_VALUES = 64


def with_constants_computed(operator: Operator, operands: Sequence[Value]) -> list[Value]:
    """The operands, with a constant for each that must be one and is computed from constants."""
    kinds = dict(enumerate(kind for _, kind, _ in operator.operands))
    return [
        _computed(value) if value.producer and kinds.get(position) is Kind.CONSTANT else value
        for position, value in enumerate(operands)
    ]


def _computed(value: Value) -> Value:
    """What is large, illegal or no constant stays as it is, for the checker."""
    behind = [value]
    for each in behind:
        is_small = each.type.size <= MAX_CHECKED_ELEMENTS and len(behind) <= _MOST_VALUES
        if not is_small or (each.known is None and not each.producer):
            return value
        behind += each.producer.inputs if each.producer else ()
    graph = Graph([], value)
    if check(graph).faults:
        return value
    return Constant(value.type, evaluate(graph, [])[0], value.name)


def wide_constant_view(
    operator: Operator | None,
    operands: Sequence[Value],
    attributes: Mapping[str, Any],
    results: Sequence[Declared],
) -> Value | None:
    """The result of moving the elements of an i64 constant that does not fit i32.

    It stays wide, since its user may take it as a bound that no value passes.
    """
    data = operands[0].known if operands and operands[0].dtype is DType.INT64 else None
    if data is None or not (operator and operator.has(Trait.VIEW)) or len(results) != 1:
        return None
    (low, high), distinct = DType.INT32.range, without_repeats(data)
    fits = low <= distinct.min(initial=0) and distinct.max(initial=0) <= high
    if fits or not all(each.dtype is DType.SHAPE for each in operands[1:]):
        return None
    _, *sizes = without_placeholders(operator.name, operands)
    stand_in = Input(TensorType(DType.INT32, data.shape))
    shape = operator.build([stand_in, *sizes], attributes, current_location()).output.shape
    type = TensorType(DType.INT64, shape)
    is_as_declared = results[0].dtype is DType.INT64 and results[0].admits(shape)
    if not is_as_declared or type.size > max(distinct.size, MAX_CHECKED_ELEMENTS):
        return None
    node = Node(operator, [operands[0], *sizes], attributes, [type])
    arrays = [each.known for each in node.inputs if each.known is not None]
    return Constant(type, operator.compute(node, arrays)[0])
