"""Inlines `func.call`, as a graph has no calls."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from tosaspv.importers.mlir.functions import name_of, require_signature
from tosaspv.importers.mlir.parser import Parser
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.support.limits import MAX_INLINED_OPERATIONS, MAX_NESTING

CALL = "func.call"
_RETURNING = -1
"""In place of a depth, marks the call that passes a callee's results out."""

ByName: TypeAlias = Mapping[str, Sequence[Operation]]


def syntax(parser: Parser) -> Operation:
    """`@callee(%a, %b) : (type, type) -> type`"""
    callee = parser.symbol()
    operands = parser.bracketed("()", parser.operand)
    return Operation(operands, parser.dictionary() | {"callee": callee}, parser.signature(operands))


def uncalled(functions: Sequence[Operation]) -> list[Operation]:
    """The functions that none of these calls, and any named "main"."""
    operations = (each for function in functions for each in function.regions[0].operations)
    called = {_callee_name(each) for each in operations if each.name == CALL} - {"main"}
    return [function for function in functions if name_of(function) not in called]


def by_names(functions: Sequence[Operation]) -> ByName:
    found = defaultdict(list)
    for function in functions:
        found[name_of(function)].append(function)
    return found


def inlined_body(entry: Operation, by_name: ByName) -> list[Operation]:
    """The operations before `entry`'s return, with each callee's in place of its call.

    A call that remains only renames: its results are its operands. One such call passes a callee's
    arguments in, and another passes its results out.
    """
    *own, _ = entry.regions[0].operations
    body: list[Operation] = []
    pending = [(operation, 0) for operation in reversed(own)]
    while pending:
        operation, depth = pending.pop()
        if operation.name != CALL or depth == _RETURNING:
            body.append(operation)
            continue
        if depth == MAX_NESTING:
            raise operation.unsupported(f"calls are recursive, or more than {MAX_NESTING} deep")
        if len(body) + len(pending) > len(own) + MAX_INLINED_OPERATIONS:
            raise operation.unsupported(f"calls add more than {MAX_INLINED_OPERATIONS} operations")
        arguments, (*steps, last) = _callee_of(operation, by_name).regions[0]
        body.append(replace(operation, results=arguments))
        pending.append((replace(operation, operands=last.operands), _RETURNING))
        pending += [(step, depth + 1) for step in reversed(steps)]
    return body


def _callee_name(call: Operation) -> str:
    name = call.attributes.get("callee")
    if not isinstance(name, str):
        raise call.malformed("it has no callee")
    return name


def _callee_of(call: Operation, by_name: ByName) -> Operation:
    name = _callee_name(call)
    found = by_name.get(name, ())
    if len(found) != 1:
        raise call.unsupported(f"the file must define {name!r} once, not {len(found)} times")
    (callee,) = found
    signature = require_signature(callee)
    if signature != ([operand.type for operand in call.operands], call.result_types):
        raise call.malformed(f"its types must be those of {name!r}, at {callee.location}")
    return callee
