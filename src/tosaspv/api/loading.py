"""A file in any format to a graph. Each reader is imported when needed, for a quick start."""

import importlib.util
import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from numpy.typing import ArrayLike

from tosaspv.api.format_detection import Format, format_at, format_of
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.decompose.source_checks import with_source_checks
from tosaspv.ir import Graph, GraphError, InputError, ToolError
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.ir.labels import label_model
from tosaspv.ops.checker import require_valid
from tosaspv.ops.target import Target
from tosaspv.support.file_contents import contents_of

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_log = logging.getLogger("tosaspv")


class Cut(NamedTuple):
    """A part of a model: the tensors that stand in for its inputs and outputs, or a signature."""

    inputs: Iterable[str] | None = None
    outputs: Iterable[str] | None = None
    signature: str | None = None
    constants: Mapping[str, ArrayLike] | None = None
    """The values of the tensors that are fixed."""
    specialize: Mapping[int, float] | None = None
    """The values of a module's specialization constants, by SpecId."""

    def is_whole_but(self, field: str) -> bool:
        return all(value is None for name, value in self._asdict().items() if name != field)

    def specialization(self) -> Mapping[int, float] | None:
        if not isinstance(self.specialize, Mapping | None):
            raise InputError("specialize must map each SpecId to a value, as in {0: 3}")
        return self.specialize


WHOLE = Cut()
MODULES = (Format.SPIRV, Format.SPIRV_TEXT)


def load(
    path: Source,
    input_shapes: InputShapes | None = None,
    legalize: bool = False,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    *,
    level: str = "8K",
    signature: str | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    specialize: Mapping[int, float] | None = None,
) -> Graph:
    """Read and check a model: a TOSA flatbuffer, MLIR, TFLite, ONNX, SPIR-V, a VGF or a `.pte`.

    `path` may also be the file's bytes.
    `input_shapes` maps an input's name or position to its shape, and fixes unknown dimensions. It
    may also map the name of an ONNX dimension to its size. An unknown leading dimension is
    otherwise 1. Such choices are logged, and kept in `origin.notes`.
    `level="none"` lifts the limits of TOSA's 8K level, such as the highest rank of 6.
    `legalize` replaces what TOSA 1.0 or the level lacks, where there is an equivalent.
    `inputs` and `outputs` cut an ONNX or TFLite model at the tensors that they name.
    `signature` picks one of a TFLite model's signatures by its key, or a `.pte`'s method.
    `constants` fixes tensors of an ONNX model, such as a flag or a shape that it takes as an input.
    `specialize` gives values to the specialization constants of a module or a VGF, by SpecId.
    """
    name, data = named_contents(path)
    cut = Cut(inputs, outputs, signature, constants, specialize)
    graph = read_contents(name, data, input_shapes, cut)
    return checked(graph, name, level, legalize)


def named_contents(source: Source) -> tuple[Path, memoryview]:
    """Bytes that could change are copied, since a graph's weights are views of them."""
    if isinstance(source, bytes | bytearray | memoryview):
        from tosaspv.serializer.reading import IN_MEMORY

        return IN_MEMORY, memoryview(source if isinstance(source, bytes) else bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a model is loaded from a path or bytes, not a {type(source).__name__}")
    format_at(Path(source))  # A large file of another kind is refused unread.
    return Path(source), contents_of(Path(source))


def checked(graph: Graph, path: Path, level: str, legalize: bool = False) -> Graph:
    """The graph that was read from `path`, once it is known to be whole and legal."""
    if any(constant.data is None for constant in graph.constants):
        from tosaspv.serializer import require_data

        require_data(graph, path)
    graph = with_exact_arithmetic(graph)
    if legalize:
        from tosaspv.passes.legalize.sources import legalized_source

        graph = legalized_source(graph, level)
    try:
        require_valid(graph, Target(level=level))
    except GraphError as error:
        from tosaspv.passes.legalize.sources import refusal

        raise refusal(graph, error, level) from None
    for note in graph.origin.notes:
        _log.warning("%s: %s", path, note)
    graph = with_source_checks(graph)
    label_model(graph.ends)
    return graph


def read(path: Source, input_shapes: InputShapes | None = None, cut: Cut = WHOLE) -> Graph:
    """As `load`, but unchecked. A module's constants may lack their data."""
    return read_contents(*named_contents(path), input_shapes, cut)


def read_contents(
    path: Path, data: memoryview, shapes: InputShapes | None, cut: Cut = WHOLE
) -> Graph:
    """As `read`, for a caller that already has the file's bytes: a pipe gives them only once."""
    format = format_of(path, data)
    if cut.constants is not None and format is not Format.ONNX:
        raise InputError(f"{path}: only an ONNX model's tensors can be fixed as constants")
    if cut.specialization() and format not in (*MODULES, Format.VGF):
        raise InputError(f"{path}: only a SPIR-V module or a VGF has specialization constants")
    if format is Format.TFLITE:
        from tosaspv.importers.tflite import read_tflite

        return read_tflite(data, str(path), shapes, cut.inputs, cut.outputs, cut.signature)
    if format is Format.EXECUTORCH and (cut.inputs, cut.outputs) == (None, None):
        from tosaspv.importers.executorch.delegate_calls import read_program

        return read_program(data, str(path), shapes, cut.signature)
    if cut.signature is not None and format is not Format.EXECUTORCH:
        raise InputError(f"{path}: only a TFLite model has signatures, and a .pte methods")
    if format is Format.ONNX:
        return _read_onnx(data, str(path), shapes, cut)
    if not cut.is_whole_but("specialize"):
        raise InputError(f"{path}: only an ONNX or TFLite model can be cut at named tensors")
    if format in MODULES:
        return _main_of_module(path, as_module(path, data), shapes, cut)
    if format is Format.VGF:
        from tosaspv.serializer.vgf.reading import read_vgf

        return read_vgf(path, data, shapes, cut.specialize)
    return _import(format, data, str(path), shapes)


def _read_onnx(data: memoryview, file: str, shapes: InputShapes | None, cut: Cut) -> Graph:
    if importlib.util.find_spec("onnx") is None:
        remedy = "run `pip install onnx` (the `onnx` extra)"
        raise ToolError(f"{file}: reading ONNX needs the onnx package", remedy=remedy)
    from tosaspv.importers.onnx import read_onnx

    return read_onnx(data, file, shapes, cut.inputs, cut.outputs, cut.constants)


def as_module(path: Path, data: memoryview) -> memoryview:
    """The binary form of a file in one of the `MODULES` formats."""
    if format_of(path, data) is Format.SPIRV:
        return data
    from tosaspv.toolchain.tools import spirv_as

    return memoryview(spirv_as(bytes(data), str(path)))


def _main_of_module(path: Path, data: memoryview, shapes: InputShapes | None, cut: Cut) -> Graph:
    from tosaspv.serializer import open_spv

    entries = open_spv(path, data, cut.specialize)
    main = min(entries, key=lambda entry: entry.name != "main")
    if len(entries) > 1:
        _log.warning("%s: has %d entry points; taking %r", path, len(entries), main.name)
    return main.read(shapes)


def _import(format: Format, data: memoryview, file: str, shapes: InputShapes | None) -> Graph:
    if format is Format.TOSA:
        from tosaspv.importers.flatbuffer import read_flatbuffer

        return read_flatbuffer(data, file, shapes)
    if format is Format.MLIR_BYTECODE:
        from tosaspv.importers.bytecode import read_bytecode

        return read_bytecode(data, file, shapes)
    from tosaspv.importers.mlir.reader import read_mlir

    return read_mlir(data, file, shapes)
