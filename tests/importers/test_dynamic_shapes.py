import re

import numpy as np
import pytest
from support.model_files import load_text

from tosaspv.api.loading import load
from tosaspv.ir import GraphError, InputError
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.reference import evaluate

BATCHED = """
!in = tensor<?x6xf32>
!s = !tosa.shape<2>
func.func @main(%x: !in) -> tensor<*xf32> {
  %start = tosa.const_shape values(dense<[0, 2]> : tensor<2xindex>) : () -> !s
  %size = tosa.const_shape values(dense<[-1, 4]> : tensor<2xindex>) : () -> !s
  %pairs = tosa.const_shape values(dense<[-1, 2]> : tensor<2xindex>) : () -> !s
  %0 = tosa.slice %x, %start, %size : (!in, !s, !s) -> tensor<?x4xf32>
  %1 = tosa.reshape %0, %pairs : (tensor<?x4xf32>, !s) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}"""

COMPUTED = """
!s = !tosa.shape<1>
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %size = tosa.dim %x axis(0) : (tensor<?xf32>) -> !s
  %k = tosa.const_shape values(dense<3> : tensor<1xindex>) : () -> !s
  %times = OPERATION
  %0 = tosa.tile %x, %times : (tensor<?xf32>, !s) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}"""


@pytest.mark.parametrize("key", ["x", 0, "0", np.int64(0)])
def test_a_shape_is_given_by_name_or_position(tmp_path, key):
    graph = load_text(tmp_path, BATCHED, {key: [3, 6]})
    x = np.arange(18, dtype=np.float32).reshape(3, 6)
    np.testing.assert_array_equal(evaluate(graph, [x])[0], x[:, 2:].reshape(6, 2))
    assert graph.origin.notes == ()


def test_minus_one_is_worked_out_in_a_static_graph_too(tmp_path):
    graph = load_text(tmp_path, BATCHED.replace("?x", "3x").replace("*x", "6x2x"))
    assert [node.inputs[-1].known.tolist() for node in graph.nodes] == [[3, 4], [6, 2]]
    assert not isinstance(graph, ResizableGraph)


def test_the_batch_is_one_with_a_note_and_can_be_changed_later(tmp_path, caplog):
    graph = load_text(tmp_path, BATCHED)
    assert graph.inputs[0].shape == (1, 6)
    assert "input 'x' is f32[?, 6]; its unknown leading dimension is taken as 1" in caplog.text
    assert graph.patterns == ((-1, 6),)
    (tmp_path / "model.mlir").unlink()
    assert graph.resized([(5, 6)]).outputs["output_0"].shape == (10, 2)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"x": (2, 7)}, "input 'x' is f32[?, 6], so its shape cannot be [2, 7]"),
        ({"x": (6,)}, "its shape cannot be [6]"),
        ({"x": (0, 6)}, "positive"),
        ({"x": "1x6"}, "positive"),
        ({"y": (1, 6)}, "the model has no input 'y'; its inputs are 'x'"),
        ({1: (1, 6)}, "no input number 1"),
        ({"x": (1, 6), 0: (2, 6)}, "two shapes, [1, 6] and [2, 6]"),
        ([(1, 6)], "must map"),
    ],
)
def test_a_wrong_shape_is_refused(tmp_path, shapes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_text(tmp_path, BATCHED, shapes)


def test_a_shape_cast_of_an_input_gives_its_size(tmp_path):
    text = """func.func @main(%x: tensor<?x2xf32>) -> tensor<8x2xf32> {
      %0 = tensor.cast %x : tensor<?x2xf32> to tensor<8x2xf32>
      return %0 : tensor<8x2xf32>
    }"""
    graph = load_text(tmp_path, text)
    assert (graph.inputs[0].shape, graph.origin.notes) == ((8, 2), ())


def test_other_unknown_dimensions_must_be_given(tmp_path):
    with pytest.raises(InputError, match="--input-shape x=NxN"):
        load_text(tmp_path, BATCHED.replace("?x6", "?x?"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("[-1, 2]", "[-1, 5]", "RESHAPE: the other sizes must divide"), ("*x", "?x3x", "declared")],
)
def test_a_shape_that_the_graph_cannot_take_is_refused(tmp_path, old, new, message):
    with pytest.raises(GraphError, match=message):
        load_text(tmp_path, BATCHED.replace(old, new), {0: (2, 6)})


@pytest.mark.parametrize(
    ("name", "times"),
    {
        **{"add": 10, "sub": 4, "mul": 21, "max": 7, "min": 3, "mod": 1, "div_floor": 2},
        **{"div_ceil": 3, "exp2": 128, "log2_floor": 2, "log2_ceil": 3},
    }.items(),
)
def test_shape_arithmetic(tmp_path, name, times):
    operands = "%size : (!s)" if "2" in name else "%size, %k : (!s, !s)"
    text = COMPUTED.replace("OPERATION", f"tosa.{name}_shape {operands} -> !s")
    assert load_text(tmp_path, text, {0: [7]}).outputs["output_0"].shape == (7 * times,)


def test_shapes_are_joined_sliced_and_compared(tmp_path):
    operations = """tosa.add_shape %k, %k : (!s, !s) -> !s
      %one = tosa.const values(dense<1> : tensor<1xi32>) : () -> tensor<1xi32>
      %both = tosa.concat_shape %k, %size : (!s, !s) -> !tosa.shape<2>
      %last = tosa.slice_shape %both, %one, %one
        : (!tosa.shape<2>, tensor<1xi32>, tensor<1xi32>) -> !s
      tosa.assert_equal_shape %last, %times allow_broadcast(false) : (!s, !s) -> ()"""
    text = COMPUTED.replace("OPERATION", operations)
    assert load_text(tmp_path, text, {0: [6]}).outputs["output_0"].shape == (36,)
    with pytest.raises(GraphError, match=r"ASSERT_EQUAL_SHAPE: .*\[5\].*\[6\]"):
        load_text(tmp_path, text, {0: [5]})


@pytest.mark.parametrize("file", ["dynamic.mlir", "dynamic.mlirbc", "model.tflite"])
def test_a_batch_of_four_equals_four_runs(shared, file):
    case = shared / "models" / "resnet8_int8"
    images = np.random.default_rng(0).integers(-128, 128, (4, 32, 32, 3), np.int8)
    images[0] = np.load(case / "input_0.npy")
    (together,) = evaluate(load(case / file, {0: images.shape}), [images])
    single = load(case / "model.tosa")
    apart = [evaluate(single, [image[None]])[0] for image in images]
    np.testing.assert_array_equal(together, np.concatenate(apart))
