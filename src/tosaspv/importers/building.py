"""From a file's operators to a graph: what the flatbuffer and MLIR readers have in common."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tosaspv.importers.shapes import SHAPE_OPERATORS, evaluate_shapes, without_placeholders
from tosaspv.ir import (
    UNKNOWN,
    Constant,
    DType,
    Fault,
    Graph,
    GraphError,
    Input,
    Location,
    Node,
    Origin,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes, unique
from tosaspv.ops.declaration import OPERATORS, Operator
from tosaspv.ops.parameters import Kind, Parameter
from tosaspv.ops.rules import Violation, require, without_repeats

_NO_INSTRUCTION = {
    "COND_IF": "control flow",
    "WHILE_LOOP": "control flow",
    "VARIABLE": "variables",
    "VARIABLE_READ": "variables",
    "VARIABLE_WRITE": "variables",
    "CUSTOM": "custom operators",
}


def require_supported(name: str, location: Location) -> None:
    """Refuse, by its name in the specification, an operator that cannot become a node."""
    if name in _NO_INSTRUCTION:
        reason = f"TOSA.001000.1 has no instruction for {_NO_INSTRUCTION[name]}"
        raise UnsupportedError(f"{location}: {name} is not supported: {reason}")
    if name not in OPERATORS and name not in SHAPE_OPERATORS:
        raise UnsupportedError(f"{location}: {name} is not an operator of TOSA 1.0")


def stored_attributes(name: str) -> Sequence[Parameter]:
    """The attributes that a file holds for a supported operator."""
    if name in SHAPE_OPERATORS:
        return SHAPE_OPERATORS[name]
    return [each for each in OPERATORS[name].attributes if each.kind is not Kind.RESULT_TYPE]


@contextlib.contextmanager
def refusing(name: str, location: Location) -> Iterator[None]:
    """Report a rule that is broken in this block as a fault of operator `name`."""
    try:
        yield
    except Violation as broken:
        raise GraphError(Fault(broken.rule, broken.message, name, location)) from None


class GraphBuilder:
    """Records operators as they are declared, so that the checker judges them.

    Only what TOSA 1.0 cannot express is settled here: unknown dimensions are worked out from the
    inputs, and 64-bit integers become 32-bit.
    """

    def __init__(self, inputs: Sequence[tuple[str, Declared]], shapes: InputShapes | None) -> None:
        self.notes: list[str] = []
        self._fixed = FixedInputs(inputs, shapes)
        self.inputs = [
            Input(TensorType(_narrow(type.dtype), self._fixed.shapes[name]), name)
            for name, type in self._fixed.declared.items()
        ]
        self._narrowed: dict[Value, Value] = {}
        """What stands for each value that the file calls i64."""
        self._remember(self._fixed.declared.values(), self.inputs)

    def apply(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, Any],
        results: Sequence[Declared],
        location: Location,
        names: Sequence[str] = (),
    ) -> Sequence[Value]:
        """Add a TOSA operator. `attributes` holds its `stored_attributes`."""
        values: Sequence[Value]
        with refusing(name, location):
            operands = [self.narrowed(operand) for operand in operands]
            if name in SHAPE_OPERATORS:
                values = evaluate_shapes(name, operands, attributes)
                _require_results(len(values), results)
            elif name == "CAST" and self._only_changes_index_width(operands, results):
                values = operands
            else:
                values = _node(OPERATORS[name], operands, attributes, results, location, names)
        self._remember(results, values)
        return values

    def narrowed(self, value: Value) -> Value:
        """An i64 constant as i32. Any other value is returned as it is."""
        if value.dtype is not DType.INT64 or value.known is None:
            return value
        if value not in self._narrowed:
            self._narrowed[value] = as_int32(value)
            self._narrowed[self._narrowed[value]] = self._narrowed[value]
        return self._narrowed[value]

    def finish(
        self,
        name: str,
        outputs: Sequence[tuple[str, Declared, Value]],
        location: Location,
        reread: Callable[[InputShapes], Graph],
    ) -> Graph:
        """The graph. `reread` reads the same file for other input shapes."""
        names = unique(name for name, _, _ in outputs)
        with refusing("", location):
            values = [self.narrowed(value) for _, _, value in outputs]
        if self._narrowed:
            self.notes.append("i64 tensors are narrowed to i32, so their values must fit 32 bits")
        inputs = self._fixed.declared
        origin = Origin(
            notes=tuple(self.notes),
            int64_inputs=_int64_names(inputs, inputs.values()),
            int64_outputs=_int64_names(names, (declared for _, declared, _ in outputs)),
        )
        origin = self._fixed.recorded_in(origin, reread)
        return Graph(self.inputs, dict(zip(names, values, strict=True)), name, origin)

    def _remember(self, types: Iterable[Declared], values: Sequence[Value]) -> None:
        for declared, value in zip(types, values, strict=True):
            if declared.dtype is DType.INT64:
                self._narrowed[value] = value

    def _only_changes_index_width(
        self, operands: Sequence[Value], results: Sequence[Declared]
    ) -> bool:
        if len(operands) != 1 or len(results) != 1:
            return False
        (operand,), (result,) = operands, results
        has_int64 = result.dtype is DType.INT64 or operand in self._narrowed
        both_int32 = operand.dtype is _narrow(result.dtype) is DType.INT32
        return has_int64 and both_int32 and result.admits(operand.shape)


def as_int32(constant: Value) -> Constant:
    assert constant.known is not None
    data = without_repeats(constant.known)
    low, high = DType.INT32.range
    for extreme in (data.min(initial=0), data.max(initial=0)):
        statement = "a 64-bit constant must fit i32, as TOSA 1.0 has no 64-bit integers"
        require(low <= extreme <= high, "overflow", statement, value=extreme)
    narrow = np.broadcast_to(data.astype(np.int32), constant.shape)
    return Constant(TensorType(DType.INT32, constant.shape), narrow, constant.name)


def _node(
    operator: Operator,
    operands: Sequence[Value],
    stored: Mapping[str, Any],
    results: Sequence[Declared],
    location: Location,
    names: Sequence[str],
) -> Sequence[Value]:
    _require_results(operator.result_count, results)
    attributes = {
        name: _narrow(results[0].dtype) if kind is Kind.RESULT_TYPE else stored[name]
        for name, kind, _ in operator.attributes
    }
    shapes = [shape for _, shape in results if shape is not None and UNKNOWN not in shape]
    if len(shapes) < len(results):
        operands = without_placeholders(operator.name, operands)
        shapes = [value.shape for value in operator.build(operands, attributes, location).outputs]
        for result, shape in zip(results, shapes, strict=True):
            statement = "the result must fit its declared type"
            require(result.admits(shape), "output-shape", statement, declared=result, shape=shape)
    types = [
        TensorType(_narrow(result.dtype), shape)
        for result, shape in zip(results, shapes, strict=True)
    ]
    return Node(operator, operands, attributes, types, location, names).outputs


def _require_results(count: int, results: Sequence[Declared]) -> None:
    if len(results) != count:
        statement = f"there must be {count} result{'s' * (count != 1)}"
        require(False, "result-count", statement, results=len(results))


def _narrow(dtype: DType) -> DType:
    return DType.INT32 if dtype is DType.INT64 else dtype


def _int64_names(names: Iterable[str], types: Iterable[Declared]) -> frozenset[str]:
    pairs = zip(names, types, strict=True)
    return frozenset(name for name, declared in pairs if declared.dtype is DType.INT64)
