"""The syntax of what a graph module holds in MLIR's SPIR-V dialect."""

from collections.abc import Mapping
from typing import Any

from tosaspv.importers.mlir import functions
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.ir import Location, UnsupportedError
from tosaspv.serializer.dialect_spelling import OPERATIONS

MODULE, GRAPH, ENTRY_POINT = "spirv.module", "spirv.ARM.Graph", "spirv.ARM.GraphEntryPoint"
VARIABLE, OUTPUTS = "spirv.GlobalVariable", "spirv.ARM.GraphOutputs"
CONSTANT, REPLICATED = "spirv.Constant", "spirv.EXT.ConstantCompositeReplicate"
GRAPH_CONSTANT, EXTRACT = "spirv.ARM.GraphConstant", "spirv.CompositeExtract"


def _module(parser: Parser) -> Operation:
    """`@name Logical Vulkan requires #spirv.vce<...> attributes {...} {...}`"""
    if parser.token.startswith("@"):
        parser.symbol()
    parser.word()
    parser.word()
    if parser.accept("requires"):
        parser.attribute()
    attributes = parser.dictionary() if parser.accept("attributes") else {}
    return Operation(attributes=attributes, regions=[parser.region()])


def _variable(parser: Parser) -> Operation:
    """`@name bind(set, binding) : type`"""
    attributes: dict[str, Any] = {"sym_name": parser.symbol()}
    if parser.accept("bind"):
        parser.expect("(")
        attributes["descriptor_set"] = parser.integer()
        parser.expect(",")
        attributes["binding"] = parser.integer()
        parser.expect(")")
    parser.more_attributes(attributes, parser.dictionary())
    parser.expect(":")
    return Operation(attributes=attributes | {"type": parser.type()})


def _entry_point(parser: Parser) -> Operation:
    graph, *variables = parser.separated(parser.symbol)
    return Operation(attributes={"fn": graph, "interface": variables})


def _constant(parser: Parser) -> Operation:
    value, type = parser.typed_attribute()
    if type is None or parser.token == ":":
        parser.expect(":")
        type = parser.type()
    return Operation([], {"value": value}, [type])


def _replicated(parser: Parser) -> Operation:
    """`[1.5 : f32] : type`"""
    parser.expect("[")
    value = parser.attribute()
    parser.expect("]")
    parser.expect(":")
    return Operation([], {"value": value}, [parser.type()])


def _graph_constant(parser: Parser) -> Operation:
    """`id = 3 : type`, or earlier `{graph_constant_id = 3 : i32} : type`"""
    attributes = {}
    if parser.accept("id"):
        parser.expect("=")
        attributes["graph_constant_id"] = parser.integer()
    parser.more_attributes(attributes, parser.dictionary())
    parser.expect(":")
    return Operation([], attributes, [parser.type()])


def _extract(parser: Parser) -> Operation:
    """`%pair[0 : i32] : type`"""
    composite, start = parser.operand(), parser.start
    indices = parser.attribute()
    parser.operand_types([composite])
    if indices not in ([index] for index in range(len(composite.type.members))):
        raise parser.error("only a member of a struct can be extracted", start)
    return Operation([composite], {"indices": indices}, [composite.type.members[int(indices[0])]])


def _tosa(parser: Parser) -> Operation:
    """`axis = 1, nan_mode = <Ignore>, %a, %b : type, type -> type`"""
    operation = Operation()
    while parser.at_word():
        name = parser.advance()
        parser.expect("=")
        is_case = parser.accept("<")
        value = parser.word() if is_case else parser.attribute()
        if is_case:
            parser.expect(">")
        parser.more_attributes(operation.attributes, {name: value})
        parser.expect(",")
    operation.operands = parser.separated(parser.operand)
    parser.more_attributes(operation.attributes, parser.dictionary())
    parser.operand_types(operation.operands)
    parser.expect("->")
    operation.result_types = [parser.type()]
    return operation


_SYNTAX: Mapping[str, Syntax] = {
    MODULE: _module,
    VARIABLE: _variable,
    ENTRY_POINT: _entry_point,
    GRAPH: functions.SYNTAX["func.func"],
    OUTPUTS: functions.terminator,
    CONSTANT: _constant,
    REPLICATED: _replicated,
    GRAPH_CONSTANT: _graph_constant,
    EXTRACT: _extract,
    **dict.fromkeys(OPERATIONS.values(), _tosa),
}


def syntax_of(name: str, location: Location) -> Syntax:
    if name not in _SYNTAX:
        raise not_of_a_graph(name, location)
    return _SYNTAX[name]


def not_of_a_graph(name: str, location: Location) -> UnsupportedError:
    reason = "of the SPIR-V dialect, only graphs of TOSA.001000.1 are read"
    return UnsupportedError(f"{location}: the operation {name!r} is not supported here: {reason}")
