"""Kernels that write into the PAD or CONCAT after them, and read through what is before them."""

import os

import numpy as np
import pytest

from tosaspv import Session, ops


def layer(draft, x, columns=16, taps=1, pad=(0, 0, 0, 0)):
    is_float = x.dtype.is_float
    weight = draft.const((columns, taps, taps, x.shape[3]), x.dtype)
    y = ops.conv2d(x, weight, 1, 0 if is_float else -9, pad=pad)
    return ops.clamp(y, -3, 3) if is_float else ops.rescale(y, 2**30, 40, out_type="i8")


def others_than_products(plan):
    """A kernel that adds a product's splits, and runs its followers, is no copy."""
    others = [each.operators for each in plan.dispatches if each.name in ("pointwise", "turning")]
    return [each for each in others if each[:2] not in [("CONV2D", "RESCALE"), ("CONV2D", "CLAMP")]]


def doubled(x):
    return ops.resize(x, (4, 2, 4, 2), (-1, -1), (1, 1), "NEAREST_NEIGHBOR")


@pytest.fixture(params=["cpu", "mali"])
def family(request, device):
    return device.masked(profile=device.profile.as_family(request.param))


@pytest.mark.parametrize("dtype", ["i8", "f32"])
def test_a_kernel_writes_the_padding_that_the_next_one_reads(draft, family, dtype):
    first = layer(draft, draft.input((2, 5, 6, 16), dtype))
    outputs = [layer(draft, first, 16, 3, (2, 0, 1, 3)), ops.reverse(first, 2), layer(draft, first)]
    assert others_than_products(draft.check(outputs, family)) == [("REVERSE",)]


@pytest.mark.parametrize("axis", range(4))
def test_a_concat_of_any_length_is_written_in_place(draft, family, axis):
    x = draft.input((2, 3, 4, 16), "i8")
    parts = [layer(draft, x, columns if axis == 3 else 16) for columns in (16, 48, 32, 16, 32)]
    joined = ops.concat(parts, axis)
    outputs = [layer(draft, joined, 16, 3, (1, 2, 0, 1)), layer(draft, parts[3])]
    assert others_than_products(draft.check(outputs, family)) == []


def test_each_layer_of_a_dense_block_adds_to_one_tensor(draft, family):
    y = layer(draft, draft.input((1, 4, 5, 8), "f32"), 8)
    for _ in range(3):
        y = ops.concat([y, layer(draft, y, 4)], 3)
    assert others_than_products(draft.check(y, family)) == []


@pytest.mark.parametrize("other", ["input", "view", "constant", "filled", "output", "padded"])
def test_one_part_that_no_kernel_makes_for_it_is_copied(draft, family, other):
    x = draft.input((1, 4, 4, 8), "f32")
    made, shown = layer(draft, x, 8), layer(draft, x, 8)
    part = {
        "input": x,
        "view": ops.transpose(made, (0, 2, 1, 3)),
        "constant": draft.const(x.shape, "f32"),
        "filled": ops.const(np.ones(x.shape, np.float32)),
        "output": shown,
        "padded": ops.pad(ops.slice(x, (0, 1, 0, 0), (1, 3, 4, 8)), (0, 0, 0, 1, 0, 0, 0, 0), 2),
    }[other]
    plan = draft.check(
        [ops.pad(ops.concat([part, made], 3), (0, 0, 1, 1, 0, 0, 0, 0), 7), shown], family
    )
    assert len(others_than_products(plan)) == 1


def test_parts_that_repeat_or_split_a_vector_are_joined_by_a_kernel(draft, family):
    x = draft.input((1, 3, 3, 16), "i8")
    twice, shared = layer(draft, x), layer(draft, x)
    outputs = [
        ops.concat([twice, twice], 3),
        ops.concat([layer(draft, x, 8), layer(draft, x, 8)], 3),
        ops.concat([shared, layer(draft, x)], 3),
        ops.concat([layer(draft, x), shared], 1),
    ]
    assert len(others_than_products(draft.check(outputs, family))) == 3


def test_a_concat_in_place_can_be_the_next_state(draft, device):
    x, old = draft.input((1, 1, 8), "f32"), draft.input((1, 3, 8), "f32")
    new = ops.concat([ops.abs(ops.slice(old, (0, 1, 0), (1, 2, 8))), ops.negate(x)], 1)
    graph = draft.graph({"new": new, "total": ops.reduce_sum(new, 1)})
    given = draft.arrays[x]
    with Session(graph, "compute", device=device, fold=False, state={"new": old.name}) as session:
        totals = [session.run([given])["total"] for _ in range(4)]
    for step, total in enumerate(totals):
        np.testing.assert_array_equal(total, min(step, 2) * np.abs(given) - given)


