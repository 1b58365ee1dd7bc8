"""Convert TOSA to a VGF, with the command line of Arm's model converter."""

import argparse
import functools
import json
import sys
from pathlib import Path
from typing import Any

import tosaspv
from tosaspv import ops
from tosaspv.cli import options, terminal
from tosaspv.cli.frame import UsageError
from tosaspv.ir import Graph, InputError, TosaError
from tosaspv.ir.resizable import ResizableGraph, resizable_like
from tosaspv.ops.target import Target
from tosaspv.support.atomic import note_input, require_unread

_ARMS_VERSION = "0.11.0"
"""Of the command line that this takes. ExecuTorch refuses a converter that gives a lower one."""
_STREAM = "-"
_NO_CALLS = "tosaspv writes only TOSA.001000.1, and no Arm.ExperimentalMLOperations"
_REFUSED = {
    "--tosa-flatbuffer-schema": "tosaspv writes a flatbuffer, not JSON; `flatc --json` converts it",
    "--custom-op-domain-to-opcode": _NO_CALLS,
    "--enable-bespoke": _NO_CALLS,
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--version", action="store_true", help="print the version, as JSON")
    parser.add_argument("-i", "--input", default=_STREAM, help="the model; by default, stdin")
    parser.add_argument("-o", "--output", default=_STREAM, help="the VGF; by default, stdout")
    for flag, description in {
        "--tosa-flatbuffer": "write a TOSA flatbuffer in place of a VGF",
        "--dump-mlir": "print the folded graph to stderr, in MLIR's SPIR-V dialect",
        "--emit-debug-info": "write the layers' names, for a profiler",
        "--disable-replicated-composites": "do without VK_EXT_shader_replicated_composites",
        "--require-static-shape": "refuse unknown dimensions, which otherwise stay unknown",
        "--experimental-analysis": "print every fault of the input, and what it needs, to stderr",
    }.items():
        parser.add_argument(flag, action="store_true", help=description)
    parser.add_argument(
        "--type-narrowing",
        type=options.keyword,
        choices=("none", "full", "partial", "full_preserve_io"),
        default="none",
        help="make f32 f16: all of it, all but the accumulators, or all but inputs and outputs",
    )
    for flag, reason in _REFUSED.items():
        parser.add_argument(
            flag, nargs="?", const=flag, default="", metavar="", help=f"refused: {reason}"
        )


def execute(arguments: argparse.Namespace) -> int:
    if arguments.version:
        print(json.dumps(_version(), indent=2))
        return 0
    for flag, reason in _REFUSED.items():
        if vars(arguments)[flag.removeprefix("--").replace("-", "_")]:
            raise UsageError(f"{flag} is not supported: {reason}")
    graph = _with_unsigned_formats(_narrowed(_loaded(arguments), arguments.type_narrowing))
    settings: dict[str, Any] = {
        "format": "tosa" if arguments.tosa_flatbuffer else "vgf",
        "target": Target(level="none"),
        "debug_names": arguments.emit_debug_info and not arguments.tosa_flatbuffer,
        "keep_unknown": isinstance(graph, ResizableGraph),
        "replicate": not arguments.disable_replicated_composites,
    }
    graph = tosaspv.fold(graph, keep_unknown=settings["keep_unknown"])
    if arguments.output == _STREAM:
        sys.stdout.buffer.write(tosaspv.to_bytes(graph, fold=False, **settings))
    else:
        tosaspv.save(graph, arguments.output, fold=False, **settings)
    if arguments.dump_mlir:
        from tosaspv.serializer.dialect_printing import spirv_dialect

        terminal.tell(spirv_dialect(graph))
    return 0


def _version() -> dict[str, object]:
    """ExecuTorch takes the first three numbers that it finds."""
    own = tosaspv.__version__
    return {
        "version": _ARMS_VERSION,
        "revision": f"tosaspv/v{own}",
        "dependencies": [f"tosaspv={own}", "TOSA=001000.1", "VGF=0.4.3"],
    }


def _loaded(arguments: argparse.Namespace) -> Graph:
    if arguments.input != _STREAM:
        source: Path | bytes = Path(arguments.input)
        note_input(Path(arguments.input))
    elif sys.stdin is None or sys.stdin.isatty():
        raise UsageError("name a model with -i, or pipe one in")
    else:
        source = sys.stdin.buffer.read()
    require_unread(Path(arguments.output))
    if arguments.experimental_analysis:
        terminal.tell(str(tosaspv.validate(source, Target(level="none"), {...: 64}, legalize=True)))
    load = functools.partial(tosaspv.load, source, level="none")
    try:
        graph = options.at_any_size(load, {})
    except TosaError:  # Only now, or a stride would be legalized for the first size tried.
        graph = options.at_any_size(functools.partial(load, legalize=True), {})
    if arguments.require_static_shape and isinstance(graph, ResizableGraph):
        raise InputError("an input has unknown dimensions, which --require-static-shape forbids")
    return graph


def _narrowed(graph: Graph, mode: str) -> Graph:
    if mode == "none":
        return graph
    from tosaspv.passes.quantize.float_narrowing import with_f32_narrowed

    if not isinstance(graph, ResizableGraph):
        graph = tosaspv.fold(graph)  # Constants are combined while they still have 32 bits.
    return with_f32_narrowed(graph, sums=mode != "partial", interface=mode != "full_preserve_io")


def _with_unsigned_formats(graph: Graph) -> Graph:
    """Arm's converter binds as unsigned each input and output that a RESCALE takes to be so."""
    rescales = [node for node in graph.nodes if node.op is ops.rescale]
    taken = {node.inputs[0] for node in rescales if node.attributes["input_unsigned"]}
    given = {node.output for node in rescales if node.attributes["output_unsigned"]}
    flags = [value in taken for value in graph.inputs]
    flags += [value in given for value in graph.outputs.values()]
    records = [
        record._replace(has_unsigned_format=True) if flag and not record.is_unsigned else record
        for record, flag in zip(graph.interface.tensors, flags, strict=True)
    ]
    marked = graph.with_interface(graph.interface.with_tensors(records))
    return resizable_like(graph, marked, _with_unsigned_formats)
