"""What a target lacks is replaced, and the results keep their bits."""

import itertools
import random

import numpy as np
import pytest
from support.folding import graph_of, tensor

import tosaspv
from tosaspv import FoldLog, Graph, GraphError, Session, Target, fold, ops
from tosaspv.ir import Location
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import located_at
from tosaspv.ops.reference import evaluate

PLAIN, BASE, FLOATS = Target.named("plain-int"), Target.named("base"), Target("fp")
NUMBERS = np.random.default_rng(0)


def elements(dtype, shape):
    if dtype.is_float:
        return NUMBERS.normal(size=shape).astype(dtype.numpy)
    low, high = (0, 1) if dtype.bits == 1 else dtype.range
    return NUMBERS.integers(max(low, -(2**20)), min(high, 2**20) + 1, shape).astype(dtype.numpy)


def weights(dtype, *shape):
    return ops.const(elements(tosaspv.DType.of(dtype), shape), dtype)


def through(shape, function, dtype="i8"):
    """`function` of a tensor of `shape`, in a graph whose interface is flat."""
    result = function(ops.reshape(tensor(dtype, int(np.prod(shape))), shape))
    return ops.reshape(result, [result.type.size])


def double_round(x, shifts, out_type, **options):
    multipliers = NUMBERS.integers(2**29, 2**31, len(shifts))
    return ops.rescale(
        x, multipliers, shifts, rounding_mode="DOUBLE_ROUND", out_type=out_type, **options
    )


def from_i48(x, shifts, out_type="i32"):
    return ops.rescale(x, NUMBERS.integers(2**14, 2**15, len(shifts)), shifts, out_type=out_type)


def assert_legalizes(value, target, tolerance=0.0):
    graph, log = graph_of(value), FoldLog()
    assert check(graph, target).faults
    legal = fold(graph, target=target, log=log)
    assert not check(legal, target).faults
    assert fold(legal, target=target) is legal
    arrays = [elements(each.dtype, each.shape) for each in graph.inputs]
    for found, wanted in zip(evaluate(legal, arrays), evaluate(graph, arrays), strict=True):
        assert found.dtype == wanted.dtype
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
    return log


