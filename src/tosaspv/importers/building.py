"""From a file's operators to a graph: what the flatbuffer and MLIR readers have in common."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tosaspv.importers.narrowing import Narrowing, narrow, within_reach
from tosaspv.importers.shape_operands import SHAPE_OPERATORS, evaluate_shapes, without_placeholders
from tosaspv.ir import (
    UNKNOWN,
    DType,
    Graph,
    Input,
    Interface,
    InterfaceTensor,
    Location,
    Node,
    Origin,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes, unique
from tosaspv.ops.conditions import Violation, require
from tosaspv.ops.declaration import OPERATORS, Operator, located_at
from tosaspv.ops.parameters import Kind, Parameter
from tosaspv.ops.tosa_1_1 import LATER_OPERATORS
from tosaspv.support.wording import counted

_READABLE = OPERATORS | LATER_OPERATORS
_NO_INSTRUCTION = {
    "COND_IF": "control flow",
    "WHILE_LOOP": "control flow",
    "VARIABLE": "variables",
    "VARIABLE_READ": "variables",
    "VARIABLE_WRITE": "variables",
}


def require_supported(name: str, location: Location) -> None:
    """Refuse, by its name in the specification, an operator that cannot become a node."""
    if name in _NO_INSTRUCTION:
        reason = f"TOSA.001000.1 has no instruction for {_NO_INSTRUCTION[name]}"
        raise UnsupportedError(f"{location}: {name} is not supported: {reason}")
    if name in ("DIV", "FULLY_CONNECTED", "REDUCE_PROD"):
        problem = f"{location}: {name} is an operator of TOSA from before 1.0"
        raise UnsupportedError(problem, remedy="export the model for TOSA 1.0")
    if name not in _READABLE and name not in SHAPE_OPERATORS:
        raise UnsupportedError(f"{location}: {name} is not an operator of TOSA 1.0")


def stored_attributes(name: str) -> Sequence[Parameter]:
    """The attributes that a file holds for a supported operator."""
    if name in SHAPE_OPERATORS:
        return SHAPE_OPERATORS[name]
    return [each for each in _READABLE[name].attributes if each.kind is not Kind.RESULT_TYPE]


@contextlib.contextmanager
def refusing(name: str, location: Location) -> Iterator[None]:
    """Report a condition that is broken in this block as a fault of operator `name`."""
    try:
        yield
    except Violation as broken:
        if name in LATER_OPERATORS:
            problem = f"{name} is not an operator of TOSA 1.0, and cannot become one"
            raise UnsupportedError(f"{location}: {problem}: {broken.message}") from None
        raise broken.error(name, location) from None


class GraphBuilder:
    """Records operators as they are declared, so that the checker judges them.

    Only what TOSA 1.0 cannot express is settled here: unknown dimensions are worked out from the
    inputs, and 64-bit integers become 32-bit. Without `infers_sizes`, a negative size is not
    unknown, but a mistake for the checker to find.
    """

    def __init__(
        self,
        inputs: Sequence[tuple[str, Declared]],
        shapes: InputShapes | None,
        infers_sizes: bool = True,
    ) -> None:
        self.notes: list[str] = []
        self._infers_sizes = infers_sizes
        self._fixed = FixedInputs(inputs, shapes)
        self.inputs = [
            Input(TensorType(narrow(type.dtype), self._fixed.shapes[name]), name)
            for name, type in self._fixed.declared.items()
        ]
        self._narrowing = Narrowing()
        self._narrowing.record(self._fixed.declared.values(), self.inputs)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def narrowed(self, value: Value) -> Value:
        """An i64 constant as i32. Any other value is returned as it is."""
        return self._narrowing.operand(value)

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
        with refusing(name, location), located_at(location):
            operands = [self.narrowed(within_reach(name, operand)) for operand in operands]
            if name in SHAPE_OPERATORS:
                values = evaluate_shapes(name, operands, attributes)
                _require_results(len(values), results)
            elif substitute := self._narrowing.substitute(name, operands, attributes, results):
                values = [substitute]
            else:
                operator = _READABLE[name]
                _require_results(operator.result_count, results)
                if self._infers_sizes or name == "RESHAPE":
                    operands = without_placeholders(name, operands)
                attributes = _with_result_type(operator, attributes, narrow(results[0].dtype))
                types = self._result_types(operator, operands, attributes, results, location)
                values = Node(operator, operands, attributes, types, location, names).outputs
        self._narrowing.record(results, values)
        return values

    def finish(
        self,
        name: str,
        outputs: Sequence[tuple[str, Declared, Value]],
        location: Location,
        reread: Callable[[InputShapes], Graph],
    ) -> Graph:
        """The graph. `reread` reads the same file for other input shapes."""
        names = unique(name for name, _, _ in outputs)
        types = dict(zip(names, (type for _, type, _ in outputs), strict=True))
        with refusing("", location):
            values = [self.narrowed(value) for _, _, value in outputs]
        if self._narrowing.values:
            self.notes.append("i64 tensors are narrowed to i32, so their values must fit 32 bits")
        interface = Interface(_records(self._fixed.declared), _records(types))
        origin = Origin((*self._fixed.notes, *self.notes))
        graph = Graph(self.inputs, dict(zip(names, values, strict=True)), name, origin, interface)
        return self._fixed.resizable(graph, reread)

    def _result_types(
        self,
        operator: Operator,
        operands: Sequence[Value],
        attributes: Mapping[str, Any],
        results: Sequence[Declared],
        location: Location,
    ) -> list[TensorType]:
        """As declared, with what is unknown inferred."""
        shapes = [type.shape for type in results if type.shape is not None]
        if len(shapes) < len(results) or (self._infers_sizes and UNKNOWN in sum(shapes, ())):
            # Whether the types have a row is the checker's to say, once they may be legalized.
            arguments = operator.bind(operands, attributes)
            with operator.refusing_at(location):
                operator.check_operands(arguments)
                shapes = [inferred.shape for inferred in operator.infer(arguments)]
        for type, shape in zip(results, shapes, strict=True):
            statement = "the result must fit its declared type"
            require(type.admits(shape), "output-shape", statement, declared=type, shape=shape)
        dtypes = [narrow(type.dtype) for type in results]
        return list(map(TensorType, dtypes, shapes))


def _with_result_type(
    operator: Operator, stored: Mapping[str, Any], dtype: DType
) -> dict[str, Any]:
    return {
        name: dtype if kind is Kind.RESULT_TYPE else stored[name]
        for name, kind, _ in operator.attributes
    }


def _require_results(count: int, results: Sequence[Declared]) -> None:
    if len(results) != count:
        statement = f"there must be {counted(count, 'result')}"
        require(False, "result-count", statement, results=len(results))


def _records(types: Mapping[str, Declared]) -> tuple[InterfaceTensor, ...]:
    return tuple(type.interface(name) for name, type in types.items())
