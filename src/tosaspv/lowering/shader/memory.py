"""Buffers and shared memory, as arrays of 32-bit words."""

from collections.abc import Hashable, Sequence
from typing import Generic

from tosaspv.lowering.shader.emitter import Emitter
from tosaspv.lowering.shader.indices import Index
from tosaspv.lowering.shader.scalars import Int, S
from tosaspv.spirv import AddressingModel, Capability, Decoration, MemoryAccess, Op, StorageClass

VECTOR_WORDS = 4
MAX_ADDRESSES = 16
"""What the 128 bytes of push constants on any device hold."""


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
        vector, component = divmod(offset, VECTOR_WORDS)
        if component.known is None:
            return Int(code, code.pure(Op.Load, code.int_type, *self._access(offset, 1)))
        type = self._buffers.element_type(VECTOR_WORDS)
        loaded = code.pure(Op.Load, type, *self._access(vector, VECTOR_WORDS))
        return Int(code, code.pure(Op.CompositeExtract, code.int_type, loaded, component.known))

    def store(self, offset: Index, words: Sequence[Int]) -> None:
        """Write neighbouring words."""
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

    def _access(self, index: Index, width: int) -> tuple[int, ...]:
        """A pointer to element `index`, and the memory operands that it needs."""
        code = self._code
        storage = (
            StorageClass.PhysicalStorageBuffer if self.by_address else StorageClass.StorageBuffer
        )
        type = code.module.pointer_type(storage, self._buffers.element_type(width))
        base = self._buffers.base(self, width)
        pointer = code.pure(Op.AccessChain, type, base, code.module.uint(0), index.value.id)
        return (pointer, MemoryAccess.Aligned, 4 * width) if self.by_address else (pointer,)


class Buffers:
    """The arguments of a shader, declared as they are first used."""

    def __init__(self, code: Emitter) -> None:
        self.code = code
        self.opened: dict[int, Words] = {}
        self._declared: dict[Hashable, int] = {}

    def open(self, key: int, *, is_written: bool, by_address: bool) -> Words:
        if key not in self.opened:
            slot = sum(words.by_address == by_address for words in self.opened.values())
            self.opened[key] = Words(self, slot, is_written, by_address)
        return self.opened[key]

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
        variable = module.variable(StorageClass.StorageBuffer, self._block(width))
        module.decorate(variable, Decoration.DescriptorSet, 0)
        module.decorate(variable, Decoration.Binding, words.slot)
        access = Decoration.NonReadable if words.is_written else Decoration.NonWritable
        module.decorate(variable, access)
        return variable

    def _block(self, width: int) -> int:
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
        pair = self.element_type(2)
        if "addresses" not in self._declared:
            module.require(Capability.PhysicalStorageBufferAddresses)
            module.addressing_model = AddressingModel.PhysicalStorageBuffer64
            array = module.distinct_type(Op.TypeArray, pair, module.uint(MAX_ADDRESSES))
            module.decorate(array, Decoration.ArrayStride, 8)
            block = self._block_of(array)
            self._declared["addresses"] = module.variable(StorageClass.PushConstant, block)
        type = module.pointer_type(StorageClass.PushConstant, pair)
        addresses = self._declared["addresses"]
        place = code.first(Op.AccessChain, type, addresses, module.uint(0), module.uint(words.slot))
        pointer = module.pointer_type(StorageClass.PhysicalStorageBuffer, self._block(width))
        return code.first(Op.Bitcast, pointer, code.first(Op.Load, pair, place))


class SharedArray(Generic[S]):
    """An array that the invocations of a workgroup share."""

    def __init__(self, code: Emitter, kind: type[S], length: int) -> None:
        self._code = code
        self._kind = kind
        self._element = kind.type_in(code)
        array = code.module.type(Op.TypeArray, self._element, code.module.uint(length))
        self._variable = code.module.variable(StorageClass.Workgroup, array)

    def _pointer(self, index: Index) -> int:
        type = self._code.module.pointer_type(StorageClass.Workgroup, self._element)
        return self._code.pure(Op.AccessChain, type, self._variable, index.value.id)

    def load(self, indices: Sequence[Index]) -> list[S]:
        module = self._code.module
        loaded = (module.compute(Op.Load, self._element, self._pointer(index)) for index in indices)
        return [self._kind(self._code, value) for value in loaded]

    def store(self, indices: Sequence[Index], values: Sequence[S]) -> None:
        for index, value in zip(indices, values, strict=True):
            self._code.module.do(Op.Store, self._pointer(index), value.id)
