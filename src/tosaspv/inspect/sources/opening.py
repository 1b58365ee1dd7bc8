"""Chooses the framework for a file."""

from pathlib import Path

from tosaspv.api.format_detection import Format, format_of
from tosaspv.api.loading import Cut
from tosaspv.inspect.sources.comparison import Source
from tosaspv.ir import UnsupportedError
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.support.file_contents import contents_of


def open_source(path: Path, shapes: InputShapes, cut: Cut) -> Source:
    data = contents_of(path)
    format = format_of(path, data)
    if format is Format.ONNX:
        from tosaspv.inspect.sources.onnx_runtime import OnnxRuntime

        return OnnxRuntime(path, data, shapes, cut)
    if format is Format.TFLITE:
        from tosaspv.inspect.sources.litert import LiteRT

        return LiteRT(path, data, shapes, cut)
    raise UnsupportedError(
        f"{path}: only an ONNX or a TFLite model has a framework to be compared with",
        remedy="`run --check` compares with any expected_N.npy beside the inputs",
    )
