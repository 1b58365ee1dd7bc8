"""Networks written in NCHW, as PyTorch exporters do, keep one TRANSPOSE at each end."""

from collections import Counter

import numpy as np
import pytest
from support.folding import graph_of, tensor

from tosaspv import ops
from tosaspv.ops.reference import evaluate
from tosaspv.passes.folding import fold

CHANNELS, BLOCKS = 4, 24
numbers = np.random.default_rng(0)


def convolve(x, count=CHANNELS):
    weights = numbers.uniform(-0.4, 0.4, (count, 1, 1, x.shape[1]))
    return ops.transpose(ops.conv2d(ops.transpose(x, [0, 2, 3, 1]), weights), [0, 3, 1, 2])


def batch_norm(x):
    mean, scale, shift = numbers.uniform(-1, 1, (3, 1, x.shape[1], 1, 1))
    return ops.add(ops.mul(ops.sub(x, mean), scale), shift)


def relu(x):
    return ops.clamp(x, 0, np.inf)


def hard_swish(x):
    return ops.mul(ops.mul(x, ops.clamp(ops.add(x, 3), 0, 6)), 1 / 6)


def squeeze_and_excite(x):
    mean = ops.mul(ops.reduce_sum(ops.reduce_sum(x, 3), 2), 1 / 15)
    return ops.mul(x, ops.sigmoid(convolve(relu(convolve(mean)))))


def channel_norm(x):
    centred = ops.sub(x, ops.mul(ops.reduce_sum(x, 1), 1 / CHANNELS))
    return ops.mul(centred, ops.rsqrt(ops.add(ops.reduce_sum(ops.mul(centred, centred), 1), 1)))


def split_and_join(x):
    half = (1, CHANNELS // 2, *x.shape[2:])
    first, second = ops.slice(x, [0, 0, 0, 0], half), ops.slice(x, [0, half[1], 0, 0], half)
    return ops.concat([first, convolve(second, half[1])], 1)


KINDS = {
    "residual": lambda x: relu(ops.add(batch_norm(convolve(x)), x)),
    "pre-activation": lambda x: ops.add(convolve(relu(batch_norm(x))), x),
    "dense": lambda x: ops.concat([x, convolve(relu(batch_norm(x)))], 1),
    "mobile": lambda x: ops.add(convolve(squeeze_and_excite(hard_swish(convolve(x)))), x),
    "normalized": lambda x: ops.add(convolve(channel_norm(x)), x),
    "split": lambda x: convolve(split_and_join(x)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_transposes_cancel(kind):
    last = convolve(tensor("f32", 1, CHANNELS, 3, 5))
    for _ in range(BLOCKS):
        last = KINDS[kind](last)
    graph = graph_of(last)
    folded = fold(graph)
    counts = Counter(node.op.name for node in folded.nodes)
    assert (counts["TRANSPOSE"], counts["RESHAPE"]) == (2, 0)
    image = numbers.uniform(-1, 1, graph.inputs[0].shape).astype(np.float32)
    (found,), (wanted,) = evaluate(folded, [image]), evaluate(graph, [image])
    np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
