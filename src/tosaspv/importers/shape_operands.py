"""Shape operands of dynamic models, worked out once the input shapes are known.

TOSA 1.0 takes only constant shapes. Converters of dynamic models leave -1 in them, or compute them
with the shape operators of TOSA 1.1.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tosaspv.ir import UNKNOWN, Constant, DType, Ints, TensorType, Value
from tosaspv.ops.conditions import Violation, require, require_axis
from tosaspv.ops.parameters import REQUIRED, Kind, Parameter
from tosaspv.support.integers import ceil_div
from tosaspv.support.limits import MAX_RANK

_BINARY: Mapping[str, Callable[..., int]] = {
    "ADD_SHAPE": operator.add,
    "SUB_SHAPE": operator.sub,
    "MUL_SHAPE": operator.mul,
    "MAX_SHAPE": max,
    "MIN_SHAPE": min,
    "MOD_SHAPE": operator.mod,
    "DIV_FLOOR_SHAPE": operator.floordiv,
    "DIV_CEIL_SHAPE": ceil_div,
}
_UNARY: Mapping[str, Callable[..., int]] = {
    "EXP2_SHAPE": lambda exponent: 1 << min(exponent, 63),
    "LOG2_FLOOR_SHAPE": lambda size: math.floor(math.log2(size)),
    "LOG2_CEIL_SHAPE": lambda size: math.ceil(math.log2(size)),
}
SHAPE_OPERATORS: Mapping[str, Sequence[Parameter]] = {
    **dict.fromkeys([*_BINARY, *_UNARY, "CONCAT_SHAPE", "SLICE_SHAPE"], ()),
    "DIM": (Parameter("axis", Kind.INT, REQUIRED),),
    "ASSERT_EQUAL_SHAPE": (Parameter("allow_broadcast", Kind.BOOL, False),),
}
"""The attributes of each."""
LONGEST_SHAPE = 2 * MAX_RANK
"""PAD's `padding` is the longest shape operand."""


def evaluate_shapes(
    name: str, operands: Sequence[Value], attributes: Mapping[str, Any]
) -> list[Value]:
    """The results of one of `SHAPE_OPERATORS`."""
    if name == "DIM":
        _require_operands(1, operands)
        require_axis(attributes["axis"], operands[0])
        return [_constant([operands[0].shape[attributes["axis"]]])]
    shapes = [_values(operand) for operand in operands]
    if name == "CONCAT_SHAPE":
        return [_constant([size for shape in shapes for size in shape])]
    if name == "SLICE_SHAPE":
        _require_operands(3, operands)
        return [_constant(_slice(*shapes))]
    if name == "ASSERT_EQUAL_SHAPE":
        _require_operands(2, operands)
        _assert_equal(shapes[0], shapes[1], attributes["allow_broadcast"])
        return []
    _require_operands(1 if name in _UNARY else 2, operands)
    function = _UNARY.get(name) or _BINARY[name]
    try:
        return [_constant([function(*sizes) for sizes in zip(*shapes, strict=True)])]
    except (ValueError, ZeroDivisionError):
        found = " and ".join(str(list(shape)) for shape in shapes)
        raise Violation("shape", f"the result is not defined for {found}") from None


def without_placeholders(name: str, operands: Sequence[Value]) -> Sequence[Value]:
    """Operands with -1 worked out: "what is left" in RESHAPE, and "to the end" in SLICE."""
    if name not in ("RESHAPE", "SLICE") or not operands or not operands[0].type.is_static:
        return operands
    input, last = operands[0], operands[-1]
    sizes = _values(last) if last.dtype is DType.SHAPE else ()
    if name == "RESHAPE" and sizes.count(UNKNOWN) == 1:
        others = -math.prod(sizes)
        statement = "the other sizes must divide the input's number of elements"
        divides = others > 0 and input.type.size % others == 0
        require(divides, "size", statement, input=input.type, shape=sizes)
        rests = (input.type.size // others,) * len(sizes)
    elif name == "SLICE" and UNKNOWN in sizes and len(operands) == 3:
        rests = tuple(map(operator.sub, input.shape, _values(operands[1])))
    else:
        return operands
    if len(rests) != len(sizes):
        return operands
    fixed = [rest if size == UNKNOWN else size for size, rest in zip(sizes, rests, strict=True)]
    return [*operands[:-1], _constant(fixed)]


def _constant(sizes: Sequence[int]) -> Constant:
    require(len(sizes) <= LONGEST_SHAPE, "shape", f"a shape has at most {LONGEST_SHAPE} values")
    fits = all(abs(size) < 2**63 for size in sizes)
    require(fits, "overflow", "a shape's values must fit 64 bits", shape=tuple(sizes))
    return Constant(TensorType(DType.SHAPE, (len(sizes),)), np.array(sizes, np.int64))


def _values(operand: Value) -> Ints:
    data = operand.known
    is_shape = operand.dtype.is_integer or operand.dtype is DType.SHAPE
    if data is None or not is_shape or data.size > LONGEST_SHAPE:
        raise Violation("constant", f"a shape must be a short constant; found {operand.type}")
    return tuple(data.ravel().tolist())


def _require_operands(count: int, operands: Sequence[Value]) -> None:
    statement = f"there must be {count} operands"
    require(len(operands) == count, "operand-count", statement, operands=len(operands))


def _slice(shape: Ints, start: Ints, size: Ints) -> Ints:
    inside = len(start) == len(size) == 1 and 0 <= start[0] < start[0] + size[0] <= len(shape)
    require(inside, "shape", "the slice must lie in the shape", shape=shape, start=start, size=size)
    return shape[start[0] : start[0] + size[0]]


def _assert_equal(left: Ints, right: Ints, allow_broadcast: bool) -> None:
    pairs = zip(left, right, strict=False)
    agree = all(pair[0] == pair[1] or (allow_broadcast and 1 in pair) for pair in pairs)
    statement = "the shapes must be equal"
    require(agree and len(left) == len(right), "shape", statement, input1=left, input2=right)
