import re

import numpy as np
import pytest

from tosaspv import ops
from tosaspv.ir import DType, Graph, GraphError, NanMode, TosaError
from tosaspv.ops.checker import check
from tosaspv.ops.reference import evaluate


def tensor(dtype, *shape):
    return ops.input("x", shape, dtype)


IMAGE = tensor("i8", 1, 6, 6, 2)
WEIGHT = np.ones((3, 3, 3, 2), np.int8)
FLOATS = tensor("f32", 2, 3)
INTEGERS = tensor("i32", 2, 3)
ROWS = tensor("f32", 1, 4, 2)

ILLEGAL_CALLS = [
    ("argument", lambda: ops.add(FLOATS)),
    ("argument", lambda: ops.add(FLOATS, FLOATS, axis=1)),
    ("argument", lambda: ops.concat(FLOATS, 0)),
    ("axis", lambda: ops.argmax(FLOATS, -1)),
    ("batch", lambda: ops.matmul(ROWS, tensor("f32", 2, 2, 2))),
    ("bias", lambda: ops.conv2d(IMAGE, WEIGHT, [1, 2])),
    ("border", lambda: ops.resize(IMAGE, [2, 1, 2, 1], border=[2, 0])),
    ("bounds", lambda: ops.slice(FLOATS, [1, 1], [1, 3])),
    ("bounds", lambda: ops.clamp(FLOATS, 1, 0)),
    ("broadcast", lambda: ops.add(FLOATS, tensor("f32", 3, 3))),
    ("channels", lambda: ops.conv2d(IMAGE, WEIGHT[..., :1])),
    ("constant", lambda: ops.conv2d(IMAGE, WEIGHT, input_zp=tensor("i8", 1))),
    ("dilation", lambda: ops.conv2d(IMAGE, WEIGHT, dilation=(0, 1))),
    ("dimension", lambda: tensor("i8", 0)),
    ("dimension", lambda: ops.tile(FLOATS, [2**30, 1])),
    ("dimension", lambda: ops.reshape(FLOATS, [-1, 2])),
    ("division-by-zero", lambda: ops.intdiv(INTEGERS, [[1, 0, 1]])),
    ("domain", lambda: ops.pow(-1.0, FLOATS)),
    ("domain", lambda: ops.pow(FLOATS, np.inf)),
    ("element-count", lambda: ops.reshape(FLOATS, [5])),
    ("exact-division", lambda: ops.conv2d(IMAGE, WEIGHT, stride=(2, 2))),
    ("image-size", lambda: ops.resize(tensor("i8", 1, 9000, 1, 1), [2, 1, 1, 1])),
    ("index", lambda: ops.gather(ROWS, [[4]])),
    ("kernel", lambda: ops.max_pool2d(IMAGE, (0, 1))),
    ("length", lambda: ops.conv2d(IMAGE, WEIGHT, pad=(1, 1))),
    ("multiples", lambda: ops.tile(FLOATS, [0, 1])),
    ("multiplier", lambda: ops.rescale(INTEGERS, -1, 30, out_type="i8")),
    ("nan-bound", lambda: ops.clamp(FLOATS, np.nan)),
    ("offset", lambda: ops.resize(IMAGE, [2, 1, 2, 1], offset=[-3, 0])),
    ("operand-count", lambda: ops.concat([], 0)),
    ("operand-shape", lambda: ops.negate(IMAGE, [0, 0])),
    ("pad", lambda: ops.pad(FLOATS, [0, -1, 0, 0])),
    ("pad-within-kernel", lambda: ops.avg_pool2d(IMAGE, kernel=(2, 2), pad=(2, 0, 0, 0))),
    ("pad-within-kernel", lambda: ops.transpose_conv2d(IMAGE, WEIGHT, out_pad=(-3, 0, 0, 0))),
    ("permutation", lambda: ops.transpose(FLOATS, [0, 0])),
    ("power-of-two", lambda: ops.rfft2d(tensor("f32", 1, 3, 4))),
    ("rank", lambda: ops.add(FLOATS, [1.0, 2.0, 3.0])),
    ("repeated-index", lambda: ops.scatter(ROWS, [[1, 1]], tensor("f32", 1, 2, 2))),
    (
        "repeated-index",
        lambda: ops.scatter(ROWS, np.broadcast_to(np.int32(1), (1, 2)), tensor("f32", 1, 2, 2)),
    ),
    (
        "rounding",
        lambda: ops.rescale(
            IMAGE, 1, 2, scale32=False, rounding_mode="double_round", out_type="i8"
        ),
    ),
    ("scale", lambda: ops.resize(IMAGE, [0, 1, 1, 1])),
    ("scale-denominator", lambda: ops.resize(IMAGE, [1, 16, 1, 1])),
    ("scale-numerator", lambda: ops.resize(IMAGE, [2049, 2049, 1, 1])),
    ("scale32", lambda: ops.rescale(tensor("i48", 1), np.int32([1]), 2, out_type="i8")),
    ("shift", lambda: ops.rescale(INTEGERS, 1, 63, out_type="i8")),
    ("shift", lambda: ops.mul(FLOATS, FLOATS, 1)),
    ("shift", lambda: ops.logical_left_shift(IMAGE, 8)),
    ("size", lambda: ops.slice(FLOATS, [0, 0], [0, 1])),
    ("start", lambda: ops.slice(FLOATS, [-1, 0], [1, 1])),
    ("stride", lambda: ops.conv2d(IMAGE, WEIGHT, stride=(0, 1))),
    ("table-size", lambda: ops.table(IMAGE, np.zeros(255, np.int8))),
    ("type", lambda: ops.add(IMAGE, IMAGE)),
    ("type", lambda: ops.cast(FLOATS, "bool")),
    ("type", lambda: ops.const(np.zeros(2, np.uint8))),
    ("unsigned", lambda: ops.rescale(INTEGERS, 1, 2, output_unsigned=True, out_type="i8")),
    ("value", lambda: ops.conv2d(IMAGE, WEIGHT, input_zp=128)),
    ("value", lambda: ops.conv2d(IMAGE, WEIGHT, stride=(2**31, 1))),
    ("value", lambda: ops.add(INTEGERS, 0.5)),
    ("value", lambda: ops.const(np.float32(2**31), "i32")),
    ("value", lambda: ops.const_shape([1.5])),
    ("value", lambda: ops.reshape(FLOATS, [2**70])),
    ("argument", lambda: ops.argmax(FLOATS, 0, "sometimes")),
    ("window", lambda: ops.conv2d(IMAGE, WEIGHT, dilation=(3, 1))),
    ("zero-point", lambda: ops.negate(FLOATS, 1.0)),
]


