"""Each integer rule and legalization that does arithmetic, proved for all inputs with z3.

A proof is of the graph that `fold` really gives: wherever the original is defined, so is it, and
the two are equal.
"""

import numpy as np
import pytest
import z3
from support.folding import graph_of, tensor
from support.proofs import ANY_MULTIPLIER, Terms, counterexample, terms_of

from tosaspv import FoldLog, Target, fold, ops
from tosaspv.ir import Constant, DType, GraphError
from tosaspv.ir.mapping import map_graph
from tosaspv.ops import tosa_1_1, wide
from tosaspv.ops.reference import evaluate
from tosaspv.ops.wide.body_math import INTEGER_ARITHMETIC
from tosaspv.passes import linalg as wide_rules
from tosaspv.passes.fold import cheaper_forms
from tosaspv.passes.folding import RULES
from tosaspv.passes.legalize import int_extensions
from tosaspv.passes.legalize.legalizer import LEGALIZATIONS, Legalizer
from tosaspv.passes.matching import unchecked

ONE_MULTIPLIER = 2**30 + 2**15 + 1
"""With a real multiplier, a counterexample is a real one too."""
PLAIN = Target.named("plain-int")
LEAST, MOST = DType.INT32.range
flag, i8, i16, i32 = (tensor(dtype, 1) for dtype in ("bool", "i8", "i16", "i32"))
pixels, short_pixels = tensor("i8", 1, 1, 2, 1), tensor("i16", 1, 1, 3, 1)
weights = ops.const([[[[-128], [127]]]], "i8")
halves, singles = tensor("f16", 1), tensor("f32", 1)
row, index = tensor("i8", 1, 1, 5, 1), tensor("i32", name="index")
three_taps = ops.const(np.reshape([-128, 1, 64], (1, 1, 3, 1)), "i8")
ZERO_POINTS = np.int8([3]), np.int8([-1])
ENTRIES = np.random.default_rng(0).integers(-16384, 16384, 65).repeat(8)[:513]
ENTRIES[[0, 1, 2, 510, 511, 512]] = -32768, -1, 32766, 32767, -1, -32768  # The steepest slopes.


class LowLevel(Target):
    """Kernels and strides of 2 at most, so that a node above the level is small."""

    def limit(self, field):
        return 2 if field in ("max_kernel", "max_stride") else super().limit(field)


def other(value):
    return tensor(value.dtype, *value.shape, name="y")


def double_round(x, shifts, out_type="i32", multiplier=ANY_MULTIPLIER, **options):
    multipliers = [multiplier] * len(shifts)
    return ops.rescale(
        x, multipliers, shifts, rounding_mode="DOUBLE_ROUND", out_type=out_type, **options
    )


def rowless(op, *operands, result=None, **attributes):
    return unchecked(op, operands, attributes, result or operands[0].type)


def rescale16(x):
    return ops.rescale(x, ops.const([16385], "i16"), 22, output_zp=3, out_type="i8")


def products(image, extend, filter, zero_point=0):
    """A convolution along one axis, in i32 that wraps, from any initial value."""
    image = extend(image, "i32") if extend else image
    image = wide.subi(image, ops.const(zero_point)) if zero_point else image
    start = tensor("i32", image.shape[0] - len(filter) + 1, name="start")
    return wide.window_reduction(
        "x+i, i -> x",
        [image, ops.const(filter)],
        start,
        lambda a, b, total: wide.addi(total, wide.muli(a, b)),
    )


def pooled(combine, extend):
    operands = [extend(tensor("i8", 3), "i32"), ops.const([0, 0])]
    start = tensor("i32", 2, name="start")
    return wide.window_reduction("x+i, i -> x", operands, start, lambda a, _, b: combine(b, a))


