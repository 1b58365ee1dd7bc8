"""A problem is a piece of work, and a strategy is one way to do it. Each is declared once.

Both are frozen dataclasses. A problem's fields hold all that a choice may depend on, and a
strategy's fields are its parameters, such as the size of a tile.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.stretching import Rigid, Stretching
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.problem import Fusing, Problem
from tosaspv.codegen.shader import Position
from tosaspv.codegen.step_builder import Builder
from tosaspv.ir import Array, DType, Ints, Node, Value
from tosaspv.program.device_profile import DeviceProfile


class Draft(Protocol):
    """Makes the seeded operands of an example."""

    def input(self, shape: Ints, dtype: DType) -> Value: ...
    def weight(self, shape: Ints, dtype: DType) -> Value: ...
    def given(self, array: Array) -> Value: ...


P = TypeVar("P", bound=Problem)


@dataclass(frozen=True)
class Strategy(ABC, Generic[P]):
    """It defines `expand`, `generate`, or both. `strategies.STRATEGIES` lists them all."""

    name: ClassVar[str]
    reason: ClassVar[str]
    """When it is the best, as `show --kernels` says."""
    solves: ClassVar[type[Problem]]
    examples: ClassVar[Sequence[Callable[[Draft], Sequence[Value]]]]
    """Small graphs, on which the tests and `doctor --test` run each of its candidates."""
    only_transforms: ClassVar[bool] = False
    """Its own kernels surround a problem that it poses, whose kernel has the multiply-adds."""

    @property
    def fusing(self) -> Fusing:
        """A strategy may also give this as a plain class attribute."""
        return Fusing()

    @classmethod
    def candidates(cls, problem: P, device: DeviceProfile) -> Iterable[Self]:
        """The parameters worth trying. Those with a refusal are passed over."""
        return [cls()]

    def weight_layout(self, problem: P) -> Hashable:
        """How it stores the problem's weights. By default only the same strategy reads that."""
        return self

    @classmethod
    def readers(cls, layout: Hashable, problem: P, device: DeviceProfile) -> Iterable[Self]:
        """The candidates for weights that the program already holds in this `weight_layout`."""
        return [layout] if isinstance(layout, cls) else []

    def refusals(self, problem: P, device: DeviceProfile) -> Iterator[str]:
        """Each reason why it would be wrong, or would not run. Nothing with one is ever used."""
        yield from ()

    @abstractmethod
    def cost(self, problem: P, device: DeviceProfile) -> float:
        """An estimate of its time, in a unit that the problem's strategies share."""

    def expand(self, build: Builder, problem: P, operands: Sequence[Value]) -> Value:
        """The steps that give the result: packing, other problems, and `build.anchor`."""
        raise NotImplementedError(f"strategy {self.name!r} has no `expand`")

    def generate(self, group: Group, problem: P, device: DeviceProfile) -> list[Stage]:
        """The shaders for a group. They may depend on no data but its immediates."""
        raise NotImplementedError(f"strategy {self.name!r} has no `generate`")

    def stretch(self, group: Group, problem: P) -> tuple[Stretching, P]:
        """If its code can serve any number of rows: the root and the anchor's operands, marked, and
        the problem at the capacity. `generate` must then keep to the real rows.
        """
        raise Rigid

    def element(self, kernel: Kernel, anchor: Node, at: Position) -> Element:
        """One result of its anchor, if `fusing` says that it has elements."""
        raise NotImplementedError(f"strategy {self.name!r} has no `element`")

    def notes(self) -> list[str]:
        """Its parameters, for people."""
        return []

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(notes)})" if (notes := self.notes()) else self.name


class Choice(NamedTuple):
    strategy: Strategy[Any]
    reason: str
