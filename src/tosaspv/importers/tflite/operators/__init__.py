"""The translations of TFLite's operators, by family. Importing a family declares them."""

from tosaspv.importers.tflite.operators import (
    control,
    conversions,
    detectors,
    from_shapes,
    images,
    indexing,
    layout,
    multiple_operands,
    products,
    recurrent,
    reductions,
    single_operand,
    variables,
)

FAMILIES = (
    products,
    images,
    multiple_operands,
    single_operand,
    reductions,
    conversions,
    layout,
    indexing,
    from_shapes,
    recurrent,
    control,
    variables,
    detectors,
)
"""In the manual's order."""
