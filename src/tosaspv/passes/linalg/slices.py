"""Slices, single elements and lists of elements as TOSA."""

from tosaspv import ops
from tosaspv.decompose.layout.moves import cropped, places, reshaped, taken
from tosaspv.ir import GraphError, Node, Value
from tosaspv.ops import wide
from tosaspv.ops.target import LEVELS
from tosaspv.ops.wide.tensor_ops import Span, known_index, slice_by, spans_of
from tosaspv.passes.matching import rebuilt
from tosaspv.passes.rules import BrokenGraph, Context, Replacement, rule


@rule(slice_by, wide.extract)
def extraction_as_tosa(node: Node, context: Context) -> Replacement:
    """Lower a slice or an extract to a SLICE, and a GATHER for each strided or run-time axis.

    Each axis is indexed independently of the others.
    """
    source = node.inputs[0]
    if not (source.type.is_static and node.output.type.is_static):
        context.explain("its size is known only at run time; give it with a shape cast")
        return None
    require_still_valid(node)
    spans = spans_taken(node)
    runs = [_run(span) for span in spans]
    shape = [run[1] if run else size for run, size in zip(runs, source.shape, strict=True)]
    value = cropped(source, [run[0] if run else 0 for run in runs], shape)
    for axis, (span, run) in enumerate(zip(spans, runs, strict=True)):
        if run is None:
            value = taken(value, shape, axis, _places(span))
            shape[axis] = value.shape[1]
    return reshaped(value, node.output.shape)


@rule(wide.from_elements)
def from_elements_as_tosa(node: Node) -> Replacement:
    """Lower `from_elements` to CONCATs, each with no more operands than level 8K allows.

    CONCAT keeps the order of its operands.
    """
    most = int(LEVELS["8K"].max_tensor_list_size)
    parts = [reshaped(element, (1,)) for element in node.inputs]
    while len(parts) > 1:
        parts = [ops.concat(parts[at : at + most], 0) for at in range(0, len(parts), most)]
    return reshaped(parts[0], node.output.shape)


def spans_taken(node: Node) -> list[Span]:
    """What a slice or an extract takes of each axis."""
    if node.op is slice_by:
        return spans_of(node.inputs[1:])
    one = ops.const(1)
    return [Span(index, one, one) for index in node.inputs[1:]]


def require_still_valid(node: Node) -> None:
    """An index or size that folding has made known is checked as if it were written out."""
    try:
        rebuilt(node)
    except GraphError as error:
        raise BrokenGraph(*error.faults) from None


def _run(span: Span) -> tuple[int, int] | None:
    """The start and size, if the elements lie next to each other at a known place."""
    offset, size, stride = map(known_index, span)
    if offset is None or size is None or (stride != 1 and size > 1):
        return None
    return offset, size


def _places(span: Span) -> Value:
    size = known_index(span.size)
    assert size is not None
    steps = ops.mul(places(0, [(size, 1)]), reshaped(span.stride, (1, 1)))
    return ops.add(reshaped(span.offset, (1, 1)), steps)


RULES = (extraction_as_tosa, from_elements_as_tosa)
