"""What a graph's caller knows of its inputs and outputs, beyond their TOSA types.

Readers fill these records in, and writers and sessions use them. A pass keeps them unread.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir.scales import Quantization
from tosaspv.ir.types import DType
from tosaspv.support.aliases import Array, Ints
from tosaspv.support.errors import InputError

_WORD_LIMIT = 2**32 - 1
"""A VGF takes this number for no set at all."""


class Binding(NamedTuple):
    """Where an application binds a tensor."""

    descriptor_set: int
    number: int

    def __str__(self) -> str:
        return f"set {self.descriptor_set}, binding {self.number}"


@dataclass(frozen=True)
class State:
    """An input is what `output` was in the run before."""

    output: str
    first: Array | None = None
    """Its elements in the first run. None is zero, which if it is quantized is its zero point."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self.output)

    def _content(self) -> tuple[str, bytes | None]:
        return self.output, None if self.first is None else self.first.tobytes()


class InterfaceTensor(NamedTuple):
    name: str
    caller_dtype: np.dtype[Any] | None = None
    """The caller's element type, if it is not the graph's.

    The graph holds an unsigned integer as the signed one with its bits, and 64 bits as 32.
    """
    quantization: Quantization | None = None
    """Of the elements as the caller sees them, so an unsigned tensor has an unsigned zero point."""
    binding: Binding | None = None
    """None leaves the choice to the writer."""
    aliases: tuple[str, ...] = ()
    """Other names by which a caller may give an input."""
    has_unsigned_format: bool = False
    """A VGF binds it as unsigned, though its model has no sign. It takes arrays of either sign."""
    caller_shape: Ints | None = None
    """The caller's shape, if the graph holds the same elements at a lower rank."""
    state: State | None = None
    """Of an input that the graph feeds itself, and that a caller does not give."""
    is_decisive: bool = False
    """Doubles that are compared or rounded, and so must be narrowed by `close_calls.narrowed`."""

    @property
    def is_unsigned(self) -> bool:
        return self.caller_dtype is not None and self.caller_dtype.kind == "u"

    def accepted(self, dtype: DType) -> list[np.dtype[Any]]:
        """The types in which a caller may give what the graph holds as `dtype`, its own first."""
        own = dtype.numpy if self.caller_dtype is None else self.caller_dtype
        if self.has_unsigned_format:
            return [own, np.dtype(f"u{dtype.numpy.itemsize}")]
        is_narrowed = own.itemsize > dtype.numpy.itemsize
        return [own, dtype.numpy] if is_narrowed and not self.is_unsigned else [own]


class Interface(NamedTuple):
    """One record a tensor, in the graph's order."""

    inputs: tuple[InterfaceTensor, ...]
    outputs: tuple[InterfaceTensor, ...]

    @staticmethod
    def plain(inputs: Iterable[str], outputs: Iterable[str]) -> "Interface":
        """Of tensors that have names and nothing more."""
        return Interface(tuple(map(InterfaceTensor, inputs)), tuple(map(InterfaceTensor, outputs)))

    @property
    def tensors(self) -> tuple[InterfaceTensor, ...]:
        return (*self.inputs, *self.outputs)

    @property
    def state(self) -> dict[str, str]:
        """The name of each input that is state, by that of the output that feeds it."""
        return {each.state.output: each.name for each in self.inputs if each.state}

    def without_state(self) -> "Interface":
        """With both ends of each state as ordinary tensors."""
        return self._replace(inputs=tuple(each._replace(state=None) for each in self.inputs))

    def with_tensors(self, tensors: Iterable[InterfaceTensor]) -> "Interface":
        """With these records for the inputs and then the outputs."""
        records = tuple(tensors)
        return Interface(records[: len(self.inputs)], records[len(self.inputs) :])

    def bindings(self) -> list[Binding]:
        """Of the inputs, then the outputs. Those with none take the free numbers of set 0."""
        taken: dict[Binding, str] = {}
        for tensor in self.tensors:
            if (binding := tensor.binding) is None:
                continue
            if not 0 <= min(binding) <= max(binding) < _WORD_LIMIT:
                limits = f"each must be from 0 to {_WORD_LIMIT - 1:,}"
                raise InputError(f"{tensor.name!r} cannot be at {binding}: {limits}")
            if binding in taken:
                raise InputError(f"{taken[binding]!r} and {tensor.name!r} are both at {binding}")
            taken[binding] = tensor.name
        free = (Binding(0, number) for number in itertools.count() if (0, number) not in taken)
        return [tensor.binding or next(free) for tensor in self.tensors]

    @property
    def names(self) -> tuple[list[str], list[str]]:
        return [tensor.name for tensor in self.inputs], [tensor.name for tensor in self.outputs]
