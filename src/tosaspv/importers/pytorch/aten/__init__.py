"""The translators of PyTorch's operators. Importing this registers them."""

from tosaspv.importers.pytorch.aten import (
    aggregates,
    complex_numbers,
    dense_layers,
    image_layers,
    per_element,
    pt2e,
    rearrangements,
    selections,
    sequence_layers,
)

__all__ = [
    "aggregates",
    "complex_numbers",
    "dense_layers",
    "image_layers",
    "per_element",
    "pt2e",
    "rearrangements",
    "selections",
    "sequence_layers",
]
