"""Poolings as TOSA, which has only a signed, undilated maximum over two axes."""

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, NanMode, Op, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.indexing_maps import Index, Map, loops_in
from tosaspv.passes.linalg.classifier import MINIMA
from tosaspv.passes.linalg.element_casts import resized
from tosaspv.passes.linalg.extensions import narrowest_float, narrowest_integer
from tosaspv.passes.linalg.loops import Loops, Slide, covered, slides_of, spatial, steps
from tosaspv.passes.linalg.window_products import Operand
from tosaspv.passes.matching import converted


def filter_of_ones(image: Operand, loops: Loops) -> Operand:
    """What makes a sum over windows a convolution: a depthwise one, where TOSA has that."""
    slides = slides_of(image.map, loops)
    channels = _batch_and_channels(image.map, loops, slides)[1] if 1 <= len(slides) <= 2 else []
    axes = [*loops.reduced, *channels]
    shape = [loops.extents[loop] for loop in axes]
    ones = ops.const(np.broadcast_to(1, shape), image.value.dtype)
    return Operand(ones, tuple(map(Index.of, axes)))


def plain_sum(image: Operand, loops: Loops) -> Value:
    return loops.as_result(ops.reduce_sum(_unfolded(image, loops), 1), loops.parallel)


def extreme(image: Operand, loops: Loops, combiner: Op) -> Value:
    """A maximum or minimum, found before the extension and in an order that TOSA has."""
    dtype = image.value.dtype
    is_minimum = combiner in (*MINIMA, wide.andi)
    if dtype.is_float:
        value = narrowest_float(image.value)
        value = converted(value, DType.FP32) if value.dtype.bits == 8 else value
        ignores = combiner in (wide.maxnumf, wide.minnumf)
        nan_mode = NanMode.IGNORE if ignores else NanMode.PROPAGATE
        value = ops.negate(value) if is_minimum else value
        value = _maximum(Operand(value, image.map), loops, nan_mode)
        return converted(ops.negate(value) if is_minimum else value, dtype)
    # Either extension keeps the unsigned order, and only that of the sign keeps the signed order.
    value, is_unsigned = narrowest_integer(image.value)
    flip = value.dtype.range[0] if is_unsigned or combiner in (wide.maxui, wide.minui) else 0
    flip = ~flip if is_minimum else flip
    value = _maximum(Operand(_flipped(value, flip), image.map), loops, NanMode.PROPAGATE)
    return resized(_flipped(value, flip), dtype, is_unsigned=is_unsigned)


def _flipped(value: Value, bits: int) -> Value:
    """Flipping the sign bit makes unsigned order signed, and flipping all bits reverses it."""
    return ops.bitwise_xor(value, bits) if bits else value


def _maximum(image: Operand, loops: Loops, nan_mode: NanMode) -> Value:
    slides = slides_of(image.map, loops)
    taps = [slide.tap for slide in slides]
    is_dense = all(slide.dilation == 1 for slide in slides)
    is_whole = loops.size(taps) == loops.size(loops.reduced)
    if not (1 <= len(slides) <= 2 and is_dense and is_whole) or image.value.dtype is DType.INT32:
        return loops.as_result(ops.reduce_max(_unfolded(image, loops), 1, nan_mode), loops.parallel)
    batch, channels = _batch_and_channels(image.map, loops, slides)
    value = covered(*image, loops, slides, batch, *spatial(slides, "span"), channels)
    kernel = [loops.size(axis) for axis in spatial(slides, "tap")]
    value = ops.max_pool2d(value, kernel, steps(slides, "stride"), nan_mode=nan_mode)
    return loops.as_result(value, batch, *spatial(slides, "position"), channels)


def _unfolded(image: Operand, loops: Loops) -> Value:
    """Each window as a row of a matrix."""
    return loops.read(*image, loops.parallel, loops.reduced)


def _batch_and_channels(
    image: Map, loops: Loops, slides: list[Slide]
) -> tuple[list[str], list[str]]:
    """The parallel loops that do not slide. As in NHWC and NCHW, the batch is the first axis."""
    positions = [slide.position for slide in slides]
    others = [loop for loop in loops.parallel if loop not in positions]
    channels = [loop for loop in others if loop in loops_in(image[1:])]
    return [loop for loop in others if loop not in channels], channels
