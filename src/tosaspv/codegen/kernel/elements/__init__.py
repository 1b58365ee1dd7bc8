"""How each operator gives one element of its result, from elements of its operands.

Fusion is the composition of these functions. Sums of products, windows, reductions and SCATTER have
kernels of their own instead.
"""

from tosaspv.codegen.kernel.elements import (
    cast_and_rescale,
    computed_reads,
    index_maps,
    one_to_one,
    unpacking,
)
from tosaspv.codegen.kernel.elements.element_functions import (
    INDEXED,
    OFFSETS,
    POINTWISE,
    READS_STORED,
    Source,
)

__all__ = [
    "INDEXED",
    "OFFSETS",
    "POINTWISE",
    "READS_STORED",
    "Source",
    "cast_and_rescale",
    "computed_reads",
    "index_maps",
    "one_to_one",
    "unpacking",
]
