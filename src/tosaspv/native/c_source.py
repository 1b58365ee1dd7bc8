"""A model's tables as constants, in the C that is also C++."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tosaspv.program.table_fields import Field, Form, fields_of

_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-.:<|[]")
_LINE_WIDTH = 100
_INDENT = "    "


def literal(text: str) -> str:
    """A string constant. Octal escapes cannot run on, nor make a trigraph or a comment."""
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in encoded) + '"'


class Definitions:
    """The arrays that records point to, in order. Each has a name, and equal ones are made once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()
        self._definitions: list[str] = []

    def initializer(self, record: Any) -> str:
        """For one of the records of `program.tables`."""
        return "{" + ", ".join(self._members(record)) + "}"

    def _members(self, record: Any) -> Iterator[str]:
        for field, value in zip(fields_of(record.__class__), record, strict=True):
            if field.form is Form.ONE:
                yield self._element(field, value)
            elif field.form is Form.POINTER:
                yield self._array(field, [] if value is None else [value])
            else:
                yield from (str(len(value)), self._array(field, value))

    def _element(self, field: Field, value: Any) -> str:
        if field.record:
            return self.initializer(value)
        if isinstance(value, str):
            return literal(value)
        if field.c_type == "bool":
            return "true" if value else "false"
        return repr(float(value)) if field.c_type == "double" else str(int(value))

    def _array(self, field: Field, values: Sequence[Any]) -> str:
        """A pointer to the values. C has no empty array."""
        if not values:
            return "NULL"
        lines = [f"{self._element(field, value)}," for value in values]
        if isinstance(values[0], int):
            lines = textwrap.wrap(" ".join(lines), _LINE_WIDTH - len(_INDENT))
        body = lines[0].removesuffix(",")
        if len(lines) > 1:
            body = "".join(f"\n{_INDENT}{line}" for line in lines) + "\n"
        type = field.c_type.replace("*", "*const")
        if (type, body) not in self._names:
            name = self._names[type, body] = f"{field.name}_{self._counts[field.name]}"
            self._counts[field.name] += 1
            self._definitions.append(f"static const {type} {name}[] = {{{body}}};\n")
        return self._names[type, body]

    def __str__(self) -> str:
        return "\n".join(self._definitions)
