"""The rules that turn `ops.wide` into TOSA.

`RULES` need to see wide operations next to each other, so `TRANSLATIONS` wait for them to settle.
"""

from tosaspv.passes.linalg import (
    element_casts,
    extraction,
    shape_casts,
    slices,
    window_reductions,
    wrapping,
)

RULES = (*shape_casts.RULES, *extraction.RULES, *window_reductions.RULES)
TRANSLATIONS = (*slices.RULES, *element_casts.RULES, *wrapping.RULES)
