"""An operator is declared once, as a typed function under `@operator`.

The function's parameters are the operands and attributes, named and ordered as in the
specification. Its body checks the error conditions and returns the result types. Beside it stand
the conditions on its data (`requires`) and its numpy `reference`. The builder, the checker, the
readers and the writers all work from the `Operator` that this makes.
"""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from tosaspv.ir import (
    NOWHERE,
    Array,
    Constant,
    DType,
    Fault,
    GraphError,
    Ints,
    Location,
    Node,
    TensorType,
    Value,
)
from tosaspv.ir.nodes import Signs
from tosaspv.ops.builder_arguments import Shorthand, complete_arguments
from tosaspv.ops.conditions import Undecided, Violation, expect, require
from tosaspv.ops.parameters import ByName, DataCondition, Kind, parameters_of
from tosaspv.ops.signature import Signature, Version
from tosaspv.ops.traits import Trait
from tosaspv.ops.type_rows import Needs, Rows
from tosaspv.ops.values import require_legal_type, require_legal_value

Declaration: TypeAlias = Callable[..., TensorType | tuple[TensorType, TensorType]]
Limit: TypeAlias = tuple[str, int, str]
"""What is limited, its value, and the field of `Level` that limits it."""
F = TypeVar("F", bound=Callable[..., Any])

OPERATORS: dict[str, "Operator"] = {}
"""The TOSA operators by name, such as "CONV2D"."""

_location: contextvars.ContextVar[Location | None] = contextvars.ContextVar("at", default=None)


