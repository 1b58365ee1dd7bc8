"""Parsing attributes, into the values that `syntax` lists."""

import functools
import re
from collections.abc import Callable
from typing import Any

from tosaspv.importers.mlir import literals
from tosaspv.importers.mlir.affine import affine_map
from tosaspv.importers.mlir.dense_constants import Dense, Resources, decode_hex, decode_numbers
from tosaspv.importers.mlir.scanner import MOST_DIGITS
from tosaspv.importers.mlir.syntax import STORAGES, Type
from tosaspv.importers.mlir.type_parsing import TypeParser
from tosaspv.importers.stored_bytes import Storage
from tosaspv.ir import Array
from tosaspv.ir.interface import Binding

_NUMBERS = re.compile(rb'(?:[^>/"%{}]++|//[^\r\n]*+)*+')
_PLAIN_DICTIONARY = re.compile(rb"\{(?:(?!dense)[-+\w =:,.<>]){0,400}+\}")
_ENUM_CASE = re.compile(rb"\s*(?:\w+\s+)?(\w+)\s*")
_INTEGER_TYPE = re.compile(r"([su]?)i([1-9]\d{0,2})")
_BOOLEANS = {"true": True, "false": False}


class AttributeParser(TypeParser):
    def __init__(self, text: memoryview, file: str) -> None:
        super().__init__(text, file)
        self.attribute_aliases: dict[str, tuple[Any, Type | None]] = {}
        self.resources = Resources()

    def attribute(self) -> Any:
        return self.typed_attribute()[0]

    def typed_attribute(self) -> tuple[Any, Type | None]:
        """An attribute, and its type if it is a number, a boolean or a tensor."""
        token = self.token
        if token == "-" or token[:1].isdigit():
            return self._number()
        if token in _BOOLEANS:
            return _BOOLEANS[self.advance()], Type("i1")
        if token in ("dense", "dense_resource"):
            dense = self._dense()
            return dense, dense.type
        if token in self.attribute_aliases:
            return self.attribute_aliases[self.advance()]
        return self._untyped(), None

    def dictionary(self) -> dict[str, Any]:
        """`{name = attribute, ...}`, or nothing if there is no brace."""
        return dict(self.once(_PLAIN_DICTIONARY, self._dictionary)) if self.token == "{" else {}

    def more_attributes(self, earlier: dict[str, Any], later: dict[str, Any]) -> None:
        """Add those that the same operation has in another place."""
        for name in earlier.keys() & later.keys():
            raise self.error(f"the attribute {name} is given twice")
        earlier |= later

    def _dictionary(self) -> dict[str, Any]:
        start = self.start
        entries = self.bracketed("{}", self._entry)
        attributes = dict(entries)
        if len(attributes) < len(entries):
            raise self.error("this dictionary gives an attribute twice", start)
        return attributes

    def symbol(self) -> str:
        if self.accept("@"):
            return self.string()
        if not self.token.startswith("@"):
            raise self.unexpected("a name that starts with '@'")
        return self.advance()[1:]

    def source_location(self) -> bytes:
        """What is between the brackets of a `loc(...)`, or nothing if there is none."""
        if not self.accept("loc"):
            return b""
        if self.token != "(":
            raise self.unexpected("'('")
        return bytes(self.skip_brackets())

    def _entry(self) -> tuple[str, Any]:
        return self.word_or_string(), self.attribute() if self.accept("=") else True

    def _untyped(self) -> Any:
        match self.token[:1]:
            case '"':
                return self.string()
            case "[":
                return self.bracketed("[]", self.attribute)
            case "{":
                return self.dictionary()
            case "(":
                return self.function_type()
            case "@":
                return self._symbol_path()
        if self.at_type():
            return self.type()
        if self.accept("array"):
            return self._array()
        if self.accept("affine_map"):
            return affine_map(self)
        if self.accept("#spirv.interface_var_abi"):
            return self._binding()
        if self.at_word() or self.token.startswith("#"):
            return self._named()
        raise self.unexpected("an attribute")

    def _symbol_path(self) -> str:
        path = [self.symbol()]
        while self.accept(":"):
            self.expect(":")
            path.append(self.symbol())
        return "::".join(path)

    def _named(self) -> str:
        """`CASE`, `#tosa.mode<CASE>` and `#tosa<mode CASE>` give the case; others, their name."""
        start, name = self.start, self.advance()
        case = None
        if name.startswith("#") and "." not in name and self.token != "<":
            if not name.startswith("#loc"):  # Only a location may be used before it is defined.
                raise self.error(f"the alias {name} is not defined", start)
        elif self.token in ("<", "(", "["):
            while self.token in ("<", "(", "["):
                case = _ENUM_CASE.fullmatch(self.skip_brackets())
            if self.accept(":"):
                self.type()
        return case[1].decode() if case else name

    def _binding(self) -> Binding:
        """`<(set, binding)>`, and perhaps a storage class, of which tensors have only one."""
        self.expect("<")
        start, numbers = self.start, self.bracketed("()", self.integer)
        if len(numbers) != 2:
            raise self.error("expected a descriptor set and a binding, such as (0, 1)", start)
        if self.accept(","):
            self.word()
        self.expect(">")
        return Binding(*numbers)

    def _array(self) -> list[Any]:
        self.expect("<")
        self.type()
        with self.nested():
            items = self.separated(self.attribute) if self.accept(":") else []
        self.expect(">")
        return items

    def _number(self) -> tuple[int | float, Type]:
        start = self.start
        sign = "-" if self.accept("-") else ""
        if not (self.token[:1].isascii() and self.token[:1].isdigit()):
            raise self.unexpected("a number")
        is_integer = self.token.isdigit() or self.token.startswith("0x")
        if len(self.token) > MOST_DIGITS:
            raise self.error(f"a number has at most {MOST_DIGITS} digits")
        text = sign + self.advance()
        type = self.type() if self.accept(":") else Type("i64" if is_integer else "f64")
        try:
            return _number_of(text, type.element), type
        except ValueError as error:
            raise self.error(f"bad {type} number: {error}", start) from None

    def _dense(self) -> Dense:
        location = self.location()
        is_resource = self.advance() == "dense_resource"
        self.expect("<")
        decode: Callable[[Storage], Array]
        if is_resource:
            decode = functools.partial(self.resources.decode, self.word_or_string())
        elif self.at_blob():
            decode = functools.partial(decode_hex, self.blob())
        else:
            start = self.start
            self.match(_NUMBERS)
            decode = functools.partial(decode_numbers, self.text[start : self.start])
        self.expect(">")
        self.expect(":")
        # linalg's strides and dilations are often written as vectors.
        type = self.shaped_type() if self.accept("vector") else self.type()
        return Dense(type, location, decode)


@functools.lru_cache(maxsize=1024)
def _number_of(text: str, element: str) -> int | float:
    """Rounded or wrapped as an element of a tensor would be."""
    if integer := _INTEGER_TYPE.fullmatch(element.replace("index", "i64")):
        return _integer_of(int(text, 16 if "x" in text else 10), integer[1], int(integer[2]))
    if element not in STORAGES:
        raise ValueError("TOSA has no such type")
    return float(literals.from_text(text.encode(), STORAGES[element]))


def _integer_of(number: int, sign: str, bits: int) -> int:
    """A signless integer may be written in either range, and means the signed one. i1 is a bool."""
    half = 2**bits // 2
    if not (0 if sign == "u" else -half) <= number < (half if sign == "s" else 2 * half):
        raise ValueError(f"{number} does not fit {bits} bits")
    if bits == 1:
        return bool(number)
    return number if sign else (number + half) % (2 * half) - half