@pytest.mark.parametrize("dtype", ["i8", "f32"])
def test_a_resize_and_a_slice_are_read_by_their_consumer(draft, family, dtype):
    x = draft.input((1, 3, 5, 48), dtype)
    outputs = [
        layer(draft, doubled(x)),
        layer(draft, ops.slice(x, (0, 1, 0, 16), (1, 2, 5, 32))),
        ops.max_pool2d(doubled(ops.slice(x, (0, 0, 0, 32), (1, 3, 5, 16))), (3, 3)),
    ]
    assert len(draft.check(outputs, family).dispatches) == 3


def random_step(draft, earlier):
    """One more tensor [1, height, width, channels], most often with channels in whole vectors."""
    random = draft.random
    x, y = (earlier[-min(random.geometric(0.4), len(earlier))] for _ in range(2))
    _, height, width, channels = x.shape
    match random.integers(9):
        case 0 | 1:
            axis = int(random.integers(1, 4))
            parts = [p for p in (y, *earlier[-3:], x) if fits_beside(p, x, axis)]
            return ops.concat([*dict.fromkeys(parts)] * (1 if random.random() < 0.9 else 2), axis)
        case 2:
            return ops.pad(x, (0, 0, *random.integers(0, 2, 4).tolist(), 0, 0), 2)
        case 3:
            return ops.reshape(x, (1, width, height, channels))
        case 4:
            return ops.transpose(x, (0, 2, 1, 3) if random.random() < 0.6 else (0, 3, 1, 2))
        case 5:
            return ops.slice(x, (0, 0, 0, channels // 2), (1, height, width, -(-channels // 2)))
        case 6:
            return ops.reduce_max(x, 1) if height > 6 else doubled(x)
        case 7:
            return ops.clamp(ops.reverse(x, 2), -2, 2)
    return layer(draft, x, 64 // x.dtype.bits * 2, 3, (1, 1, 1, 1))


def fits_beside(part, x, axis):
    return np.array_equal(np.delete(part.shape, axis), np.delete(x.shape, axis))


@pytest.mark.parametrize("seed", range(*map(int, os.getenv("FRAMING_SEEDS", "0:6").split(":"))))
def test_random_graphs_of_parts(draft, family, seed):
    draft.random = np.random.default_rng(seed)
    tensors = [draft.input((1, 3, 4, 16), ["i8", "f32"][seed % 2])]
    for _ in range(14):
        tensors += [each for each in [random_step(draft, tensors)] if each.type.size < 2**13]
    used = {value for each in tensors[1:] for value in each.producer.inputs}
    draft.check(
        [each for each in tensors if each not in used or draft.random.random() < 0.1], family
    )


@pytest.mark.parametrize("fill", [-9, 4])
def test_a_part_is_read_with_the_padding_of_its_concat(draft, family, fill):
    """As in a U-Net, where a skip connection also goes on down."""
    skip = layer(draft, draft.input((2, 4, 6, 16), "i8"))
    down = layer(draft, ops.pad(skip, (0, 0, 1, 0, 0, 1, 0, 0), fill), 32, 2)
    joined = ops.pad(ops.concat([down, skip], 3), (0, 0, 1, 1, 1, 1, 0, 0), -9)
    plan = draft.check(layer(draft, joined, 16, 3), family)
    assert others_than_products(plan) == ([] if fill == -9 else [("PAD",)])


@pytest.mark.parametrize("dtype", ["i8", "f32"])
def test_a_nearest_resize_takes_no_kernel_before_a_padded_convolution(draft, family, dtype):
    small = layer(draft, draft.input((2, 3, 5, 16), dtype))
    skip = layer(draft, draft.input((2, 6, 10, 16), dtype))
    middle = layer(draft, ops.concat([doubled(small), skip], 3), 16, 3, (1, 1, 1, 1))
    outputs = [layer(draft, doubled(middle), 4, 3, (1, 2, 3, 0)), layer(draft, small)]
    assert others_than_products(draft.check(outputs, family)) == []


@pytest.mark.parametrize("dtype", ["i8", "f32"])
def test_parts_of_whole_vectors_need_no_whole_vector_in_a_row(draft, family, dtype):
    """A detector's heads, which end in one list of boxes."""
    heads = [layer(draft, draft.input((2, side, 4, 16), dtype), 12) for side in (4, 8)]
    boxes = ops.concat([ops.reshape(head, (2, head.type.size // 6, 3)) for head in heads], 1)
    assert others_than_products(draft.check(boxes, family)) == []


@pytest.mark.parametrize("dtype", ["i8", "f16", "f32"])
@pytest.mark.parametrize("shape", [(2, 8, 10, 5, 11), (3, 4, 12, 7), (2, 3, 4, 6, 5, 2)])
def test_only_several_axes_of_a_part_together_are_whole_vectors(draft, family, dtype, shape):
    x = draft.input(shape, dtype)
    parts = [ops.reverse(x, 1), draft.const(shape, dtype), ops.clamp(x, -1, 2)]
    joined = ops.concat(parts, 1)
    plan = draft.check([joined, ops.reverse(parts[0], 2)], family)
    assert not any("CONCAT" in each for each in others_than_products(plan))
