import pickle
import re
import zipfile

import pytest
from support.model_files import (
    MIXED,
    arm_tool,
    assert_gives_expected,
    content_of,
    load_text,
)

from tosaspv.api.loading import load
from tosaspv.ir import FileError, FormatError, GraphError, InputError, UnsupportedError


def test_the_content_decides_the_format(tmp_path):
    binary = arm_tool("tosa-translate", MIXED, tmp_path / "binary.mlir", "--serialize")
    text = tmp_path / "text.tosa"
    text.write_text("//  TOSA in a comment is no signature\n" + MIXED.read_text())
    assert content_of(load(binary)) == content_of(load(str(text)))


@pytest.mark.parametrize(
    ("name", "data", "error", "message"),
    [
        ("a.tosa", b"", FormatError, "the file is empty"),
        ("a.tosa", b"\x10\0\0\0TO", FormatError, "not a TOSA flatbuffer, MLIR"),
        ("a.tosa", b"\x10\0\0\0TOSA", FormatError, "truncated or damaged"),
        ("a.tflite", b"<html>Not found</html>", FormatError, "not a TOSA flatbuffer, MLIR"),
        ("a.tflite", b"version https://git-lfs.github.com/spec/v1", FormatError, "git lfs pull"),
        ("a.txt", b"hello there", FormatError, "1:1: expected an MLIR operation, found 'hello'"),
        ("a.mlir", b"// nothing\n", FormatError, "there is no function"),
        ("a.ONNX", b"\x08\x07\x3a\x00", FormatError, "ONNX model"),
        ("a.bin", b"\x08\x07\x12\x07pytorch", FormatError, "ONNX model"),
        ("a.pt", pickle.dumps({}), UnsupportedError, "tosaspv.from_torch"),
        ("a.keras", b"PK\3\4", UnsupportedError, "Convert it to TFLite"),
    ],
)
def test_a_file_that_is_no_model_is_explained(tmp_path, name, data, error, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(error, match=f"{name}.*{re.escape(message)}"):
        load(tmp_path / name)


def test_a_pytorch_archive_is_known_under_any_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "weights.bin", "w") as archive:
        archive.writestr("model/data.pkl", b"")
    with pytest.raises(UnsupportedError, match=r"PyTorch.*docs/pytorch\.md"):
        load(tmp_path / "weights.bin")


def test_a_path_that_is_no_file_is_explained(tmp_path):
    with pytest.raises(FileError, match=r"absent\.tosa: cannot be read: No such file"):
        load(tmp_path / "absent.tosa")
    with pytest.raises(FileError, match="this is a folder"):
        load(tmp_path)
    with pytest.raises(InputError, match="from a path or bytes, not a list"):
        load([MIXED])


def test_the_level_can_be_lifted(tmp_path):
    type = "tensor<1x1x1x1x1x1x1xf32>"
    with pytest.raises(GraphError, match=r"\[level\]"):
        load_text(tmp_path, f"func.func @main(%x: {type}) -> {type} {{ return %x : {type} }}")
    assert load(tmp_path / "model.mlir", level="none").inputs[0].rank == 7


@pytest.mark.parametrize("suffix", ["tosa", "mlir", "mlirbc", "vgf"])
def test_every_form_of_every_shared_network_gives_its_results(shared, suffix):
    paths = list(shared.glob(f"models/*/*.{suffix}"))
    assert paths
    for path in paths:
        assert_gives_expected(load(path), path.parent)


def test_every_shared_pitfall_gives_its_result(shared):
    paths = list(shared.glob("pitfalls/*/model.mlir"))
    assert paths
    for path in paths:
        assert_gives_expected(load(path), path.parent)
