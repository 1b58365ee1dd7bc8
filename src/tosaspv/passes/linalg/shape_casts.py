"""Shape casts move towards the slice whose size they know, and end there."""

from tosaspv import ops
from tosaspv.ir import UNKNOWN, Node
from tosaspv.ops import wide
from tosaspv.ops.wide.body_math import ARITHMETIC
from tosaspv.ops.wide.signed_casts import CASTS
from tosaspv.ops.wide.tensor_ops import slice_by, spans_of
from tosaspv.passes.linalg.slices import require_still_valid
from tosaspv.passes.matching import made_by, rebuilt
from tosaspv.passes.rules import Replacement, rule


@rule(slice_by, wide.shape_cast, *CASTS, *ARITHMETIC)
def infer_sizes(node: Node) -> Replacement:
    """Give a result the sizes that folding its operands has made known.

    The operation and its operands stay as they are.
    """
    if node.output.type.is_static:
        return None
    again = rebuilt(node)
    return again if again.shape != node.output.shape else None


@rule(wide.shape_cast)
def drop_idle_shape_cast(node: Node) -> Replacement:
    """Drop a shape cast that tells nothing new.

    A shape cast never changes an element.
    """
    (source,) = node.inputs
    return source if source.shape == node.output.shape else None


@rule(wide.shape_cast)
def merge_shape_casts(node: Node) -> Replacement:
    """Merge two shape casts into one that promises the sizes of both.

    Both promises are about the same tensor.
    """
    inner = made_by(node.inputs[0], wide.shape_cast)
    return rebuilt(node, *inner.inputs, shape=node.output.shape) if inner else None


@rule(wide.shape_cast)
def shape_cast_into_slice(node: Node) -> Replacement:
    """Give a slice the sizes that a shape cast promises, stepping over the axes that it drops.

    Were a run-time size different, the cast's result would be undefined.
    """
    piece = made_by(node.inputs[0], slice_by)
    if piece is None:
        return None
    require_still_valid(node)
    source, *bounds = piece.inputs
    spans = spans_of(bounds)
    kept = [axis for axis in range(source.rank) if axis not in piece.attributes["drop"]]
    for axis, size in zip(kept, node.output.shape, strict=True):
        if size != UNKNOWN:
            spans[axis] = spans[axis]._replace(size=ops.const(size))
    return rebuilt(piece, source, *(index for span in spans for index in span))


@rule(wide.shape_cast)
def shape_cast_before_elementwise(node: Node) -> Replacement:
    """Move a shape cast ahead of an element cast or of arithmetic.

    Their tensor operands have the shape of their result.
    """
    inner = made_by(node.inputs[0], *CASTS, *ARITHMETIC)
    if inner is None:
        return None
    shape = node.output.shape
    sized = {each: wide.shape_cast(each, shape) for each in inner.inputs if each.rank}
    return rebuilt(inner, *(sized.get(each, each) for each in inner.inputs))


RULES = (
    drop_idle_shape_cast,
    infer_sizes,
    merge_shape_casts,
    shape_cast_into_slice,
    shape_cast_before_elementwise,
)
