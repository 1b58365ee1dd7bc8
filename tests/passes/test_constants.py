"""How far constant folding goes: through large steps, but never to a second copy of a weight."""

import numpy as np
import pytest
from support.folding import graph_of, tensor

from tosaspv import FoldLog, Target, fold, ops
from tosaspv.decompose.layout import shapes
from tosaspv.ops.checker import check
from tosaspv.ops.reference import evaluate

NUMBERS = np.random.default_rng(0)


def weight(*shape, dtype="f32"):
    return ops.const(NUMBERS.normal(size=shape).astype(np.float16), dtype)


def stored_bytes(graph):
    return sum(constant.type.nbytes for constant in graph.constants)


def folded_alike(graph, **options):
    folded = fold(graph, **options)
    arrays = [NUMBERS.integers(0, 4, x.shape).astype(x.dtype.numpy) for x in graph.inputs]
    for found, wanted in zip(evaluate(folded, arrays), evaluate(graph, arrays), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())
    return folded


def tied_embedding(rows):
    table = weight(1, rows, 16)
    embedded = ops.gather(table, tensor("i32", 1, 1))
    return ops.matmul(embedded, ops.transpose(table, [0, 2, 1]))


def tied_through_two_layouts(rows):
    table = weight(rows, 16)
    embedded = ops.gather(ops.reshape(table, [1, rows, 16]), tensor("i32", 1, 1))
    return ops.matmul(embedded, ops.reshape(ops.transpose(table, [1, 0]), [1, 16, rows]))


def tied_by_views_of_one_array(rows):
    """As a reader gives it, which lays constants out at once."""
    table = weight(rows, 16)
    embedded = ops.gather(shapes.reshape(table, [1, rows, 16]), tensor("i32", 1, 1))
    return ops.matmul(embedded, shapes.reshape(shapes.transpose(table, [1, 0]), [1, 16, rows]))


def one_convolution_with_two_batch_norms(rows):
    filters = weight(rows, 1, 1, 16)
    images = tensor("f32", 1, 2, 2, 16), tensor("f32", 1, 2, 2, 16, name="y")
    return [ops.mul(ops.conv2d(x, filters), scale) for x, scale in zip(images, (2, 3), strict=True)]


def overlapping_slices(rows):
    table, x = weight(rows, 16), tensor("f32", 1, 16)
    return [ops.add(x, ops.slice(table, [start, 0], [rows - 3, 16])) for start in range(4)]


def narrowed_for_one_of_three_users(rows):
    matrix, x = weight(1, 16, rows), tensor("f32", 1, 1, 16)
    halves = ops.cast(tensor("f16", 1, 1, 16, name="y"), "f32")
    return [ops.matmul(each, matrix) for each in (halves, x, ops.abs(x))]


@pytest.mark.parametrize("rows", [128, 4096])
@pytest.mark.parametrize(
    "build",
    [
        tied_embedding,
        tied_by_views_of_one_array,
        tied_through_two_layouts,
        one_convolution_with_two_batch_norms,
        overlapping_slices,
        narrowed_for_one_of_three_users,
    ],
)
def test_a_shared_weight_is_stored_once(build, rows):
    graph = graph_of(build(rows))
    assert stored_bytes(folded_alike(graph)) < 1.05 * rows * 16 * 4


def test_a_weight_that_all_its_users_take_apart_is_folded():
    fused, x = weight(1, 64, 1024), tensor("f32", 1, 1, 64)
    parts = [(0, 512), (512, 256), (768, 256)]
    graph = graph_of([ops.matmul(x, ops.slice(fused, [0, 0, at], [1, 64, n])) for at, n in parts])
    assert [node.op.name for node in folded_alike(graph).nodes] == ["MATMUL"] * 3


def test_a_weight_that_every_step_transposes_is_folded():
    matrix, state = weight(1, 256, 256), tensor("f32", 1, 1, 256)
    for _ in range(5):
        state = ops.tanh(ops.matmul(state, ops.transpose(matrix, [0, 2, 1])))
    assert {node.op.name for node in folded_alike(graph_of(state)).nodes} == {"MATMUL", "TANH"}


def test_a_small_result_of_large_steps_is_folded():
    places = ops.tile(ops.const([np.arange(8)]), [1, 2**14])
    greatest = ops.reduce_max(ops.gather(weight(1, 8, 1), ops.sub(ops.add(places, 1), 1)), 1)
    log = FoldLog()
    folded = folded_alike(graph_of(ops.add(tensor("f32", 1, 1, 1), greatest)), log=log)
    assert [node.op.name for node in folded.nodes] == ["ADD"]
    assert log.fired["constant_subgraph"] == 1
    assert not check(folded, Target("fp")).faults


def test_a_result_is_small_beside_the_weight_that_it_replaces():
    """As when a vision transformer interpolates its position embeddings."""
    table, corners = weight(1, 1024, 64), NUMBERS.integers(0, 1024, (1, 16 * 512))
    taps = ops.reshape(ops.gather(table, corners), [16, 512, 64])
    graph = graph_of(ops.add(tensor("f32", 1, 512, 64), ops.reduce_sum(taps, 0)))
    assert [node.op.name for node in folded_alike(graph).nodes] == ["ADD"]


def test_a_step_past_the_limit_is_left():
    huge = ops.tile(ops.const([[1, 2]]), [2**14, 2**13])
    graph = graph_of(ops.add(tensor("i32", 1, 1), ops.reduce_max(ops.reduce_max(huge, 0), 1)))
    assert len(fold(graph).nodes) == 4