@pytest.mark.parametrize(("rule", "call"), ILLEGAL_CALLS, ids=[rule for rule, _ in ILLEGAL_CALLS])
def test_an_illegal_call_names_its_rule(rule, call):
    with pytest.raises(GraphError) as refusal:
        call()
    assert [fault.rule for fault in refusal.value.faults] == [rule]


def test_a_refusal_names_the_calling_line_the_operator_and_the_values():
    pattern = r"test_builders\.py:\d+: CONV2D: .* found stride = \[0, 1\] \[stride\]"
    with pytest.raises(GraphError, match=pattern):
        ops.conv2d(IMAGE, WEIGHT, stride=(0, 1))


def test_defaults_and_numbers_take_their_types_from_the_row():
    node = ops.conv2d(tensor("i16", 1, 6, 6, 2), WEIGHT.astype(np.int64), [1, 2, 3]).producer
    assert [str(value.dtype) for value in node.inputs] == ["i16", "i8", "i48", "i16", "i8"]
    assert node.attributes["acc_type"] is DType.INT48
    assert str(node.output.type) == "i48[1, 4, 4, 3]"


def test_a_number_broadcasts_in_either_position():
    assert str(ops.sub(1, tensor("f16", 2, 3)).type) == "f16[2, 3]"
    assert str(ops.select(True, 0, FLOATS).type) == "f32[2, 3]"


def test_rescale_takes_its_flags_from_the_multiplier():
    attributes = ops.rescale(INTEGERS, np.int16([1, 2, 3]), [9] * 3, out_type="i8").node.attributes
    assert (attributes["scale32"], attributes["per_channel"]) == (False, True)


def test_clamp_bounds_are_open_by_default_and_rounded_to_the_type():
    attributes = ops.clamp(tensor("f16", 1), 0.1, nan_mode=" ignore").node.attributes
    assert [*attributes.values()] == [float(np.float16(0.1)), np.inf, NanMode.IGNORE]


def test_a_constant_copies_what_could_change_and_shares_what_cannot():
    array = np.arange(3, dtype=np.int32)
    constant = ops.const(array)
    array[0] = 7
    assert constant.known.tolist() == [0, 1, 2]
    array = np.frombuffer(array.tobytes(), np.int32)
    assert np.shares_memory(ops.const(array).known, array)


