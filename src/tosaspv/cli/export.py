"""Write a model as a C library that runs it inside any Vulkan application."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

import tosaspv
from tosaspv.api.exporting import export
from tosaspv.cli import fitting, options, terminal
from tosaspv.ir import Graph
from tosaspv.ir.printing import quote
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.native.channels_last import with_channels_last
from tosaspv.native.library import name_after
from tosaspv.native.ports import BoundTensor
from tosaspv.program.device_profile import FAMILIES
from tosaspv.runtime.shape_lists import listed_shapes


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the library's folder"
    )
    parser.add_argument("--name", help="of the library, in C and CMake; by default the model's")
    parser.add_argument(
        "--gpu",
        action="append",
        metavar="LIST",
        help=f"the families to hold plans for, of {', '.join(FAMILIES)}; by default all",
    )
    parser.add_argument(
        "--variant",
        type=options.variant,
        action="append",
        default=[],
        metavar="[NAME=]SHAPE,...",
        help="one set of input shapes to hold, as in 1x3x540x960 or ids=1x16,mask=1x16; once for "
        "each",
    )
    options.add_state(parser, "feed an output back as an input, on the device")
    fitting.add_nhwc(parser)
    options.add_folding(parser)
    options.add_target(parser)


def execute(arguments: argparse.Namespace) -> int:
    target = options.target(arguments)
    sources = [options.with_state(each, arguments) for each in _variants(arguments)]
    if images := fitting.images(sources[0], arguments):
        sources = [with_channels_last(each, images) for each in sources]
    graphs = natives = [options.folded(each, arguments) for each in sources]
    if target:  # Kernels run all of TOSA, and faster than what a target must make do with.
        graphs = [options.folded(each, arguments, for_target=False) for each in sources]
    name = arguments.name or name_after(arguments.model)
    families = re.findall(r"[^,\s]+", ",".join(arguments.gpu or FAMILIES))
    with terminal.working("writing the library"):
        exported = export(
            graphs,
            arguments.output,
            name,
            families,
            natives=natives,
            target=target or tosaspv.Target(level=arguments.level),
            suits_mali=not (target or arguments.no_fold),
        )
    for note in exported.notes:
        terminal.note(note)
    rows = [("wrote", f"{name}_model in {arguments.output}")]
    for number, ports in enumerate(exported.ports):
        rows += [("variant", str(number))] * (len(exported.ports) > 1)
        rows += [*_rows("input", ports.inputs), *_rows("output", ports.outputs)]
    rows += _rows("state", [input for input, _ in exported.ports[0].states])
    size = terminal.size(exported.weights_bytes)
    rows.append(("weights", f"{size}: {', '.join(exported.routes)}"))
    rows += [("graph needs", str(each)) for each in dict.fromkeys(exported.requirements)]
    print(terminal.table(rows))
    return 0


def _variants(arguments: argparse.Namespace) -> list[Graph]:
    """The file is read once."""
    given = [options.input_shapes(arguments, each) for each in arguments.variant]
    first = options.loaded(arguments, given[0] if given else None)
    if len(given) < 2:
        return [first]
    others = listed_shapes(first, given, ())[1:]
    return [first, *map(first.resized, others)] if isinstance(first, ResizableGraph) else [first]


def _rows(side: str, tensors: Iterable[BoundTensor]) -> list[tuple[str, str]]:
    return [(side, f"{quote(each.record.name)} {each.type}") for each in tensors]
