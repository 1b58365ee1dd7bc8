"""Arrays from the little-endian bytes in which files store constants."""

import numpy as np

from tosaspv.ir import Array, DType, TensorType


def packed_size(type: TensorType) -> int:
    """The bytes of a tensor with int4 packed two a byte, and int48 in six."""
    bits = 8 if type.dtype is DType.BOOL else type.dtype.bits
    return (type.size * bits + 7) // 8


def unpack(data: bytes | memoryview, type: TensorType) -> Array:
    """The tensor in the first `packed_size` bytes: a view of them, unless its type is packed."""
    raw = np.frombuffer(data, np.uint8, packed_size(type))
    elements: Array
    if type.dtype is DType.BOOL:
        elements = raw != 0
    elif type.dtype is DType.INT4:
        # Each nibble is moved to the top of a byte, so that shifting back extends its sign.
        elements = np.stack([raw << 4, raw], axis=1).view(np.int8).ravel()[: type.size] >> 4
    elif type.dtype is DType.INT48:
        elements = np.pad(raw.reshape(-1, 6), ((0, 0), (2, 0))).view(np.int64) >> 16
    else:
        elements = raw.view(type.dtype.numpy)
    return elements.reshape(type.shape)
