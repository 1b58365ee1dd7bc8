"""MLIR text to a graph."""

import functools
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tosaspv.importers.building import GraphBuilder
from tosaspv.importers.custom import SHADER_DOMAIN
from tosaspv.importers.mlir import functions, inlining, tosa
from tosaspv.importers.mlir.function_scope import Build, Context, Uses
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation, Ssa
from tosaspv.ir import FormatError, Graph, Location, UnsupportedError
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.ir.resizable import resizable_like

T = TypeVar("T")

_REMEDIES = {
    "func": "only direct calls, outside any region, are inlined",
    "tfl": "the TFLite converter could not turn it into TOSA",
}
_CUSTOM_NAMES = {"tosa.custom": "operator_name", "tfl.custom": "custom_code"}
"""The attribute that names each kind of custom operator."""


def read_mlir(text: memoryview, file: str, input_shapes: InputShapes | None = None) -> Graph:
    """The graph of the function named "main", or else of the first public one not called."""
    found = list(functions.functions_in(Parser(text, file, _syntax_of).top_level()))
    if not found:
        raise FormatError(f"{file}: there is no function in this MLIR file")
    roots = inlining.uncalled(found) or found
    public = [each for each in roots if each.attributes.get("sym_visibility") != "private"] or roots
    entry = min(public, key=lambda function: functions.name_of(function) != "main")
    functions.require_signature(entry)
    notes = []
    if len(public) > 1:
        notes.append(f"of its {len(public)} functions, {functions.name_of(entry)!r} is taken")
    return _graph_of(entry, inlining.inlined_body(entry, found), notes, input_shapes)


def _graph_of(
    function: Operation,
    body: Sequence[Operation],
    notes: Sequence[str],
    input_shapes: InputShapes | None,
) -> Graph:
    location = function.location
    arguments, (*_, last) = function.regions[0]
    _refuse_custom_operators(body)
    uses = _uses_in(body, last.operands)
    types = [uses.type_of(argument).declared(location) for argument in arguments]
    inputs = list(zip(functions.input_names(function), types, strict=True))
    context = Context(GraphBuilder(inputs, input_shapes), uses)
    context.builder.notes += notes
    context.values.update(zip(arguments, context.builder.inputs, strict=True))
    for operation in body:
        values = _build_of(operation.name, operation.location)(operation, context)
        context.values.update(zip(operation.results, values, strict=True))

    names = functions.output_names(function, len(last.operands))
    types = [operand.type.declared(location) for operand in last.operands]
    outputs = list(zip(names, types, context.operands(last), strict=True))
    reread = functools.partial(_graph_of, function, body, notes)
    graph = context.builder.finish(functions.name_of(function), outputs, last.location, reread)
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
    if name == inlining.CALL:
        return inlining.syntax
    if name.startswith("tosa."):
        tosa.supported_name(name, location)
        return tosa.syntax
    if "." not in name:
        raise FormatError(f"{location}: expected an MLIR operation, found {name[:40]!r}")
    from tosaspv.importers.mlir import wide

    return _supported(wide.SYNTAX, name, location)


def _build_of(name: str, location: Location) -> Build:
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
