"""An ATen operator is translated by one typed function under `@translates`.

Its positional parameters take the operator's, in the schema's order, and a keyword-only one takes
the argument of its name. Any argument that it has no parameter for must have its default. A
parameter's annotation says what a tensor becomes:

- `TorchTensor`: it stays as it is.
- `Value`: its numbers in the graph, at rank 1 or more. A plain number becomes such a value too.
- `Scaled`: its integer form. Only functions under `@keeps_integers` take that.

The keyword `result` is given what the program says of the first result, and `memory` those strides
and that offset. A function returns a
`Value` or a `TorchTensor`, or a sequence of them, in which a function stands for one that is built
only if it is used. Each is then given its declared type and shape, so a translator need only put
the right elements in the right order.
"""

import enum
import inspect
import typing
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tosaspv.decompose.quantized.forms import Scaled
from tosaspv.importers.pytorch.torch_tensors import TorchTensor
from tosaspv.ir import Value

F = TypeVar("F", bound=Callable[..., Any])


class Nature(enum.Enum):
    OTHER = enum.auto()
    PROMOTES = enum.auto()
    """Its `Value` operands are first converted to the type of its result."""
    COMPARES = enum.auto()
    """Its two operands are first converted to their common type."""
    MOVES = enum.auto()
    """Its results are elements of its first operand, whatever their type or form."""
    NEVER_EVALUATED = enum.auto()
    """It is translated even where its operands are known, to keep a constant compact."""
    MOVES_BY_MEMORY = enum.auto()
    """As `MOVES`, by the strides and the offset that the program gives its first operand."""
    SIZES_ITSELF = enum.auto()
    """As `MOVES`, and it may know the shape of its result where the program does not."""


class Translator(NamedTuple):
    function: Callable[..., Any]
    nature: Nature
    positional: tuple[type | None, ...]
    """What a tensor becomes for each positional parameter, or None if it may not be given one."""
    keywords: dict[str, type | None]
    rest: tuple[type | None, ...]
    """The same for `*rest`, if there is such a parameter."""

    @staticmethod
    def of(function: Callable[..., Any], nature: Nature) -> "Translator":
        def kinds(*sorts: object) -> dict[str, type | None]:
            found = inspect.signature(function).parameters.values()
            return {each.name: _kind(each.annotation) for each in found if each.kind in sorts}

        positional = kinds(inspect.Parameter.POSITIONAL_OR_KEYWORD)
        keywords, rest = (
            kinds(inspect.Parameter.KEYWORD_ONLY),
            kinds(inspect.Parameter.VAR_POSITIONAL),
        )
        return Translator(function, nature, (*positional.values(),), keywords, (*rest.values(),))


def _kind(annotation: Any) -> type | None:
    if annotation in (TorchTensor, Value, Scaled):
        return typing.cast(type, annotation)
    return next(filter(None, map(_kind, typing.get_args(annotation))), None)


TRANSLATORS: dict[str, Translator] = {}
INTEGER_FORMS: dict[str, Translator] = {}
COMPLEX_FORMS: dict[str, Translator] = {}
WHOLE: set[str] = set()
"""The operators that PyTorch must not decompose."""


def _registering(
    table: dict[str, Translator], names: str, nature: Nature = Nature.OTHER
) -> Callable[[F], F]:
    def register(function: F) -> F:
        table.update(dict.fromkeys(names.split(), Translator.of(function, nature)))
        return function

    return register


def translates(names: str, nature: Nature = Nature.OTHER, whole: bool = False) -> Callable[[F], F]:
    """Spaces part the `names`. One without an overload, as `add` for `add.Tensor`, is for all."""
    if whole:
        WHOLE.update(names.split())
    return _registering(TRANSLATORS, names, nature)


def keeps_integers(names: str) -> Callable[[F], F]:
    """The function is tried first on dequantized operands. It returns a `Scaled`, or None."""
    return _registering(INTEGER_FORMS, names)


def on_complex(names: str) -> Callable[[F], F]:
    """The function serves where an operand or the result is complex."""
    return _registering(COMPLEX_FORMS, names)


def names_of(target: Any) -> tuple[str, str]:
    """Of what a node calls: with its overload and without, as `add.Tensor` and `add`."""
    if not hasattr(target, "overloadpacket"):
        return (f"python.{target.__name__}",) * 2
    return str(target).removeprefix("aten."), str(target.overloadpacket).removeprefix("aten.")


def found_in(table: dict[str, Translator], target: Any) -> Translator | None:
    overload, packet = names_of(target)
    return table.get(overload) or table.get(packet)
