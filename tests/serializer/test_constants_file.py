import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest

import tosaspv
from tosaspv import FileError, FormatError, Graph, ops
from tosaspv.serializer.constants_file import read_constants

WEIGHTS = np.arange(24, dtype=np.float32).reshape(4, 6)


def save(path, data=WEIGHTS):
    x = ops.input("x", data.shape, data.dtype)
    tosaspv.save(Graph([x], ops.sub(x, data)), path, fold=False, validate=False)
    return path.with_suffix(".constants.npz")


def loaded_weights(path):
    return tosaspv.load(path).constants[0].data


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_numpy_reads_it_and_it_records_no_time(tmp_path, dtype):
    data = WEIGHTS.astype(dtype)
    file = save(tmp_path / "a.spv", data)
    with np.load(file) as archive:
        assert archive["constant_0"].view(dtype).tolist() == data.tolist()
    with zipfile.ZipFile(file) as archive:
        assert archive.testzip() is None
        assert archive.infolist()[0].date_time == (1980, 1, 1, 0, 0, 0)
    assert loaded_weights(tmp_path / "a.spv").tobytes() == data.tobytes()


def test_large_weights_can_be_saved_over_their_own_file(tmp_path):
    data = np.arange(2**19, dtype=np.float32)
    save(tmp_path / "a.spv", data)
    graph = tosaspv.load(tmp_path / "a.spv")
    weights = graph.constants[0].data
    tosaspv.save(graph, tmp_path / "a.spv", validate=False)
    assert np.array_equal(weights, data)
    assert np.array_equal(loaded_weights(tmp_path / "a.spv"), data)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("data", [WEIGHTS, np.asfortranarray(WEIGHTS), WEIGHTS.astype(">f4")])
def test_a_file_that_numpy_saved_again_still_fits(tmp_path, write, data):
    write(save(tmp_path / "a.spv"), constant_0=data)
    assert np.array_equal(loaded_weights(tmp_path / "a.spv"), WEIGHTS)


@pytest.mark.parametrize(
    ("other", "problem"), [(WEIGHTS + 1, "has other values"), (WEIGHTS.T, r"must be f32\[4, 6\]")]
)
def test_the_constants_of_another_module_are_noticed(tmp_path, other, problem):
    save(tmp_path / "b.spv", other).replace(save(tmp_path / "a.spv"))
    with pytest.raises(FormatError, match=f"do not belong together.*constant 0 {problem}"):
        tosaspv.load(tmp_path / "a.spv")


def test_a_missing_file_is_named(tmp_path):
    save(tmp_path / "a.spv").unlink()
    with pytest.raises(FileError, match=r"a\.constants\.npz, which is not beside it"):
        tosaspv.load(tmp_path / "a.spv")


def test_objects_are_never_unpickled(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", constant_0=np.array([{}], object))
    monkeypatch.delattr(pickle, "load")
    with pytest.raises(FormatError, match="Python objects"):
        read_constants(tmp_path / "a.npz")


def test_a_file_that_would_expand_hugely_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("constant_0.npy", bytes(1000))
        archive.infolist()[0].file_size = 2**31 - 1
    with pytest.raises(FormatError, match="expands to over"):
        read_constants(tmp_path / "a.npz")


def test_writing_over_a_loaded_file_changes_nothing(tmp_path):
    data = np.arange(2**19, dtype=np.float32)
    file = save(tmp_path / "a.spv", data)
    weights = loaded_weights(tmp_path / "a.spv")
    np.savez(file, constant_0=-data)
    assert np.array_equal(weights, data)
