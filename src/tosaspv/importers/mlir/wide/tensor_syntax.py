"""The custom syntax of the `tensor` dialect."""

from collections.abc import Mapping

from tosaspv.importers.mlir.functions import terminator
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation, Type
from tosaspv.importers.mlir.wide import arith

DYNAMIC = -(2**63)
"""Stands in a list of numbers for the next operand."""
BOUNDS = ("static_offsets", "static_sizes", "static_strides")
PADDING = ("static_low", "static_high")


def _mixed_list(parser: Parser, operation: Operation, name: str) -> None:
    """`[3, %n]`, kept as the generic syntax has it."""

    def item() -> int:
        if not parser.at_operand():
            return parser.integer()
        operation.operands.append(parser.operand())
        return DYNAMIC

    operation.attributes[name] = parser.bracketed("[]", item)


def _ending_in_conversion(parser: Parser, operation: Operation, keyword: str = "to") -> Operation:
    operation.attributes |= parser.dictionary()
    operation.result_types = [arith.conversion_types(parser, operation, keyword)]
    return operation


def _ending_in_type(parser: Parser, operation: Operation) -> Operation:
    operation.attributes |= parser.dictionary()
    parser.expect(":")
    operation.result_types = [parser.type()]
    return operation


def _ending_in_source_type(parser: Parser, operation: Operation, element: str = "") -> Operation:
    """The result is a scalar: of `element`, or else one of the source's own."""
    operation.attributes |= parser.dictionary()
    parser.operand_types(operation.operands[:1])
    operation.result_types = [Type(element or operation.operands[0].type.element)]
    return operation


def _extract_syntax(parser: Parser) -> Operation:
    operands = [parser.operand(), *parser.bracketed("[]", parser.operand)]
    return _ending_in_source_type(parser, Operation(operands))


def _dim_syntax(parser: Parser) -> Operation:
    return _ending_in_source_type(parser, Operation(parser.separated(parser.operand)), "index")


def _slice_syntax(parser: Parser) -> Operation:
    operation = Operation([parser.operand()])
    for name in BOUNDS:
        _mixed_list(parser, operation, name)
    return _ending_in_conversion(parser, operation)


def _pad_syntax(parser: Parser) -> Operation:
    operation = Operation([parser.operand()])
    parser.accept("nofold")
    for name in PADDING:
        parser.expect(name.removeprefix("static_"))
        _mixed_list(parser, operation, name)
    operation.regions = [parser.region()]
    return _ending_in_conversion(parser, operation)


def _reshape_syntax(parser: Parser) -> Operation:
    operation = Operation([parser.operand()], {"reassociation": parser.attribute()})
    if parser.accept("output_shape"):
        _mixed_list(parser, operation, "static_output_shape")
    return _ending_in_conversion(parser, operation, "into")


SYNTAX: Mapping[str, Syntax] = {
    "tensor.cast": arith.cast_syntax,
    "tensor.collapse_shape": _reshape_syntax,
    "tensor.dim": _dim_syntax,
    "tensor.empty": lambda p: _ending_in_type(p, Operation(p.bracketed("()", p.operand))),
    "tensor.expand_shape": _reshape_syntax,
    "tensor.extract": _extract_syntax,
    "tensor.extract_slice": _slice_syntax,
    "tensor.from_elements": lambda p: _ending_in_type(p, Operation(p.operands())),
    "tensor.pad": _pad_syntax,
    "tensor.splat": lambda p: _ending_in_type(p, Operation(p.operands())),
    "tensor.yield": terminator,
}
