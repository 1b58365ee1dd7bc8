"""Weights are held once, and external data stays within the model's folder."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.onnx_models import (
    Model,
    assert_agrees,
    assert_close,
    floats,
    graph_of,
    runtime_results,
)

import tosaspv
from tosaspv import FormatError
from tosaspv.support.file_contents import can_change

WEIGHT = np.float32([[1, 2], [3, 4]])


def write_model(path, location, **entries):
    """It gives the 2x2 floats that are at `location`."""
    model = Model()
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=WEIGHT.shape)
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    model.initializers.append(weight)
    y = model.Add(model.input(0 * WEIGHT), "w")
    return written(path, model.proto(y).SerializeToString())


def written(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content or WEIGHT.tobytes())
    return path


def linked(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def assert_has_the_weight(path):
    (result,) = tosaspv.Session(tosaspv.load(path), "numpy").run(0 * WEIGHT).values()
    np.testing.assert_array_equal(result, WEIGHT)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"save_as_external_data": True, "location": "weights.bin", "convert_attribute": True},
        {"save_as_external_data": True, "all_tensors_to_one_file": False},
    ],
)
def test_large_weights_are_views_of_what_was_read(tmp_path, options):
    model, rng = Model(), np.random.default_rng(0)
    x, (first, second) = floats(rng, 2, 1024), floats(rng, 2, 1024, 1024)
    in_a_node = model.Constant(value=numpy_helper.from_array(second, "second"))
    y = model.Gemm(model.MatMul(model.input(x), first), in_a_node, transB=1)
    path = model.saved(tmp_path, y, **options)
    graph = tosaspv.load(path)
    assert not any(can_change(each.data) for each in graph.constants if each.type.size > 1024)
    assert_close(tosaspv.Session(graph, "numpy").run(x)[y], x @ first @ second.T)


@pytest.mark.parametrize("is_external", [False, True])
def test_unsigned_weights_serve_every_use_and_shape(tmp_path, is_external):
    """The reader keeps them only as signed, and frees the bytes that it read."""
    model, rng = Model(), np.random.default_rng(0)
    numbers = rng.integers(0, 256, (1100, 1024), np.uint8)
    x, weight = model.input(floats(rng, 2, 1100), shape=["n", 1100]), model.name_of(numbers)
    outputs = [
        model.MatMul(x, model.DequantizeLinear(weight, 0.01, np.uint8(120))),
        model.Slice(weight, [500], [502]),
        model.Mul(model.ReduceSum(x), model.Cast(model.Transpose(weight), to=1)),
    ]
    expected = runtime_results(model.proto(outputs), model.feeds)
    path = model.saved(tmp_path, outputs, save_as_external_data=is_external)
    results = tosaspv.Session(tosaspv.load(path), "numpy").run(model.feeds).values()
    for pair in zip(results, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("type", ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "INT4", "UINT4"])
@pytest.mark.parametrize("is_raw", [False, True])
def test_small_types(type, is_raw):
    model, numbers = Model(), [1, 0, 7, 3, 6] if type == "UINT4" else [1, -2, 7, -8, 6]
    tensor = helper.make_tensor("w", getattr(TensorProto, type), [5], numbers)
    raw = numpy_helper.from_array(numpy_helper.to_array(tensor), "w")
    model.initializers.append(raw if is_raw else tensor)
    [result] = model.graph(model.Cast("w", to=1)).outputs.values()
    assert result.known.tolist() == numbers


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("type", ["FLOAT", "DOUBLE", "FLOAT16", "INT64", "INT8", "UINT8", "BOOL"])
def test_elements_in_typed_fields(type, size):
    model, numbers = Model(), np.arange(size) % (2 if type == "BOOL" else 100)
    code = getattr(TensorProto, type)
    elements = numbers.astype(helper.tensor_dtype_to_np_dtype(code))
    model.initializers.append(helper.make_tensor("w", code, [size], elements))
    model.assert_agrees(model.Add(model.input(np.float32([1])), model.Cast("w", to=1)))


@pytest.mark.parametrize("places", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights(places):
    model = Model()
    proto = model.proto(model.Add(model.input(np.ones((2, 3), np.float32)), "w"))
    parts = (
        numpy_helper.from_array(np.float32([7, 8]), "w"),
        numpy_helper.from_array(np.int64(places)),
    )
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_agrees(proto, model.feeds)


@pytest.mark.parametrize("location", ["w.bin", "./w.bin", "data/w.bin", "data/../w.bin"])
def test_data_within_the_folder(tmp_path, monkeypatch, location):
    (tmp_path / "data").mkdir()
    written(tmp_path / location, b"12345" + WEIGHT.tobytes())
    write_model(tmp_path / "model.onnx", location, offset=5, length=16)
    monkeypatch.chdir(tmp_path)
    assert_has_the_weight("model.onnx")


@pytest.mark.parametrize(
    "location", ["../secret", "a/../../secret", "{outer}/secret", "link", "up/secret", "chain"]
)
def test_data_outside_the_folder_is_refused(tmp_path, location):
    folder, secret = tmp_path / "model", written(tmp_path / "secret")
    linked(folder / "chain", linked(folder / "link", secret))
    linked(folder / "up", tmp_path)
    path = write_model(folder / "model.onnx", location.format(outer=tmp_path))
    with pytest.raises(FormatError, match=r"initializer 'w'.*outside the model's folder"):
        tosaspv.load(path)


@pytest.mark.parametrize("model_is_shared", [False, True])
@pytest.mark.parametrize("data_is_shared", [False, True])
def test_hugging_faces_cache_of_links(tmp_path, model_is_shared, data_is_shared):
    """A repository's blob may itself be a link, into the store that the whole cache shares."""
    repository = tmp_path / "hub/models--owner--name"
    folder = repository / "snapshots/0123/onnx"

    def blob(name, is_shared):
        own = repository / "blobs" / name
        return own, linked(
            own, tmp_path / "hub/blobs" / name[:2] / name
        ).resolve() if is_shared else own

    own, real = blob("aa11", model_is_shared)
    write_model(real, "model.onnx_data")
    path = linked(folder / "model.onnx", own)
    own, real = blob("bb22", data_is_shared)
    written(real)
    data = linked(folder / "model.onnx_data", own)
    assert_has_the_weight(path)

    data.unlink()
    linked(data, linked(repository / "blobs/cc33", written(tmp_path / "token")))
    with pytest.raises(FormatError, match="outside the model's folder"):
        tosaspv.load(path)