FOLDED = {
    "drop_neutral_operand": [
        *(ops.mul(i32, 2**shift, shift) for shift in (0, 1, 17, 30)),
        *(op(i32, 0) for op in (ops.add, ops.sub, ops.bitwise_or, ops.bitwise_xor)),
        *(op(i8, 0) for op in (ops.logical_left_shift, ops.logical_right_shift)),
        ops.arithmetic_right_shift(i16, 0, round=True),
        *(ops.intdiv(i32, 1), ops.bitwise_and(i8, -1)),
        *(ops.maximum(i32, LEAST), ops.minimum(i32, MOST)),
    ],
    "absorb_operand": [
        *(ops.mul(i32, 0, shift) for shift in (0, 1, 63)),
        *(ops.intdiv(0, i32), ops.bitwise_and(i16, 0), ops.bitwise_or(i8, -1)),
    ],
    "compare_with_itself": [op(i32, i32) for op in (ops.equal, ops.greater, ops.greater_equal)],
    "cancel_pair": [op(op(i32)) for op in (ops.negate, ops.bitwise_not)],
    "drop_repeat": [ops.abs(ops.abs(i32))],
    "drop_open_clamp": [ops.clamp(i8), ops.clamp(i16)],
    "drop_unit_axis": [ops.reduce_sum(i32, 0)],
    "drop_unit_pool": [ops.avg_pool2d(pixels, zp, zp, kernel=(1, 1)) for zp in (-128, 0, 127)],
    "drop_unit_rescale": [
        *(ops.rescale(i8, 2**30, 30, zp, zp, out_type="i8") for zp in (-128, 5)),
        *(ops.rescale(x, ops.const([4], "i16"), 2, out_type=x.dtype) for x in (i16, i32)),
    ],
    "merge_clamps": [
        ops.clamp(ops.clamp(i8, -9, 20), *bounds)
        for bounds in [(-50, -30), (-50, 0), (-3, 4), (-50, 50), (4, 50), (30, 50)]
    ],
    "drop_idle_double_round": [double_round(i32, [shift]) for shift in (2, 30, 31)],
    "merge_casts": [
        ops.cast(ops.cast(x, middle), last)
        for x, middle, last in [
            *((i8, "i16", last) for last in ("bool", "i8", "i32")),
            *((i16, "i32", last) for last in ("bool", "i8", "i16")),
            *((flag, "i8", last) for last in ("bool", "i32")),
            (i32, "i16", "i8"),
            *((i8, "f16", last) for last in ("i8", "i32", "f32")),
            (i16, "f32", "f16"),
            (halves, "f32", "i8"),
        ]
    ],
    "narrow_operands": [ops.mul(ops.cast(x, "i32"), ops.cast(other(x), "i32")) for x in (i8, i16)],
    "narrow_accumulator": [rescale16(ops.conv2d(ops.cast(pixels, "i16"), weights, -70000))],
    "pad_into_convolution": [
        ops.conv2d(ops.pad(pixels, [0, 0, 0, 0, 1, 0, 0, 0], -7), weights, 9, -7, 3)
    ],
    "pad_into_max_pool": [ops.max_pool2d(ops.pad(pixels, [0, 0, 0, 0, 1, 0, 0, 0], -128), (1, 2))],
    "bias_into_convolution": [
        op(ops.conv2d(pixels, weights, MOST - 40000), 20000) for op in (ops.add, ops.sub)
    ],
    "integer_cast_as_tosa": [
        *(op(x, "i32") for op in (wide.extsi, wide.extui) for x in (flag, i8, i16)),
        *(wide.trunci(i32, dtype) for dtype in ("bool", "i8", "i16")),
    ],
    "arithmetic_as_tosa": [op(x, other(x)) for op in INTEGER_ARITHMETIC for x in (flag, i8, i32)],
    "integer_to_float_as_tosa": [
        *(wide.uitofp(i32, dtype) for dtype in ("f16", "bf16", "f32")),
        *(op(x, "f16") for op in (wide.sitofp, wide.uitofp) for x in (flag, i8, i16)),
    ],
    "float_to_integer_as_tosa": [
        op(x, dtype)
        for op in (wide.fptosi, wide.fptoui)
        for x, dtype in [(singles, "i8"), (singles, "i32"), (halves, "i16")]
    ],
    "extraction_as_tosa": [wide.extract_slice(tensor("i8", 6), [index], [3], [2])],
    "extension_into_window": [
        products(tensor("i8", 2), extend, [1, -128]) for extend in (wide.extsi, wide.extui)
    ],
    "window_as_tosa": [
        *(products(tensor("i8", 2), wide.extui, [filter]) for filter in (255, -129)),
        *(products(tensor("i8", 2), wide.extsi, [3], zero_point) for zero_point in (-128, 128)),
        products(tensor("i16", 1), wide.extui, [257]),
        products(tensor("i32", 1), None, [-1]),
        *(
            pooled(combine, extend)
            for combine in (wide.addi, wide.maxsi, wide.maxui, wide.minsi, wide.minui)
            for extend in (wide.extsi, wide.extui)
        ),
    ],
}
LEGALIZED = {
    "round_twice": [
        *(double_round(i32, [shift]) for shift in range(32, 63)),
        *(double_round(tensor("i32", 2), [shift, 40]) for shift in (2, 17, 30, 31)),
        double_round(i32, [38], "i8", output_zp=-128),
        double_round(i8, [32], "i16", input_zp=-128),
        double_round(i16, [33], "i8", input_zp=-32768, input_unsigned=True),
        double_round(i16, [36], "i8", output_zp=-3, output_unsigned=True),
    ],
    "sum_by_bytes": [
        ops.rescale(
            ops.conv2d(tensor("i16", 1, 1, 1, 1), ops.const([[[[weight]]]], "i8"), bias),
            [32767],
            [shift],
            out_type="i32",
        )
        for weight, bias, shift in [
            (-128, 5, 9),
            (-128, 2**38, 31),
            (-128, -(2**46), 32),
            (1, 2**46, 40),
        ]
    ],
    "table_as_lines": [ops.table(i16, ENTRIES)],
    "clamp_as_maximum_and_minimum": [
        ops.clamp(i16, -300, 7),
        rowless(ops.clamp, i32, min_val=-70000, max_val=9, nan_mode="PROPAGATE"),
    ],
    "compute_in_wider_type": [
        rowless(ops.maximum, i8, other(i8), nan_mode="PROPAGATE"),
        *(rowless(op, i16, other(i16)) for op in (ops.add, ops.sub)),
        rowless(ops.greater, i8, other(i8), result=flag.type),
    ],
    "argmax_as_reductions": [ops.argmax(tensor("i16", 1, 3), 1)],
    "argmin_as_argmax": [tosa_1_1.argmin(tensor("i8", 1, 3), 1)],
    "extend_then_cast": [tosa_1_1.unsigned_cast(x, "i32") for x in (i8, i16)],
    "max_pool_by_doubling": [ops.max_pool2d(short_pixels, (1, 3), pad=(0, 0, 1, 1))],
    "integer_average_by_doubling": [ops.avg_pool2d(short_pixels, kernel=(1, 3), pad=(0, 0, 1, 0))],
    "inexact_as_single_round": [
        ops.rescale(i32, [ONE_MULTIPLIER], [34], rounding_mode="INEXACT_ROUND", out_type="i8")
    ],
    "cast_in_steps": [
        rowless(ops.cast, x, result=x.type._replace(dtype=dtype), out_type=dtype)
        for x, dtype in [
            *((flag, dtype) for dtype in (DType.FP16, DType.FP32)),
            *((x, DType.BOOL) for x in (halves, singles, i32)),
            *((x, DType.INT32) for x in (flag, i8, i16)),
            (halves, DType.BF16),
        ]
    ],
    "bitwise_as_logical": [
        rowless(op, flag, other(flag)) for op in (ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor)
    ],
    "widen_four_bit_weights": [ops.conv2d(pixels, ops.const([[[[-8], [7]]]], "i4"), 5, -3)],
    "multiply_by_bytes": [
        rowless(
            ops.matmul,
            *(tensor(left, 1, 1, 1), ops.const([[[weight]]], right)),
            *(ops.const([0], dtype) for dtype in (left, right)),
            result=tensor("i32", 1, 1, 1).type,
            out_type=DType.INT32,
        )
        for left, right in [("i16", "i16"), ("i16", "i32"), ("i32", "i16")]
        for weight in (-32768, 257)
    ],
    "transpose_then_matmul": [
        tosa_1_1.matmul_t(
            tensor("i8", 2, 1, 2), ops.const([[[-128, 1], [2, 0]]], "i8"), *ZERO_POINTS
        )
    ],
    "gather_each_row": [
        tosa_1_1.row_gather(tensor("i8", 1, 4, 1), other(tensor("i32", 1, 2)), [2])
    ],
    "depth_into_channels": [
        ops.reshape(
            ops.conv3d(
                ops.reshape(row, [1, 5, 1, 1, 1]),
                ops.const(np.reshape([-128, 1], (1, 2, 1, 1, 1)), "i8"),
                input_zp=-7,
                pad=(1, 0, 0, 0, 0, 0),
            ),
            [5],
        )
    ],
    "pad_before_convolution": [ops.conv2d(pixels, weights, 9, -7, pad=(0, 0, 3, 0))],
    "split_kernel": [ops.conv2d(row, three_taps, bias, -7) for bias in (LEAST, MOST, 9)],
    "gather_windows": [ops.conv2d(row, weights, 9, -7, stride=(1, 3))],
    "spread_then_convolve": [ops.transpose_conv2d(pixels, weights, 9, -7, stride=(1, 3))],
}
TARGETS = {
    "cast_in_steps": Target.named("fp"),
    **dict.fromkeys(
        ["pad_before_convolution", "split_kernel", "gather_windows", "spread_then_convolve"],
        LowLevel(),
    ),
}
"""Where plain PRO-INT would not call for the legalization."""
NO_INTEGER_ARITHMETIC = """
    fold_constants drop_copy drop_decided_select drop_unit_resize select_of_not tile_into_broadcast
    square_as_mul power_as_muls power_of_magnitude merge_reshapes merge_offsets merge_tiles
    merge_concats slice_of_concat slice_of_pad cast_after_extraction narrow_convolution
    narrow_biased_convolution batch_norm_into_convolution merge_transposes transpose_as_reshape
    sink_transposes sink_reshape scatter_between_transposes
    drop_idle_shape_cast infer_sizes merge_shape_casts shape_cast_into_slice merge_unsized_slices
    shape_cast_before_elementwise element_cast_after_extraction extract_of_from_elements
    inline_elementwise_body from_elements_as_tosa float_cast_as_tosa drop_idle_bitcast
    adaptive_as_plain_pool multiply_in_f32 split_concat drop_idle_steps float_average_by_doubling
    reshape_from_source merge_elementwise_axes merge_around_axis merge_untouched_axes
    split_transpose resize_by_picking drop_leftover_rows
"""
"""These only move elements or operators, or are for floats alone."""


