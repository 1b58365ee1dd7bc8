"""A model's modules and shaders as text."""

from collections.abc import Callable, Iterator
from pathlib import Path

from tosaspv.api.format_detection import Format, format_at
from tosaspv.api.loading import MODULES, as_module
from tosaspv.importers.executorch.program_tables import read_methods
from tosaspv.ir import Graph, UnsupportedError
from tosaspv.serializer.vgf.container import read_codes
from tosaspv.serializer.vgf.segments import segments_of
from tosaspv.serializer.vgf.shaders import SPIRV, Shader
from tosaspv.serializer.writing import serialize
from tosaspv.spirv import little_endian
from tosaspv.support.file_contents import contents_of
from tosaspv.toolchain.tools import spirv_dis


def listings(path: Path, compiled: Callable[[], Graph]) -> Iterator[str]:
    """Modules that a file holds are shown as they are, so that a refused one can be looked into.

    For any other model, `compiled` gives the graph.
    """
    format = format_at(path)
    if format in MODULES:
        yield spirv_dis(little_endian(as_module(path, contents_of(path))))
    elif format in (Format.VGF, Format.EXECUTORCH):
        vgfs = {str(path): contents_of(path)}
        if format is Format.EXECUTORCH:
            methods = read_methods(vgfs[str(path)], str(path))
            vgfs = {call.name: call.vgf for method in methods for call in method.calls}
        if not vgfs:
            raise UnsupportedError(f"{path}: this ExecuTorch program has no VGF delegate")
        for place, data in vgfs.items():
            for code in read_codes(data, place):
                yield _listing(code.name, code.language, bytes(code.data))
    else:
        for part, _, _ in segments_of(compiled(), serialize).steps:
            yield (
                _listing(part.name, part.language, part.code)
                if isinstance(part, Shader)
                else spirv_dis(part.code)
            )


def _listing(name: str, language: str | None, code: bytes) -> str:
    """Source text is shown as comments of SPIR-V's assembly."""
    if language == SPIRV:
        return spirv_dis(code)
    heading = f"shader {name!r}, {f'in {language}' if language else 'which has no code'}"
    return "".join(f"; {line}\n" for line in (heading, *code.decode(errors="replace").splitlines()))
