"""The parts of a VGF that are not flatbuffers."""

import struct

HEADER = struct.Struct("<4sH2x3B5x8Q48x")
"""The magic, Vulkan's patch version, the version, and each section's offset and size."""
MAGICS = (b"VGF1", b"\xc3\xd2\xe1\xf0")
ALIGNMENT = 8
"""Of each section, and of each constant."""

CONSTANTS_HEADER = struct.Struct("<8sQ")
CONSTANTS_MAGIC = b"CONST00\0"
CONSTANT_ENTRY = struct.Struct("<IiQQ")
"""The resource, the sparse dimension, the size, and the offset from the end of the entries."""
