"""Indexing maps: which element of each operand a step of a window reduction reads.

They are written like an `einsum`, with a comma between operands and a space between axes:
`"n 2*y+i c, i c f -> n y f"`. A loop that the result lacks is reduced.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tosaspv.ir import Ints
from tosaspv.ops.conditions import require

Extents: TypeAlias = Mapping[str, int]
"""How many steps each loop takes, by its name."""

_TERM = re.compile(r"([+-])(?:(\d+)\*)?([A-Za-z_]\w*)(?:\*(\d+))?|([+-]\d+)", re.ASCII)


class Index(NamedTuple):
    """A place along one axis: `offset`, plus each loop's counter times its factor."""

    terms: tuple[tuple[str, int], ...]
    offset: int = 0

    @staticmethod
    def of(loop: str) -> "Index":
        return Index(((loop, 1),))

    @property
    def loop(self) -> str | None:
        """The loop, if the index is nothing more than its counter."""
        return self.terms[0][0] if self.terms and self == Index.of(self.terms[0][0]) else None

    def reach(self, extents: Extents) -> tuple[int, int]:
        """The least and the greatest place."""
        ends = [factor * (extents[loop] - 1) for loop, factor in self.terms]
        low, high = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
        return self.offset + low, self.offset + high

    def __str__(self) -> str:
        parts = [f"{factor:+}*{loop}" for loop, factor in self.terms]
        parts += [f"{self.offset:+}"] if self.offset or not parts else []
        return "".join(parts).replace("+1*", "+").replace("-1*", "-").removeprefix("+")


Map: TypeAlias = tuple[Index, ...]
"""An index for each axis of one operand."""


def loops_in(indices: Iterable[Index]) -> list[str]:
    return [loop for index in indices for loop, _ in index.terms]


def is_diagonal(map: Map) -> bool:
    """Whether one loop indexes two axes."""
    loops = loops_in(map)
    return len(set(loops)) < len(loops)


class Indexing(NamedTuple):
    operands: tuple[Map, ...]
    result: Map

    @staticmethod
    def parse(text: str) -> "Indexing":
        joined = re.sub(r"\s*([-+*])\s*(?!>)", r"\1", text)
        statement = 'the indexing must be like "y+i c, i c f -> y f"'
        require(joined.count("->") == 1, "indexing", statement, indexing=repr(text))
        operands, result = joined.split("->")
        maps = [tuple(map(_index, axes.split())) for axes in (*operands.split(","), result)]
        return Indexing(tuple(maps[:-1]), maps[-1])

    @property
    def parallel(self) -> list[str]:
        return loops_in(self.result)

    @property
    def reduced(self) -> list[str]:
        loops = dict.fromkeys(loop for map in self.operands for loop in loops_in(map))
        return [loop for loop in loops if loop not in self.parallel]

    def extents(self, shapes: Sequence[Ints]) -> Extents:
        """Check the maps against the shapes of the operands, and last of the result."""
        is_plain = all(index.loop for index in self.result)
        statement = "each axis of the result must be a loop of its own"
        distinct = len(set(self.result)) == len(self.result)
        require(is_plain and distinct, "indexing", statement, indexing=self)
        axes: list[tuple[Index, int]] = []
        for map, shape in zip((*self.operands, self.result), shapes, strict=True):
            statement = "there must be an index for each axis"
            require(len(map) == len(shape), "rank", statement, indexing=self, shape=shape)
            axes += zip(map, shape, strict=True)
        extents = {index.loop: size for index, size in axes if index.loop}
        for loop in self.reduced:
            statement = f"loop {loop} must index some axis alone, which gives its length"
            require(loop in extents, "indexing", statement, indexing=self)
        for index, size in axes:
            low, high = index.reach(extents)
            fits = high == size - 1 if index.loop else 0 <= low <= high < size
            statement = f"{index} runs from {low} to {high}, which must fit an axis of {size}"
            require(fits, "operand-shape", statement, indexing=self, shapes=tuple(shapes))
        return extents

    def __str__(self) -> str:
        *operands, result = (" ".join(map(str, axes)) for axes in (*self.operands, self.result))
        return f'"{", ".join(operands)} -> {result}"'


def _index(text: str) -> Index:
    signed = text if text.startswith(("+", "-")) else f"+{text}"
    statement = "an index must be a sum such as 2*y+i-1"
    require(not _TERM.sub("", signed), "indexing", statement, index=repr(text))
    factors: dict[str, int] = {}
    offset = 0
    for sign, before, loop, after, number in _TERM.findall(signed):
        if number:
            offset += int(number)
        else:
            factors[loop] = factors.get(loop, 0) + int(sign + (before or "1")) * int(after or "1")
    return Index(tuple(term for term in factors.items() if term[1]), offset)
