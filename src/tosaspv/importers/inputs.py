"""Fixing the unknown dimensions of a model's inputs."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from tosaspv.ir import UNKNOWN, DType, Graph, InputError, Ints, TensorType
from tosaspv.ir.limits import MAX_RANK

InputShapes: TypeAlias = Mapping[Any, Sequence[int]]
"""Shapes by an input's name or position."""


class Declared(NamedTuple):
    """A type as a file gives it: a dimension may be `UNKNOWN`, and the shape None if unranked."""

    dtype: DType
    shape: Ints | None

    def admits(self, shape: Ints) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(self.shape) == len(shape) and all(own in (UNKNOWN, size) for own, size in pairs)

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.dtype} of any rank"
        return str(TensorType(self.dtype, self.shape))


def shapes_by_name(names: Sequence[str], input_shapes: InputShapes | None) -> dict[str, Ints]:
    if input_shapes is None:
        return {}
    if not isinstance(input_shapes, Mapping):
        raise InputError("input_shapes must map each input's name or position to a shape")
    shapes: dict[str, Ints] = {}
    for key, shape in input_shapes.items():
        name = _input_named(key, names)
        if name in shapes:
            raise InputError(f"input {name!r} is given two shapes")
        shapes[name] = _sizes(name, shape)
    return shapes


def fixed_shape(name: str, declared: Declared, given: Ints | None) -> Ints:
    """The shape that was given, or else the declared one with a batch of 1."""
    if given is not None:
        if not declared.admits(given):
            raise InputError(f"input {name!r} is {declared}, so its shape cannot be {list(given)}")
        return given
    if declared.shape is None or UNKNOWN in declared.shape[1:]:
        sizes = ["N" if size == UNKNOWN else str(size) for size in declared.shape or (UNKNOWN,)]
        raise InputError(
            f"input {name!r} is {declared}: give its shape, with input_shapes or "
            f"--input-shape {name}={'x'.join(sizes)}"
        )
    return tuple(1 if size == UNKNOWN else size for size in declared.shape)


def require_same_shapes(graph: Graph, input_shapes: InputShapes | None) -> None:
    """For a format without unknown dimensions, any shapes given must be those in the file."""
    given = shapes_by_name([value.name for value in graph.inputs], input_shapes)
    for value in graph.inputs:
        fixed_shape(value.name, Declared(*value.type), given.get(value.name))


def _input_named(key: object, names: Sequence[str]) -> str:
    if key in names:
        return str(key)
    by_position = {str(position): name for position, name in enumerate(names)}
    if str(key) not in by_position:
        known = ", ".join(repr(name) for name in names) or "none"
        raise InputError(f"a shape is given for {key!r}, which is not an input; inputs: {known}")
    return by_position[str(key)]


def _sizes(name: str, shape: Sequence[int]) -> Ints:
    try:
        sizes = tuple(operator.index(size) for size in shape)
    except TypeError:
        sizes = (0,)
    if min(sizes, default=1) < 1 or len(sizes) > MAX_RANK:
        raise InputError(
            f"the shape of input {name!r} must be at most {MAX_RANK} positive integers, "
            f"not {shape!r}"
        )
    return sizes
