"""Write a model as a C library that runs it inside any Vulkan application."""

import argparse
import re
from pathlib import Path

import tosaspv
from tosaspv.api.exporting import export
from tosaspv.cli import fitting, options, terminal
from tosaspv.ir import Graph
from tosaspv.ir.printing import quote
from tosaspv.native.channels_last import with_channels_last
from tosaspv.native.library import name_after
from tosaspv.program.device_profile import FAMILIES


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
    options.add_state(parser, "feed an output back as an input, on the device")
    fitting.add_nhwc(parser)
    options.add_folding(parser)
    options.add_target(parser)


def execute(arguments: argparse.Namespace) -> int:
    target = options.target(arguments)
    source = _laid_out(options.with_state(options.loaded(arguments), arguments), arguments)
    native = options.folded(source, arguments)
    # Kernels run all of TOSA, and faster than what a target must make do with.
    graph = options.folded(source, arguments, for_target=False) if target else native
    name = arguments.name or name_after(arguments.model)
    families = re.findall(r"[^,\s]+", ",".join(arguments.gpu or FAMILIES))
    with terminal.working("writing the library"):
        exported = export(
            graph,
            arguments.output,
            name,
            families,
            native=native,
            target=target or tosaspv.Target(level=arguments.level),
            suits_mali=not (target or arguments.no_fold),
        )
    for note in exported.notes:
        terminal.note(note)
    ports = exported.ports
    sides = {"input": ports.inputs, "output": ports.outputs, "state": [p[0] for p in ports.states]}
    rows = [("wrote", f"{name}_model in {arguments.output}")]
    for side, tensors in sides.items():
        rows += [(side, f"{quote(each.record.name)} {each.type}") for each in tensors]
    sizes = (f"{route} {terminal.size(size)}" for route, size in exported.route_bytes.items())
    total = terminal.size(sum(exported.route_bytes.values()))
    rows.append(("weights", f"{total}: {', '.join(sizes)}"))
    rows.append(("graph needs", str(exported.requirements)))
    print(terminal.table(rows))
    return 0


def _laid_out(source: Graph, arguments: argparse.Namespace) -> Graph:
    names = fitting.images(source, arguments)
    return with_channels_last(source, names) if names else source
