"""What an operator takes, and what kind of operator it is."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from tosaspv.ir import DType, Op, Value
from tosaspv.ops.conditions import expect
from tosaspv.ops.parameters import OPERAND_KINDS, ByName, Kind, Parameter
from tosaspv.ops.traits import Trait
from tosaspv.ops.type_rows import Row, Rows

Version: TypeAlias = tuple[int, int]

TOSA_VERSION: Version = (1, 0)
"""The version that modules are written in."""


class Signature(Op):
    """`version` is the first TOSA that has the operator, and None for one outside TOSA."""

    def __init__(
        self,
        name: str,
        parameters: tuple[Parameter, ...],
        rows: Rows | None,
        traits: Iterable[Trait],
        version: Version,
        other_types: Callable[..., Mapping[str, DType]],
    ) -> None:
        self.name = name
        self.parameters = parameters
        self.operands = tuple(each for each in parameters if each.kind in OPERAND_KINDS)
        self.attributes = tuple(each for each in parameters if each.kind not in OPERAND_KINDS)
        self.rows = rows
        self.traits = frozenset(traits)
        self.version = version if rows else None
        self.is_tosa = rows is not None and version <= TOSA_VERSION
        self.is_later_tosa = rows is not None and not self.is_tosa
        self.other_types = ByName(other_types)

    def has(self, trait: Trait) -> bool:
        return trait in self.traits

    def row_types(self, arguments: Mapping[str, Any]) -> dict[str, DType]:
        """The element types among `arguments` that choose the row."""
        types = {}
        for name, kind, _ in self.parameters:
            argument = arguments.get(name)
            if kind is Kind.TENSORS and argument:
                argument = argument[0]
            column = "output" if kind is Kind.RESULT_TYPE else name
            if self.rows and column in self.rows.names and isinstance(argument, Value | DType):
                types[column] = argument.dtype if isinstance(argument, Value) else argument
        return types

    def find_row(self, arguments: Mapping[str, Any]) -> Row | None:
        """The row for these arguments, or None if there is none, as outside TOSA."""
        if self.rows is None:
            return None
        types = self.row_types(arguments)
        row = self.rows.find(types)
        if row is None:
            expect(False, "type", f"the types must match a row ({self.rows})", **types)
        return row
