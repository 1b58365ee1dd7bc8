"""The options for a written module, which `compile` and `quantize` share."""

import argparse
import contextlib
import re
from pathlib import Path

import tosaspv
from tosaspv.api.saving import chosen_format, require_room
from tosaspv.cli import options, terminal
from tosaspv.ir import Graph, InputError


def add_file(parser: argparse.ArgumentParser, *, has_names: bool) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="OUT.vgf, OUT.tosa, or OUT.spv with its large constants in OUT.constants.npz",
    )
    parser.add_argument(
        "--scenario", action="store_true", help="also write the JSON for Arm's scenario_runner"
    )
    parser.add_argument(
        "--bind",
        type=_named_binding,
        action="append",
        default=[],
        metavar="NAME=SET:BINDING",
        help="where an application binds an input or an output; once for each",
    )
    parser.add_argument(
        "--debug-names",
        action=argparse.BooleanOptionalAction,
        default=has_names,
        help="write the layers' names, for `compare`, `bench` and a driver's profiler",
    )


def _named_binding(text: str) -> tuple[str, tuple[int, int]]:
    match = re.fullmatch(r"(.+)=\s*(\d{1,10})\s*[:,]\s*(\d{1,10})\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a binding such as image=2:5")
    return match[1].strip(), (int(match[2]), int(match[3]))


def require_writable(arguments: argparse.Namespace) -> None:
    """What is wrong with the options alone is told before the long work."""
    path = arguments.output
    format = chosen_format(path, None, arguments.scenario)
    require_room(path, format, bool(arguments.bind or vars(arguments).get("keep_unknown")))
    with contextlib.suppress(OSError):  # Writing will tell that.
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")


def write(graph: Graph, arguments: argparse.Namespace, remark: str = "") -> str:
    """Save the graph as it is, and describe the result. `remark` follows its count of operators."""
    with terminal.working(f"writing {arguments.output.name}"):
        saved = tosaspv.save(
            graph,
            arguments.output,
            fold=False,
            target=options.target(arguments),
            scenario=arguments.scenario,
            bindings=dict(arguments.bind),
            keep_unknown=vars(arguments).get("keep_unknown", False),
            debug_names=arguments.debug_names and arguments.output.suffix.lower() != ".tosa",
        )
    rows = [("wrote", f"{file} ({terminal.size(file.stat().st_size)})") for file in saved.files]
    rows.append(("operators", f"{len(graph.nodes):,}{remark}"))
    rows.append(("needs", str(saved.requirements)))
    return f"{terminal.table(rows)}\n{saved.spirv_val.summary}"
