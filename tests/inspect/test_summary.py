import numpy as np
import pytest

from tosaspv import Graph, Session, fold, ops
from tosaspv.inspect.summary import input_types, summarize
from tosaspv.ir import Interface, InterfaceTensor
from tosaspv.ops import wide


@pytest.mark.parametrize(
    ("operator", "shape", "weight_shape"),
    [
        (ops.conv2d, (2, 5, 6, 3), (4, 2, 3, 3)),
        (ops.conv3d, (2, 4, 5, 6, 3), (4, 2, 2, 3, 3)),
        (ops.depthwise_conv2d, (2, 5, 6, 3), (2, 3, 3, 2)),
        (ops.transpose_conv2d, (2, 5, 6, 3), (4, 2, 3, 3)),
        (ops.matmul, (2, 3, 4), (2, 4, 5)),
    ],
)
def test_multiply_adds_are_what_a_run_on_ones_sums_to(operator, shape, weight_shape):
    x = ops.input("x", shape, "i8")
    graph = Graph([x], operator(x, np.ones(weight_shape, np.int8)))
    (result,) = Session(graph, "numpy").run([np.ones(shape, np.int8)]).values()
    assert summarize(graph).multiply_adds == result.sum()


def test_a_window_reduction_has_as_many_multiply_adds_as_what_it_folds_to():
    x, start = ops.input("x", (9, 3), "f32"), ops.input("start", (4, 5), "f32")
    operands = [x, ops.input("w", (2, 3, 5), "f32")]
    sums = wide.window_reduction(
        "2*t+i c, i c f -> t f", operands, start, lambda a, b, sum: wide.addf(sum, wide.mulf(a, b))
    )
    graph = Graph([*operands, start], sums)
    assert summarize(graph).multiply_adds == summarize(fold(graph)).multiply_adds == 120


def test_a_shared_weight_counts_once_and_a_shape_not_at_all():
    x, weight = ops.input("x", (6,), "f32"), ops.const(np.ones(6, np.float32))
    summary = summarize(Graph([x], ops.reshape(ops.add(ops.add(x, weight), weight), (2, 3))))
    assert summary.weight_bytes == 24
    assert summary.operators == {"ADD": 2, "RESHAPE": 1}


def test_a_type_has_the_callers_shape():
    x = ops.input("x", (6,), "f16")
    interface = Interface((InterfaceTensor("x", caller_shape=(2, 3)),), (InterfaceTensor("y"),))
    assert input_types(Graph([x], {"y": x}, interface=interface)) == {"x": "f16[2, 3]"}
