"""Buffers and shared memory, as arrays of 32-bit words."""

from collections.abc import Hashable, Sequence
from typing import Generic

from tosaspv.codegen.shader.emitter import Emitter
from tosaspv.codegen.shader.indices import Index
from tosaspv.codegen.shader.lanes import Lanes
from tosaspv.codegen.shader.scalars import Int, Q
from tosaspv.codegen.shader.vectors import MatrixPlace
from tosaspv.spirv import (
    AddressingModel,
    Capability,
    Decoration,
    MemoryAccess,
    Op,
    Scope,
    StorageClass,
)

VECTOR_WORDS = 4
MAX_ADDRESSES, MAX_SCALARS = 12, 8
"""Together they fill the 128 bytes of push constants that every device has."""


class Words:
    """A buffer. Accesses that are known to be aligned move four words at a time."""

    def __init__(self, buffers: "Buffers", slot: int, is_written: bool, by_address: bool) -> None:
        self._buffers = buffers
        self._code = buffers.code
        self.slot = slot
        self.is_written = is_written
        self.by_address = by_address

    def load(self, offset: Index) -> Int:
        """A kernel never reads what it writes, so a repeated load is made once."""
        code = self._code
        lanes = self._buffers.lanes
        if lanes and self.by_address:
            if offsets := lanes.each(offset):
                return lanes.own_of([self._load_near(each) for each in offsets])
            return self._load_near(offset)
        vector, component = divmod(offset, VECTOR_WORDS)
        if component.known is None:
            return Int(code, code.pure(Op.Load, code.int_type, *self._access(offset, 1)))
        type = self._buffers.element_type(VECTOR_WORDS)
        loaded = code.pure(Op.Load, type, *self._access(vector, VECTOR_WORDS))
        return Int(code, code.pure(Op.CompositeExtract, code.int_type, loaded, component.known))

    def _load_near(self, offset: Index) -> Int:
        """From a pointer that neighbouring words share, which LLVM would not find by itself."""
        code, base = self._code, self._buffers.base(self, 1)
        if offset.terms:
            near = max(offset.constant, 0)
            pointer, *_ = self._access(offset - near, 1)
            block = code.module.pointer_type(self._storage, self._buffers.block(1))
            base, offset = code.pure(Op.Bitcast, block, pointer), Index(code, near)
        return Int(code, code.pure(Op.Load, code.int_type, *self._access(offset, 1, base)))

    def store(self, offset: Index, words: Sequence[Int]) -> None:
        """Write neighbouring words."""
        lanes = self._buffers.lanes
        if lanes and lanes.are_together and not self.by_address and (offsets := lanes.each(offset)):
            told = [[lanes.told(word, lane) for word in words] for lane in range(lanes.count)]
            with lanes.only_one():
                for each, own in zip(offsets, told, strict=True):
                    self._store(each, own)
        else:
            self._store(offset, words)

    def _store(self, offset: Index, words: Sequence[Int]) -> None:
        is_aligned = (offset % VECTOR_WORDS).known == 0 and len(words) % VECTOR_WORDS == 0
        width = VECTOR_WORDS if is_aligned else 1
        for first in range(0, len(words), width):
            value = words[first].id
            if is_aligned:
                ids = (word.id for word in words[first : first + width])
                value = self._code.pure(
                    Op.CompositeConstruct, self._buffers.element_type(width), *ids
                )
            pointer, *alignment = self._access((offset + first) // width, width)
            self._code.module.do(Op.Store, pointer, value, *alignment)

    def matrix_at(self, offset: Index, stride: int) -> MatrixPlace:
        pointer, *operands = self._access(offset, 1)
        return MatrixPlace(pointer, stride, tuple(operands))

    @property
    def _storage(self) -> int:
        return StorageClass.PhysicalStorageBuffer if self.by_address else StorageClass.StorageBuffer

    def _access(self, index: Index, width: int, base: int = 0) -> tuple[int, ...]:
        """A pointer to element `index`, and the memory operands that it needs."""
        code = self._code
        type = code.module.pointer_type(self._storage, self._buffers.element_type(width))
        base = base or self._buffers.base(self, width)
        pointer = code.pure(Op.AccessChain, type, base, code.module.uint(0), index.value.id)
        return (pointer, MemoryAccess.Aligned, 4 * width) if self.by_address else (pointer,)


class Buffers:
    """The arguments of a shader, declared as they are first used."""

    def __init__(self, code: Emitter) -> None:
        self.code = code
        self.opened: dict[int, Words] = {}
        self.lanes: Lanes | None = None
        self._declared: dict[Hashable, int] = {}
        self._scalars: dict[int, tuple[int, int]] = {}

    def open(self, key: int, *, is_written: bool, by_address: bool) -> Words:
        if key not in self.opened:
            slot = sum(words.by_address == by_address for words in self.opened.values())
            self.opened[key] = Words(self, slot, is_written, by_address)
        return self.opened[key]

    def scalar(self, number: int) -> Int:
        """One of `Dispatch.scalars`, which follow however many addresses there turn out to be."""
        if number not in self._scalars:
            position = self.code.module.new_id()
            self._scalars[number] = position, self._pushed_word(position)
        return Int(self.code, self._scalars[number][1])

    def finish(self) -> None:
        first = 2 * sum(words.by_address for words in self.opened.values())
        for number, (id, _) in self._scalars.items():
            self.code.module.declarations.add(Op.Constant, self.code.int_type, id, first + number)

    def element_type(self, width: int) -> int:
        word = self.code.int_type
        return word if width == 1 else self.code.module.type(Op.TypeVector, word, width)

    def base(self, words: Words, width: int) -> int:
        """A pointer to the whole buffer, seen as elements of `width` words."""
        if (words, width) not in self._declared:
            declare = self._from_address if words.by_address else self._from_binding
            self._declared[words, width] = declare(words, width)
        return self._declared[words, width]

    def _from_binding(self, words: Words, width: int) -> int:
        module = self.code.module
        variable = module.variable(StorageClass.StorageBuffer, self.block(width))
        module.decorate(variable, Decoration.DescriptorSet, 0)
        module.decorate(variable, Decoration.Binding, words.slot)
        access = Decoration.NonReadable if words.is_written else Decoration.NonWritable
        module.decorate(variable, access)
        return variable

    def block(self, width: int) -> int:
        if width not in self._declared:
            module = self.code.module
            array = module.distinct_type(Op.TypeRuntimeArray, self.element_type(width))
            module.decorate(array, Decoration.ArrayStride, 4 * width)
            self._declared[width] = self._block_of(array)
        return self._declared[width]

    def _block_of(self, member: int) -> int:
        module = self.code.module
        block = module.distinct_type(Op.TypeStruct, member)
        module.decorate(block, Decoration.Block)
        module.decorate_member(block, 0, Decoration.Offset, 0)
        return block

    def _from_address(self, words: Words, width: int) -> int:
        """An address is two words, so that no 64-bit integer is needed."""
        code, module = self.code, self.code.module
        module.require(Capability.PhysicalStorageBufferAddresses)
        module.addressing_model = AddressingModel.PhysicalStorageBuffer64
        halves = [self._pushed_word(module.uint(2 * words.slot + half)) for half in (0, 1)]
        address = code.first(Op.CompositeConstruct, self.element_type(2), *halves)
        pointer = module.pointer_type(StorageClass.PhysicalStorageBuffer, self.block(width))
        return code.first(Op.Bitcast, pointer, address)

    def _pushed_word(self, position: int) -> int:
        code, module = self.code, self.code.module
        if "pushed" not in self._declared:
            length = module.uint(2 * MAX_ADDRESSES + MAX_SCALARS)
            array = module.distinct_type(Op.TypeArray, code.int_type, length)
            module.decorate(array, Decoration.ArrayStride, 4)
            block = self._block_of(array)
            self._declared["pushed"] = module.variable(StorageClass.PushConstant, block)
        type = module.pointer_type(StorageClass.PushConstant, code.int_type)
        place = code.first(Op.AccessChain, type, self._declared["pushed"], module.uint(0), position)
        return code.first(Op.Load, code.int_type, place)


class SharedArray(Generic[Q]):
    """An array that the invocations of a workgroup share, of values of the type of `like`."""

    def __init__(self, like: Q, length: int) -> None:
        self._like = like
        self._code = like.code
        module = like.code.module
        array = module.type(Op.TypeArray, like.type_id, module.uint(length))
        self._variable = module.variable(StorageClass.Workgroup, array)
        like.code.varying.add(self._variable)

    def load(self, index: Index) -> Q:
        operands = (self._pointer(index), *self._coherent(MemoryAccess.MakePointerVisible))
        return self._like.with_id(self._code.compute(Op.Load, self._like.type_id, *operands))

    def store(self, index: Index, value: Q) -> None:
        operands = self._coherent(MemoryAccess.MakePointerAvailable)
        self._code.module.do(Op.Store, self._pointer(index), value.id, *operands)

    def matrix_at(self, index: Index, stride: int, *, is_written: bool = False) -> MatrixPlace:
        """`index` and `stride` count this array's elements."""
        action = (
            MemoryAccess.MakePointerAvailable if is_written else MemoryAccess.MakePointerVisible
        )
        return MatrixPlace(self._pointer(index), stride, self._coherent(action))

    def _pointer(self, index: Index) -> int:
        type = self._code.module.pointer_type(StorageClass.Workgroup, self._like.type_id)
        return self._code.pure(Op.AccessChain, type, self._variable, index.value.id)

    def _coherent(self, action: int) -> tuple[int, ...]:
        """Vulkan's memory model asks for what the older one implies."""
        if not self._code.has_vulkan_memory_model:
            return ()
        return action | MemoryAccess.NonPrivatePointer, self._code.module.uint(Scope.Workgroup)
