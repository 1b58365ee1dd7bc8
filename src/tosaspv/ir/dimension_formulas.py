"""Dimensions that exporters name by a formula of others, such as `past + length`."""

import ast
import contextlib
import operator
from collections.abc import Callable, Iterable, Mapping

_LONGEST = 200
_OPERATIONS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


def computed_sizes(symbols: Iterable[str], sizes: Mapping[str, int]) -> dict[str, int]:
    """The size of each symbol that is a formula of those in `sizes`."""
    found = {}
    for symbol in symbols:
        with contextlib.suppress(SyntaxError, ValueError, KeyError, ZeroDivisionError):
            if len(symbol) <= _LONGEST:
                found[symbol] = _value(ast.parse(symbol, mode="eval").body, sizes)
    return {symbol: size for symbol, size in found.items() if 0 < size < 2**31}


def _value(formula: ast.expr, sizes: Mapping[str, int]) -> int:
    match formula:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return sizes[name]
        case ast.BinOp(left, operation, right):
            return _OPERATIONS[type(operation)](_value(left, sizes), _value(right, sizes))
    raise ValueError("this is only a name")
