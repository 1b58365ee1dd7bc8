"""Resource variables."""

from collections.abc import Sequence

from tosaspv import ops
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.tensors import TfliteTensor
from tosaspv.ir import UnsupportedError, Value


@translates("VAR_HANDLE")
def _var_handle(call: Call) -> Value:
    return ops.const(call.scope.state.handle(*call.options(options.VarHandle)))


@translates("CALL_ONCE")
def _call_once(call: Call) -> Sequence[TfliteTensor]:
    return call.scope.run(call.options(options.CallOnce).init_subgraph_index, [])


@translates("READ_VARIABLE")
def _read_variable(call: Call) -> Sequence[TfliteTensor]:
    state, variable = call.scope.state, call.integer(0, "variable")
    if variable not in state.variables:
        raise UnsupportedError("it reads a variable to which nothing was assigned")
    state.was_read(variable, call.result.name)
    return [state.variables[variable]]


@translates("ASSIGN_VARIABLE")
def _assign_variable(call: Call) -> Sequence[TfliteTensor]:
    state, variable = call.scope.state, call.integer(0, "variable")
    state.variables[variable] = call.tensor(1)
    state.was_written(variable, call.record(1).name)
    return []
