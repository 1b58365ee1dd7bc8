"""Control flow, which TOSA graphs lack: a branch is chosen, and a loop is unrolled."""

import functools
from collections.abc import Sequence
from typing import Any

from tosaspv.decompose.guards import either
from tosaspv.importers.onnx.operators.argument_checks import axis_in
from tosaspv.importers.onnx.operators.indexing import gather
from tosaspv.importers.onnx.operators.layout import concatenate, unsqueeze
from tosaspv.importers.onnx.subgraphs import Subgraph
from tosaspv.importers.onnx.tensors import DependsOnDataError, OnnxTensor, Unknown
from tosaspv.importers.onnx.translators import Nature, translates
from tosaspv.ir import GraphError, Ints, UnsupportedError
from tosaspv.ops.conditions import require, require_length

MOST_ITERATIONS = 4096

runs_subgraphs = functools.partial(translates, nature=Nature.RUNS_SUBGRAPHS)


@runs_subgraphs("If")
def _if(condition: OnnxTensor, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Any, ...]:
    """Where the condition depends on data, both branches are computed and one is selected."""
    statement = "the condition must be one element"
    require(condition.size == 1, "operand-shape", statement, condition=str(condition))
    if condition.data is not None:
        return tuple((then_branch if condition.data.item() else else_branch).run([]))

    def refusal(reason: str) -> DependsOnDataError:
        return DependsOnDataError(f"its condition depends on data, and {reason}", condition.stored)

    try:
        pairs = list(zip(then_branch.run([]), else_branch.run([]), strict=True))
    except GraphError as error:
        raise refusal(f"one branch does not fit these shapes ({error.faults[0].message})") from None
    for a, b in pairs:
        if not (isinstance(a, OnnxTensor) and isinstance(b, OnnxTensor)):
            raise refusal("its branches do not both give tensors of known shape")
        if (a.element, a.shape) != (b.element, b.shape):
            raise refusal(f"its branches give {a} and {b}")
    is_true = condition.reshaped(()).stored
    return tuple(
        OnnxTensor.stored_as(either(is_true, a.stored, b.stored), a.element) if a.size else a
        for a, b in pairs
    )


@runs_subgraphs("Loop")
def _loop(
    count: int | None = None, condition: bool | None = None, *initial: object, body: Subgraph
) -> tuple[Any, ...]:
    state = list(initial)
    statement = "its body must give a condition, and each value that it carries"
    require(body.output_count > len(state), "result-count", statement, outputs=body.output_count)
    if condition is None and count is not None:
        require_unrollable(count)
    rows: list[list[Any]] = []
    goes_on = condition is not False
    while goes_on and (count is None or len(rows) < count):
        require_unrollable(len(rows) + 1)
        verdict, *results = body.run([OnnxTensor.of(len(rows)), OnnxTensor.of(True), *state])
        state = results[: len(state)]
        rows.append(results[len(state) :])
        if condition is not None:
            if not isinstance(verdict, OnnxTensor) or verdict.data is None:
                raise DependsOnDataError.about("number of iterations", verdict)
            goes_on = bool(verdict.data.item())
    return (*state, *(stacked(column, 0) for column in zip(*rows, strict=True)))


@runs_subgraphs("Scan", since=9)
def _scan(
    *operands: OnnxTensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Any, ...]:
    carried = len(operands) - num_scan_inputs
    fits = 0 <= carried < len(operands) and carried <= body.output_count
    statement = "num_scan_inputs must fit the inputs and the body"
    require(fits, "operand-count", statement, num_scan_inputs=num_scan_inputs)
    state, scanned = list(operands[:carried]), operands[carried:]
    inputs = _ways(len(scanned), scan_input_axes, scan_input_directions)
    sequences = [
        unstacked(x, axis)[::step] for x, (axis, step) in zip(scanned, inputs, strict=True)
    ]
    rows = []
    for elements in zip(*sequences, strict=True):
        results = body.run([*state, *elements])
        state = results[:carried]
        rows.append(results[carried:])
    outputs = _ways(body.output_count - carried, scan_output_axes, scan_output_directions)
    columns = zip(zip(*rows, strict=True), outputs, strict=False)
    return (*state, *(stacked(column[::step], axis) for column, (axis, step) in columns))


def _ways(count: int, axes: Ints, directions: Ints) -> list[tuple[int, int]]:
    """The axis and the step of each of `count` scanned tensors."""
    axes, directions = axes or (0,) * count, directions or (0,) * count
    require_length(count, axes=axes, directions=directions)
    return [(axis, -1 if back else 1) for axis, back in zip(axes, directions, strict=True)]


def unstacked(x: OnnxTensor, axis: int) -> list[OnnxTensor]:
    length = x.shape[axis_in(x.rank, axis)]
    require_unrollable(length)
    return [gather(x, OnnxTensor.of(place), axis=axis) for place in range(length)]


def stacked(parts: Sequence[Any], axis: int) -> OnnxTensor | Unknown:
    if any(isinstance(part, Unknown) for part in parts):
        return Unknown(depends_on_data=True)
    require(
        all(isinstance(part, OnnxTensor) for part in parts), "type", "only tensors can be stacked"
    )
    return concatenate(*(unsqueeze(part, (axis,)) for part in parts), axis=axis)


def require_unrollable(iterations: int) -> None:
    if iterations > MOST_ITERATIONS:
        raise UnsupportedError(f"it would be unrolled more than {MOST_ITERATIONS:,} times")
