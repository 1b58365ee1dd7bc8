"""Parsing types."""

import re

from tosaspv.importers.mlir.scanner import Scanner
from tosaspv.importers.mlir.syntax import FunctionType, Type
from tosaspv.ir import UNKNOWN, Ints
from tosaspv.support.limits import MAX_RANK

_PLAIN = rb"(?:tensor|!tosa\.shape|!spirv\.arm\.tensor)<[\w?]++>"
_PLAIN_TYPE = re.compile(_PLAIN)
_PLAIN_FUNCTION_TYPE = re.compile(rb"\((?:%b|, )*+\) -> %b" % (_PLAIN, _PLAIN))
_DIMENSION = re.compile(rb"(\d{1,18}|\?)\s*x")
_UNRANKED = re.compile(rb"\*\s*x")
_STORAGE = re.compile(rb"\s*(?:(u)i?|s?i)(\d+)")
_BUILTIN = re.compile(r"[su]?i\d+|[bt]?f\d\w*|index|none|tensor|memref|vector|complex|tuple")


class TypeParser(Scanner):
    def __init__(self, text: memoryview, file: str) -> None:
        super().__init__(text, file)
        self.type_aliases: dict[str, Type] = {}

    def at_type(self) -> bool:
        return self.token.startswith("!") or _BUILTIN.fullmatch(self.token) is not None

    def type(self) -> Type:
        return self.once(_PLAIN_TYPE, self._any_type)

    def types(self) -> list[Type]:
        """One or more types, with commas between them."""
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """What follows `->`: one type, or any number in parentheses."""
        return self.bracketed("()", self.type) if self.token == "(" else [self.type()]

    def function_type(self) -> FunctionType:
        inputs, results = self.once(_PLAIN_FUNCTION_TYPE, self._function_type)
        return FunctionType(inputs.copy(), results.copy())

    def _function_type(self) -> FunctionType:
        inputs = self.bracketed("()", self.type)
        self.expect("->")
        return FunctionType(inputs, self.result_types())

    def _any_type(self) -> Type:
        if not self.at_type():
            raise self.unexpected("a type")
        start, name = self.start, self.advance()
        if name in ("tensor", "!spirv.arm.tensor"):
            return self.shaped_type()
        if name in ("!spirv.struct", "!spirv.ptr"):
            return Type(name, members=self._spirv_members())
        if name == "!tosa.shape":
            self.expect("<")
            length = self.integer()
            self.expect(">")
            return Type(name, (length,))
        if self.token == "<":
            storage = _STORAGE.match(self.skip_brackets())
            if storage and name.startswith("!quant."):
                return Type(f"{'u' if storage[1] else ''}i{storage[2].decode()}")
        elif name.startswith("!") and "." not in name:
            if name not in self.type_aliases:
                raise self.error(f"the type alias {name} is not defined", start)
            return self.type_aliases[name]
        return Type(name)

    def _spirv_members(self) -> tuple[Type, ...]:
        """`<(type, type)>`, or `<type, StorageClass>`"""
        with self.nested():
            self.expect("<")
            members = self.result_types()
            if self.accept(","):
                self.word()
            self.expect(">")
        return tuple(members)

    def shaped_type(self) -> Type:
        """What follows the word `tensor`."""
        self.expect("<")
        shape = None if self.match(_UNRANKED) else self._dimensions()
        start = self.start
        with self.nested():
            element = self.type()
        if element != Type(element.element):
            raise self.error(f"a tensor's element cannot be {element}", start)
        if self.token == ",":
            raise self.error("tensors with an encoding are not supported")
        self.expect(">")
        return Type(element.element, shape, is_tensor=True)

    def _dimensions(self) -> Ints:
        sizes: list[int] = []
        while found := self.match(_DIMENSION):
            if len(sizes) == MAX_RANK:
                raise self.error(f"a tensor's rank is at most {MAX_RANK}", found.start())
            sizes.append(UNKNOWN if found[1] == b"?" else int(found[1]))
        return tuple(sizes)
