"""Fixing the unknown dimensions of a model's inputs."""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosaspv.ir import UNKNOWN, DType, Graph, InputError, InterfaceTensor, Ints
from tosaspv.ir.dimension_formulas import computed_sizes
from tosaspv.ir.resizable import EmptyInput, ResizableGraph
from tosaspv.support.limits import MAX_RANK

InputShapes: TypeAlias = Mapping[Any, Sequence[int] | int]
"""Shapes by an input's name or position, and sizes by the name of a dimension.

The key `...` gives the size of every unknown dimension that the others leave."""

_EVERY_OTHER = "..."


class Unread(NamedTuple):
    """An entry point. Each is read on its own, so that one's inputs and faults spare the others."""

    name: str
    read: Callable[[InputShapes | None], Graph]


class NameOrPosition(NamedTuple):
    """As a key of `InputShapes`: the input of this name or, if there is none, of this position."""

    name: str
    position: int


class Declared(NamedTuple):
    """A type as a file gives it: a dimension may be `UNKNOWN`, and the shape None if unranked."""

    dtype: DType
    shape: Ints | None
    is_unsigned: bool = False
    symbols: tuple[str, ...] = ()
    """If the file names dimensions, the name of each, or ""."""
    empty_axis: int | None = None
    """An unknown dimension that is 0, unless a shape is given."""

    @property
    def is_static(self) -> bool:
        return self.shape is not None and UNKNOWN not in self.shape

    def admits(self, shape: Ints) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(self.shape) == len(shape) and all(own in (UNKNOWN, size) for own, size in pairs)

    def spelled(self, unnamed: str) -> list[str]:
        """Each dimension as its size, or its name, or else as `unnamed`."""
        dimensions = itertools.zip_longest(self.shape or (), self.symbols)
        return [symbol or unnamed if size == UNKNOWN else str(size) for size, symbol in dimensions]

    def with_sizes(self, sizes: Mapping[str, int]) -> "Declared":
        """With the named dimensions that `sizes` has."""
        if self.shape is None or not self.symbols:
            return self
        dimensions = zip(self.shape, self.symbols, strict=True)
        return self._replace(shape=tuple(sizes.get(symbol, size) for size, symbol in dimensions))

    def when_not_given(self) -> "Declared":
        if self.shape is None or (axis := self.empty_axis) is None:
            return self
        return self._replace(shape=(*self.shape[:axis], 0, *self.shape[axis + 1 :]))

    def with_unknown_as(self, size: int) -> "Declared":
        shape = self.shape and tuple(size if own == UNKNOWN else own for own in self.shape)
        return self._replace(shape=shape)

    def interface(self, name: str) -> InterfaceTensor:
        """The record of an input or output of this type."""
        if self.is_unsigned:
            return InterfaceTensor(name, np.dtype(f"u{self.dtype.numpy.itemsize}"))
        return InterfaceTensor(name, self.dtype.numpy if self.dtype is DType.INT64 else None)

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype} of any rank"
        return f"{self.dtype}[{', '.join(self.spelled('?'))}]"


class MissingShape(InputError):
    """A caller that has data for the model may take the shapes from that, and try again."""

    inputs: Mapping[str, Declared]
    """Each input of the model, with the sizes that are known so far."""


class FixedInputs:
    """A shape for each input: the one given, or else the declared one with a batch of 1.

    A named dimension has the size given for that name, or the one that it has in a given shape.
    With `may_be_empty` a size may be 0, and the reader leaves that input out of its graph.
    The `unused` inputs need no shape, but one that is given by name still sizes their dimensions.
    """

    def __init__(
        self,
        inputs: Sequence[tuple[str, Declared]],
        shapes: InputShapes | None,
        may_be_empty: bool = False,
        unused: Mapping[str, Declared] | None = None,
    ) -> None:
        self._source = inputs, may_be_empty, unused
        names = unique(name for name, _ in inputs)
        self.declared = dict(zip(names, (type for _, type in inputs), strict=True))
        every = {**self.declared, **(unused or {})}
        given, sizes = _given(every, names, shapes, 0 if may_be_empty else 1)
        types = {name: type.with_sizes(sizes) for name, type in every.items()}
        for name, shape in given.items():
            if not types[name].admits(shape):
                found = f"input {name!r} is {types[name]}"
                raise InputError(f"{found}, so its shape cannot be {list(shape)}")
            sizes = dict(zip(types[name].symbols, shape, strict=False)) | sizes
        sizes.pop("", None)
        symbols = {symbol for type in types.values() for symbol in type.symbols}
        sizes = computed_sizes(symbols, sizes) | sizes
        types = {name: types[name].with_sizes(sizes).when_not_given() for name in names}
        if rest := sizes.get(_EVERY_OTHER):
            types = {name: type.with_unknown_as(rest) for name, type in types.items()}
        try:
            self.shapes = {
                name: given[name] if name in given else _default_shape(name, type)
                for name, type in types.items()
            }
        except MissingShape as missing:
            missing.inputs = {
                n: it._replace(shape=given.get(n, it.shape)) for n, it in types.items()
            }
            raise
        self.notes = tuple(
            f"input {name!r} is {type}; its unknown leading dimension is taken as 1"
            for name, type in types.items()
            if name not in given and not type.is_static
        )

    def resizable(
        self,
        graph: Graph,
        reread: Callable[[InputShapes], Graph],
        describe: Callable[[str], tuple[InterfaceTensor, DType]] | None = None,
    ) -> Graph:
        """The graph that was read for these shapes. `reread` reads its file for others.

        Inputs that the reader added after the file's own, as state, get their shapes from it.
        A reader that allows empty inputs gives `describe`, for the record and the type of one.
        """
        if all(type.is_static for type in self.declared.values()):
            return graph
        patterns = {
            name: (UNKNOWN,) * len(self.shapes[name]) if type.shape is None else type.shape
            for name, type in self.declared.items()
        }
        empty = {
            name: EmptyInput(position, *describe(name), shape, patterns.pop(name))
            for position, (name, shape) in enumerate(self.shapes.items())
            if describe and 0 in shape
        }
        added = [value.shape for value in graph.inputs[len(patterns) :]]
        count = len(graph.inputs)

        def resized(shapes: Sequence[Ints]) -> Graph:
            given = {name: each.shape for name, each in empty.items()}
            given.update(zip(patterns, shapes, strict=False))
            given.update(zip(empty, shapes[count:], strict=False))
            return reread(given)

        def shapes_for(given: InputShapes) -> Mapping[str, Ints]:
            inputs, may_be_empty, unused = self._source
            return FixedInputs(inputs, given, may_be_empty, unused).shapes

        left_out = [*empty.values()] if describe else None
        return ResizableGraph(graph, [*patterns.values(), *added], resized, left_out, shapes_for)