ODD_ARGUMENTS = [
    *(FLOATS, INTEGERS, IMAGE, ROWS, WEIGHT, [FLOATS, FLOATS], ops.const_shape([1, 2]), None),
    *(0, 1, -1, 2**40, 2**80, 0.5, np.nan, True, "i8", "", b"", 1j, {}, [], [[1], [1, 2]]),
    *((1, 1), (1, 0), (2, 2), (0, 0, 0, 0), np.array([1, 2]), np.zeros(0), np.uint8(3), float),
]


@pytest.mark.parametrize("name", ops.__all__)
def test_any_call_builds_a_legal_node_or_is_refused(name):
    builder, rng = getattr(ops, name), np.random.default_rng(list(name.encode()))
    fixed_counts = {"const": 2, "const_shape": 1, "input": 3}
    for _ in range(150):
        count = fixed_counts.get(name) or rng.integers(1, len(builder.parameters) + 1)
        first = rng.integers(4 if rng.random() < 0.7 else len(ODD_ARGUMENTS))
        picks = [first, *rng.integers(len(ODD_ARGUMENTS), size=count - 1)]
        try:
            result = builder(*(ODD_ARGUMENTS[pick] for pick in picks))
        except TosaError:
            continue
        node = (result[0] if isinstance(result, tuple) else result).producer
        if node and len(inputs := {each for each in node.inputs if each.known is None}) == 1:
            assert {fault.rule for fault in check(Graph([*inputs], node.output)).faults} <= {
                "level"
            }


@pytest.mark.parametrize(
    ("pad", "wanted"), [((1, 1, 1, 1), [1, 0, 1, 0]), ((0, 0, 1, 0), [0, 1, 1, 0])]
)
def test_the_padding_that_would_divide_is_given(pad, wanted):
    operands = tensor("f32", 1, 8, 8, 3), np.ones((4, 3, 3, 3), np.float32)
    with pytest.raises(GraphError, match=re.escape(f"as it does with pad = {wanted}")):
        ops.conv2d(*operands, pad=pad, stride=(2, 2))
    assert ops.conv2d(*operands, pad=wanted, stride=(2, 2)).shape == (1, 4, 4, 4)


@pytest.mark.parametrize(
    ("image", "weight", "remedies"),
    [
        ((1, 6, 9, 9), (4, 3, 3, 6), ["NCHW, and must be NHWC: transpose it by [0, 2, 3, 1]"]),
        ((1, 9, 9, 6), (4, 6, 3, 3), ["OIHW, and must be OHWI: transpose it by [0, 2, 3, 1]"]),
        ((1, 9, 9, 6), (3, 3, 6, 4), ["HWIO, and must be OHWI: transpose it by [3, 0, 1, 2]"]),
        ((1, 6, 9, 9), (4, 6, 3, 3), ["input looks NCHW", "weight looks OIHW"]),
        ((1, 9, 9, 5), (4, 3, 3, 6), []),
    ],
)
def test_transposed_channels_have_a_remedy(image, weight, remedies):
    with pytest.raises(GraphError) as refusal:
        ops.conv2d(tensor("f32", *image), np.ones(weight, np.float32))
    message = str(refusal.value)
    assert message.count("looks") == len(remedies) and all(each in message for each in remedies)


def test_a_builder_names_its_layer():
    assert ops.abs(tensor("f32", 2), name="size").producer.location.layer == "size"
    with pytest.raises(GraphError, match="layer 'sum'"):
        ops.add(tensor("f32", 2), tensor("f32", 3), name="sum")


@pytest.mark.parametrize("scale", [0.0123, [0.5, 0.0123, 3.0]])
@pytest.mark.parametrize(
    ("dtype", "options"), [("i32", {}), ("i32", {"scale32": False}), ("i48", {})]
)
def test_rescale_takes_a_real_scale(scale, dtype, options):
    x, data = tensor(dtype, 3), np.array([-701, 333, 1000])
    y = ops.rescale(x, scale=scale, out_type="i16", **options)
    (found,) = evaluate(Graph([x], y), [data.astype(x.dtype.numpy)])
    np.testing.assert_array_equal(found, np.floor(data * scale + 0.5))


@pytest.mark.parametrize("options", [{"scale": -1.0}, {"scale": 0.5, "shift": 3}, {"scale": "a"}])
def test_a_bad_scale_is_refused(options):
    with pytest.raises(GraphError):
        ops.rescale(tensor("i32", 3), out_type="i8", **options)
