"""The two kinds of element function. Each names the arguments of its operator that it needs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.shader import Index, Position
from tosaspv.ir import DType, Ints, Op
from tosaspv.ops.parameters import ByName

F = TypeVar("F", bound=Callable[..., Any])

POINTWISE: dict[Op, ByName[Element]] = {}
INDEXED: dict[Op, ByName[Element]] = {}
OFFSETS: dict[Op, int] = {}
"""The number of the shape operand that an operator's function takes as a `Position`."""
READS_STORED: set[Op] = set()


class Source(NamedTuple):
    """An operand whose elements can be asked for, whether they are stored or computed."""

    shape: Ints
    dtype: DType
    read: Callable[[Position], Element]

    def at(self, position: Sequence[Index]) -> Element:
        return self.read(tuple(position))


def pointwise(op: Op) -> Callable[[F], F]:
    """The function gets each operand's element, and may ask for `in_type` and `out_type`.

    It may also ask for `at`, the position. A float that it returns is rounded to the result's type.
    """
    return _registrar(POINTWISE, op)


def indexed(op: Op, *, offsets: int | None = None, reads_stored: bool = False) -> Callable[[F], F]:
    """The function gets tensors as `Source`s and shapes as tuples, and reads where it likes.

    It may also ask for `at`, `out_type` and `shader`. Operand number `offsets` comes as a
    `Position`, so that kernels which differ only there can share code. With `reads_stored` it gets
    a kernel of its own, since it reads each element too often to compute it again.
    """
    if offsets is not None:
        OFFSETS[op] = offsets
    if reads_stored:
        READS_STORED.add(op)
    return _registrar(INDEXED, op)


def _registrar(table: dict[Op, ByName[Element]], op: Op) -> Callable[[F], F]:
    def register(function: F) -> F:
        table[op] = ByName(function)
        return function

    return register
