"""The custom syntax of the `linalg` dialect."""

from collections.abc import Mapping

from tosaspv.importers.mlir.functions import terminator
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation, Region, Ssa, Type
from tosaspv.importers.mlir.wide.named import NAMED

_KEYWORDS = ("indexing_maps", "permutation", "dimensions")


def _attributes(parser: Parser, operation: Operation) -> None:
    """Any of `keyword = attribute` and `{...}`."""
    while parser.token == "{" or parser.token in _KEYWORDS:
        if parser.token == "{":
            operation.attributes |= parser.dictionary()
        else:
            _keyword(parser, operation)


def _keyword(parser: Parser, operation: Operation) -> None:
    name = parser.advance()
    parser.expect("=")
    operation.attributes[name] = parser.attribute()


def _operands(parser: Parser, operation: Operation) -> list[Type]:
    """`ins(...) outs(...)`. Returns the types of the `outs` that are tensors."""
    if parser.accept("ins"):
        operation.operands += _group(parser)
    parser.expect("outs")
    outputs = _group(parser)
    operation.operands += outputs
    return [output.type for output in outputs if output.type.is_tensor]


def _group(parser: Parser) -> list[Ssa]:
    parser.expect("(")
    operands = parser.operands()
    parser.operand_types(operands)
    parser.expect(")")
    return operands


def _named(parser: Parser) -> Operation:
    operation = Operation()
    _attributes(parser, operation)
    outputs = _operands(parser, operation)
    _attributes(parser, operation)
    operation.result_types = parser.result_types() if parser.accept("->") else outputs
    return operation


def _generic(parser: Parser) -> Operation:
    start, traits = parser.start, parser.attribute()  # A dictionary, or an alias of one.
    if not isinstance(traits, dict):
        raise parser.error("expected a dictionary with indexing_maps and iterator_types", start)
    operation = Operation(attributes=dict(traits))
    _operands(parser, operation)
    if parser.token == "attrs":
        _keyword(parser, operation)
    operation.regions = [parser.region()]
    operation.result_types = parser.result_types() if parser.accept("->") else []
    return operation


def _with_payload(parser: Parser) -> Operation:
    """`linalg.map` and `linalg.reduce`, whose body may be just a name: `{ arith.addf }`."""
    operation, payload = Operation(), None
    if parser.accept("{"):
        payload = Operation(location=parser.location(), name=parser.word())
        payload.attributes = parser.dictionary()
        parser.expect("}")
    operation.result_types = _operands(parser, operation)
    _attributes(parser, operation)
    if payload:
        operation.regions = [_spelled_out(payload, operation)]
    else:
        operation.regions = [parser.region(parser.bracketed("()", parser.argument))]
    return operation


def _spelled_out(payload: Operation, operation: Operation) -> Region:
    arguments = [Ssa(each.name, Type(each.type.element)) for each in operation.operands]
    accumulator = arguments[-1:]
    reduces = "dimensions" in operation.attributes
    payload.operands = (accumulator if reduces else []) + arguments[:-1]
    payload.result_types = [each.type for each in accumulator]
    payload.results = [Ssa("", type) for type in payload.result_types]
    last = Operation(payload.results, name="linalg.yield", location=payload.location)
    return Region(arguments, [payload, last])


SYNTAX: Mapping[str, Syntax] = {
    **dict.fromkeys(NAMED, _named),
    **dict.fromkeys(["linalg.fill", "linalg.copy", "linalg.transpose", "linalg.broadcast"], _named),
    **dict.fromkeys(["linalg.map", "linalg.reduce"], _with_payload),
    "linalg.generic": _generic,
    "linalg.yield": terminator,
}
