"""How TOSA's types and enumerations are spelled in SPIR-V, and the marks that tosaspv adds.

SPIR-V cannot say int4, rank 0 or an empty shape. A mark is a debug name that records the true type.
Drivers ignore it, and it follows its id through tools that renumber a module.
"""

import functools
from collections.abc import Mapping

from tosaspv.ir import DType, NanMode, ResizeMode, RoundingMode, TensorType
from tosaspv.ops.declaration import OPERATORS, Operator
from tosaspv.ops.parameters import Kind, Parameter
from tosaspv.spirv import FPEncoding, Op
from tosaspv.spirv.tables import TOSA_INSTRUCTIONS

INSTRUCTION_SET = "TOSA.001000.1"
MARK = "tosaspv:"

OPERATORS_BY_NUMBER = {number: OPERATORS[name] for name, (number, _) in TOSA_INSTRUCTIONS.items()}
ELEMENT_TYPES: Mapping[DType, tuple[int, ...]] = {
    DType.BOOL: (Op.TypeBool,),
    DType.INT8: (Op.TypeInt, 8),
    DType.INT16: (Op.TypeInt, 16),
    DType.INT32: (Op.TypeInt, 32),
    DType.INT48: (Op.TypeInt, 64),
    DType.FP8E4M3: (Op.TypeFloat, 8, FPEncoding.Float8E4M3EXT),
    DType.FP8E5M2: (Op.TypeFloat, 8, FPEncoding.Float8E5M2EXT),
    DType.FP16: (Op.TypeFloat, 16),
    DType.BF16: (Op.TypeFloat, 16, FPEncoding.BFloat16KHR),
    DType.FP32: (Op.TypeFloat, 32),
}
ENUMERATIONS: Mapping[Kind, Mapping[object, int]] = {
    Kind.ACC_TYPE: {DType.INT32: 1, DType.FP16: 2, DType.FP32: 3, DType.INT48: 4},
    Kind.NAN_MODE: {NanMode.PROPAGATE: 1, NanMode.IGNORE: 2},
    Kind.RESIZE_MODE: {ResizeMode.NEAREST_NEIGHBOR: 1, ResizeMode.BILINEAR: 2},
    Kind.ROUNDING_MODE: {
        RoundingMode.SINGLE_ROUND: 1,
        RoundingMode.INEXACT_ROUND: 2,
        RoundingMode.DOUBLE_ROUND: 3,
    },
}
_WIDENED = {DType.INT4: DType.INT8, DType.SHAPE: DType.INT32}


def encoded_type(type: TensorType) -> TensorType:
    """The type that a driver sees. A tensor there has at least one dimension and one element."""
    shape = (1,) if type.shape in ((), (0,)) else type.shape
    return TensorType(_WIDENED.get(type.dtype, type.dtype), shape)


def type_mark(type: TensorType) -> str | None:
    """The mark for a type that its encoding and its use do not give away."""
    if type.dtype is not DType.INT4 and type.shape not in ((), (0,)):
        return None
    return f"{MARK}{type.dtype.label}[{','.join(map(str, type.shape))}]"


def marked_type(encoded: TensorType, mark: str) -> TensorType:
    """The type that is written as `encoded` with this mark. A mark that does not fit is ignored."""
    candidates = (
        TensorType(DType.INT4, encoded.shape),
        TensorType(DType.INT4, ()),
        TensorType(encoded.dtype, ()),
        TensorType(DType.SHAPE, (0,)),
    )
    fitting = (type for type in candidates if encoded_type(type) == encoded)
    return next((type for type in fitting if type_mark(type) == mark), encoded)


def checksum_mark(checksum: int) -> str:
    """The mark that ties a graph constant to its data."""
    return f"{MARK}crc32={checksum:08x}"


@functools.cache
def encoded_parameters(operator: Operator) -> tuple[Parameter, ...]:
    """An operator's parameters in the order of its instruction's operands."""
    by_name = {parameter.name: parameter for parameter in operator.parameters}
    return tuple(by_name[name] for name in TOSA_INSTRUCTIONS[operator.name][1].split())