def rewritten(name, value):
    graph, log = graph_of(value), FoldLog()
    if name in FOLDED:
        result = fold(graph, log=log)
        assert log.fired[name]
    else:
        target = TARGETS.get(name, PLAIN)
        legalizer = Legalizer(target)
        result = fold(legalizer.run(graph), target=target)
        assert name in [step.name for done in legalizer.legalized for step in done.applied]
    return graph, result


@pytest.mark.parametrize(
    ("name", "value"),
    [
        pytest.param(name, value, id=f"{name}-{index}")
        for name, values in (FOLDED | LEGALIZED).items()
        for index, value in enumerate(values)
    ],
)
def test_for_all_inputs(name, value):
    assert counterexample(*rewritten(name, value)) is None


def test_single_round_is_off_by_at_most_one():
    graph = graph_of(double_round(i32, [34], multiplier=ONE_MULTIPLIER))
    single = fold(graph, single_round=True)
    assert counterexample(graph, single) is not None
    assert counterexample(graph, single, lambda a, b: z3.And(a - b >= -1, a - b <= 1)) is None


def test_every_rule_is_proved_or_does_no_integer_arithmetic():
    rules = *RULES, *wide_rules.RULES, *wide_rules.TRANSLATIONS, *LEGALIZATIONS
    names = {rule.name for rule in rules}
    odd = names ^ {*FOLDED, *LEGALIZED, *NO_INTEGER_ARITHMETIC.split()}
    assert not odd, f"prove these, or list them in NO_INTEGER_ARITHMETIC: {odd}"


