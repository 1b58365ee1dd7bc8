"""Each rule, as a value before folding and the value after; and near misses that must stay."""

import math

import numpy as np
import pytest
from support.folding import assert_folds, assert_stays, graph_of, ramp, tensor

from tosaspv import FoldLog, fold, ops
from tosaspv.ops import cast, clamp, concat, conv2d, mul, pad, reshape, transpose
from tosaspv.ops.target import Target
from tosaspv.passes.folding import RULES

INF = math.inf
x, y, row = tensor("f32", 2, 3), tensor("f32", 2, 3, name="y"), tensor("f32", 1, 3, name="row")
i8, i16, i32, f16 = (tensor(dtype, 2, 3) for dtype in ("i8", "i16", "i32", "f16"))
flag = tensor("bool", 2, 3, name="flag")
image, bytes_, halves = (tensor(dtype, 1, 4, 5, 2) for dtype in ("f32", "i8", "f16"))
other_image = tensor("f32", 1, 4, 5, 2, name="y")
matrix, indices = tensor("f16", 1, 4, 4), tensor("i32", 1, 2, name="indices")
byte_matrix = tensor("i8", 1, 4, 4)
weights, byte_weights, half_weights = (ramp(dtype, 2, 3, 3, 2) for dtype in ("f32", "i8", "f16"))
heads, rows = tensor("f32", 2, 3, 4), tensor("f32", 1, 2, 8, name="rows")
scattered_in_front = ops.scatter(reshape(transpose(heads, [1, 0, 2]), [1, 3, 8]), [[2, 0]], rows)
BORDER = [0, 0, 1, 0, 0, 2, 0, 0]


def nchw(value):
    return transpose(value, [0, 3, 1, 2])


def nhwc(value):
    return transpose(value, [0, 2, 3, 1])


def channels(*numbers, dtype="f32"):
    return ops.const([[[numbers]]], dtype)


def scaled(*factors):
    return ops.const(weights.known * np.reshape(factors, (2, 1, 1, 1)), "f32")


def full(number, like):
    return ops.const(np.full(like.shape, number), like.dtype)


def rescale(value, shift, rounding="SINGLE_ROUND", **options):
    return ops.rescale(value, 2**30, shift, rounding_mode=rounding, **{"out_type": "i8"} | options)


def rescale16(value):
    return ops.rescale(value, ops.const([2**14], "i16"), 20, out_type="i8")


def swish(value):
    return mul(value, ops.maximum(value, 1))


