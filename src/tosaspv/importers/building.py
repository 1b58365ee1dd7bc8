"""From a file's operators to a graph: what the flatbuffer and MLIR readers have in common."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tosaspv.importers.constant_operands import wide_constant_view, with_constants_computed
from tosaspv.importers.narrowing import Narrowing, located, narrow, within_reach
from tosaspv.importers.shape_operands import SHAPE_OPERATORS, evaluate_shapes, without_placeholders
from tosaspv.importers.tosa_variables import Variable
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
_CONTROL_FLOW = ("COND_IF", "WHILE_LOOP")


def require_supported(name: str, location: Location) -> None:
    """Refuse, by its name in the specification, an operator that cannot become a node."""
    if name in _CONTROL_FLOW:
        reason = "TOSA.001000.1 has no instruction for control flow"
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
    inputs, and 64-bit integers become 32-bit. `variables` become the graph's state.
    """

    def __init__(
        self,
        inputs: Sequence[tuple[str, Declared]],
        shapes: InputShapes | None,
        variables: Sequence[Variable] = (),
    ) -> None:
        self.notes: list[str] = []
        self.constant_ids: set[int] = set()
        """The GraphConstantIDs that the source gives."""
        self._state = [each for each in variables if each.is_written]
        inputs = [*inputs, *((each.name, each.type) for each in self._state)]
        self._fixed = FixedInputs(inputs, shapes)
        self._inputs = [
            Input(TensorType(narrow(type.dtype), self._fixed.shapes[name]), name)
            for name, type in self._fixed.declared.items()
        ]
        self._narrowing = Narrowing()
        self._narrowing.record(self._fixed.declared.values(), self._inputs)
        count = len(inputs) - len(self._state)
        self.inputs = self._inputs[:count]
        self.variables: dict[str, Value] = {each.name: each.constant for each in variables}
        """What each one holds at this point. A reader writes one by setting it."""
        for variable, value in zip(self._state, self._inputs[count:], strict=True):
            self.variables[variable.name] = value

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
        location = located(location, results)
        with refusing(name, location), located_at(location):
            if view := wide_constant_view(_READABLE.get(name), operands, attributes, results):
                return [view]
            operands = [self.narrowed(within_reach(name, operand)) for operand in operands]
            if name in SHAPE_OPERATORS:
                values = evaluate_shapes(name, operands, attributes)
                _require_results(len(values), results)
            elif substitute := self._narrowing.substitute(name, operands, attributes, results):
                values = [substitute]
            else:
                operator = _READABLE[name]
                _require_results(operator.result_count, results)
                operands = without_placeholders(name, with_constants_computed(operator, operands))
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
        fed = [(f"{each.name}_next", each.type, self.variables[each.name]) for each in self._state]
        outputs = [*outputs, *fed]
        names = unique(name for name, _, _ in outputs)
        types = dict(zip(names, (type for _, type, _ in outputs), strict=True))
        with refusing("", location):
            values = [self.narrowed(value) for _, _, value in outputs]
        if self._narrowing.values:
            self.notes.append("i64 tensors are narrowed to i32, so their values must fit 32 bits")
        interface = Interface(_records(self._fixed.declared), _records(types))
        origin = Origin((*self._fixed.notes, *self.notes), frozenset(self.constant_ids))
        graph = Graph(self._inputs, dict(zip(names, values, strict=True)), name, origin, interface)
        if self._state:
            kept = [value.name for value in self._inputs[len(self.inputs) :]]
            pairs = zip(kept, self._state, strict=True)
            first = {name: each.first for name, each in pairs if each.first is not None}
            graph = graph.with_state(dict(zip(names[-len(kept) :], kept, strict=True)), first)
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
        if len(shapes) < len(results) or UNKNOWN in sum(shapes, ()):
            # Whether the types have a row is the checker's to say, once they may be legalized.
            arguments = operator.bind(operands, attributes)
            with operator.refusing_at(location):
                operator.check_operands(arguments)
                shapes = [inferred.shape for inferred in _inferred(operator, arguments)]
        for type, shape in zip(results, shapes, strict=True):
            statement = "the result must fit its declared type"
            require(type.admits(shape), "output-shape", statement, declared=type, shape=shape)
        dtypes = [narrow(type.dtype) for type in results]
        return list(map(TensorType, dtypes, shapes))


def _inferred(operator: Operator, arguments: Mapping[str, Any]) -> Sequence[TensorType]:
    """Rows that a stride leaves over are for the checker to find, or for legalizing to drop."""
    try:
        return operator.infer(arguments)
    except Violation as broken:
        from tosaspv.passes.legalize.uneven_strides import SLIDING, without_leftovers

        if broken.condition != "exact-division" or operator not in SLIDING:
            raise
    shape, pad = without_leftovers(operator, arguments)
    trimmed = Input(arguments["input"].type._replace(shape=shape))
    return operator.infer({**arguments, "input": trimmed, "pad": pad})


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