BIASES = [-(2**33), 77, 2**40, -(2**46)]
SIX = (2, 3, 2, 3, 2, 3)
ints, shorts, bytes_ = (tensor(dtype, 1, 9, 8, 3) for dtype in ("i32", "i16", "i8"))
line, float_line = tensor("i8", 1, 1, 20000, 2), tensor("f32", 1, 20000, 1, 2)
CASES = {
    "inexact_as_single_round": [
        (ops.rescale(ints, [2**30], [44], rounding_mode="INEXACT_ROUND", out_type="i8"), PLAIN)
    ],
    "round_twice": [
        (double_round(ints, [44], "i8", output_zp=-7), PLAIN),
        (double_round(ints, [30, 31, 33], "i32"), PLAIN),
        (double_round(bytes_, [32], "i16", input_zp=-3, input_unsigned=True), PLAIN),
        (double_round(shorts, [29, 33, 38], "i8", output_zp=9, output_unsigned=True), PLAIN),
        (double_round(tensor("i32"), [40], "i16"), PLAIN),
    ],
    "table_as_lines": [(ops.table(shorts, NUMBERS.integers(-16000, 16000, 513)), PLAIN)],
    "sum_by_bytes": [
        (
            from_i48(
                ops.conv2d(shorts, weights("i8", 4, 3, 3, 3), BIASES, 0, 9, (1, 1, 1, 1)),
                [20, 31, 32, 45],
            ),
            PLAIN,
        ),
        (from_i48(ops.depthwise_conv2d(shorts, weights("i8", 3, 3, 3, 1)), [24], "i16"), PLAIN),
        (from_i48(ops.transpose_conv2d(shorts, weights("i8", 1, 3, 3, 3), -5), [33], "i8"), PLAIN),
        (
            from_i48(ops.matmul(tensor("i16", 2, 3, 900), weights("i16", 2, 900, 3)), [22, 32, 40]),
            PLAIN,
        ),
    ],
    "resize_by_picking": [
        (ops.resize(shorts, [4, 2, 3, 1], [-1, -2], [1, 2]), PLAIN),
        (ops.resize(bytes_, [1, 1, 300, 1]), PLAIN),
    ],
    "clamp_as_maximum_and_minimum": [(ops.clamp(shorts, -9000, 7), PLAIN)],
    "widen_four_bit_weights": [(ops.conv2d(bytes_, weights("i4", 2, 3, 3, 3)), PLAIN)],
    "compute_in_wider_type": [
        (ops.concat([shorts, weights("i16", 1, 2, 8, 3)], 1), PLAIN),
        (ops.cast(ops.pad(bytes_, [0, 0, 1, 1, 0, 0, 0, 0], -5), "f32"), FLOATS),
    ],
    "argmax_as_reductions": [(ops.argmax(ops.bitwise_and(shorts, 3), 1), PLAIN)],
    "split_concat": [(ops.concat([ints, ops.abs(ints), ints] * 50, 2), BASE)],
    "drop_idle_steps": [
        (ops.conv2d(bytes_, weights("i8", 2, 9, 1, 3), stride=(9000, 1), dilation=(1, 9000)), PLAIN)
    ],
    "pad_before_convolution": [
        (ops.conv2d(line, weights("i8", 1, 1, 3, 2), 5, -3, pad=(0, 0, 9000, 1)), PLAIN)
    ],
    "split_kernel": [
        (ops.conv2d(line, weights("i8", 2, 1, 19990, 2), [4, 5], 3, -1, stride=(1, 5)), PLAIN),
        (ops.depthwise_conv2d(line, weights("i8", 1, 3, 2, 2), 7, dilation=(1, 9000)), PLAIN),
    ],
    "gather_windows": [(ops.conv2d(line, weights("i8", 2, 1, 2, 2), stride=(1, 9999)), PLAIN)],
    "spread_then_convolve": [
        (
            ops.transpose_conv2d(
                tensor("i8", 1, 2, 3, 2),
                weights("i8", 2, 2, 3, 2),
                *(6, -3, 2),
                out_pad=(1, -1, -2, 4),
                stride=(2, 9000),
            ),
            PLAIN,
        )
    ],
    "max_pool_by_doubling": [
        (ops.max_pool2d(shorts, (3, 5), (2, 1), (1, 1, 0, 2)), PLAIN),
        (ops.max_pool2d(float_line, (19990, 1), (5, 1)), BASE),
    ],
    "integer_average_by_doubling": [
        (ops.avg_pool2d(line, 3, -9, kernel=(1, 20000)), PLAIN),
        (ops.avg_pool2d(shorts, kernel=(3, 7), stride=(2, 1), pad=(1, 1, 2, 3)), PLAIN),
    ],
    "merge_elementwise_axes": [
        (through(SIX, lambda x: ops.mul(x, weights("i8", 2, 1, 2, 1, 2, 1))), PLAIN),
        (through(SIX, lambda x: double_round(x, [33, 34, 35], "i8")), PLAIN),
    ],
    "merge_around_axis": [
        (through(SIX, lambda x: ops.argmax(ops.reverse(x, 2), 3)), PLAIN),
        (through(SIX, lambda x: ops.concat([ops.reduce_max(x, 4), x], 4)), PLAIN),
    ],
    "merge_untouched_axes": [
        (through(SIX, lambda x: ops.slice(x, [1, 1, 0, 1, 1, 1], [1, 2, 1, 1, 1, 2])), PLAIN),
        (through(SIX, lambda x: ops.pad(x, [0, 1, 1, 0, 0, 0, 2, 1, 1, 1, 0, 3], 7)), PLAIN),
        (through(SIX, lambda x: ops.tile(x, [1, 2, 1, 1, 3, 1])), PLAIN),
    ],
    "split_transpose": [(through(SIX, lambda x: ops.transpose(x, [5, 3, 1, 4, 2, 0])), PLAIN)],
    "depth_into_channels": [
        (
            through(
                (2, 7, 4, 4, 3),
                lambda x: ops.conv3d(
                    *(x, weights("i8", 2, 3, 2, 2, 3), [5, 6], -4, 1),
                    pad=(1, 1, 0, 1, 1, 0),
                    stride=(2, 1, 1),
                    dilation=(2, 1, 1),
                ),
            ),
            PLAIN,
        )
    ],
}
REORDERED_SUMS = {
    "float_average_by_doubling": ops.avg_pool2d(float_line, kernel=(9000, 1), stride=(5500, 1)),
    "split_kernel": ops.conv2d(float_line, weights("f32", 1, 19999, 1, 2), 1),
}


@pytest.mark.parametrize(
    ("name", "value", "target"),
    [pytest.param(name, *case, id=name) for name, cases in CASES.items() for case in cases],
)
def test_results_keep_their_bits(name, value, target):
    assert assert_legalizes(value, target).fired[name]


@pytest.mark.parametrize("name", REORDERED_SUMS)
def test_float_sums_change_only_in_order(name):
    assert assert_legalizes(REORDERED_SUMS[name], BASE, tolerance=1e-5).fired[name]