FOLDS = {
    "fold_constants": [
        (ops.add(x, mul(ramp("f32", 1, 3), 2)), ops.add(x, [[2, 4, 6]])),
        (list(ops.rfft2d(ops.const([[[1.0, 3.0]]])))[:1], ops.const([[[4.0, -2.0]]])),
    ],
    "common_subexpression": [
        (mul(ops.add(x, 1), ops.add(x, 1)), mul(shared := ops.add(x, 1), shared)),
    ],
    "drop_copy": [
        (ops.identity(x), x),
        (reshape(x, [2, 3]), x),
        (ops.slice(x, [0, 0], [2, 3]), x),
        (pad(x, [0, 0, 0, 0]), x),
        (ops.tile(x, [1, 1]), x),
        (concat([x], 0), x),
    ],
    "drop_neutral_operand": [
        (ops.add(-0.0, x), x),
        (ops.sub(x, 0.0), x),
        (mul(1, x), x),
        (ops.maximum(x, -INF), x),
        (ops.add(i32, full(0, i32)), i32),
        (mul(i32, 8, 3), i32),
        (ops.intdiv(i32, 1), i32),
        (ops.arithmetic_right_shift(i8, 0, round=True), i8),
        (ops.bitwise_and(i8, -1), i8),
        (ops.logical_and(flag, True), flag),
    ],
    "absorb_operand": [
        (mul(i8, 0), full(0, i32)),
        (ops.intdiv(0, i32), full(0, i32)),
        (ops.bitwise_or(-1, i8), full(-1, i8)),
        (ops.logical_or(flag, True), full(True, flag)),
    ],
    "compare_with_itself": [
        (ops.equal(i32, i32), full(True, flag)),
        (ops.greater(i32, i32), full(False, flag)),
    ],
    "drop_decided_select": [(ops.select(False, x, y), y), (ops.select(flag, x, x), x)],
    "cancel_pair": [
        (ops.negate(ops.negate(x)), x),
        (ops.bitwise_not(ops.bitwise_not(i8)), i8),
        (ops.reverse(ops.reverse(x, 1), 1), x),
    ],
    "drop_repeat": [(ops.abs(ops.abs(x)), ops.abs(x))],
    "drop_open_clamp": [(clamp(x, -INF, INF), x), (clamp(i8, -128, 127, "IGNORE"), i8)],
    "drop_unit_axis": [
        (ops.reduce_max(row, 0, "IGNORE"), row),
        (ops.reverse(row, 0), row),
        (ops.argmax(row, 0), ops.const([0, 0, 0])),
    ],
    "drop_unit_pool": [
        (ops.max_pool2d(image, [1, 1]), image),
        (ops.avg_pool2d(bytes_, 3, 3, kernel=[1, 1]), bytes_),
    ],
    "drop_unit_resize": [(ops.resize(image, [2, 2, 1, 1]), image)],
    "drop_unit_rescale": [(rescale(i8, 30, input_zp=5, output_zp=5), i8)],
    "merge_clamps": [
        (clamp(clamp(x, 0, 6), -1, 3), clamp(x, 0, 3)),
        (clamp(clamp(i8, 0, 6), 10, 20), clamp(i8, 10, 10)),
        (clamp(clamp(x, 0, 6, "IGNORE"), -1, 3), clamp(x, 0, 3, "IGNORE")),
        (clamp(clamp(x, 0, 6), 1, 9, "IGNORE"), clamp(x, 1, 6, "IGNORE")),
    ],
    "select_of_not": [(ops.select(ops.logical_not(flag), x, y), ops.select(flag, y, x))],
    "tile_into_broadcast": [(ops.sub(ops.tile(row, [2, 1]), x), ops.sub(row, x))],
    "square_as_mul": [
        (ops.pow(clamp(x, -3, 3, "IGNORE"), 2), mul(b := clamp(x, -3, 3, "IGNORE"), b))
    ],
    "power_of_magnitude": [(ops.pow(b, 6), ops.pow(ops.abs(b), 6))],
    "power_as_muls": [(ops.pow(b, 3), mul(mul(b, b), b)), (ops.pow(b, 4), mul(s := mul(b, b), s))],
    "drop_idle_double_round": [(rescale(i32, 31, "DOUBLE_ROUND"), rescale(i32, 31))],
    "merge_reshapes": [(reshape(reshape(x, [6]), [3, 2]), reshape(x, [3, 2]))],
    "merge_offsets": [
        (ops.slice(ops.slice(x, [0, 1], [2, 2]), [1, 1], [1, 1]), ops.slice(x, [1, 2], [1, 1])),
        (pad(pad(x, [1, 0, 0, 2], 7), [1, 1, 0, 0], 7), pad(x, [2, 1, 0, 2], 7)),
    ],
    "merge_tiles": [(ops.tile(ops.tile(x, [2, 1]), [3, 2]), ops.tile(x, [6, 2]))],
    "merge_concats": [(concat([row, concat([x, y], 0)], 0), concat([row, x, y], 0))],
    "slice_of_concat": [
        (ops.slice(concat([x, y], 1), [0, 4], [2, 2]), ops.slice(y, [0, 1], [2, 2])),
        (ops.slice(concat([row, x, y], 0), [1, 0], [4, 3]), concat([x, y], 0)),
    ],
    "slice_of_pad": [
        (ops.slice(pad(x, [1, 1, 1, 1]), [1, 1], [2, 3]), x),
        (ops.slice(pad(x, [2, 2, 0, 0], 5), [1, 0], [3, 3]), pad(x, [1, 0, 0, 0], 5)),
        (ops.slice(pad(x, [2, 0, 0, 0], -0.0), [0, 0], [2, 3]), full(-0.0, x)),
    ],
    "scatter_between_transposes": [
        (
            transpose(reshape(scattered_in_front, [3, 2, 4]), [1, 0, 2]),
            ops.scatter(heads, [[2, 0], [2, 0]], transpose(reshape(rows, [2, 2, 4]), [1, 0, 2])),
        ),
    ],
    "merge_casts": [
        (cast(cast(f16, "f32"), "f16"), f16),
        (cast(cast(i8, "i16"), "i32"), cast(i8, "i32")),
        (cast(cast(i32, "i16"), "i8"), cast(i32, "i8")),
        (cast(cast(i8, "f16"), "f32"), cast(i8, "f32")),
    ],
    "cast_after_extraction": [
        (ops.slice(cast(i8, "i32"), [0, 1], [1, 2]), cast(ops.slice(i8, [0, 1], [1, 2]), "i32")),
        (ops.gather(cast(matrix, "f32"), indices), cast(ops.gather(matrix, indices), "f32")),
    ],
    "narrow_operands": [
        (
            ops.matmul(cast(matrix, "f32"), cast(transpose(matrix, [0, 2, 1]), "f32")),
            ops.matmul(matrix, transpose(matrix, [0, 2, 1]), out_type="f32"),
        ),
        (
            ops.matmul(cast(matrix, "f32"), ramp("f32", 1, 4, 2)),
            ops.matmul(matrix, ramp("f16", 1, 4, 2), out_type="f32"),
        ),
        (
            conv2d(
                cast(e5m2 := tensor("fp8e5m2", 1, 4, 5, 2), "f16"), half_weights, acc_type="f16"
            ),
            conv2d(e5m2, ramp("fp8e5m2", 2, 3, 3, 2)),
        ),
        (mul(cast(i8, "i32"), 100), mul(i8, 100)),
    ],
    "narrow_convolution": [
        (cast(conv2d(cast(halves, "f32"), weights), "f16"), conv2d(halves, half_weights)),
    ],
    "narrow_biased_convolution": [
        (cast(conv2d(cast(halves, "f32"), weights, 2), "f16"), conv2d(halves, half_weights, 2)),
    ],
    "narrow_accumulator": [
        (
            rescale16(conv2d(cast(bytes_, "i16"), byte_weights, 9)),
            rescale16(conv2d(bytes_, byte_weights, 9)),
        ),
        (
            rescale16(ops.matmul(wide := cast(byte_matrix, "i16"), wide)),
            rescale16(ops.matmul(byte_matrix, byte_matrix)),
        ),
    ],
    "pad_into_convolution": [
        (
            conv2d(nhwc(pad(planes := tensor("f32", 1, 2, 4, 5), [0] * 4 + [1, 0, 0, 2])), weights),
            conv2d(nhwc(planes), weights, pad=[1, 0, 0, 2]),
        ),
        (conv2d(pad(image, BORDER), weights), conv2d(image, weights, pad=[1, 0, 0, 2])),
        (
            ops.depthwise_conv2d(
                pad(bytes_, BORDER, -7), ramp("i8", 2, 2, 2, 1), 0, -7, pad=[1] * 4
            ),
            ops.depthwise_conv2d(bytes_, ramp("i8", 2, 2, 2, 1), 0, -7, pad=[2, 1, 1, 3]),
        ),
    ],
    "pad_into_max_pool": [
        (
            ops.max_pool2d(pad(image, BORDER, -INF), [3, 3]),
            ops.max_pool2d(image, [3, 3], pad=[1, 0, 0, 2]),
        ),
    ],
    "bias_into_convolution": [
        (
            ops.sub(conv2d(bytes_, byte_weights, 5), channels(1, 7, dtype="i32")),
            conv2d(bytes_, byte_weights, [4, -2]),
        ),
    ],
    "batch_norm_into_convolution": [
        (
            ops.add(mul(ops.sub(conv2d(image, weights), 1), channels(2, -4)), channels(3, 5)),
            conv2d(image, scaled(2, -4), [1, 9]),
        ),
        (
            mul(
                channels(1, 2, 3, 4),
                ops.depthwise_conv2d(image, full(1, ramp("f32", 1, 1, 2, 2)), 1),
            ),
            ops.depthwise_conv2d(image, ramp("f32", 1, 1, 2, 2), [1, 2, 3, 4]),
        ),
    ],
    "merge_transposes": [
        (nhwc(nchw(image)), image),
        (nchw(nchw(image)), transpose(image, [0, 2, 3, 1])),
    ],
    "transpose_as_reshape": [(transpose(row, [1, 0]), reshape(row, [3, 1]))],
    "sink_transposes": [
        (nhwc(ops.sub(nchw(image), nchw(other_image))), ops.sub(image, other_image)),
        (nhwc(ops.sub(nchw(image), ramp("f32", 1, 2, 1, 1))), ops.sub(image, channels(1, 2))),
        (nhwc(swish(nchw(image))), swish(image)),
        (nhwc(concat([nchw(image), nchw(other_image)], 1)), concat([image, other_image], 3)),
        (nhwc(pad(nchw(image), [0, 0, 0, 0, 1, 0, 0, 2])), pad(image, BORDER)),
        (nhwc(ops.reduce_max(nchw(image), 2)), ops.reduce_max(image, 1)),
    ],
    "sink_reshape": [
        (
            reshape(ops.sub(reshape(image, [20, 2]), [[1, 2]]), [40]),
            reshape(ops.sub(image, channels(1, 2)), [40]),
        ),
        (
            ops.sub(reshape(image, [20, 2]), reshape(ops.abs(image), [20, 2])),
            reshape(ops.sub(image, ops.abs(image)), [20, 2]),
        ),
    ],
}

