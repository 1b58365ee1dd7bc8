"""The parts of a VGF that are not flatbuffers."""

import struct

HEADER = struct.Struct("<4s4x3B5x8Q48x")
"""The magic, the version, and the offset and size of each of the four sections."""
MAGICS = (b"VGF1", b"\xc3\xd2\xe1\xf0")
CONSTANTS_EXTENT = struct.Struct("<QQ")
CONSTANTS_EXTENT_OFFSET = 64
"""Where the header gives the last section, which holds the constants."""

CONSTANTS_HEADER = struct.Struct("<8sQ")
CONSTANTS_MAGIC = b"CONST00\0"
CONSTANT_ENTRY = struct.Struct("<IiQQ")
"""The resource, the sparse dimension, the size, and the offset from the end of the entries."""
CONSTANT_ALIGNMENT = 8