class Operator(Signature):
    """A declared operator. Calling it checks the arguments and adds a node to a graph.

    The keyword `name` gives the node's layer.
    """

    def __init__(
        self,
        declaration: Declaration,
        name: str,
        rows: Rows | None,
        *,
        traits: Iterable[Trait],
        version: Version,
        limits: Callable[..., Iterable[Limit]],
        needs: Callable[..., Needs | None],
        other_types: Callable[..., Mapping[str, DType]],
        multiply_adds: Callable[..., int],
    ) -> None:
        super().__init__(name, parameters_of(declaration), rows, traits, version, other_types)
        self.__doc__ = declaration.__doc__
        self.__wrapped__ = declaration
        self.result_count = 1 if declaration.__annotations__["return"] is TensorType else 2
        self.limits = ByName(limits)
        self.needs = ByName(needs)
        self.multiply_adds = ByName(multiply_adds)
        self.data_conditions: list[DataCondition] = []
        self.strict_conditions: list[DataCondition] = []
        self.shorthands: dict[str, Shorthand] = {}
        self._reference: ByName[Any] | None = None

    def __repr__(self) -> str:
        return f"<operator {self.name}>"

    def __deepcopy__(self, memo: object) -> "Operator":
        return self  # Operators are told apart by identity.

    def signs(self, node: Node) -> Signs:
        if not self.has(Trait.SIGNLESS):
            flags = node.attributes.get("input_unsigned"), node.attributes.get("output_unsigned")
            return Signs(takes_unsigned=bool(flags[0]), gives_unsigned=bool(flags[1]))
        indices = arguments_of(node).get("indices")
        sources = [x for x in node.inputs if x.dtype is node.output.dtype and x is not indices]
        return Signs(takes_unsigned=True, sources=sources, is_copy=self.has(Trait.MOVES_DATA))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        location = _location.get() or Location(caller.f_code.co_filename, caller.f_lineno)
        if name := keywords.pop("name", ""):
            location = location._replace(layer=str(name))
        with self.refusing_at(location):
            inputs, attributes = complete_arguments(self, arguments, keywords, self.shorthands)
        outputs = self.build(inputs, attributes, location).outputs
        return outputs[0] if len(outputs) == 1 else outputs

    def build(
        self,
        inputs: Sequence[Value],
        attributes: Mapping[str, Any],
        location: Location = NOWHERE,
        names: Sequence[str] = (),
    ) -> Node:
        """A checked node with inferred types, from all its operands and attributes."""
        with self.refusing_at(location):
            arguments = self.bind(inputs, attributes)
            self.check_operands(arguments)
            self.find_row(arguments)
            node = Node(self, inputs, attributes, self.infer(arguments), location, names)
            for condition in self.data_conditions:
                condition.check(node, [value.known for value in inputs])
        return node

    def bind(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Operands (or their arrays) and attributes, by name."""
        names = [parameter.name for parameter in self.operands]
        if self.operands and self.operands[-1].kind is Kind.TENSORS:
            inputs = (*inputs[: len(names) - 1], tuple(inputs[len(names) - 1 :]))
        if len(inputs) != len(names):
            statement = f"there must be {len(names)} operands ({', '.join(names)})"
            require(False, "operand-count", statement, operands=len(inputs))
        return dict(zip(names, inputs, strict=True), **attributes)

    def check_operands(self, arguments: Mapping[str, Any]) -> None:
        """Each argument must be the kind of value that its parameter takes."""
        if self.version is None:
            return
        for name, kind, _ in self.operands:
            for value in arguments[name] if kind is Kind.TENSORS else (arguments[name],):
                _check_operand(name, kind, value)
        for name, kind, _ in self.attributes:
            if kind in (Kind.INT, Kind.INTS):
                _check_integers(name, arguments[name])

    def infer(self, arguments: Mapping[str, Any]) -> tuple[TensorType, ...]:
        result = self.__wrapped__(**arguments)
        types = (result,) if isinstance(result, TensorType) else result
        for type in types if self.version else ():
            require_legal_type(type, "the result")
        return types

    def requires(self, function: F) -> F:
        """Register a condition on the operands' elements, which `DataCondition` describes."""
        self.data_conditions.append(DataCondition(function, self.operands))
        return function

    def strictly_requires(self, function: F) -> F:
        """Register a condition that exporters break by design, and that folding makes hold.

        Only a strict check applies it, so such a source loads, but is not called valid.
        """
        self.strict_conditions.append(DataCondition(function, self.operands))
        return function

    def shorthand(self, function: F) -> F:
        """Register a builder's keyword, named as `function` is, that stands for other arguments.

        The function takes the keyword's value and the arguments given, and returns the others.
        """
        self.shorthands[function.__name__.strip("_")] = function
        return function

    def reference(self, function: F) -> F:
        """Register the numpy reference.

        It names what it needs among the operands (as arrays), the attributes, and `output`, the
        result's type. What it returns is converted to that type.
        """
        self._reference = ByName(function)
        return function

    @property
    def has_reference(self) -> bool:
        return self._reference is not None

    def evaluate(self, node: Node, arrays: Sequence[Array]) -> tuple[Array, ...]:
        """Run the reference. Data that breaks a condition raises `GraphError`."""
        with self.refusing_at(node.location):
            for condition in self.data_conditions:
                condition.check(node, arrays)
            return self.compute(node, arrays)

    def compute(self, node: Node, arrays: Sequence[Array]) -> tuple[Array, ...]:
        """The reference alone, on data that has passed the `data_conditions`."""
        if self._reference is None:
            raise Violation("unsupported", "this operation runs only once folded into TOSA")
        with np.errstate(all="ignore"):
            arguments = self.bind(arrays, node.attributes)
            results = self._reference(arguments | {"output": node.output.type})
            results = results if self.result_count > 1 else (results,)
            return tuple(
                np.asarray(result).astype(output.dtype.numpy, copy=False)
                for result, output in zip(results, node.outputs, strict=True)
            )

    @contextlib.contextmanager
    def refusing_at(self, location: Location) -> Iterator[None]:
        try:
            yield
        except Violation as broken:
            raise broken.error(self.name, location) from None
        except Undecided:
            message = "the data of a shape operand is missing"
            raise GraphError(Fault("constant", message, self.name, location)) from None


def _check_operand(name: str, kind: Kind, value: Value) -> None:
    require_legal_value(value, name)
    if (value.dtype is DType.SHAPE) != (kind is Kind.SHAPE):
        wanted = "a shape" if kind is Kind.SHAPE else "a tensor"
        require(False, "type", f"{name} must be {wanted}", **{name: value.type})
    if kind in (Kind.CONSTANT, Kind.SHAPE) and not isinstance(value, Constant):
        source = f"a result of {value.producer.op.name}" if value.producer else "an input"
        expect(False, "constant", f"{name} must be a constant", **{name: source})


def _check_integers(name: str, attribute: int | Ints) -> None:
    low, high = DType.INT32.range
    values = attribute if isinstance(attribute, tuple) else (attribute,)
    if not all(low <= value <= high for value in values):
        require(False, "value", f"{name} must fit i32", **{name: attribute})


def operator(
    rows: Rows | None,
    *,
    name: str = "",
    traits: Iterable[Trait] = (),
    version: Version = (1, 0),
    limits: Callable[..., Iterable[Limit]] = lambda: (),
    needs: Callable[..., Needs | None] = lambda: None,
    other_types: Callable[..., Mapping[str, DType]] = lambda: {},
    multiply_adds: Callable[..., int] = lambda: 0,
) -> Callable[[Declaration], Operator]:
    """Declare an operator. Without `rows` it is outside TOSA, and must fold away.

    The four functions name the arguments that they need. `limits` gives what a level bounds,
    `needs` an extension that an attribute calls for, and `other_types` the types that plain numbers
    take in operands outside the rows. `multiply_adds` may also name `node`.
    """

    def declare(declaration: Declaration) -> Operator:
        declared = Operator(
            declaration,
            name or declaration.__name__.rstrip("_").upper(),
            rows,
            traits=traits,
            version=version,
            limits=limits,
            needs=needs,
            other_types=other_types,
            multiply_adds=multiply_adds,
        )
        if declared.is_tosa:
            OPERATORS[declared.name] = declared
        return declared

    return declare


def having(trait: Trait) -> tuple[Operator, ...]:
    """The TOSA operators with a trait, by name."""
    return tuple(op for _, op in sorted(OPERATORS.items()) if op.has(trait))


def operator_of(node: Node) -> Operator:
    return cast(Operator, node.op)


def arguments_of(node: Node) -> dict[str, Any]:
    """A node's operands and attributes, by name."""
    return operator_of(node).bind(node.inputs, node.attributes)


def multiply_adds(node: Node) -> int:
    """The products that a convolution or a matrix product sums. Other operators count none."""
    return operator_of(node).multiply_adds(arguments_of(node) | {"node": node})


def current_location() -> Location:
    """What `located_at` last gave."""
    return _location.get() or NOWHERE


@contextlib.contextmanager
def located_at(location: Location) -> Iterator[None]:
    """Give the nodes built in this block a source location, in place of the calling line."""
    token = _location.set(location)
    try:
        yield
    finally:
        _location.reset(token)
