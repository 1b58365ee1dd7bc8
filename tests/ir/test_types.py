import ml_dtypes
import numpy as np
import pytest

from tosaspv.ir import UNKNOWN, DType, InputError, TensorType


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("i8", DType.INT8),
        (" FP32 ", DType.FP32),
        ("float16", DType.FP16),
        (">i2", DType.INT16),
        (np.int64, DType.INT48),
        (bool, DType.BOOL),
        (ml_dtypes.bfloat16, DType.BF16),
        (ml_dtypes.float8_e4m3fn, DType.FP8E4M3),
    ],
)
def test_a_type_has_several_spellings(spelling, dtype):
    assert DType.of(spelling) is dtype


@pytest.mark.parametrize("spelling", ["u8", np.uint8, np.float64, "", None, 3])
def test_other_types_are_refused_with_the_choices(spelling):
    with pytest.raises(InputError, match="bf16"):
        DType.of(spelling)


@pytest.mark.parametrize("dtype", [DType.INT8, DType.INT16, DType.INT32])
def test_ranges_are_numpys(dtype):
    assert dtype.range == (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)


def test_sizes_are_numpys():
    array = np.zeros((2, 3), np.int64)
    type = TensorType(DType.INT48, array.shape)
    assert (type.rank, type.size, type.nbytes) == (array.ndim, array.size, array.nbytes)


def test_an_unknown_dimension_is_a_question_mark():
    type = TensorType(DType.FP32, (UNKNOWN, 3))
    assert (str(type), type.is_static) == ("f32[?, 3]", False)
