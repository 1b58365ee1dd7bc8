"""Slices, paddings and blocks, against numpy."""

import numpy as np
import pytest
from support.decomposing import assert_same, normal, run

from tosaspv import ops
from tosaspv.decompose.layout import blocks, padding, shapes
from tosaspv.ir import GraphError


@pytest.mark.parametrize("seed", range(150))
def test_slices_are_those_of_python(seed):
    rng = np.random.default_rng(seed)
    x = normal(rng, *rng.integers(1, 8, rng.integers(1, 4)))
    bounds = [None, None, None, None, *range(-9, 9)]
    slices = [slice(*rng.choice(bounds, 2), rng.choice([1, 2, 3, 9, -1, -2, -3])) for _ in x.shape]
    if x[*slices].size:
        assert_same(run(lambda x: shapes.sliced(x, slices), x), x[*slices])
    else:
        with pytest.raises(GraphError, match="must not be empty"):
            run(lambda x: shapes.sliced(x, slices), x)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_padding_by_any_amount(mode):
    rng = np.random.default_rng(0)
    for _ in range(30):
        x = normal(rng, *rng.integers(1, 5, 2))
        pads = rng.integers(0, 12, (2, 2)).tolist()
        assert_same(run(lambda x, pads=pads: padding.pad(x, pads, mode), x), np.pad(x, pads, mode))


def test_padding_crops_and_takes_a_value_at_run_time():
    x = normal(np.random.default_rng(1), 4, 5)
    got = run(lambda x, fill: padding.pad(x, [(-1, 2), (3, -2)], fill=fill), x, np.float32(7))
    assert_same(got, np.pad(x[1:, :-2], [(0, 2), (3, 0)], constant_values=7))


def test_any_number_of_parts_are_joined():
    x = normal(np.random.default_rng(2), 2, 129)
    assert_same(run(lambda x: shapes.stack(shapes.unstack(x, -1), 0), x), x.T)


def test_weights_stay_views():
    weight = ops.const(normal(np.random.default_rng(3), 6, 5, 3, 3))
    moved = shapes.flip(shapes.unsqueeze(shapes.channels_last(weight), 0), [2, 3])
    assert np.shares_memory(shapes.slice_axis(moved, 1, 1, None, 2).known, weight.known)


def test_blocks():
    x = normal(np.random.default_rng(4), 2, 4, 6, 8)
    for major, split, order in [
        (False, (2, 4, 6, 2, 2, 2), (0, 1, 3, 2, 4, 5)),
        (True, (2, 4, 6, 2, 2, 2), (0, 1, 4, 2, 5, 3)),
    ]:
        want = x.reshape(split).transpose(order).reshape(2, 8, 12, 2)
        assert_same(run(lambda x, major=major: blocks.depth_to_space(x, 2, major), x), want)
    assert_same(run(lambda x: blocks.depth_to_space(blocks.space_to_depth(x, 2), 2), x), x)
    pads = [(1, 1), (0, 3)]
    padded = np.pad(x, [(0, 0), *pads, (0, 0)])
    want = np.concatenate([padded[:, i::2, j::3] for i in range(2) for j in range(3)])
    assert_same(run(lambda x: blocks.space_to_batch(x, (2, 3), pads), x), want)
    assert_same(run(lambda x: blocks.batch_to_space(x, (2, 3), pads), want), x)
