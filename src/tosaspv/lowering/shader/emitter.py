"""The instruction stream of one compute shader, in which nothing is computed twice."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from tosaspv.spirv import Decoration, ModuleWriter, Op, Section

T = TypeVar("T")


class Emitter:
    def __init__(self) -> None:
        self.module = ModuleWriter((1, 3))
        self.int_type = self.module.int_type()
        self.float_type = self.module.float_type()
        self.bool_type = self.module.bool_type()
        self._known: dict[Hashable, Any] = {}
        self._prologue = Section()
        self.function, _ = self.module.begin_function()
        self._start = len(self.module.code)

    def first(self, opcode: int, type: int, *operands: int) -> int:
        """Compute something at the start of the shader, where every later use can see it."""
        result = self.module.new_id()
        self._prologue.add(opcode, type, result, *operands)
        return result

    def end_function(self) -> None:
        self.module.code[self._start : self._start] = self._prologue
        self.module.end_function()

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave for this key earlier, if that is still in scope."""
        if key not in self._known:
            self._known[key] = make()
        result: T = self._known[key]
        return result

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Forget on leaving what was computed inside, since it does not dominate what follows."""
        outer = len(self._known)
        yield
        while len(self._known) > outer:
            self._known.popitem()

    def pure(self, opcode: int, type: int, *operands: int) -> int:
        key = (opcode, type, *operands)
        result: int | None = self._known.get(key)
        if result is None:
            result = self._known[key] = self.module.compute(*key)
        return result

    def exact(self, opcode: int, *operands: int) -> int:
        """A float operation that the driver may neither fuse nor reorder."""
        is_new = (opcode, self.float_type, *operands) not in self._known
        result = self.pure(opcode, self.float_type, *operands)
        if is_new:
            self.module.decorate(result, Decoration.NoContraction)
        return result

    def glsl(self, instruction: int, type: int, *operands: int) -> int:
        glsl = self.module.instruction_set("GLSL.std.450")
        return self.pure(Op.ExtInst, type, glsl, instruction, *operands)
