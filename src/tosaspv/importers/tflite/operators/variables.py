"""Resource variables."""

from collections.abc import Sequence

from tosaspv import ops
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.tensors import TfliteTensor
from tosaspv.ir import UnsupportedError, Value


@translates("VAR_HANDLE")
def _var_handle(call: Call) -> Value:
    return ops.const(call.scope.variables.handle(*call.options(options.VarHandle)))


@translates("CALL_ONCE")
def _call_once(call: Call) -> Sequence[TfliteTensor]:
    """What it assigns is how the variables start."""
    variables, subgraph = call.scope.variables, call.options(options.CallOnce).init_subgraph_index
    if subgraph not in variables.initializers:
        variables.initializers.add(subgraph)
        outer, variables.assigned = variables.assigned, {}
        call.scope.run(subgraph, [])
        variables.initial |= variables.assigned
        variables.assigned = outer
    return []


@translates("READ_VARIABLE")
def _read_variable(call: Call) -> Sequence[TfliteTensor]:
    tensor = call.scope.variables.read(call.integer(0, "variable"), call.result)
    if tensor is None:
        raise UnsupportedError("it reads a variable to which nothing was assigned")
    return [tensor]


@translates("ASSIGN_VARIABLE")
def _assign_variable(call: Call) -> Sequence[TfliteTensor]:
    call.scope.variables.assigned[call.integer(0, "variable")] = call.tensor(1)
    return []
