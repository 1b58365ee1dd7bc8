"""Everything that is wrong with a model, by `spirv-val`, by Vulkan and by the TOSA checker."""

import contextlib
import functools
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.api.format_detection import Format, format_of
from tosaspv.api.loading import WHOLE, Cut, Source, as_module, named_contents, read_contents
from tosaspv.api.spirv_verdict import SpirvVal, run_spirv_val
from tosaspv.api.validation_report import EntryPoint, Validation
from tosaspv.ir import (
    Constant,
    Fault,
    FormatError,
    Graph,
    GraphError,
    InputError,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.target import Target
from tosaspv.runtime.arguments import require_target
from tosaspv.serializer.bodies import Body
from tosaspv.serializer.module_rules import Unchecked, findings_in, shader_faults
from tosaspv.serializer.parsing import ParsedModule
from tosaspv.serializer.reading import constants_of, graph_of
from tosaspv.serializer.specialization import Specialization, require_declared
from tosaspv.serializer.vgf.container import read_codes, read_container
from tosaspv.serializer.vgf.reading import Model
from tosaspv.serializer.vgf.segments import segments_of
from tosaspv.serializer.vgf.shaders import SPIRV
from tosaspv.serializer.writing import serialize
from tosaspv.spirv import little_endian
from tosaspv.support.allowance import Allowance
from tosaspv.support.file_contents import contents_of
from tosaspv.support.wording import counted


def validate(
    model: Graph | Source,
    target: Target | None = None,
    input_shapes: InputShapes | None = None,
    *,
    legalize: bool = False,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    signature: str | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    specialize: Mapping[int, float] | None = None,
    strict: bool = False,
) -> Validation:
    """Check a graph, or a file or bytes in any format, and list every fault, and raise none.

    `spirv-val` judges the modules of a `.spv` or `.vgf` as they are, and for any other model the
    module that it gives without folding. The keywords are as for `load`, but a module is never
    legalized. With `strict`, each part that cannot be checked is a fault.
    """
    cut = Cut(inputs, outputs, signature, constants, specialize or None)
    return inquire(model, target, input_shapes, legalize, cut).report(strict)


def inquire(
    model: Graph | Source,
    target: Target | None,
    input_shapes: InputShapes | None,
    legalize: bool,
    cut: Cut,
) -> "Inquiry":
    """All of `validate` but `spirv-val`, which is quicker on many modules at once."""
    require_target(target)
    inquiry = Inquiry(target, input_shapes)
    if isinstance(model, Graph):
        if cut != WHOLE:
            raise InputError(
                "inputs, outputs and signature choose a part of a file, not of a Graph"
            )
        inquiry.source(model, legalize)
    elif isinstance(model, str | os.PathLike):
        inquiry.file(Path(model), contents_of(Path(model)), legalize, cut)
    elif isinstance(model, bytes | bytearray | memoryview):
        inquiry.file(*named_contents(model), legalize, cut)
    else:
        raise InputError(f"validate takes a Graph, a path or bytes, not a {type(model).__name__}")
    return inquiry


class Inquiry:
    """What has been found so far."""

    def __init__(self, target: Target | None, shapes: InputShapes | None) -> None:
        self._target, self._shapes = target, shapes
        self._faults: list[Fault] = []
        self._unchecked: list[str] = []
        self._notes: list[str] = []
        self._entry_points: list[EntryPoint] = []
        self._codes: list[bytes] | None = None
        """For `spirv-val`. None until the modules have been found or made."""

    @property
    def codes(self) -> list[bytes]:
        return self._codes or []

    def report(self, is_strict: bool, accepted: Container[bytes] = ()) -> Validation:
        """`accepted` are modules that `spirv-val` has passed already."""
        verdict = SpirvVal("not run", "no module can be made until the faults are mended")
        if self._codes is not None:
            verdict = run_spirv_val(dict.fromkeys(self._codes), accepted)
        faults = [Fault("spirv-val", verdict.summary)] if verdict.status == "failed" else []
        faults += self._faults
        if is_strict:
            faults += [Fault("unchecked", f"not checked: {part}") for part in self._unchecked]
        return Validation(
            tuple(dict.fromkeys(faults)),
            tuple(self._entry_points),
            verdict,
            tuple(dict.fromkeys(self._notes)),
            tuple(dict.fromkeys(self._unchecked)),
        )

    def file(self, path: Path, data: memoryview, legalize: bool, cut: Cut) -> None:
        with self._collecting():
            match format_of(path, data):
                case Format.SPIRV | Format.SPIRV_TEXT if cut.is_whole_but("specialize"):
                    self._module(path, as_module(path, data), cut.specialization())
                case Format.EXECUTORCH if cut.is_whole_but("signature"):
                    self._program(str(path), data, cut.signature)
                case Format.VGF if cut.is_whole_but("specialize"):
                    self._vgf(str(path), data, cut.specialization())
                case Format.MLIR if cut == WHOLE:
                    self._mlir(data, str(path), legalize)
                case Format.MLIR_BYTECODE if cut == WHOLE:
                    from tosaspv.importers.bytecode import as_text

                    self._mlir(*as_text(data, str(path)), legalize)
                case _:
                    self.source(read_contents(path, data, self._shapes, cut), legalize)

    def source(self, graph: Graph, legalize: bool) -> None:
        with self._collecting():
            if legalize:
                from tosaspv.passes.legalize.sources import legalized_source

                graph = legalized_source(graph, (self._target or Target()).level)
            is_wide = not all(operator_of(node).is_tosa or is_opaque(node) for node in graph.nodes)
            if is_wide and not check(graph, self._target).faults:
                from tosaspv.passes.folding import fold

                graph = fold(graph, target=self._target)
        self._check(graph)
        if not self._faults:
            with self._collecting():
                segments = segments_of(_with_any_data(graph), serialize)
                self._codes = [*(self._codes or ()), *(each.code for each in segments.modules)]
                for shader in segments.shaders:
                    self._shader(str(shader), shader.language, shader.code)

    def _mlir(self, text: memoryview, file: str, legalize: bool) -> None:
        """The shapes are for the function that `load` takes."""
        from tosaspv.importers.mlir.reader import mlir_entries

        main, *others = mlir_entries(text, file)
        with self._collecting():
            self.source(main.read(self._shapes), legalize)
        for function in others:
            try:
                with self._collecting():
                    self.source(function.read(None), legalize)
            except InputError as error:
                self._unchecked.append(f"the function {function.name!r}: {error.problem}")
        if self._faults:
            self._codes = None

    def _module(self, path: Path, data: memoryview, specialize: Specialization | None) -> None:
        self._codes = [little_endian(data)]
        module = ParsedModule(
            data, constants_of(path, data), str(path), Allowance(len(data)), specialize
        )
        require_declared(specialize, module.spec_ids, str(path))
        self._record(findings_in(module))
        for entry in module.entry_points:
            with self._collecting():
                body = Body(module, entry, is_lenient=True)
                self._graph(f"the operators of {entry.name!r}", functools.partial(graph_of, body))

    def _program(self, file: str, data: memoryview, name: str | None) -> None:
        """Every VGF delegate of an ExecuTorch program, or of one of its methods."""
        from tosaspv.importers.executorch import delegate_calls, program_tables

        methods = program_tables.read_methods(data, file)
        methods = [program_tables.method_named(methods, name, file)] if name else methods
        delegates = {call.name: call.vgf for method in methods for call in method.calls}
        if not delegates:
            raise UnsupportedError(f"{file}: this ExecuTorch program has no VGF delegate")
        for place, vgf in delegates.items():
            with self._collecting():
                self._vgf(place, vgf)
        for method in methods:
            if method.others:
                outside = delegate_calls.outside_delegates(method)
                self._unchecked.append(
                    f"what {method.name!r} does outside its delegates: {outside}"
                )
            elif not self._faults:
                try:
                    delegate_calls.graph_of_method(method, file, None)
                except UnsupportedError as error:
                    self._unchecked.append(
                        f"how {method.name!r} calls its delegates: {error.problem}"
                    )

    def _vgf(self, file: str, data: memoryview, specialize: Specialization | None = None) -> None:
        codes = (bytes(code.data) for code in read_codes(data, file) if code.language == SPIRV)
        self._codes = [*(self._codes or ()), *codes]
        for segment in read_container(data, file).segments:
            if not segment.is_graph:
                code = segment.code
                self._shader(
                    f"{file}: the shader of segment {segment.name!r}", code.language, code.data
                )
        model = Model(file, data, is_lenient=True, specialize=specialize)
        for module in model.modules:
            self._record(findings_in(module))
        self._graph("the operators", model.graph)

    def _shader(self, name: str, language: str | None, code: bytes | memoryview) -> None:
        if language != SPIRV:
            self._unchecked.append(
                f"{name}, which {f'is {language}' if language else 'has no code'}"
            )
            return
        self._codes = [*(self._codes or ()), bytes(code)]
        self._unchecked.append(f"{name}, beyond its SPIR-V: what it computes and binds")
        with self._collecting():
            self._record(shader_faults(code, name))

    def _graph(self, subject: str, read: Callable[[InputShapes | None], Graph]) -> None:
        """In a module, what tosaspv cannot read may still be legal."""
        try:
            self._check(read(self._shapes))
        except UnsupportedError as error:
            self._unchecked.append(f"{subject}: {error}")
        except InputError as error:
            if self._shapes:
                raise
            self._unchecked.append(f"{subject}: {error}")

    def _check(self, graph: Graph) -> None:
        report = check(graph, self._target, strict=True)
        self._entry_points.append(EntryPoint(graph.name, *report))
        self._faults += report.faults
        self._notes += graph.origin.notes
        if absent := sum(constant.data is None for constant in graph.constants):
            lacking = "1 constant has" if absent == 1 else f"{absent} constants have"
            self._notes.append(f"{lacking} no data")
            self._unchecked.append(f"the rules on the values of {counted(absent, 'constant')}")

    def _record(self, findings: Iterable[Fault | Unchecked]) -> None:
        for finding in findings:
            if isinstance(finding, Fault):
                self._faults.append(finding)
            else:
                self._unchecked.append(finding.what)

    @contextlib.contextmanager
    def _collecting(self) -> Iterator[None]:
        """A refusal of the model ends the block, and is a fault."""
        try:
            yield
        except GraphError as error:
            self._faults += error.faults
        except FormatError as error:
            self._faults.append(Fault("format", str(error)))
        except UnsupportedError as error:
            self._faults.append(Fault("unsupported", str(error)))


def _with_any_data(graph: Graph) -> Graph:
    """`spirv-val` needs a module, and does not look at its constants' values."""
    zeros: dict[Value, Value] = {
        each: Constant(each.type, np.broadcast_to(np.zeros((), each.dtype.numpy), each.shape))
        for each in graph.constants
        if each.data is None
    }
    return map_graph(graph, replaced=zeros) if zeros else graph