def unique(names: Iterable[str]) -> list[str]:
    """The names, each repeat with its position appended."""
    taken: dict[str, None] = {}
    for position, name in enumerate(names):
        while name in taken:
            name = f"{name}_{position}"
        taken[name] = None
    return list(taken)


def _given(
    inputs: Mapping[str, Declared],
    used: Sequence[str],
    input_shapes: InputShapes | None,
    least: int,
) -> tuple[dict[str, Ints], dict[str, int]]:
    """The shapes by input, and the sizes by dimension."""
    if not isinstance(input_shapes, Mapping | None):
        raise InputError("input_shapes must map each input's name or position to a shape")
    symbols = dict.fromkeys(symbol for type in inputs.values() for symbol in type.symbols if symbol)
    shapes: dict[str, Ints] = {}
    sizes: dict[str, int] = {}
    for key, shape in (input_shapes or {}).items():
        if key is ...:
            sizes[_EVERY_OTHER] = _size(_EVERY_OTHER, shape, 1)
            continue
        if key in symbols and (key not in inputs or isinstance(shape, int)):
            sizes[key] = _size(key, shape, least)
            continue
        name = key if key in inputs else _input_named(key, used, list(symbols))
        found = _sizes(name, shape, least)
        if shapes.setdefault(name, found) != found:
            both = f"{list(shapes[name])} and {list(found)}"
            raise InputError(f"input {name!r} is given two shapes, {both}")
    return shapes, sizes


def _default_shape(name: str, declared: Declared) -> Ints:
    if declared.shape is not None and UNKNOWN not in declared.shape[1:]:
        return tuple(1 if size == UNKNOWN else size for size in declared.shape)
    pattern = "x".join(declared._replace(symbols=()).spelled("N")) or "N"
    remedy = f"give its shape, with input_shapes or --input-shape {name}={pattern}"
    if symbol := next(
        (symbol for symbol in reversed(declared.spelled("")) if not symbol.isdigit()), ""
    ):
        remedy += f", or the size of each named dimension, as in --input-shape {symbol}=N"
    raise MissingShape(f"input {name!r} is {declared}: {remedy}")


def _input_named(key: object, names: Sequence[str], symbols: Sequence[str]) -> str:
    if isinstance(key, NameOrPosition):
        key = key.name if key.name in names else key.position
    if key in names:
        return str(key)
    by_position = {str(position): name for position, name in enumerate(names)}
    if str(key) not in by_position:
        known = ", ".join(map(repr, names)) or "none"
        if symbols:
            known += f", and its named dimensions {', '.join(map(repr, symbols))}"
        missing = f"number {key}" if str(key).isdigit() else repr(key)
        raise InputError(f"the model has no input {missing}; its inputs are {known}")
    return by_position[str(key)]


def _size(symbol: str, given: Any, least: int) -> int:
    """A command gives it as a shape of one dimension."""
    size = given[0] if isinstance(given, tuple | list) and len(given) == 1 else given
    if not (isinstance(size, int | np.integer) and least <= size < 2**31):
        raise InputError(f"dimension {symbol!r} must be a positive 32-bit integer, not {size!r}")
    return int(size)


def _sizes(name: str, shape: Any, least: int) -> Ints:
    try:
        sizes = tuple(operator.index(size) for size in shape)
    except TypeError:
        sizes = (-1,)
    if len(sizes) > MAX_RANK or not all(least <= size < 2**31 for size in sizes):
        raise InputError(
            f"the shape of input {name!r} must be at most {MAX_RANK} positive 32-bit integers, "
            f"not {shape!r}"
        )
    return sizes
