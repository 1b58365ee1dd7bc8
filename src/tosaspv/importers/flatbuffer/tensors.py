"""The tensors and shapes that a block declares."""

from typing import NamedTuple

from tosaspv.importers.stored_bytes import Storage
from tosaspv.ir import UNKNOWN, Constant, DType, TensorType, UnsupportedError
from tosaspv.ir.input_shapes import Declared
from tosaspv.serializer.tosa_schema import (
    DTYPES,
    LATER_DTYPES,
    BlockField,
    ShapeField,
    TensorField,
)
from tosaspv.support.flatbuffer_tables import Damage, Table
from tosaspv.support.limits import MAX_RANK


class DeclaredTensor(NamedTuple):
    name: str
    type: Declared
    data: memoryview
    variable: str | None = None
    """The name of the variable that it is, if it is one."""

    def constant(self) -> Constant:
        dtype, shape = self.type.dtype, self.type.shape
        if shape is None or UNKNOWN in shape:
            raise Damage(f"constant {self.name!r} is {self.type}, but must have a known shape")
        type = TensorType(dtype, shape)
        if type.size == 0 and dtype is not DType.SHAPE:
            raise Damage(f"constant {self.name!r} is {type}, which has no elements")
        storage = Storage.of(dtype, shape)
        if len(self.data) < storage.packed_bytes:
            sizes = f"{storage.packed_bytes} bytes, but has {len(self.data)}"
            raise Damage(f"constant {self.name!r} is {type} and needs {sizes}")
        return Constant(type, storage.unpack(self.data), self.name)


def tensors_of(block: Table, file: str) -> dict[str, DeclaredTensor]:
    tensors: dict[str, DeclaredTensor] = {}
    declared = [_tensor(table, file) for table in block.tables(BlockField.TENSORS)]
    declared += [_shape(table) for table in block.tables(BlockField.SHAPES)]
    for tensor in declared:
        if tensors.setdefault(tensor.name, tensor) is not tensor:
            raise Damage(f"two tensors are named {tensor.name!r}")
    return tensors


def _tensor(table: Table, file: str) -> DeclaredTensor:
    name = table.string(TensorField.NAME)
    code = table.int32(TensorField.TYPE)
    if code in LATER_DTYPES or table.int32(TensorField.SCALE_TYPE):
        kind = LATER_DTYPES.get(code, "block-scaled")
        raise UnsupportedError(f"{file}: tensor {name!r} is {kind}, which is not in TOSA 1.0")
    if code not in DTYPES:
        raise Damage(f"tensor {name!r} has the unknown element type {code}")
    shape = table.int32s(TensorField.SHAPE)
    if len(shape) > MAX_RANK:
        message = f"tensor {name!r} has rank {len(shape)}; the limit is {MAX_RANK}"
        raise UnsupportedError(f"{file}: {message}")
    # Writers mark an unknown dimension with different negative numbers.
    shape = tuple(max(size, UNKNOWN) for size in shape)
    type = Declared(DTYPES[code], None if table.byte(TensorField.IS_UNRANKED) else shape)
    is_variable = table.byte(TensorField.VARIABLE)
    variable = table.string(TensorField.VARIABLE_NAME) or name if is_variable else None
    return DeclaredTensor(name, type, _data(table), variable)


def _data(table: Table) -> memoryview:
    offset = table.uint64(TensorField.OFFSET)
    if offset > 1:  # A model over 2 GB keeps its weights after the flatbuffer.
        return table.buffer.span(offset, table.uint64(TensorField.SIZE))
    return table.bytes(TensorField.DATA)


def _shape(table: Table) -> DeclaredTensor:
    type = Declared(DType.SHAPE, (max(table.int32(ShapeField.RANK), UNKNOWN),))
    return DeclaredTensor(table.string(ShapeField.NAME), type, table.bytes(ShapeField.DATA))
