"""Element casts. Unlike TOSA's CAST, each says how it reads an integer's sign."""

import numpy as np

from tosaspv.ir import Array, DType, TensorType, Value
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import operator
from tosaspv.ops.numerics import to_float32_rounding_to_odd
from tosaspv.ops.parameters import ResultType, derived
from tosaspv.ops.traits import Trait
from tosaspv.ops.wide.signless import FLOATS, INTEGERS, signed, unsigned, wrapped

_OWN_BITS = derived(lambda input: input.dtype.bits)
"""An array does not tell i4 from i8, so a cast that reads it as unsigned records the width."""


@operator(None, name="arith.extsi", traits=[Trait.CONVERTS])
def extsi(input: Value, out_type: ResultType) -> TensorType:
    """Widen an integer, keeping its sign. A true bool becomes -1."""
    return _resized(input, out_type, INTEGERS, widens=True)


@operator(None, name="arith.extui", traits=[Trait.CONVERTS])
def extui(input: Value, out_type: ResultType, bits: int = _OWN_BITS) -> TensorType:
    """Widen an integer, filling with zeros."""
    return _resized(input, out_type, INTEGERS, widens=True)


@operator(None, name="arith.trunci", traits=[Trait.CONVERTS])
def trunci(input: Value, out_type: ResultType) -> TensorType:
    """Keep an integer's low bits. A bool is the lowest."""
    return _resized(input, out_type, INTEGERS, widens=False)


@operator(None, name="arith.extf", traits=[Trait.CONVERTS])
def extf(input: Value, out_type: ResultType) -> TensorType:
    """Widen a float, which is exact."""
    return _resized(input, out_type, FLOATS, widens=True)


@operator(None, name="arith.truncf", traits=[Trait.CONVERTS])
def truncf(input: Value, out_type: ResultType) -> TensorType:
    """Round a float to a narrower one, with ties to even."""
    return _resized(input, out_type, FLOATS, widens=False)


@operator(None, name="arith.sitofp", traits=[Trait.CONVERTS])
def sitofp(input: Value, out_type: ResultType) -> TensorType:
    """The float nearest to a signed integer."""
    return _converted(input, INTEGERS, out_type, FLOATS)


@operator(None, name="arith.uitofp", traits=[Trait.CONVERTS])
def uitofp(input: Value, out_type: ResultType, bits: int = _OWN_BITS) -> TensorType:
    """The float nearest to an unsigned integer."""
    return _converted(input, INTEGERS, out_type, FLOATS)


@operator(None, name="arith.fptosi", traits=[Trait.CONVERTS])
def fptosi(input: Value, out_type: ResultType) -> TensorType:
    """Round a float towards zero. The result is undefined if it does not fit as signed."""
    return _converted(input, FLOATS, out_type, INTEGERS)


@operator(None, name="arith.fptoui", traits=[Trait.CONVERTS])
def fptoui(input: Value, out_type: ResultType) -> TensorType:
    """Round a float towards zero. The result is undefined if it does not fit as unsigned."""
    return _converted(input, FLOATS, out_type, INTEGERS)


@operator(None, name="arith.index_cast", traits=[Trait.CONVERTS])
def index_cast(input: Value, out_type: ResultType = DType.INT32) -> TensorType:
    """Between an index, which is i32, and a signed integer of any width."""
    return _converted(input, INTEGERS, out_type, INTEGERS)


@operator(None, name="arith.index_castui", traits=[Trait.CONVERTS])
def index_castui(
    input: Value, out_type: ResultType = DType.INT32, bits: int = _OWN_BITS
) -> TensorType:
    """Between an index, which is i32, and an unsigned integer of any width."""
    return _converted(input, INTEGERS, out_type, INTEGERS)


@operator(None, name="arith.bitcast", traits=[Trait.CONVERTS])
def bitcast(input: Value, out_type: ResultType) -> TensorType:
    """The same bits as another type. TOSA cannot do this, so it folds only on a constant."""
    statement = "the two types must have equally many bits"
    require(input.dtype.bits == out_type.bits, "type", statement, input=input.type, to=out_type)
    return _converted(input, INTEGERS + FLOATS, out_type, INTEGERS + FLOATS)


CASTS = (
    *(extsi, extui, extf, trunci, truncf, sitofp, uitofp, fptosi, fptoui),
    *(index_cast, index_castui, bitcast),
)


def _converted(
    input: Value, sources: tuple[DType, ...], out_type: DType, targets: tuple[DType, ...]
) -> TensorType:
    for name, dtype, allowed in (("input", input.dtype, sources), ("result", out_type, targets)):
        if dtype not in allowed:
            listed = ", ".join(map(str, allowed))
            require(False, "type", f"the {name} must be one of {listed}", **{name: dtype})
    return TensorType(out_type, input.shape)


def _resized(input: Value, out_type: DType, kind: tuple[DType, ...], *, widens: bool) -> TensorType:
    result = _converted(input, kind, out_type, kind)
    narrow, wider = (input.dtype, out_type) if widens else (out_type, input.dtype)
    statement = f"the result must be {'wider' if widens else 'narrower'} than the input"
    require(narrow.bits < wider.bits, "type", statement, input=input.dtype, result=out_type)
    return result


@extsi.reference
@trunci.reference
@index_cast.reference
def _from_signed(input: Array, out_type: DType) -> Array:
    return wrapped(signed(input), out_type)


@extui.reference
@index_castui.reference
def _from_unsigned(input: Array, out_type: DType, bits: int) -> Array:
    return wrapped(unsigned(input, bits), out_type)


@extf.reference
@truncf.reference
def _from_float(input: Array) -> Array:
    return input.astype(np.float32)


@fptosi.reference
@fptoui.reference
def _towards_zero(input: Array, out_type: DType) -> Array:
    return wrapped(np.nan_to_num(input.astype(np.float64)).astype(np.int64), out_type)


def _nearest_float(integers: Array, out_type: DType) -> Array:
    return integers if out_type is DType.FP32 else to_float32_rounding_to_odd(integers)


sitofp.reference(lambda input, out_type: _nearest_float(signed(input), out_type))
uitofp.reference(lambda input, out_type, bits: _nearest_float(unsigned(input, bits), out_type))
bitcast.reference(lambda input, out_type: input.view(out_type.numpy))
