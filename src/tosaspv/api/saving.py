"""A graph to `.spv`, `.vgf` or `.tosa` files."""

import functools
import io
import logging
import operator
import os
import reprlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv import ops
from tosaspv.api.scenario import scenario_for
from tosaspv.api.spirv_verdict import SpirvVal, run_spirv_val
from tosaspv.ir import Fault, Graph, GraphError, InputError, Interface, ToolError
from tosaspv.ir.interface import Binding
from tosaspv.ir.resizable import ResizableGraph, resizable_like
from tosaspv.ops.checker import require_valid
from tosaspv.ops.target import Requirements, Target
from tosaspv.runtime.arguments import require_target
from tosaspv.serializer.constants_file import constants_files
from tosaspv.serializer.reading import IN_MEMORY, ModuleBytes
from tosaspv.serializer.vgf.segments import Segments, segments_of
from tosaspv.serializer.vgf.writing import vgf_writer
from tosaspv.serializer.writing import Module, serialize
from tosaspv.support.atomic import Content, Unnamed, write_files

_log = logging.getLogger("tosaspv")


class Saved(NamedTuple):
    files: tuple[Path, ...]
    graph: Graph
    """As written, after any folding."""
    requirements: Requirements
    spirv_val: SpirvVal


def save(
    graph: Graph,
    path: str | os.PathLike[str],
    fold: bool = True,
    *,
    target: Target | None = None,
    scenario: bool = False,
    validate: bool | None = None,
    bindings: Mapping[str, tuple[int, int]] | None = None,
    debug_names: bool = False,
    keep_unknown: bool = False,
    replicate: bool = True,
    format: str | None = None,
) -> Saved:
    """Fold a graph, check it against `target`, and write it. Either every file changes, or none.

    `NAME.spv` keeps its large constants in `NAME.constants.npz`; `NAME.vgf` is one file, and with
    `scenario` gets a `NAME.scenario.json` for Arm's scenario runner. `spirv-val` is run if it is
    installed, and else a warning is logged: `validate=True` insists on it, and False skips it.
    `bindings` gives a descriptor set and a binding for inputs and outputs, by name. `debug_names`
    writes the names of layers and tensors, for a driver's profiler.
    `NAME.tosa` is a TOSA flatbuffer. `format`, such as "vgf", stands in for the name's ending.
    `keep_unknown` leaves the source's unknown dimensions unknown, and folds only by the rules that
    hold at every size. `replicate=False` stores a large constant of one value in full.
    """
    path, format = _destination(graph, path, format, scenario)
    options = _Options(
        fold, target, scenario, validate, bindings, debug_names, keep_unknown, replicate
    )
    saved, contents, _ = _encoded(graph, path, format, options)
    return saved._replace(files=write_files(contents))


def to_bytes(
    graph: Graph,
    format: str = "spv",
    fold: bool = True,
    *,
    target: Target | None = None,
    validate: bool | None = None,
    bindings: Mapping[str, tuple[int, int]] | None = None,
    debug_names: bool = False,
    keep_unknown: bool = False,
    replicate: bool = True,
) -> bytes:
    """What `save` would write as a "spv", a "vgf" or a "tosa". `load` and `validate` take it.

    A SPIR-V module does not hold its large constants. They are the result's `constants`, by
    GraphConstantID.
    """
    path, format = _destination(graph, IN_MEMORY, format, scenario=False)
    options = _Options(
        fold, target, False, validate, bindings, debug_names, keep_unknown, replicate
    )
    _, contents, modules = _encoded(graph, path, format, options)
    if callable(write := contents[path]):
        write(file := io.BytesIO())
        return file.getvalue()
    code = ModuleBytes(modules[0].code)
    code.constants = modules[0].constants
    return code


class _Options(NamedTuple):
    fold: bool
    target: Target | None
    scenario: bool
    validate: bool | None
    bindings: Mapping[str, tuple[int, int]] | None
    debug_names: bool
    keep_unknown: bool
    replicate: bool


def _encoded(
    graph: Graph, path: Path, format: str, options: _Options
) -> tuple[Saved, dict[Path, Content | None], Sequence[Module]]:
    """All but the writing: the result with no files yet, their contents, and the modules."""
    fold, target, scenario, validate, bindings, debug_names, keep_unknown, replicate = options
    require_target(target)
    require_room(path, format, keep_unknown or debug_names or bool(bindings))
    if keep_unknown and not isinstance(graph, ResizableGraph):
        _log.warning("the graph has no unknown dimension to keep")
        keep_unknown = False
    written = graph = _folded(graph, fold, target, keep_unknown)
    if keep_unknown and isinstance(graph, ResizableGraph):
        from tosaspv.passes.unknown_sizes import with_unknown_sizes

        written, graph = with_unknown_sizes(graph)
    requirements = require_valid(graph, target)
    if bindings is not None:
        interface = _rebound(graph.interface, bindings)
        graph = graph.with_interface(interface)
        written = written.with_interface(interface) if keep_unknown else graph
    if format == "tosa":
        from tosaspv.serializer.tosa_writing import tosa_flatbuffer

        data = tosa_flatbuffer(graph)
        saved = Saved((), graph, requirements, run_spirv_val([]))
        return saved, {path: lambda file: file.write(data)}, []
    write = functools.partial(serialize, debug_names=debug_names, replicate=replicate)
    if format == "spv":
        modules = [write(written)]
        contents = _spv_files(modules[0], path)
        ids = [(number, number) for number in modules[0].constants]
    else:
        segments = segments_of(written, write)
        modules, contents = segments.modules, _vgf_files(segments, path, scenario=False)
        if scenario:  # Arm's runner infers unknown sizes from the inputs', here the example's.
            sized = segments_of(graph, lambda _: modules[0]) if keep_unknown else segments
            contents |= _scenario_file(segments._replace(inputs=sized.inputs), path)
        ids = [(given, index) for index, given in enumerate(segments.given_ids)]
    verdict = _verdict(modules, validate)
    _note_new_constants(graph, ids)
    return Saved((), graph, requirements, verdict), contents, modules


