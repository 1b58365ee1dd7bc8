"""Constant tables in the C that is also C++."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

Initializer: TypeAlias = bool | int | float | str | tuple["Initializer", ...]
"""A tuple is a structure, and a `str` is C as it stands: `literal` makes one of text."""

_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-.:<|")
_LINE_WIDTH = 100
_INDENT = "    "


def literal(text: str) -> str:
    """A string constant. Octal escapes cannot run on, nor make a trigraph or a comment."""
    encoded = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in encoded) + '"'


def initializer(value: Initializer) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(map(initializer, value)) + "}"
    return str(value).lower() if isinstance(value, bool) else str(value)


class Tables:
    """Definitions in order. Each is given a name, and equal ones are made once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()
        self._definitions: list[str] = []

    def array(self, type: str, name: str, items: Iterable[Initializer]) -> str:
        """A pointer to the items. C has no empty array."""
        listed = list(items)
        if not listed:
            return "NULL"
        if all(isinstance(item, int) for item in listed):
            lines = textwrap.wrap(", ".join(map(str, listed)), _LINE_WIDTH - len(_INDENT))
            return self._define(type, name, "[]", lines)
        return self._define(type, name, "[]", [f"{initializer(item)}," for item in listed])

    def counted(self, type: str, name: str, items: Iterable[Initializer]) -> tuple[int, str]:
        """The two members that a structure has for a list."""
        listed = list(items)
        return len(listed), self.array(type, name, listed)

    def structure(self, type: str, name: str, members: Iterable[Initializer]) -> str:
        """A pointer to it."""
        return "&" + self._define(type, name, "", [f"{initializer(each)}," for each in members])

    def _define(self, type: str, stem: str, brackets: str, lines: list[str]) -> str:
        if len(lines) == 1:
            body = lines[0].removesuffix(",")
        else:
            body = "".join(f"\n{_INDENT}{line}" for line in lines) + "\n"
        key = type + brackets, body
        if key not in self._names:
            name = self._names[key] = f"{stem}_{self._counts[stem]}"
            self._counts[stem] += 1
            self._definitions.append(f"static const {type} {name}{brackets} = {{{body}}};\n")
        return self._names[key]

    def __str__(self) -> str:
        return "\n".join(self._definitions)
