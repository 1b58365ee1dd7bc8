"""How the TOSA schema numbers its enumerations and the fields of its tables."""

import enum
from collections.abc import Iterable

from tosaspv.ir import DType, NanMode, ResizeMode, RoundingMode
from tosaspv.ops.parameters import Kind, Parameter

_OPERATOR_NAMES = """
    UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D
    TRANSPOSE_CONV2D CLAMP ERF SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR
    BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR
    MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR LOG LOGICAL_NOT NEGATE
    RECIPROCAL RSQRT SIN SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY REDUCE_MAX
    REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER
    SCATTER RESIZE CAST RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP VARIABLE VARIABLE_WRITE
    VARIABLE_READ CONST_SHAPE MATMUL_T_BLOCK_SCALED CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED DIM
    CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE
    LOG2_FLOOR_SHAPE MAX_SHAPE MIN_SHAPE MOD_SHAPE DIV_CEIL_SHAPE DIV_FLOOR_SHAPE ASSERT_EQUAL_SHAPE
    CONV2D_BLOCK_SCALED MAX_POOL2D_ADAPTIVE AVG_POOL2D_ADAPTIVE RESHAPE_BLOCK_SCALED
    ROW_GATHER_BLOCK_SCALED ROW_GATHER MATMUL_T ARGMIN
"""
OPERATOR_NAMES = dict(enumerate(_OPERATOR_NAMES.split()))
"""The union of attribute tables is numbered in the same way."""

DTYPES = {
    1: DType.BOOL,
    2: DType.INT4,
    3: DType.INT8,
    4: DType.INT16,
    5: DType.INT32,
    6: DType.INT48,
    7: DType.FP32,
    8: DType.FP16,
    9: DType.BF16,
    10: DType.SHAPE,
    11: DType.FP8E4M3,
    12: DType.FP8E5M2,
    17: DType.INT64,
}
LATER_DTYPES = {13: "FP6E2M3", 14: "FP6E3M2", 15: "FP4E2M1", 16: "FP8UE8M0", 18: "MXINT8"}

CHOICES: dict[Kind, dict[int, object]] = {
    # Writers leave `nan_mode` unset on integer operators.
    Kind.NAN_MODE: {0: NanMode.PROPAGATE, 1: NanMode.PROPAGATE, 2: NanMode.IGNORE},
    Kind.ROUNDING_MODE: {
        1: RoundingMode.SINGLE_ROUND,
        2: RoundingMode.INEXACT_ROUND,
        3: RoundingMode.DOUBLE_ROUND,
    },
    Kind.RESIZE_MODE: {1: ResizeMode.NEAREST_NEIGHBOR, 2: ResizeMode.BILINEAR},
    Kind.ACC_TYPE: dict(DTYPES),
}


def attribute_fields(parameters: Iterable[Parameter]) -> list[Parameter]:
    """They follow the specification's order, except that `acc_type` comes last."""
    stored = (each for each in parameters if each.kind is not Kind.RESULT_TYPE)
    return sorted(stored, key=lambda parameter: parameter.kind is Kind.ACC_TYPE)


class GraphField(enum.IntEnum):
    VERSION = 0
    REGIONS = 1
    STAMP = 63
    """Our own, far beyond the schema's fields. Other readers never look at it."""


class VersionField(enum.IntEnum):
    MAJOR = 0
    MINOR = 1
    PATCH = 2
    IS_DRAFT = 3


class RegionField(enum.IntEnum):
    NAME = 0
    BLOCKS = 1


class BlockField(enum.IntEnum):
    NAME = 0
    OPERATORS = 1
    TENSORS = 2
    INPUTS = 3
    OUTPUTS = 4
    SHAPES = 5


class OperatorField(enum.IntEnum):
    OP = 0
    ATTRIBUTE_TYPE = 1
    ATTRIBUTE = 2
    INPUTS = 3
    OUTPUTS = 4


class TensorField(enum.IntEnum):
    NAME = 0
    SHAPE = 1
    TYPE = 2
    DATA = 3
    VARIABLE = 4
    IS_UNRANKED = 5
    VARIABLE_NAME = 6
    OFFSET = 7
    SIZE = 8
    SCALE_TYPE = 9


class ShapeField(enum.IntEnum):
    NAME = 0
    RANK = 1
    DATA = 2
