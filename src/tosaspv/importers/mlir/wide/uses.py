"""What a value's later uses tell about it: its sizes, and which of its bits matter."""

from collections.abc import Iterator, Sequence

from tosaspv import ops
from tosaspv.importers.building import refusing
from tosaspv.importers.mlir.function_scope import Uses
from tosaspv.importers.mlir.syntax import Operation, Ssa
from tosaspv.ir import Ints
from tosaspv.ops.declaration import having
from tosaspv.ops.traits import Trait
from tosaspv.ops.wide.body_math import merged_shape

_UNARY = [op for op in having(Trait.ELEMENTWISE) if not op.has(Trait.BROADCASTS)]
_KEEP_THE_SHAPE = frozenset(
    ["tensor.cast", *(f"tosa.{op.name.lower()}" for op in (*_UNARY, ops.identity, ops.reverse))]
)
_INDEX_CASTS = ("arith.index_cast", "arith.index_castui")
_KEEP_LOW_BITS_APART = frozenset(
    [f"arith.{name}" for name in ("addi", "subi", "muli", "andi", "ori", "xori")]
    + [f"tensor.{name}" for name in ("cast", "extract", "extract_slice", "from_elements")]
)
"""The low bits of their results depend only on the low bits of their operands."""


def uses_in(body: Sequence[Operation], returned: Sequence[Ssa]) -> Uses:
    wrapping = _used_only_by(("arith.trunci", *_INDEX_CASTS), body, returned)
    return Uses(_promised_shapes(body), wrapping, _used_only_by(_INDEX_CASTS, body, returned))


def _promised_shapes(body: Sequence[Operation]) -> dict[Ssa, Ints]:
    """The shapes that shape casts promise, carried back through what keeps the shape."""
    shapes: dict[Ssa, Ints] = {}
    for step in reversed(body):
        if step.name not in _KEEP_THE_SHAPE or not step.operands or len(step.results) != 1:
            continue
        source, (result,) = step.operands[0], step.results
        promised = shapes.get(result, result.type.shape if step.name == "tensor.cast" else None)
        if promised is not None:
            own = shapes.get(source, source.type.shape)
            with refusing(step.name, step.location):
                shapes[source] = promised if own is None else merged_shape(own, promised)
    return shapes


def _used_only_by(
    casts: Sequence[str], body: Sequence[Operation], returned: Sequence[Ssa]
) -> set[Ssa]:
    """The i64 results whose high 32 bits reach nothing but these casts, which drop them."""
    whole = set(returned)
    for step in reversed(body):
        truncates = step.name in casts and all(t.element != "i48" for t in step.result_types)
        passes_on = step.name in _KEEP_LOW_BITS_APART and whole.isdisjoint(step.results)
        if not (truncates or passes_on):
            whole.update(_used_by(step))
    results = (result for step in body for result in step.results)
    return {result for result in results if result.type.element == "i64"} - whole


def _used_by(operation: Operation) -> Iterator[Ssa]:
    yield from operation.operands
    for region in operation.regions:
        for step in region.operations:
            yield from step.operands
