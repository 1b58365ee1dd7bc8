"""Writing tensor types and constants, each once."""

import itertools
from collections.abc import Set

import numpy as np

from tosaspv.ir import Array, DType, TensorType, UnsupportedError
from tosaspv.ops.conditions import without_repeats
from tosaspv.serializer.constant_bits import as_bits, checksum
from tosaspv.serializer.spelling import ELEMENT_TYPES, checksum_mark, encoded_type, type_mark
from tosaspv.spirv import Capability, ModuleWriter, Op
from tosaspv.spirv.words import WORD_MASK, integer_words
from tosaspv.support.limits import MAX_TENSOR_BYTES

MOST_INLINE_ELEMENTS = 16
"""As in Arm's converter, whose modules are the ones that drivers are tested on."""

MOST_STORED_REPEATS = 2**14
"""A longer run of one value is replicated, which needs a device feature but no storage."""


class TensorWriter:
    def __init__(self, module: ModuleWriter, replicate: bool, reserved: Set[int]) -> None:
        """`reserved` has the GraphConstantIDs that an application may already know."""
        self.graph_constants: dict[int, Array] = {}
        """The data that stays outside the module, by GraphConstantID."""
        self._module = module
        self._replicate = replicate
        self._free_numbers = (number for number in itertools.count() if number not in reserved)
        self._types: dict[TensorType, int] = {}
        self._inline: dict[tuple[int, bytes], int] = {}
        self._stored: dict[tuple[int, int], list[tuple[Array, int]]] = {}

    def element_type(self, dtype: DType) -> int:
        if dtype not in ELEMENT_TYPES:
            raise UnsupportedError(f"TOSA 1.0 has no {dtype} tensors")
        opcode, *operands = ELEMENT_TYPES[dtype]
        if opcode == Op.TypeBool:
            return self._module.bool_type()
        if opcode == Op.TypeInt:
            return self._module.int_type(operands[0])
        return self._module.float_type(*operands)

    def type(self, type: TensorType) -> int:
        if type not in self._types:
            self._types[type] = self._declare_type(type)
        return self._types[type]

    def scalar(self, dtype: DType, value: float) -> int:
        return self._element(dtype, int(as_bits(np.array(value).astype(dtype.numpy))))

    def constant(self, type: TensorType, data: Array, number: int | None = None) -> int:
        """The one place that decides between an inline constant and a graph constant.

        One that was read as graph constant `number` stays that, whatever it holds.
        """
        if type.nbytes > MAX_TENSOR_BYTES:
            raise UnsupportedError(f"a constant of {type} is over {MAX_TENSOR_BYTES:,} bytes")
        if type.dtype is DType.SHAPE:
            return self._inline_constant(type, _as_int32(data))
        encoded = encoded_type(type)
        data = data.astype(encoded.dtype.numpy, copy=False).reshape(encoded.shape)
        if number is not None and number not in self.graph_constants:
            data = np.ascontiguousarray(data)
            return self._store(self.type(type), data, checksum(data), number)
        if data.size <= MOST_INLINE_ELEMENTS:
            return self._inline_constant(type, data)
        if self._replicate and data.size > MOST_STORED_REPEATS and _is_splat(data):
            self._module.require(Capability.ReplicatedCompositesEXT)
            element = self._element(encoded.dtype, int(as_bits(data).flat[0]))
            return self._module.constant(Op.ConstantCompositeReplicateEXT, self.type(type), element)
        return self._graph_constant(self.type(type), np.ascontiguousarray(data))

    def _declare_type(self, type: TensorType) -> int:
        module = self._module
        dtype, shape = encoded_type(type)
        if not type.is_static:  # SPIR-V gives all of a shape, or none of it.
            return module.type(Op.TypeTensorARM, self.element_type(dtype), module.uint(len(shape)))
        if not 1 <= min(shape) <= max(shape) <= WORD_MASK:
            raise UnsupportedError(f"each dimension must be from 1 to {WORD_MASK:,}; found {type}")
        element, rank = self.element_type(dtype), module.uint(len(shape))
        sizes = [module.uint(size) for size in shape]
        array = module.type(Op.TypeArray, module.int_type(), rank)
        mark = type_mark(type)
        if mark is None:
            shared_shape = module.constant(Op.ConstantComposite, array, *sizes)
            return module.type(Op.TypeTensorARM, element, rank, shared_shape)
        # A marked type needs an id of its own, and so a shape of its own: types may not repeat.
        own_shape = module.new_id()
        module.declarations.add(Op.ConstantComposite, array, own_shape, *sizes)
        result = module.type(Op.TypeTensorARM, element, rank, own_shape)
        module.name(result, mark)
        return result

    def _element(self, dtype: DType, bits: int) -> int:
        type = self.element_type(dtype)
        if dtype is DType.BOOL:
            return self._module.scalar(type, bits)
        words = integer_words(bits, 8 * dtype.numpy.itemsize)
        return self._module.constant(Op.Constant, type, *words)

    def _inline_constant(self, type: TensorType, data: Array) -> int:
        key = (self.type(type), data.tobytes())
        if key not in self._inline:
            self._inline[key] = self._composite(type, as_bits(data))
        return self._inline[key]

    def _composite(self, type: TensorType, bits: Array) -> int:
        """Constants nest by rank."""
        dtype = encoded_type(type).dtype
        if bits.ndim == 1:
            parts = [self._element(dtype, element) for element in bits.tolist()]
        else:
            parts = [self._composite(TensorType(dtype, part.shape), part) for part in bits]
        return self._module.constant(Op.ConstantComposite, self.type(type), *parts)

    def _graph_constant(self, type: int, data: Array) -> int:
        crc = checksum(data)
        for other, result in self._stored.get((type, crc), ()):
            if np.array_equal(as_bits(data), as_bits(other)):
                return result
        return self._store(type, data, crc, next(self._free_numbers))

    def _store(self, type: int, data: Array, crc: int, number: int) -> int:
        self.graph_constants[number] = data
        result = self._module.constant(Op.GraphConstantARM, type, number)
        self._module.name(result, checksum_mark(crc))
        self._stored.setdefault((type, crc), []).append((data, result))
        return result


def _is_splat(data: Array) -> bool:
    """Judged by value, so that the bytes written do not depend on how an array is laid out."""
    bits = as_bits(without_repeats(data))
    first = bits.flat[0]
    return bool((bits.flat[:64] == first).all() and bits.min() == bits.max())


def _as_int32(values: Array) -> Array:
    """An empty shape, which is that of rank 0, is written as [1]."""
    narrow = values.astype(np.int32)
    if (narrow != values).any():
        raise UnsupportedError(f"SPIR-V holds {values.tolist()} in 32 bits, where it does not fit")
    return narrow if narrow.size else np.ones(1, np.int32)
