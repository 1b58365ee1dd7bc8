"""The instruction stream of one compute shader, in which nothing is computed twice."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from tosaspv.program.device_profile import DeviceProfile
from tosaspv.spirv import Decoration, MemoryModel, ModuleWriter, Op, Section

T = TypeVar("T")

_NEVER_HOISTED = (Op.Load, Op.AccessChain)
"""A condition inside the loop may be what makes them safe."""
_IDS = {Op.Load: slice(1), Op.CompositeExtract: slice(1), Op.ExtInst: slice(2, None)}
"""Which operands are values, in the instructions that have plain numbers too."""


class Emitter:
    def __init__(self, device: DeviceProfile) -> None:
        self.device = device
        self.module = ModuleWriter((1, 3))
        self.int_type = self.module.int_type()
        self.float_type = self.module.float_type()
        self.bool_type = self.module.bool_type()
        self.interned: dict[Hashable, Any] = {}
        """Objects that describe values without computing them, and so outlive scopes."""
        self.varying: set[int] = set()
        """The values that may differ between the lanes of a workgroup."""
        self._known: dict[Hashable, Any] = {}
        self._prologue = Section()
        self._around: list[Section] = []
        self._depths: dict[int, int] = {}
        self._rounded: dict[int, set[int]] = {}
        self._protected: set[int] = set()
        self.function, _ = self.module.begin_function()
        self._start = len(self.module.code)

    @property
    def has_vulkan_memory_model(self) -> bool:
        return self.module.memory_model == MemoryModel.Vulkan

    def first(self, opcode: int, type: int, *operands: int) -> int:
        """Compute something at the start of the shader, where every later use can see it."""
        result = self.module.new_id()
        self._prologue.add(opcode, type, result, *operands)
        return result

    def end_function(self) -> None:
        for result in sorted(self._protected):
            self.module.decorate(result, Decoration.NoContraction)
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

    @contextlib.contextmanager
    def hoisting(self) -> Iterator[None]:
        """Around a loop: what does not depend on it goes ahead of it. Few GPU drivers do that."""
        ahead, self.module.code = self.module.code, Section()
        self._around.append(ahead)
        yield
        ahead.extend(self.module.code)
        self.module.code = self._around.pop()

    @property
    def is_hoisting(self) -> bool:
        return bool(self._around)

    def is_hoisted(self, id: int) -> bool:
        return self.depth_of(id) < len(self._around)

    def depth_of(self, id: int) -> int:
        """How many of the open `hoisting` blocks the value is computed in."""
        return min(self._depths.get(id, 0), len(self._around))

    def compute(self, opcode: int, type: int, *operands: int) -> int:
        """An instruction that stays where it is, and is made again each time."""
        result = self.module.compute(opcode, type, *operands)
        if self._around:
            self._depths[result] = len(self._around)
        self._inherit(result, opcode, operands)
        return result

    def _inherit(self, result: int, opcode: int, operands: tuple[int, ...]) -> None:
        if not self.varying.isdisjoint(operands[_IDS[opcode]] if opcode in _IDS else operands):
            self.varying.add(result)

    def pure(self, opcode: int, type: int, *operands: int) -> int:
        key = (opcode, type, *operands)
        result: int | None = self._known.get(key)
        if result is None:
            may_move = self._around and opcode not in _NEVER_HOISTED
            result = self._known[key] = self._hoisted(*key) if may_move else self.compute(*key)
        return result

    def _hoisted(self, opcode: int, type: int, *operands: int) -> int:
        result, depth = self.module.new_id(), max(map(self.depth_of, operands))
        [*self._around, self.module.code][depth].add(opcode, type, result, *operands)
        self._depths[result] = depth
        self._inherit(result, opcode, operands)
        return result

    def rounded(self, opcode: int, type: int, *operands: int) -> int:
        """A float operation that must round as written.

        A driver can fuse or reorder only operations that feed each other, so only those are marked
        `NoContraction`, which MoltenVK compiles to an unoptimized call.
        """
        result = self.pure(opcode, type, *operands)
        self._rounded[result] = {result}
        if chains := [self._rounded[operand] for operand in operands if operand in self._rounded]:
            self.protect(result, *set.union(*chains))
        return result

    def pass_through(self, result: int, *operands: int) -> None:
        """A driver sees through a selection, so a chain of operations goes on through one."""
        if chains := [self._rounded[operand] for operand in operands if operand in self._rounded]:
            self._rounded[result] = set.union(*chains)

    def negated(self, result: int, operand: int) -> None:
        """It sees through a change of sign too, and would take `x + -x` as 0."""
        self._rounded[result] = self._rounded.get(operand, set())

    def protect(self, *results: int) -> None:
        self._protected.update(results)

    def glsl(self, instruction: int, type: int, *operands: int) -> int:
        glsl = self.module.instruction_set("GLSL.std.450")
        return self.pure(Op.ExtInst, type, glsl, instruction, *operands)
