"""The shapes of a model's outputs at input shapes for which nothing is compiled."""

import math
from collections.abc import Callable, Mapping

from tosaspv.ir import Graph, Ints
from tosaspv.runtime.shape_lists import Shapes

_MOST_REMEMBERED = 1024


class OutputShapes:
    """Reading the model gives them. It is read no more once earlier readings show the rule.

    That is when each dimension of an output has always been one number, or always an input's.
    """

    def __init__(self, resized: Callable[[Shapes], Graph]) -> None:
        self._resized = resized
        self._seen: dict[Shapes, Mapping[str, Ints]] = {}
        self._sizes: list[Ints] = []
        """For each dimension of each input, its size in each reading."""

    def note(self, inputs: Shapes, graph: Graph) -> None:
        self._seen[inputs] = {name: value.shape for name, value in graph.outputs.items()}
        if len(self._seen) > _MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        self._sizes = [*zip(*map(_dimensions, self._seen), strict=True)]

    def at(self, inputs: Shapes) -> Mapping[str, Ints]:
        if found := self._seen.get(inputs) or self._inferred(_dimensions(inputs)):
            return found
        self.note(inputs, self._resized(inputs))
        return self._seen[inputs]

    def _inferred(self, dimensions: Ints) -> dict[str, Ints] | None:
        if len(self._sizes) != len(dimensions):
            return None
        now: dict[Ints, int] = {}
        for history, size in zip(self._sizes, dimensions, strict=True):
            # Inputs that have always agreed may have to, and only the reader can say so.
            if now.setdefault(history, size) != size or not _is_covered(size, history):
                return None
        readings = [*self._seen.values()]
        if len({tuple((name, len(x)) for name, x in each.items()) for each in readings}) != 1:
            return None
        shapes = {}
        for name in readings[0]:
            histories = [*zip(*(each[name] for each in readings), strict=True)]
            if not all(history in now or len({*history}) == 1 for history in histories):
                return None
            shapes[name] = tuple(now.get(history, history[0]) for history in histories)
        return shapes


def _dimensions(shapes: Shapes) -> Ints:
    return tuple(size for shape in shapes for size in shape)


def _is_covered(size: int, history: Ints) -> bool:
    """Sizes on both sides rule out a limit, and sizes with no common factor rule out rounding."""
    return size in history or (min(history) < size < max(history) and math.gcd(*history) == 1)
