"""The rule that each kind of invalid case must be refused for."""

_ERRORS_BY_RULE = {
    "axis": "AxisLargerRank AxisSmallerZero",
    "bias": "ConvBiasShapeMismatch",
    "border": "BorderLargerEqualMax BorderSmallerMin",
    "bounds": "MaxSmallerMin StartSizeOutsideBounds",
    "broadcast": "BroadcastShapesMismatch",
    "dilation": "DilationSmallerOne",
    "exact-division": """ConvOutputShapeNonInteger PoolingOutputShapeNonInteger
        ResizeOutputShapeNonInteger""",
    "image-size": "MaxDimExceeded",
    "kernel": "KernelSmallerOne",
    "length": "InputSizeStartLengthMismatch",
    "level": "WrongRank",
    "offset": "OffsetLargerEqualMax OffsetSmallerMin",
    "operand-count": "ConcatNoInputList WrongInputList",
    "operand-shape": "ConcatInputDimMismatch FFTInputShapeMismatch InputRank1WrongRank",
    "output-shape": """ArgmaxOutputRankMismatch ArgmaxOutputShapeMismatch BatchMismatch
        ChannelMismatch ConcatShapeSumMismatch ConvOutputShapeMismatch DimensionMismatch
        FFTOutputShapeMismatch PadOutputShapeMismatch PoolingOutputShapeMismatch RankMismatch
        ResizeOutputShapeMismatch ShapeOfAxisNotOne SizeOutputShapeMismatch
        TensorSizeInputOutputMismatch TileMultiplesOutputShapeMismatch
        TransposePermsOutputShapeMismatch""",
    "pad": "PadSmallerZero",
    "pad-within-kernel": "PadLargerEqualKernel",
    "permutation": "IndexOutsideBounds IndexUsedTwice",
    "power-of-two": "KernelNotPowerOfTwo",
    "rank": "ConcatInputRankMismatch RankMismatch RescalePerChannelRank0 WrongRank",
    "result-count": "WrongOutputList",
    "rounding": "ScaleNotTrue",
    "scale": "ScaleSmallerEqualZero",
    "scale-denominator": "ScaleDLargerMax",
    "scale-numerator": "ScaleNLargerMax",
    "scale32": "ScaleTrue",
    "size": "SizeSmallerEqualZero",
    "start": "StartSmallerZero",
    "stride": "StrideSmallerOne",
    "type": "WrongType",
    "unsigned": """RescaleI32InputOutputUnsigned RescaleI32InputUnsigned
        RescaleI32OutputInputUnsigned RescaleI32OutputUnsigned RescaleI48InputOutputUnsigned
        RescaleI48InputUnsigned RescaleInputUnsignedOutputUnsigned""",
    "zero-point": """InputZeroPointNotZero OutputZeroPointNotZero U16InputZeroPointNotValid
        U16OutputZeroPointNotValid WeightZeroPointNotZero""",
}


def rules_for(error: str) -> list[str]:
    """The rules that the generator's `ERRORIF` name stands for. None are known for a new name."""
    return [rule for rule, errors in _ERRORS_BY_RULE.items() if error in errors.split()]