def test_links_to_a_model_and_to_the_data_beside_it(tmp_path):
    linked(tmp_path / "work/w.bin", written(tmp_path / "store/w.bin"))
    real = write_model(tmp_path / "store/model.onnx", "w.bin")
    assert_has_the_weight(linked(tmp_path / "work/model.onnx", real))


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("missing.bin", {}, "'missing.bin', and there is no such file; keep that file beside"),
        ("pipe", {}, "no such file"),
        ("loop", {}, "no such file"),
        (".", {}, "no such file"),
        ("w" * 5000, {}, "no such file"),
        ("w\0.bin", {}, "not the name of a file"),
        ("w.bin", {"offset": 4}, "16 bytes from byte 4 of 'w.bin', which has only 16"),
        ("w.bin", {"offset": -4}, "from byte -4"),
        ("w.bin", {"length": 12}, "need 16 bytes, and it has 12"),
        ("w.bin", {"offset": "four"}, "'four'"),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_data_that_cannot_be_read(tmp_path, location, entries, message):
    written(tmp_path / "w.bin")
    os.mkfifo(tmp_path / "pipe")
    linked(tmp_path / "loop", tmp_path / "loop")
    with pytest.raises(FormatError, match=message):
        tosaspv.load(write_model(tmp_path / "model.onnx", location, **entries))


def test_a_tensor_with_too_few_elements():
    model = Model()
    model.initializers.append(onnx.TensorProto(name="w", data_type=1, dims=[9], float_data=[1]))
    with pytest.raises(FormatError, match="initializer 'w': its data does not fit"):
        graph_of(model.proto(model.Neg("w")))