convolved = conv2d(image, weights)
STAYS = {
    "-0.0 + 0.0 is 0.0": ops.add(x, 0.0),
    "-0.0 - -0.0 is 0.0": ops.sub(x, -0.0),
    "0 - x": ops.sub(0, i32),
    "NaN * 0": mul(x, 0),
    "a shifted product rounds": mul(i32, 1, 1),
    "a product that widens": mul(i8, 1),
    "a neutral operand that broadcasts": mul(row, full(1, x)),
    "a maximum that replaces NaN": ops.maximum(x, -INF, "IGNORE"),
    "NaN is not itself": ops.equal(x, x),
    "the chosen operand broadcasts": ops.select(True, row, x),
    "negation saturates": ops.negate(ops.negate(i8)),
    "reverses of two axes": ops.reverse(ops.reverse(x, 0), 1),
    "exp(log(x))": ops.exp(ops.log(x)),
    "1 / (1 / x)": ops.reciprocal(ops.reciprocal(x)),
    "a clamp that replaces NaN": clamp(x, -INF, INF, "IGNORE"),
    "a clamp that replaces infinity": clamp(f16, -65504, 65504),
    "NaN would get the wrong bound": clamp(clamp(x, 0, 6), -1, 5, "IGNORE"),
    "zeros of both signs": clamp(clamp(x, -0.0, 6), 0.0, 5),
    "a float sum of one": ops.reduce_sum(row, 0),
    "an average that moves the zero point": ops.avg_pool2d(bytes_, 1, 2, kernel=[1, 1]),
    "a bilinear resize": ops.resize(image, [1, 1, 1, 1], mode="BILINEAR"),
    "a rescale that moves the zero point": rescale(i8, 30, input_zp=5),
    "a rescale that saturates": rescale(rescale(i32, 30), 30, out_type="i32"),
    "a double round that counts": rescale(i32, 32, "DOUBLE_ROUND"),
    "a tile that gives the size": ops.add(ops.tile(row, [2, 1]), row),
    "a tile that is no broadcast": ops.add(ops.tile(x, [1, 2]), tensor("f32", 2, 6, name="y")),
    "a fractional power": ops.pow(x, 2.5),
    "pads of 0.0 and -0.0": pad(pad(x, [1, 0, 0, 0], 0.0), [1, 0, 0, 0], -0.0),
    "concats along two axes": concat([concat([x, y], 0), tensor("f32", 4, 1, name="z")], 1),
    "narrow then widen": cast(cast(i32, "i8"), "i32"),
    "a float that rounds": cast(cast(i32, "f32"), "i32"),
    "a float that saturates": cast(cast(i16, "f32"), "i8"),
    "no cast from f16 to bf16": cast(cast(f16, "f32"), "bf16"),
    "no gather of bool": ops.gather(cast(tensor("bool", 1, 4, 4), "i8"), indices),
    "a factor that f16 does not hold": ops.matmul(
        cast(matrix, "f32"), full(0.1, cast(matrix, "f32"))
    ),
    "no f16 convolution gives f32": conv2d(cast(halves, "f32"), weights),
    "a sum past 32 bits": rescale16(conv2d(cast(bytes_, "i16"), byte_weights, 2**31 - 9)),
    "padding that is not the zero point": conv2d(pad(bytes_, BORDER), byte_weights, 0, -128),
    "padding of channels": conv2d(pad(image, [0] * 7 + [1]), ramp("f32", 2, 1, 1, 3)),
    "padding times infinity": conv2d(pad(image, BORDER), full(INF, weights)),
    "padding that counts in an average": ops.avg_pool2d(pad(image, BORDER), kernel=[3, 3]),
    "padding that can be the maximum": ops.max_pool2d(pad(halves, BORDER, -65504), [3, 3]),
    "padding that beats NaN": ops.max_pool2d(pad(image, BORDER, -INF), [3, 3], nan_mode="IGNORE"),
    "padding as wide as the pool": ops.max_pool2d(pad(image, BORDER, -INF), [2, 2]),
    "a bias that overflows": ops.add(conv2d(bytes_, byte_weights, 2**31 - 1), 1),
    "a scale that makes -0.0": mul(convolved, channels(1, -1)),
    "an infinite scale": mul(convolved, INF),
    "a scale that overflows f16 weights": mul(conv2d(halves, half_weights), 30000),
    "a scale that flushes f16 weights": mul(conv2d(halves, half_weights), 2**-16),
    "padding of the batch": conv2d(pad(image, [1, 0, *BORDER[2:]]), weights),
    "padding of the batch before a pooling": ops.max_pool2d(
        pad(image, [0, 1, *BORDER[2:]], -INF), [3, 3]
    ),
    "a scale that varies by row": mul(convolved, ramp("f32", 1, 2, 1, 1)),
    "a constant minus a convolution": ops.sub(1, convolved),
    "a convolution with another user": [mul(convolved, 2), convolved],
    "a transpose with another user": [ops.abs(turned := nchw(image)), turned],
    "unlike transposes": ops.add(
        transpose(cube := tensor("f32", 2, 2, 2), [1, 0, 2]), transpose(cube, [2, 1, 0])
    ),
    "a scatter whose transposes do not undo each other": transpose(
        reshape(scattered_in_front, [3, 2, 4]), [1, 2, 0]
    ),
    "a rescale by channel": ops.rescale(nchw(bytes_), [2**30] * 5, [31] * 5, out_type="i8"),
    "a constant across reshaped axes": ops.add(reshape(x, [3, 2]), [[1, 2]]),
}


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [pytest.param(rule, *pair, id=rule) for rule, pairs in FOLDS.items() for pair in pairs],
)
def test_folds(rule, before, after):
    assert_folds(rule, before, after)


@pytest.mark.parametrize("why", STAYS)
def test_stays(why):
    assert_stays(STAYS[why], target=Target())


def test_every_rule_has_a_case():
    missing = {rule.name for rule in RULES} - FOLDS.keys()
    assert not missing, f"give these a case in FOLDS: {missing}"


@pytest.mark.parametrize("rule", [rule.name for rule in RULES if rule.changes_rounding])
def test_exact_switches_off(rule):
    for before, _ in FOLDS[rule]:
        log = FoldLog()
        fold(graph_of(before), exact=True, log=log)
        assert not log.fired[rule]
