"""Operators that run other subgraphs, which are inlined."""

from collections.abc import Sequence

from tosaspv.decompose.guards import either
from tosaspv.decompose.layout import shapes
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.model import item
from tosaspv.importers.tflite.tensors import TfliteTensor
from tosaspv.ir import UnsupportedError, Value


@translates("STABLEHLO_COMPOSITE")
def _composite(call: Call) -> Sequence[TfliteTensor]:
    """By its decomposition."""
    subgraph = call.options(options.StableHLOComposite).decomposition_subgraph_index
    return call.scope.run(subgraph, list(map(call.tensor, call.positions)))


@translates("IF")
def _if(call: Call) -> Sequence[TfliteTensor]:
    """If the condition depends on the data, both branches run."""
    condition, branches = shapes.reshape(call.value(0), ()), call.options(options.If)
    operands = list(map(call.tensor, call.positions[1:]))
    if condition.known is not None:
        return call.scope.run(branches[0] if condition.known else branches[1], operands)
    variables = call.scope.variables
    before, outcomes, assignments = variables.assigned, [], []
    for branch in branches:
        variables.assigned = dict(before)
        outcomes.append(call.scope.run(branch, operands))
        assignments.append(variables.assigned)
    variables.assigned = before
    for variable, tensor in (assignments[0] | assignments[1]).items():
        chosen, other = (
            each.get(variable) or variables.read(variable, tensor.record) for each in assignments
        )
        if chosen is None or other is None:
            raise UnsupportedError("only one of its branches gives a variable its first value")
        before[variable] = chosen if chosen == other else _either(condition, chosen, other)
    return [_either(condition, *pair) for pair in zip(*outcomes, strict=True)]


def _either(condition: Value, chosen: TfliteTensor, other: TfliteTensor) -> TfliteTensor:
    if chosen.value.shape != other.value.shape or chosen.imaginary:
        found = f"{chosen.value.type} and {other.value.type}"
        raise UnsupportedError(f"its branches must give real tensors of one type, not {found}")
    return chosen._replace(value=either(condition, chosen.narrowed, other.narrowed))


@translates("WHILE")
def _while(call: Call) -> Sequence[TfliteTensor]:
    """It is unrolled, so the number of steps must not depend on the data."""
    condition, body = call.options(options.While)
    carried = list(map(call.tensor, call.positions))
    while True:
        goes_on = item(call.scope.run(condition, carried), 0, "result").value.known
        if goes_on is None:
            raise UnsupportedError(
                "the number of its steps must not depend on the data of an input"
            )
        if not goes_on.all():
            return carried
        call.scope.count_steps(1)
        carried = call.scope.run(body, carried)
