"""Sequences, which exporters write for lists of tensors. They exist only while compiling."""

from typing import Any

from tosaspv.importers.onnx.onnx_types import INT64
from tosaspv.importers.onnx.operators.argument_checks import axis_in
from tosaspv.importers.onnx.operators.control import require_unrollable, stacked, unstacked
from tosaspv.importers.onnx.operators.layout import concatenate, split
from tosaspv.importers.onnx.subgraphs import Subgraph
from tosaspv.importers.onnx.tensors import OnnxTensor, Tensors, Unknown
from tosaspv.importers.onnx.translators import Nature, translates
from tosaspv.ir import Array
from tosaspv.ops.conditions import require


@translates("SequenceEmpty", ignores=["dtype"])
def _empty() -> Tensors:
    return []


@translates("SequenceConstruct")
def _construct(*xs: OnnxTensor) -> Tensors:
    return list(xs)


@translates("SequenceLength")
def _length(sequence: Tensors) -> OnnxTensor:
    return OnnxTensor.of(len(sequence), INT64)


@translates("SequenceAt")
def _at(sequence: Tensors, position: int) -> OnnxTensor:
    return sequence[_within(sequence, position)]


@translates("SequenceInsert")
def _insert(sequence: Tensors, x: OnnxTensor, position: int | None = None) -> Tensors:
    require_unrollable(len(sequence) + 1)
    place = len(sequence) if position in (None, len(sequence)) else _within(sequence, position or 0)
    return [*sequence[:place], x, *sequence[place:]]


@translates("SequenceErase")
def _erase(sequence: Tensors, position: int = -1) -> Tensors:
    place = _within(sequence, position)
    return [*sequence[:place], *sequence[place + 1 :]]


def _within(sequence: Tensors, position: int) -> int:
    length = len(sequence)
    statement = "the position must be within the sequence"
    require(-length <= position < length, "index", statement, position=position, length=length)
    return position % length


@translates("SplitToSequence")
def _split(x: OnnxTensor, sizes: Array | None = None, *, axis: int, keepdims: bool) -> Tensors:
    if sizes is None and not keepdims:
        return unstacked(x, axis)
    if sizes is not None and sizes.ndim:
        require_unrollable(sizes.size)
        parts = tuple(sizes.tolist())
    else:
        length, each = x.shape[axis_in(x.rank, axis)], 1 if sizes is None else sizes.item()
        require(each > 0, "size", "the size of a part must be positive", size=each)
        require_unrollable(length // each)
        parts = tuple(min(each, length - start) for start in range(0, length, each))
    return list(split(x, parts, axis=axis, result_count=len(parts)))


@translates("SequenceMap", nature=Nature.RUNS_SUBGRAPHS)
def _map(sequence: Tensors, *others: object, body: Subgraph) -> tuple[Any, ...]:
    """Each of the others is a sequence too, or a tensor that every step is given."""
    columns = [each if isinstance(each, list) else [each] * len(sequence) for each in others]
    rows = [body.run(operands) for operands in zip(sequence, *columns, strict=True)]
    if any(isinstance(result, Unknown) for row in rows for result in row):
        return (Unknown(depends_on_data=True),) * body.output_count
    return tuple([row[place] for row in rows] for place in range(body.output_count))


@translates("ConcatFromSequence")
def _join(sequence: Tensors, *, axis: int, new_axis: bool) -> OnnxTensor | Unknown:
    require(sequence, "length", "the sequence must not be empty")
    return stacked(sequence, axis) if new_axis else concatenate(*sequence, axis=axis)
