"""Limits on what is read or run. They are far above real use, and stop a hostile file early."""

MAX_RANK = 32
"""The highest rank of any TOSA level, and of a numpy 1 array."""

MAX_TENSOR_BYTES = 2**32
"""The largest tensor that is built, written or run. Checking a graph has no such limit."""

MAX_NESTING = 64
"""The deepest nesting of brackets, regions or composite constants in a file."""

MAX_INLINED_OPERATIONS = 2**18
"""The most operations that inlining an MLIR function's calls may add to it."""

MAX_SHARING = 64
"""How many times its own size a file may describe, by referring to the same content repeatedly."""

MAX_REWRITES_PER_NODE = 1000
"""Folding gives up after this many rewrites a node, on average: its rules must be going round."""

MAX_FOLD_PASSES = 16
"""Folding stops after this many passes over a graph. Networks settle in two or three."""

MAX_CONSTANT_GROWTH_BYTES = 2**26
"""Folding makes no more constants once they take this much more than twice their first size."""

MAX_CHECKED_ELEMENTS = 4096
"""The checker runs an operator whose operands are all constants, if no tensor is larger."""

MAX_EXPANDED_BYTES = 2**28
"""What a module, a VGF or a compressed constants file may always expand to in memory."""

MAX_DETECTIONS = 4096
"""The most rows in a detector's results. Each detection is some thirty operators."""

MAX_GATHERED_INDICES = 2**24
"""The most elements that a strided slice, or an unfolded window, takes along one axis."""
