"""MLIR text to a graph."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from tosaspv.importers.building import GraphBuilder
from tosaspv.importers.custom import SHADER_DOMAIN
from tosaspv.importers.mlir import functions, inlining, tosa, variable_operations
from tosaspv.importers.mlir.function_scope import Build, Context, Uses
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation, Ssa
from tosaspv.importers.mlir.variable_operations import variables_of
from tosaspv.importers.tosa_variables import Variable
from tosaspv.ir import FormatError, Graph, Location, UnsupportedError
from tosaspv.ir.input_shapes import InputShapes, Unread
from tosaspv.ir.resizable import resizable_like

T = TypeVar("T")

_REMEDIES = {
    "func": "only direct calls, outside any region, are inlined",
    "tfl": "the TFLite converter could not turn it into TOSA",
}
_CUSTOM_NAMES = {"tosa.custom": "operator_name", "tfl.custom": "custom_code"}
"""The attribute that names each kind of custom operator."""


def read_mlir(text: memoryview, file: str, input_shapes: InputShapes | None = None) -> Graph:
    main, *others = mlir_entries(text, file)
    graph = main.read(input_shapes)
    if not others:
        return graph
    noted = graph.with_notes(f"of its {1 + len(others)} functions, {main.name!r} is taken")
    return resizable_like(graph, noted, lambda resized: resized)


def mlir_entries(text: memoryview, file: str) -> list[Unread]:
    """Each public function. The first is "main", or else the first that nothing calls."""
    members = list(functions.members_of(Parser(text, file, _syntax_of).top_level()))
    found = [each for each in members if each.name == "func.func"]
    graphs = _spirv_entries([each for each in members if each.name == "spirv.module"], file)
    if not found and not graphs:
        raise FormatError(f"{file}: there is no function or graph in this MLIR file")
    roots = inlining.uncalled(found) or found
    public = [each for each in roots if each.attributes.get("sym_visibility") != "private"] or roots
    callees = inlining.by_names(found)
    declared = [each for each in members if each.name == variable_operations.DECLARE]

    def read(function: Operation, input_shapes: InputShapes | None) -> Graph:
        functions.require_signature(function)
        body = inlining.inlined_body(function, callees)
        return _graph_of(function, body, variables_of(declared, body), input_shapes)

    entries = [Unread(functions.name_of(each), functools.partial(read, each)) for each in public]
    return sorted(entries + graphs, key=lambda entry: entry.name != "main")


def _spirv_entries(modules: Sequence[Operation], file: str) -> list[Unread]:
    """As for a `.spv`, the data of their graph constants is in a file beside this one."""
    if not modules:
        return []
    from tosaspv.importers.mlir.spirv_graphs import entries_of
    from tosaspv.serializer.reading import constants_beside

    constants = constants_beside(Path(file))
    return [entry for module in modules for entry in entries_of(module, constants)]


def _graph_of(
    function: Operation,
    body: Sequence[Operation],
    variables: Sequence[Variable],
    input_shapes: InputShapes | None,
) -> Graph:
    location = function.location
    arguments, (*_, last) = function.regions[0]
    _refuse_custom_operators(body)
    uses = _uses_in(body, last.operands)
    types = [uses.type_of(argument).declared(location) for argument in arguments]
    inputs = list(zip(functions.input_names(function), types, strict=True))
    context = Context(GraphBuilder(inputs, input_shapes, variables), uses)
    context.values.update(zip(arguments, context.builder.inputs, strict=True))
    for operation in body:
        values = _build_of(operation.name, operation.location)(operation, context)
        context.values.update(zip(operation.results, values, strict=True))

    names = functions.output_names(function, len(last.operands))
    types = [operand.type.declared(location) for operand in last.operands]
    outputs = list(zip(names, types, context.operands(last), strict=True))
    reread = functools.partial(_graph_of, function, body, variables)
    graph = context.builder.finish(functions.name_of(function), outputs, last.location, reread)
    if any(constant.data is None for constant in graph.constants):
        problem = "it uses the elements of a tensor.empty whose size is known only at run time"
        raise function.unsupported(f"{problem}; they are undefined")
    bound = graph.with_interface(functions.with_bindings(function, graph.interface))
    return resizable_like(graph, bound, lambda resized: resized)


def _refuse_custom_operators(body: Sequence[Operation]) -> None:
    """All at once, and by the names that the source model has for them."""
    found = [
        operation
        for operation in body
        if operation.name in _CUSTOM_NAMES
        and operation.attributes.get("domain_name") != SHADER_DOMAIN
    ]
    names = [str(each.attributes.get(_CUSTOM_NAMES[each.name], "")) for each in found]
    if found:
        listed = ", ".join(map(repr, dict.fromkeys(names)))
        problem = f"{found[0].location}: CUSTOM is not supported: TOSA.001000.1 has no instruction"
        raise UnsupportedError(f"{problem} for custom operators, and the model uses {listed}")


def _uses_in(body: Sequence[Operation], returned: Sequence[Ssa]) -> Uses:
    if all(operation.name.startswith("tosa.") for operation in body):
        return Uses()
    from tosaspv.importers.mlir.wide.uses import uses_in

    return uses_in(body, returned)


def _syntax_of(name: str, location: Location) -> Syntax:
    if name in functions.SYNTAX:
        return functions.SYNTAX[name]
    if name in variable_operations.SYNTAX:
        return variable_operations.SYNTAX[name]
    if name == inlining.CALL:
        return inlining.syntax
    if name.startswith("tosa."):
        tosa.supported_name(name, location)
        return tosa.syntax
    if name.startswith("spirv."):
        from tosaspv.importers.mlir import spirv_syntax

        return spirv_syntax.syntax_of(name, location)
    if "." not in name:
        raise FormatError(f"{location}: expected an MLIR operation, found {name[:40]!r}")
    from tosaspv.importers.mlir import wide

    return _supported(wide.SYNTAX, name, location)


def _build_of(name: str, location: Location) -> Build:
    if name in variable_operations.BUILDERS:
        return variable_operations.BUILDERS[name]
    if name.startswith("tosa."):
        return tosa.build
    if name == inlining.CALL:  # Inlining has left it only to rename.
        return lambda operation, context: context.operands(operation)
    from tosaspv.importers.mlir import wide

    return _supported(wide.BUILDERS, name, location)


def _supported(table: Mapping[str, T], name: str, location: Location) -> T:
    if name in table:
        return table[name]
    remedy = _REMEDIES.get(name.partition(".")[0], "lower it to TOSA first")
    raise UnsupportedError(f"{location}: the operation {name!r} is not supported; {remedy}")