def _folded(graph: Graph, fold: bool, target: Target | None, keep_unknown: bool) -> Graph:
    if fold:
        from tosaspv.passes import folding

        require_valid(graph, Target(level="none"))
        return folding.fold(graph, target=target, keep_unknown=keep_unknown)
    if any(node.op is ops.pow for node in graph.nodes):
        from tosaspv.passes.fold.powers import with_defined_powers

        require_valid(graph, target)
        return resizable_like(graph, with_defined_powers(graph), with_defined_powers)
    return graph


def _destination(
    graph: Graph, path: str | os.PathLike[str], format: str | None, scenario: bool
) -> tuple[Path, str]:
    if not isinstance(graph, Graph) or not isinstance(path, str | os.PathLike):
        found = f"{type(graph).__name__} and {type(path).__name__}"
        raise InputError(f"save takes a Graph and a path, not {found}")
    return Path(path), chosen_format(Path(path), format, scenario)


def chosen_format(path: Path, format: str | None, scenario: bool) -> str:
    chosen = str(format or path.suffix).lower().removeprefix(".")
    if chosen not in ("spv", "vgf", "tosa"):
        if format:
            raise InputError(f"the format must be spv, vgf or tosa, not {format!r}")
        problem = "the name must end in .spv, .vgf or .tosa, which chooses the format"
        raise InputError(f"{path}: {problem}")
    if scenario and chosen != "vgf":
        raise InputError(f"{path}: a scenario runs a VGF, so the name must end in .vgf")
    return chosen


def require_room(path: Path, format: str, has_extras: bool) -> None:
    """For bindings, debug names or unknown sizes."""
    if format == "tosa" and has_extras:
        raise InputError(
            f"{path}: a .tosa is written without bindings, debug names or unknown sizes"
        )


def _rebound(interface: Interface, bindings: Mapping[str, tuple[int, int]]) -> Interface:
    """A name may also be `input_N` or `output_N`, for an input and an output that share theirs."""
    if not isinstance(bindings, Mapping):
        raise InputError("bindings must map each name to a descriptor set and a binding")
    records = list(interface.tensors)
    names = [record.name for record in records]
    numbered = [
        f"{role}_{at}"
        for role, side in zip(("input", "output"), interface, strict=True)
        for at in range(len(side))
    ]
    for name, numbers in bindings.items():
        if names.count(name) > 1:
            raise InputError(f"{name!r} is an input and an output; write input_N or output_N")
        if name not in names and name not in numbered:
            known = ", ".join(map(repr, names))
            raise InputError(f"the graph has no input or output {name!r}; it has {known}")
        try:
            binding = Binding(*map(operator.index, numbers))
        except TypeError:
            raise InputError(
                f"{name!r} needs a descriptor set and a binding, not {numbers!r}"
            ) from None
        position = (names if name in names else numbered).index(name)
        records[position] = records[position]._replace(binding=binding)
    return interface.with_tensors(records)


def _note_new_constants(graph: Graph, ids: Sequence[tuple[int, int]]) -> None:
    """An application that gives the constants by number must hear that the numbers changed.

    `ids` has each constant's number in the graph, and the one that it has in the file.
    """
    known, written = graph.origin.constant_ids, {given for given, _ in ids}
    if known and known != written:
        gone, new = (reprlib.repr(sorted(ids)) for ids in (known - written, written - known))
        _log.warning("the graph constants have changed: ids %s are gone, and %s are new", gone, new)
    if known and (moved := {given: index for given, index in ids if given != index}):
        reason = "in a VGF a constant's id is its index in the table"
        _log.warning("%s, so these ids have changed: %s", reason, reprlib.repr(moved))


def module_files(
    graph: Graph, module: Module, path: Path, scenario: bool = False
) -> dict[Path, Content | None]:
    """What `write_files` must write for `module`, which is `graph` serialized."""
    if path.suffix.lower() == ".spv":
        return _spv_files(module, path)
    return _vgf_files(segments_of(graph, lambda _: module), path, scenario)


def _spv_files(module: Module, path: Path) -> dict[Path, Content | None]:
    return {path: module.code, **constants_files(path, module.constants)}


def _vgf_files(segments: Segments, path: Path, scenario: bool) -> dict[Path, Content | None]:
    return {path: vgf_writer(segments), **(_scenario_file(segments, path) if scenario else {})}


def _scenario_file(segments: Segments, path: Path) -> dict[Path, Content | None]:
    text = scenario_for(segments, path.name).encode()
    return {path.with_suffix(".scenario.json"): Unnamed(text, _is_a_scenario)}


def _is_a_scenario(path: Path) -> bool:
    return b'"resources"' in path.read_bytes()


def verdict_on(module: Module, validate: bool | None) -> SpirvVal:
    """Run `spirv-val`, and raise if it refuses. `validate` is as for `save`."""
    return _verdict([module], validate)


def _verdict(modules: Sequence[Module], validate: bool | None) -> SpirvVal:
    if validate is False:
        return SpirvVal("not run", "it was switched off")
    verdict = run_spirv_val([module.code for module in modules])
    if verdict.status == "failed":
        raise GraphError(Fault("spirv-val", verdict.summary))
    if not verdict.passed:
        if validate:
            raise ToolError(verdict.detail)
        _log.warning("the module is not validated: %s", verdict.detail)
    return verdict
