"""Fold a model, check it, write it as a SPIR-V graph module or a VGF, and run spirv-val on it."""

import argparse
import re
from pathlib import Path

import tosaspv
from tosaspv.cli import options, terminal


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="OUT.vgf, or OUT.spv with its large constants in OUT.constants.npz",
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
        "--debug-names", action="store_true", help="write the layers' names, for a profiler"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="count the rules that fired")
    options.add_state(parser, "record that an output is fed back as an input")
    options.add_folding(parser)
    options.add_target(parser)
    options.add_device(parser)


def _named_binding(text: str) -> tuple[str, tuple[int, int]]:
    match = re.fullmatch(r"(.+)=\s*(\d{1,10})\s*[:,]\s*(\d{1,10})\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a binding such as image=2:5")
    return match[1].strip(), (int(match[2]), int(match[3]))


def execute(arguments: argparse.Namespace) -> int:
    target = options.target(arguments)
    source = options.with_state(options.loaded(arguments), arguments)
    log = tosaspv.FoldLog() if arguments.verbose and not arguments.no_fold else None
    graph = options.folded(source, arguments, log)
    with terminal.working(f"writing {arguments.output.name}"):
        saved = tosaspv.save(
            graph,
            arguments.output,
            fold=False,
            target=target,
            scenario=arguments.scenario,
            bindings=dict(arguments.bind),
            debug_names=arguments.debug_names,
        )
    before = "" if arguments.no_fold else f" ({len(source.nodes):,} before folding)"
    rows = [("wrote", f"{file} ({terminal.size(file.stat().st_size)})") for file in saved.files]
    rows.append(("operators", f"{len(graph.nodes):,}{before}"))
    rows.append(("needs", str(saved.requirements)))
    print(terminal.table(rows), saved.spirv_val.summary, sep="\n")
    if log:
        print(f"\n{options.rules_fired(log)}")
    return 0
