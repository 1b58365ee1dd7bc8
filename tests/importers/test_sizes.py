"""A small file that describes huge tensors is refused before memory is taken for them."""

import tracemalloc

import numpy as np
import pytest
from onnx import TensorProto
from support import onnx_models, tflite_models

import tosaspv

HUGE = 10**8


def padded_average(folder):
    model, kind = tflite_models.Model(), tflite_models.Kind("int8", 0.1)
    x = model.input(np.zeros((1, 6, 8, 2), np.int8), kind)
    model.graph.tensors[x].shape = [1, 6, 10 * HUGE, 2]
    window = {"stride_w": 1, "stride_h": 1, "filter_width": 3, "filter_height": 3}
    model.apply("AVERAGE_POOL_2D", [x], kind, table="Pool2D", **window)
    return model.saved(folder)


def places_of_many_planes(folder):
    model = onnx_models.Model()
    x = model.input(np.float32(0), shape=[HUGE, 1, 2])
    return model.saved(folder, model.MaxPool(x, kernel_shape=[2], outputs=2))


def many_initial_states(folder):
    model = onnx_models.Model()
    x, hidden = (model.input(np.float32(0), shape=[rows, 1, 1]) for rows in (1, HUGE))
    weight = np.ones((1, 1, 1), np.float32)
    return model.saved(folder, model.RNN(x, weight, weight, None, None, hidden, hidden_size=1))


def external_tensor(folder):
    model = onnx_models.Model()
    weight = TensorProto(name="w", data_type=1, dims=[20 * HUGE], data_location=1)
    weight.external_data.add(key="location", value="w.bin")
    model.initializers.append(weight)
    with (folder / "w.bin").open("wb") as file:
        file.truncate(80 * HUGE)
    return model.saved(folder, model.Neg("w"))


def file_of_another_kind(folder):
    with (folder / "model.safetensors").open("wb") as file:
        file.truncate(2**40)
    return folder / "model.safetensors"


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (padded_average, "at level 8K"),
        (places_of_many_planes, "at most 16,777,216"),
        (many_initial_states, "at most 16384 tensors"),
        (external_tensor, "the limit is 4,294,967,296"),
        (file_of_another_kind, "this is a PyTorch file"),
    ],
)
def test_it_is_refused_in_little_memory(tmp_path, write, message):
    path = write(tmp_path)
    tracemalloc.start()
    try:
        with pytest.raises(tosaspv.TosaError, match=message):
            tosaspv.fold(tosaspv.load(path))
        assert tracemalloc.get_traced_memory()[1] < HUGE / 2
    finally:
        tracemalloc.stop()
