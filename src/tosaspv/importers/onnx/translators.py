"""An ONNX operator is translated by one typed function under `@translates`.

Its positional parameters take the node's inputs, in order, and any parameter takes the attribute of
its name. So one function serves both the opsets in which `axes` is an attribute and those in which
it is an input. A parameter's annotation says what it is given:

- `Tensor`, or `Tensors` for a sequence: the operand as it is.
- `Value`: its numbers, in the graph.
- `Array`, `Ints`, `Floats`, `int`, `float`, `bool`: its elements, which must not depend on data.
- `Scaled`: its integer form. Only functions under `@keeps_integers` take that.

`result_count` is given the number of the node's outputs. A function returns a tensor, or a tuple of
them. A bare `Value` has the element type of the first operand.
"""

import enum
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tosaspv.ir import Array, Ints

Floats: TypeAlias = tuple[float, ...]
Strings: TypeAlias = tuple[str, ...]
F = TypeVar("F", bound=Callable[..., Any])

STANDARD, MICROSOFT = "", "com.microsoft"
"""Domains."""

CONSTANT_KINDS = (Array, Ints, Floats, int, float, bool)


class Nature(enum.Enum):
    """What is known of an operator's results, whatever it computes."""

    OTHER = enum.auto()
    ELEMENTWISE = enum.auto()
    MOVES = enum.auto()
    """They are elements of its first operand, chosen by their places or by their order."""
    MEASURES = enum.auto()
    """They depend on its operand's shape alone."""
    RUNS_SUBGRAPHS = enum.auto()
    """They may depend on tensors that are not its operands."""
    UNROLLS = enum.auto()
    """They take operators for each step of the sequence that is its first operand."""


class Parameter(NamedTuple):
    name: str
    kind: Any
    """Its annotation, without `| None`."""
    default: Any


class Function:
    """A function, and its parameters."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.call = function
        self.positional: list[Parameter] = []
        self.variadic: Parameter | None = None
        self.named: list[Parameter] = []
        for found in inspect.signature(function).parameters.values():
            kind = _without_none(found.annotation)
            is_optional = kind != found.annotation and found.default is found.empty
            parameter = Parameter(found.name, kind, None if is_optional else found.default)
            if found.kind is found.VAR_POSITIONAL:
                self.variadic = parameter
            elif found.kind is found.KEYWORD_ONLY:
                self.named.append(parameter)
            elif found.kind is not found.VAR_KEYWORD:
                self.positional.append(parameter)
        self.takes_keywords = inspect.getfullargspec(function).varkw is not None
        self.names = {parameter.name for parameter in (*self.positional, *self.named)}

    def parameter_at(self, position: int) -> Parameter | None:
        return self.positional[position] if position < len(self.positional) else self.variadic


class Translator(NamedTuple):
    function: Function
    nature: Nature
    since: int
    ignores: Sequence[str]
    """Attributes that do not change the results. Any other that it lacks must have its default."""
    passes: Sequence[str]
    """Attributes that it takes together, as `**keywords`."""
    assumes: Mapping[str, object]
    """The defaults of the attributes that it lacks, for an operator that ONNX does not define."""


TRANSLATORS: dict[tuple[str, str], list[Translator]] = {}
"""By domain and operator, the newest first."""
INTEGER_FORMS: dict[str, Function] = {}


def translates(
    *operators: str,
    nature: Nature = Nature.OTHER,
    since: int = 1,
    domain: str = STANDARD,
    ignores: Sequence[str] = (),
    passes: Sequence[str] = (),
    assumes: Mapping[str, object] | None = None,
) -> Callable[[F], F]:
    """`since` is the first opset of its domain that the function serves."""

    def register(function: F) -> F:
        for operator in operators:
            versions = TRANSLATORS.setdefault((domain, operator), [])
            attributes = ignores, passes, assumes or {}
            versions.append(Translator(Function(function), nature, since, *attributes))
            versions.sort(key=lambda translator: -translator.since)
        return function

    return register


def keeps_integers(*operators: str) -> Callable[[F], F]:
    """The function is tried first on dequantized operands. It returns a `Scaled`, or None."""

    def register(function: F) -> F:
        INTEGER_FORMS.update(dict.fromkeys(operators, Function(function)))
        return function

    return register


def translator_for(domain: str, operator: str, opset: int) -> Translator | None:
    versions = TRANSLATORS.get((domain, operator), ())
    return next((translator for translator in versions if translator.since <= opset), None)


def _without_none(annotation: Any) -> Any:
    if typing.get_origin(annotation) not in (types.UnionType, typing.Union):
        return annotation
    return next(kind for kind in typing.get_args(annotation) if kind is not types.NoneType)
