"""The ids that a module declares ahead of its graphs."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from tosaspv.ir import Fault, GraphError, InputError, Location, TosaError
from tosaspv.serializer.declarations import Item, Scalar, Type
from tosaspv.spirv import Instruction, malformed
from tosaspv.support.allowance import Allowance

T = TypeVar("T")


class Scope:
    """Types, constants and debug names by id, and the instruction that errors point at.

    A module may hold shaders beside its graphs. So a declaration that makes no sense for a graph
    is kept as its error, which is raised only if a graph comes to use it.
    """

    def __init__(self, file: str, allowance: Allowance) -> None:
        self.file = file
        self.instruction: Instruction
        self.names: dict[int, str] = {}
        self.decorations: dict[tuple[int, int], int] = {}
        """Those of one number, by target and decoration."""
        self.specialized: Mapping[int, object] = {}
        """The values that the caller gives to specialization constants, by SpecId."""
        self.types: dict[int, Type] = {}
        self.constants: dict[int, Item] = {}
        self._unusable: dict[int, TosaError] = {}
        self._allowance = allowance

    def declare(self, table: dict[int, T], result: int, read: Callable[["Scope"], T]) -> None:
        self.require_new(result)
        try:
            table[result] = read(self)
        except InputError:
            raise
        except TosaError as error:
            self._unusable[result] = error.with_traceback(None)

    def require_new(self, result: int) -> None:
        if result in self.types or result in self.constants or result in self._unusable:
            raise self.error(f"%{result} is defined twice")

    def operands(self, least: int) -> list[int]:
        """The operands of the current instruction."""
        operands = self.instruction.operands
        if len(operands) < least:
            raise self.error(f"it needs {least} operands, and has {len(operands)}")
        return operands.tolist()

    def any_type(self, id: int) -> Type:
        if id not in self.types:
            raise self._unusable.get(id) or self.error(f"%{id} is not a type that graphs use")
        return self.types[id]

    def type_as(self, id: int, kind: type[T], description: str) -> T:
        found = self.any_type(id)
        if not isinstance(found, kind):
            raise self.error(f"%{id} must be {description}")
        return found

    def constant(self, id: int) -> Item:
        if id not in self.constants:
            raise self._unusable.get(id) or self.error(f"%{id} is not a value defined before it")
        return self.constants[id]

    def integer(self, id: int) -> int:
        return self.as_integer(self.constant(id))

    def as_integer(self, item: Item) -> int:
        if not (isinstance(item, Scalar) and item.type.is_integer):
            raise self.error("a size or index must be an integer constant")
        return item.pattern

    def spend(self, nbytes: int) -> None:
        self._allowance.spend(nbytes, self.error)

    def error(self, problem: str) -> TosaError:
        return malformed(self.file, self.instruction.offset, f"{self.instruction.name}: {problem}")

    def fault(self, rule: str, message: str) -> GraphError:
        """For what is well-formed SPIR-V, but not TOSA."""
        location = Location(self.file, place=f"offset {self.instruction.offset:#x}")
        return GraphError(Fault(rule, message, self.instruction.name, location))
