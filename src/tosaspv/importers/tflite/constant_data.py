"""The elements of a constant tensor, which the file may hold packed or sparse."""

import math

import numpy as np

from tosaspv.importers.tflite.model import Record
from tosaspv.ir import Array, UnsupportedError
from tosaspv.support.allowance import Allowance
from tosaspv.support.flatbuffer_tables import Damage, Table
from tosaspv.support.integers import ceil_div

# Field numbers, by table.
_TRAVERSAL_ORDER, _BLOCK_MAP, _LEVELS = range(3)
_IS_COMPRESSED, _DENSE_SIZE, _SEGMENTS, _INDICES = 0, 1, 2, 4

_INDEX_TYPES = {1: "int32", 2: "uint16", 3: "uint8"}


def elements_of(record: Record, allowance: Allowance) -> Array:
    """A view of the file, where it holds them plainly."""
    if min(record.shape, default=0) < 0:
        raise Damage(f"constant {record.name!r} has an unknown dimension")
    count = math.prod(record.shape)
    allowance.spend(count * record.type.stored.itemsize, UnsupportedError)
    if record.sparsity is None:
        return _stored(record, count).reshape(record.shape)
    places = _places(record.sparsity, record)
    dense = np.zeros(record.shape, record.type.stored)
    dense.flat[places] = _stored(record, len(places))
    return dense


def _stored(record: Record, count: int) -> Array:
    type = record.type
    bits = type.packed_bits or 8 * type.stored.itemsize
    if count * bits > 8 * len(record.data):
        found = f"{len(record.data)} bytes for {count} elements of {type.name}"
        raise Damage(f"constant {record.name!r} has {found}")
    if type.name == "bool":
        return np.asarray(np.frombuffer(record.data, np.uint8, count) != 0)
    if not type.packed_bits:
        return np.frombuffer(record.data, type.stored, count)
    # The first element is in the lowest bits. Shifting it to the top and back extends its sign.
    packed = np.frombuffer(record.data, type.stored, ceil_div(count * bits, 8))[:, None]
    to_top = np.arange(8 - bits, -1, -bits).astype(type.stored)
    return np.asarray((packed << to_top) >> (8 - bits)).ravel()[:count]


def _places(sparsity: Table, record: Record) -> Array:
    """Where each stored element belongs, in the flattened tensor.

    The tensor is a tree with a level for each axis, and one more for each axis that has blocks. A
    level holds every position, or is compressed as the rows of a CSR matrix are.
    """
    order, blocked = sparsity.int32s(_TRAVERSAL_ORDER), sparsity.int32s(_BLOCK_MAP)
    levels, rank = list(sparsity.tables(_LEVELS)), len(record.shape)
    damage = Damage(f"sparse constant {record.name!r} has indices that do not fit its shape")
    is_whole = sorted(order) == list(range(len(levels))) and len(levels) == rank + len(blocked)
    if not (is_whole and len(set(blocked) & set(range(rank))) == len(blocked)):
        raise damage
    sizes = list(record.shape)
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        block = levels[order.index(inner)].int32(_DENSE_SIZE)
        if block < 1 or sizes[axis] % block:
            raise damage
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = sizes[axis] // block, strides[axis] * block

    places = np.zeros(1, np.int64)
    for level, axis in zip(levels, order, strict=True):
        if not level.byte(_IS_COMPRESSED):
            if len(places) * sizes[axis] > math.prod(record.shape):
                raise damage
            places = np.add.outer(places, np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts, indices = np.diff(_indices(level, _SEGMENTS)), _indices(level, _INDICES)
        fits = len(counts) == len(places) and np.all(counts >= 0) and counts.sum() == len(indices)
        if not (fits and np.all((indices >= 0) & (indices < sizes[axis]))):
            raise damage
        places = np.repeat(places, counts) + indices * strides[axis]
    return places


def _indices(level: Table, field: int) -> Array:
    """A union takes two fields: its kind, and its table."""
    dtype, vector = _INDEX_TYPES.get(level.byte(field)), level.table(field + 1)
    if dtype is None or vector is None:
        raise Damage("a sparse constant lacks its indices")
    return np.frombuffer(vector.bytes(0, np.dtype(dtype).itemsize), dtype).astype(np.int64)
