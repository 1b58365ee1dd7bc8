"""A method of an ExecuTorch program to one graph: its VGF delegates in turn."""

import numpy as np

from tosaspv import ops
from tosaspv.importers.executorch.program_tables import (
    DelegateCall,
    Method,
    ProgramTensor,
    damaged,
    method_named,
    read_methods,
)
from tosaspv.ir import (
    DType,
    Graph,
    Input,
    Interface,
    Ints,
    Location,
    Origin,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes
from tosaspv.ir.mapping import map_nodes
from tosaspv.ops.declaration import located_at
from tosaspv.serializer.vgf.container import read_container
from tosaspv.serializer.vgf.reading import Model

_UINT8 = 0
_DTYPES = {
    _UINT8: DType.INT8,
    1: DType.INT8,
    2: DType.INT16,
    3: DType.INT32,
    5: DType.FP16,
    6: DType.FP32,
    11: DType.BOOL,
    15: DType.BF16,
    23: DType.FP8E5M2,
    24: DType.FP8E4M3,
}
"""By PyTorch's numbers."""
_MOST_NAMES_SHOWN = 20


def read_program(
    data: memoryview, file: str, shapes: InputShapes | None, name: str | None = None
) -> Graph:
    """The method of this name, or else "forward", or else the first."""
    methods = read_methods(data, file)
    method = method_named(methods, name, file)
    graph = graph_of_method(method, file, shapes)
    if name is None and len(methods) > 1:
        return graph.with_notes(f"of its {len(methods)} methods, {method.name!r} is taken")
    return graph


def outside_delegates(method: Method) -> str:
    more = ", and more" if len(method.others) > _MOST_NAMES_SHOWN else ""
    return ", ".join(name[:200] for name in method.others[:_MOST_NAMES_SHOWN]) + more


def graph_of_method(method: Method, file: str, shapes: InputShapes | None) -> Graph:
    if method.others or not method.calls:
        found = f"also uses {outside_delegates(method)}" if method.others else "has none"
        raise UnsupportedError(
            f"{file}: only a program's VGF delegates can be loaded, and {method.name!r} {found}",
            remedy="`validate` checks the delegates, and `show --spirv` prints them",
        )
    with located_at(Location(file)):
        return _Splicer(method, file).graph(shapes)


class _Splicer:
    def __init__(self, method: Method, file: str) -> None:
        self._method, self._file = method, file
        self._values: dict[int, Value] = {}
        self._notes: dict[str, None] = {}

    def graph(self, shapes: InputShapes | None) -> Graph:
        method = self._method
        inputs, outputs = (
            [(f"{role}_{at}", self._declared(index)) for at, index in enumerate(indices)]
            for role, indices in (("input", method.inputs), ("output", method.outputs))
        )
        fixed = FixedInputs(inputs, shapes)
        given = [Input(TensorType(type.dtype, fixed.shapes[name]), name) for name, type in inputs]
        self._values.update(zip(method.inputs, given, strict=True))
        for call in method.calls:
            self._call(call)
        results = {
            name: self._value(at) for (name, _), at in zip(outputs, method.outputs, strict=True)
        }
        records = (tuple(type.interface(name) for name, type in side) for side in (inputs, outputs))
        return Graph(given, results, method.name, Origin(tuple(self._notes)), Interface(*records))

    def _tensor(self, index: int) -> ProgramTensor:
        tensor = self._method.values[index]
        if tensor is None or tensor.scalar_type not in _DTYPES:
            raise UnsupportedError(f"{self._file}: value {index} is not a tensor of a TOSA type")
        if tensor.is_bound:
            self._notes["its dynamic shapes are taken at their upper bounds"] = None
        return tensor

    def _declared(self, index: int) -> Declared:
        tensor = self._tensor(index)
        return Declared(_DTYPES[tensor.scalar_type], tensor.shape, tensor.scalar_type == _UINT8)

    def _value(self, index: int) -> Value:
        if index not in self._values:
            problem = f"value {index} is a constant or a buffer that lies outside the delegates"
            raise UnsupportedError(f"{self._file}: {problem}")
        return self._values[index]

    def _call(self, call: DelegateCall) -> None:
        """A delegate sees each tensor's elements as they lie in memory, in a shape of its own."""
        ports, written = _ports(call)
        if len(call.arguments) != len(ports) + written:
            raise damaged(
                call.name, f"it takes {len(ports) + written} tensors, and is given others"
            )
        read, results = call.arguments[: len(ports)], call.arguments[len(ports) :]
        stored = [_transposed(self._value(index), self._tensor(index).order) for index in read]
        shapes = {at: stored[at].shape for at, type in enumerate(ports) if not type.is_static}
        part = Model(call.name, call.vgf).graph(shapes)
        self._notes |= dict.fromkeys(part.origin.notes)
        pairs = zip(part.inputs, stored, strict=True)
        mapped = map_nodes(part.nodes, replaced={own: _as(x, own.type, call) for own, x in pairs})
        for index, value in zip(results, part.outputs.values(), strict=True):
            _, shape, order, _ = self._tensor(index)
            type = TensorType(self._declared(index).dtype, tuple(shape[axis] for axis in order))
            inverse = tuple(np.argsort(order).tolist())
            self._values[index] = _transposed(_as(mapped.get(value, value), type, call), inverse)


def _ports(call: DelegateCall) -> tuple[list[Declared], int]:
    """The types of its inputs, and how many outputs it has."""
    container = read_container(call.vgf, call.name)
    return [slot.resource.type for _, slot in container.inputs], len(container.outputs)


def _transposed(value: Value, order: Ints) -> Value:
    return value if list(order) == sorted(order) else ops.transpose(value, order)


def _as(value: Value, type: TensorType, call: DelegateCall) -> Value:
    if value.dtype is not type.dtype or value.type.size != type.size:
        raise damaged(call.name, f"{value.type} stands where {type} should")
    return value if value.shape == type.shape else ops.reshape(value, type.shape)
