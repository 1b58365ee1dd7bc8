"""Extraction moves towards the source of its elements, where they may be known."""

import numpy as np

from tosaspv.ir import Node, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.signed_casts import CASTS
from tosaspv.ops.wide.tensor_ops import Span, known_index, slice_by, spans_of
from tosaspv.passes.linalg.slices import require_still_valid, spans_taken
from tosaspv.passes.matching import made_by, rebuilt
from tosaspv.passes.rules import Replacement, rule


@rule(wide.extract, slice_by)
def element_cast_after_extraction(node: Node) -> Replacement:
    """Cast the elements that are extracted, not the tensor that they come from.

    An element cast converts each element by itself.
    """
    cast = made_by(node.inputs[0], *CASTS)
    return rebuilt(cast, rebuilt(node, *cast.inputs)) if cast else None


@rule(wide.extract)
def extract_of_from_elements(node: Node) -> Replacement:
    """Replace an extract from `from_elements`, at a known place, by the element put there.

    Elements are listed in row-major order.
    """
    source, *indices = node.inputs
    listed = made_by(source, wide.from_elements)
    place = [index for index in map(known_index, indices) if index is not None]
    if listed is None or len(place) < len(indices):
        return None
    require_still_valid(node)
    return listed.inputs[int(np.ravel_multi_index(place, source.shape)) if place else 0]


@rule(wide.extract, slice_by)
def merge_unsized_slices(node: Node) -> Replacement:
    """Take elements straight from the source of a slice whose size is not known.

    Element `i` of a slice is element `offset + i * stride` of its source, whatever its size.
    """
    inner = made_by(node.inputs[0], slice_by)
    if inner is None or inner.output.type.is_static:
        return None
    source, *bounds = inner.inputs
    spans, drop = spans_of(bounds), set(inner.attributes["drop"])
    kept = [axis for axis in range(source.rank) if axis not in drop]
    for axis, span in zip(kept, spans_taken(node), strict=True):
        spans[axis] = _within(spans[axis], span)
    drop |= {kept[axis] for axis in node.attributes.get("drop", range(len(kept)))}
    merged: Value = slice_by(source, [index for span in spans for index in span], sorted(drop))
    return merged


def _within(whole: Span, part: Span) -> Span:
    offset = wide.addi(whole.offset, wide.muli(part.offset, whole.stride))
    return Span(offset, part.size, wide.muli(part.stride, whole.stride))


RULES = (element_cast_after_extraction, extract_of_from_elements, merge_unsized_slices)
