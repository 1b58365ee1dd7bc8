"""A TOSA operation's attributes. Each one is read, or refused, or noted as a mere label."""

import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np

from tosaspv.importers.building import GraphBuilder
from tosaspv.importers.mlir.syntax import DTYPES, Operation, Type
from tosaspv.ir import NanMode, UnsupportedError
from tosaspv.ops.parameters import ENUMS, Kind, Parameter

_OPTIONAL = {
    "nan_mode": NanMode.PROPAGATE,
    **dict.fromkeys(["local_bound", "input_unsigned", "output_unsigned", "allow_broadcast"], False),
}
_WANTED = {
    Kind.INT: "an integer",
    Kind.INTS: "an array of integers",
    Kind.BOOL: "true or false",
    Kind.ACC_TYPE: "an element type",
    Kind.SCALAR: "a number of the input's type",
    **{kind: " or ".join(enumeration) for kind, enumeration in ENUMS.items()},
}
_CASES = {
    case.replace("_", "") for enumeration in ENUMS.values() for case in enumeration.__members__
}
_BEFORE_1_0 = {
    *("quantization_info", "input_zp", "weight_zp", "output_zp", "input1_zp", "a_zp", "b_zp"),
    *("double_round", "multiplier", "shift", "min_int", "max_int", "min_fp", "max_fp"),
    *("new_shape", "multiples", "start", "size", "scale", "offset", "border", "out_shape"),
}
"""Most of these became operands."""
_TOOLS_OWN = ("_", "graph_partition_", "constant_2_4_sparse_")
"""How tools begin the names of their own notes. The last two are from Arm's converter."""


def before_1_0(operation: Operation, evidence: str) -> UnsupportedError:
    return operation.unsupported(
        f"this is TOSA from before 1.0, as {evidence}; export the model for TOSA 1.0"
    )


def note_labels(operation: Operation, read: Collection[str], builder: GraphBuilder) -> None:
    """Of the attributes beyond those `read`, only free text cannot change a result.

    A name with a dot is another dialect's.
    """
    for name, value in operation.attributes.items():
        if name in read or "." in name or name.startswith(_TOOLS_OWN):
            continue
        if name in _BEFORE_1_0:
            raise before_1_0(operation, f"it has the attribute {name}")
        if isinstance(value, str) and value.upper().replace("_", "") not in _CASES:
            builder.note(f"the attribute {name!r} is not TOSA's, and is taken for a label")
        elif name not in _OPTIONAL or value != _OPTIONAL[name]:
            raise operation.malformed(f"it has no attribute {name!r} in TOSA 1.0")


def attribute_of(parameter: Parameter, operation: Operation) -> Any:
    name, kind, _ = parameter
    written = operation.attributes.get(name, _OPTIONAL.get(name))
    if written is None:
        raise operation.malformed(f"the attribute {name}, which TOSA 1.0 requires, is missing")
    match kind, written:
        case Kind.BOOL, bool():
            return written
        case _, bool():
            pass
        case Kind.INT, int():
            return written
        case Kind.INTS, list() if all(type(item) is int for item in written):
            return tuple(written)
        case Kind.ACC_TYPE, Type(element, (), False) if element in DTYPES:
            return DTYPES[element]
        case Kind.SCALAR, int() | float():
            if (scalar := _scalar(written, operation)) is not None:
                return scalar
        case _, str() if kind in ENUMS and written in ENUMS[kind].__members__:
            return ENUMS[kind](written)
    raise operation.malformed(f"{name} must be {_WANTED[kind]}, not {reprlib.repr(written)}")


def _scalar(number: float, operation: Operation) -> float | None:
    """A bound on the first operand, or None if it is the wrong kind of number."""
    element = operation.operands[0].type.element if operation.operands else ""
    if element == "f64" and isinstance(number, float):
        with np.errstate(all="ignore"):
            return float(np.float32(number))
    is_float = element in DTYPES and DTYPES[element].is_float
    return number if is_float == isinstance(number, float) else None