@pytest.mark.parametrize("max_rank", [3, 4])
def test_every_permutation_of_five_axes(max_rank):
    for perms in itertools.permutations(range(5)):
        if perms != tuple(range(5)):
            value = through((2, 3, 2, 4, 3), lambda x, perms=perms: ops.transpose(x, perms))
            assert_legalizes(value, Target(max_rank=max_rank))


def test_random_layouts_and_broadcasts_of_high_rank():
    for seed in range(150):
        choose = random.Random(seed)

        def steps(x, choose=choose):
            for _ in range(2):
                sizes = [choose.randint(1, size) for size in x.shape]
                x = choose.choice(
                    [
                        ops.slice(x, np.subtract(x.shape, sizes), sizes),
                        ops.pad(x, choose.choices([0, 0, 0, 1], k=2 * x.rank), 3),
                        ops.tile(x, choose.choices([1, 1, 2], k=x.rank)),
                        ops.transpose(x, choose.sample(range(x.rank), x.rank)),
                        ops.reduce_min(x, choose.randrange(x.rank)),
                        ops.bitwise_xor(
                            x, weights("i8", *(choose.choice([1, size]) for size in x.shape))
                        ),
                    ]
                )
            return x

        shape = choose.choices([1, 2, 2, 3], k=choose.randint(5, 8))
        assert_legalizes(through(shape, steps), Target(max_rank=choose.choice([3, 4])))


def test_a_pixel_shuffle_is_one_transpose():
    blocks = ops.reshape(tensor("i8", 1, 4, 4, 4), [1, 4, 4, 2, 2, 1])
    shuffled = ops.reshape(ops.transpose(blocks, [0, 1, 3, 2, 4, 5]), [1, 8, 8, 1])
    legal = fold(graph_of(shuffled), target=PLAIN)
    assert [node.op.name for node in legal.nodes] == ["RESHAPE", "TRANSPOSE", "RESHAPE"]
    assert legal.nodes[0].output.shape == (4, 4, 2, 2)


def test_the_notes_say_what_it_cost():
    graph = graph_of(double_round(ints, [44], "i8"))
    cost, cheaper = fold(graph, target=PLAIN).origin.notes
    assert cost.startswith("legalized 1 RESCALE: operators went from 1 to 4, and constants grew by")
    assert "--single-round" in cheaper
    assert len(fold(graph, target=PLAIN, single_round=True).nodes) == 1
    assert fold(graph, target=Target()) is graph


def test_a_constant_that_the_target_cannot_compute_is_evaluated_whatever_its_size():
    mask = ops.cast(
        ops.tile(ops.bitwise_not(ops.tile(ops.const([[1, 0]]), [1, 2**14])), [2, 1]), "f32"
    )
    value = ops.add(tensor("f32", 2, 2**15), ops.cast(ops.clz(ops.cast(mask, "i32")), "f32"))
    assert_legalizes(value, FLOATS)


def test_what_has_no_equivalent_is_listed_by_layer_with_the_remedy(tmp_path):
    with located_at(Location("model", layer="stem")):
        y = ops.exp(ops.sigmoid(tensor("f32", 2, 2)))
    with located_at(Location("model", layer="head")):
        y = ops.reshape(ops.cast(y, "i8"), [1, 1, 1, 2, 2])
    with pytest.raises(GraphError) as raised:
        tosaspv.save(graph_of(y), tmp_path / "model.vgf", target=PLAIN)
    lines = str(raised.value).splitlines()
    assert lines[1:6] == [
        "it needs PRO-FP, but the target has only PRO-INT:",
        "  layer 'stem': SIGMOID, EXP",
        "  layer 'head': CAST",
        "a tensor's rank must be at most 4 on this target; found 5:",
        "  layer 'head': RESHAPE",
    ]
    assert "tosaspv quantize" in lines[6]
    assert "inputs and outputs" in lines[6]


def test_a_node_is_replaced_wholly_or_not_at_all():
    graph = graph_of(double_round(ints, [44], "i8"))
    assert fold(graph, target=FLOATS) is graph


@pytest.mark.parametrize("backend", ["numpy", "compute", "graph"])
def test_a_session_legalizes(backend, device):
    entries = NUMBERS.integers(-16000, 16000, 513)
    x = tensor("i16", 64, 32)
    blocks = ops.reshape(ops.table(x, entries), [2, 4, 8, 4, 8])
    result = double_round(ops.transpose(blocks, [4, 2, 0, 3, 1]), [31, 33, 36, 45], "i16")
    graph = Graph([x], ops.reshape(result, [result.type.size]))
    arrays = [elements(x.dtype, x.shape)]
    with Session(graph, backend, target=PLAIN) as session:
        assert not check(session.graph, PLAIN).faults
        np.testing.assert_array_equal(session.run(arrays)["output_0"], evaluate(graph, arrays)[0])
