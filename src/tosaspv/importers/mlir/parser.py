"""Parsing operations and regions, with a hook for each operation's custom syntax."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tosaspv.importers.mlir.attribute_parsing import AttributeParser
from tosaspv.importers.mlir.locations import Layers
from tosaspv.importers.mlir.syntax import Operation, Region, Ssa, Type
from tosaspv.ir import Location

Syntax: TypeAlias = Callable[["Parser"], Operation]
"""Parses what follows an operation's name, up to any `loc(...)`."""

_IMPLIED_DIALECTS = {"module": "builtin.module", "return": "func.return", "call": "func.call"}


class Parser(AttributeParser):
    """`syntax_of` gives the custom syntax for an operation's name, or refuses the operation."""

    def __init__(
        self, text: memoryview, file: str, syntax_of: Callable[[str, Location], Syntax]
    ) -> None:
        super().__init__(text, file)
        self._syntax_of = syntax_of
        self._scope: ChainMap[str, Ssa] = ChainMap()
        self._layers = Layers()
        self._located: list[tuple[Operation, bytes]] = []

    def top_level(self) -> list[Operation]:
        operations = []
        while self.token:
            if self.token == "{-#":
                self._metadata()
            elif self.token.startswith(("#", "!")):
                self._alias()
            else:
                operations.append(self._operation())
        for operation, written in self._located:  # Their aliases often stand at the file's end.
            operation.location = operation.location._replace(layer=self._layers.of(written))
        return operations

    def at_operand(self) -> bool:
        return self.token.startswith("%")

    def operand(self) -> Ssa:
        if not self.at_operand():
            raise self.unexpected("a value such as %0")
        try:
            value = self._scope[self.token.removesuffix("#0")]
        except KeyError:
            raise self.error(f"{self.token} is not defined") from None
        self.advance()
        return value

    def operands(self) -> list[Ssa]:
        """Any number of values, with commas between them."""
        return self.separated(self.operand) if self.at_operand() else []

    def operand_types(self, operands: Sequence[Ssa]) -> None:
        """`: type, type`, which must be the types of `operands`. Nothing if there are none."""
        if operands:
            self.expect(":")
            start = self.start
            self.require_types(operands, self.types(), start)

    def signature(self, operands: Sequence[Ssa]) -> list[Type]:
        """`: (operand types) -> result types`. Returns the result types."""
        self.expect(":")
        start = self.start
        inputs, results = self.function_type()
        self.require_types(operands, inputs, start)
        return results

    def require_types(self, operands: Sequence[Ssa], types: Sequence[Type], start: int) -> None:
        if len(types) != len(operands):
            raise self.error(f"{len(types)} types are given for {len(operands)} operands", start)
        for operand, type in zip(operands, types, strict=True):
            if operand.type != type:
                raise self.error(f"{operand.name} is {operand.type}, not {type}", start)

    def argument(self) -> Ssa:
        """`%name: type`, for a region that is yet to be parsed."""
        name = self._value_name()
        self.expect(":")
        argument = Ssa(name, self.type())
        self.source_location()
        return argument

    def region(self, arguments: Sequence[Ssa] = ()) -> Region:
        """`{ ... }`. Its arguments are those given, or those of its `^label(...)`."""
        with self.nested():
            self.expect("{")
            if self.token.startswith("^"):
                self.advance()
                arguments = self.bracketed("()", self.argument) if self.token == "(" else arguments
                self.expect(":")
            self._scope = self._scope.new_child()
            self._define(arguments, self.start)
            operations = []
            while not self.accept("}"):
                if self.token.startswith("^"):
                    raise self.error("control flow between blocks is not supported")
                operations.append(self._operation())
            self._scope = self._scope.parents
        return Region(list(arguments), operations)

    def _operation(self) -> Operation:
        start, location = self.start, self.location()
        groups = self.separated(self._result_group) if self.at_operand() else []
        if groups:
            self.expect("=")
        if self.token == '"':
            name = self.string()
            if not name.isprintable():
                raise self.error(f"{name!r} is not an operation's name", start)
            operation = self._generic()
        elif self.at_word():
            name = _IMPLIED_DIALECTS.get(self.token, self.token)
            syntax = self._syntax_of(name, location)
            self.advance()
            operation = syntax(self)
        else:
            raise self.unexpected("an operation")
        if written := self.source_location():
            self._located.append((operation, written))
        operation.name, operation.location = name, location
        operation.results = _results(operation, groups)
        self._define(operation.results if groups else [], start)
        return operation

    def _generic(self) -> Operation:
        operation = Operation(self.bracketed("()", self.operand))
        if self.accept("<"):
            operation.attributes = self.dictionary()
            self.expect(">")
        if self.token == "(":
            operation.regions = self.bracketed("()", self.region)
        self.more_attributes(operation.attributes, self.dictionary())
        operation.result_types = self.signature(operation.operands)
        return operation

    def _result_group(self) -> tuple[str, int]:
        """`%name`, or `%name:2` for two results."""
        return self._value_name(), self.integer() if self.accept(":") else 1

    def _value_name(self) -> str:
        if not self.at_operand() or self.token == "%":
            raise self.unexpected("a name such as %0")
        return self.advance()

    def _define(self, values: Sequence[Ssa], start: int) -> None:
        for value in values:
            if self._scope.maps[0].setdefault(value.name, value) is not value:
                raise self.error(f"{value.name} is defined twice", start)

    def _alias(self) -> None:
        name = self.advance()
        self.expect("=")
        if name.startswith("!"):
            self.type_aliases[name] = self.type()
        elif self.token == "loc":
            self._layers.define(name, self.source_location())
            self.attribute_aliases[name] = "loc", None
        else:
            self.attribute_aliases[name] = self.typed_attribute()

    def _metadata(self) -> None:
        self.expect("{-#")
        if self.token != "#-}":
            self.separated(self._metadata_entry)
        self.expect("#-}")

    def _metadata_entry(self) -> None:
        key = self.word_or_string()
        self.expect(":")
        if self.token == "{":
            self.bracketed("{}", self._metadata_entry)
        elif self.at_blob():
            self.resources.texts[key] = self.blob()
        else:
            self.word_or_string()


def _results(operation: Operation, groups: Sequence[tuple[str, int]]) -> list[Ssa]:
    types = operation.result_types
    if not groups:
        return [Ssa("", type) for type in types]
    counts = [count for _, count in groups]
    if sum(counts) != len(types) or min(counts) < 1:
        raise operation.malformed(f"{sum(counts)} results are named, but it has {len(types)}")
    names = [f"{name}#{n}" if n else name for name, count in groups for n in range(count)]
    return [Ssa(name, type) for name, type in zip(names, types, strict=True)]
