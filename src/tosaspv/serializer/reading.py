"""A SPIR-V graph module to graphs, which are unchecked."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tosaspv.ir import Array, FileError, Graph, Value
from tosaspv.ir.input_shapes import FixedInputs, InputShapes, Unread
from tosaspv.ops.reference import constant_data
from tosaspv.serializer.assembling import ModuleTensor, Parts, Reread, assemble, inputs_for
from tosaspv.serializer.bodies import Body, Port
from tosaspv.serializer.constants_file import constants_path, read_constants
from tosaspv.serializer.parsing import ParsedModule
from tosaspv.serializer.specialization import Specialization, require_declared
from tosaspv.serializer.writing import Module
from tosaspv.spirv import little_endian
from tosaspv.support.allowance import Allowance
from tosaspv.support.file_contents import contents_of

IN_MEMORY = Path("<bytes>")
"""What messages call a model that has no file."""


class ModuleBytes(bytes):
    """A SPIR-V module in memory. Its large `constants` are not in it, and go by GraphConstantID."""

    constants: Mapping[int, Array]


def deserialize(
    code: bytes | memoryview,
    constants: Mapping[int, Array] | None = None,
    file: str = "module",
    input_shapes: InputShapes | None = None,
) -> list[Graph]:
    """A graph for each entry point. Without `constants`, the graph constants have no data."""
    return [entry.read(input_shapes) for entry in _entry_points(code, constants, file)]


def open_spv(
    path: Path, code: bytes | memoryview, specialize: Specialization | None = None
) -> list[Unread]:
    """The module at `path`, with the data in the constants file if there is one."""
    return _entry_points(code, constants_of(path, code), str(path), specialize)


def read_module(path: Path) -> Module:
    """The module at `path` as it is, with its constants, to be handed to a driver."""
    code = little_endian(contents_of(path))
    parsed = ParsedModule(code, constants_beside(path) or {}, str(path), Allowance(len(code)))
    constants = parsed.graph_constants.items()
    return Module(
        code, {number: np.ascontiguousarray(constant_data(each)) for number, each in constants}
    )


def constants_of(path: Path, code: bytes | memoryview) -> Mapping[int, Array] | None:
    """Those that came with a module in memory, or else those beside its file."""
    owner = memoryview(code).obj
    return owner.constants if isinstance(owner, ModuleBytes) else constants_beside(path)


def constants_beside(path: Path) -> dict[int, Array] | None:
    beside = constants_path(path)
    is_there = os.path.isfile(beside)  # noqa: PTH113 (Path.is_file raises on an overlong name)
    return read_constants(beside) if is_there else None


def _entry_points(
    code: bytes | memoryview,
    constants: Mapping[int, Array] | None,
    file: str,
    specialize: Specialization | None = None,
) -> list[Unread]:
    def parse() -> ParsedModule:
        return ParsedModule(code, constants, file, Allowance(len(code)), specialize)

    def graph_at(module: ParsedModule, position: int, shapes: InputShapes | None) -> Graph:
        entry = module.entry_points[position]
        body = Body(module, entry)
        return graph_of(body, shapes, lambda others: graph_at(parse(), position, others))

    module = parse()
    require_declared(specialize, module.spec_ids, file)
    return [
        Unread(entry.name, functools.partial(graph_at, module, position))
        for position, entry in enumerate(module.entry_points)
    ]


def require_data(graph: Graph, path: Path) -> None:
    if absent := sum(constant.data is None for constant in graph.constants):
        place = f"is in {constants_path(path).name}, which is not beside it"
        if path == IN_MEMORY:
            place = "is not in a module; load its file, or a VGF"
        raise FileError(f"{path}: the data of {absent} of its constants {place}")


def graph_of(body: Body, shapes: InputShapes | None, reread: Reread | None = None) -> Graph:
    fixed = FixedInputs([(port.name, port.type) for port in body.inputs], shapes)
    inputs = inputs_for(fixed)
    outputs = body.run(inputs)
    parts = Parts(
        body.name,
        _tensors(body.inputs, inputs),
        _tensors(body.outputs, outputs),
        body.nodes,
        body.origin,
    )
    return assemble(parts, fixed, reread)


def _tensors(ports: Sequence[Port], values: Sequence[Value]) -> list[ModuleTensor]:
    return [ModuleTensor(port.record, value) for port, value in zip(ports, values, strict=True)]
