"""The arithmetic of a window reduction's body. Unlike TOSA's, it wraps, and knows unsigned order.

It works on whole tensors too. The two operands have one shape, or one of them is a scalar.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tosaspv.ir import UNKNOWN, Array, DType, Ints, TensorType, Value
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import Operator, operator
from tosaspv.ops.wide.signless import FLOATS, INTEGERS, signed, unsigned, wrapped

_Function: TypeAlias = Callable[[Array, Array], Array]


def merged_shape(first: Ints, second: Ints) -> Ints:
    """The sizes that either knows of what must be one shape."""
    pairs = list(zip(first, second, strict=False))
    agree = len(first) == len(second) and all(a == b or UNKNOWN in (a, b) for a, b in pairs)
    require(agree, "operand-shape", "the shapes must agree", first=first, second=second)
    return tuple(b if a == UNKNOWN else a for a, b in pairs)


def _binary(name: str, summary: str, dtypes: tuple[DType, ...]) -> Operator:
    statement = f"the operands must have one {'float' if dtypes is FLOATS else 'integer'} type"

    def declaration(lhs: Value, rhs: Value) -> TensorType:
        fits = lhs.dtype is rhs.dtype and lhs.dtype in dtypes
        require(fits, "type", statement, lhs=lhs.type, rhs=rhs.type)
        shape = merged_shape(lhs.shape or rhs.shape, rhs.shape or lhs.shape)
        return TensorType(lhs.dtype, shape)

    declaration.__doc__ = summary
    return operator(None, name=f"arith.{name}", other_types=_alike)(declaration)


def _alike(lhs: object, rhs: object) -> dict[str, DType]:
    """A plain number takes the type of the other operand."""
    dtypes = [each.dtype for each in (lhs, rhs) if isinstance(each, Value)]
    return dict.fromkeys(("lhs", "rhs"), dtypes[0]) if dtypes else {}


def _on_integers(name: str, summary: str, function: _Function, *, sign: bool = True) -> Operator:
    declared = _binary(name, summary, INTEGERS)

    @declared.reference
    def reference(lhs: Array, rhs: Array, output: TensorType) -> Array:
        operands = [signed(x) if sign else unsigned(x, output.dtype.bits) for x in (lhs, rhs)]
        return wrapped(function(*operands), output.dtype)

    return declared


def _on_floats(name: str, summary: str, function: _Function) -> Operator:
    declared = _binary(name, summary, FLOATS)
    declared.reference(lambda lhs, rhs: function(lhs.astype(np.float32), rhs.astype(np.float32)))
    return declared


addi = _on_integers("addi", "The low bits of the sum.", np.add)
subi = _on_integers("subi", "The low bits of the difference.", np.subtract)
muli = _on_integers("muli", "The low bits of the product.", np.multiply)
andi = _on_integers("andi", "Bitwise and.", np.bitwise_and)
ori = _on_integers("ori", "Bitwise or.", np.bitwise_or)
xori = _on_integers("xori", "Bitwise exclusive or.", np.bitwise_xor)
maxsi = _on_integers("maxsi", "The greater, read as signed.", np.maximum)
minsi = _on_integers("minsi", "The lesser, read as signed.", np.minimum)
maxui = _on_integers("maxui", "The greater, read as unsigned.", np.maximum, sign=False)
minui = _on_integers("minui", "The lesser, read as unsigned.", np.minimum, sign=False)
addf = _on_floats("addf", "The sum.", np.add)
subf = _on_floats("subf", "The difference.", np.subtract)
mulf = _on_floats("mulf", "The product.", np.multiply)
maximumf = _on_floats("maximumf", "The greater, or NaN if either is NaN.", np.maximum)
minimumf = _on_floats("minimumf", "The lesser, or NaN if either is NaN.", np.minimum)
maxnumf = _on_floats("maxnumf", "The greater, or the other if one is NaN.", np.fmax)
minnumf = _on_floats("minnumf", "The lesser, or the other if one is NaN.", np.fmin)

INTEGER_ARITHMETIC = (addi, subi, muli, andi, ori, xori, maxsi, minsi, maxui, minui)
FLOAT_ARITHMETIC = (addf, subf, mulf, maximumf, minimumf, maxnumf, minnumf)
ARITHMETIC = INTEGER_ARITHMETIC + FLOAT_ARITHMETIC