@pytest.mark.parametrize(
    ("module", "name", "shift", "planted"),
    [(cheaper_forms, "drop_idle_double_round", 32, 32), (int_extensions, "round_twice", 40, 30)],
)
def test_an_off_by_one_in_a_rule_is_found(module, name, shift, planted, monkeypatch):
    monkeypatch.setattr(module, "LAST_SHIFT_ROUNDED_ONCE", planted)
    assert (
        counterexample(*rewritten(name, double_round(i32, [shift], multiplier=ONE_MULTIPLIER)))
        is not None
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("round_twice", double_round(i32, [33], multiplier=ONE_MULTIPLIER)),
        ("table_as_lines", LEGALIZED["table_as_lines"][0]),
        ("clamp_as_maximum_and_minimum", LEGALIZED["clamp_as_maximum_and_minimum"][0]),
        ("gather_each_row", LEGALIZED["gather_each_row"][0]),
        ("integer_to_float_as_tosa", wide.uitofp(i16, "f32")),
    ],
)
def test_an_off_by_one_in_any_constant_of_the_output_is_found(name, value):
    graph, result = rewritten(name, value)
    for constant in (value for value in result.constants if value.dtype is not DType.SHAPE):
        planted = map_graph(result, replaced={constant: Constant(constant.type, constant.data ^ 1)})
        assert counterexample(graph, planted) is not None


def random_elements(numbers, value):
    if value.dtype.is_float:
        return numbers.uniform(0, 100, value.shape).astype(value.dtype.numpy)
    bounds = (0, 1) if value.dtype is DType.BOOL else value.dtype.range
    return numbers.integers(*bounds, value.shape, endpoint=True).astype(value.dtype.numpy)


def test_the_terms_agree_with_the_numpy_reference():
    numbers, compared = np.random.default_rng(0), 0
    for name, values in (FOLDED | LEGALIZED).items():
        for graph in (rewritten(name, value)[1] for value in values[-2:]):
            arrays = [random_elements(numbers, x) for x in graph.inputs]
            try:
                (wanted,) = evaluate(graph, arrays)
            except GraphError:
                continue
            pairs = zip(graph.inputs, arrays, strict=True)
            found = Terms(graph, {x.name: terms_of(a, x.dtype) for x, a in pairs}).outputs
            (output,) = graph.outputs.values()
            for term, element in zip(found, terms_of(wanted, output.dtype).flat, strict=True):
                assert z3.is_true(z3.simplify(term == element)), name
            compared += 1
    assert compared > 30
