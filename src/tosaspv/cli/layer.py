"""Run a Vulkan application with its data graphs on our kernels: tosaspv layer -- COMMAND ...

The layer is built on first use. The exit status is the application's.
"""

import argparse
import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tosaspv.api.layer_launch import layer_variables
from tosaspv.cli import terminal
from tosaspv.cli.frame import UsageError
from tosaspv.ir import FileError
from tosaspv.native.layer_report import PipelineRecord, pipelines_in
from tosaspv.native.layer_sources import REPORT_VARIABLE
from tosaspv.toolchain.layer_build import build_layer, is_built, layer_folder

_SIGNALLED = 128
"""A shell adds this to the number of the signal that ended a program."""
_OUTCOMES = {"passed": "Arm's layer"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--print",
        action="store_true",
        help="run nothing, and print the variables to set, for an IDE or an engine's editor",
    )
    parser.add_argument(
        "--programs",
        type=Path,
        metavar="DIR",
        help="keep compiled programs here, from where they run without Python (default: the cache)",
    )
    parser.add_argument(
        "--gpu",
        action="append",
        metavar="LIST",
        help="with --programs, make them for any device of these families, and a generic plan",
    )
    parser.add_argument(
        "--report",
        action="store_true",
        help="list each pipeline's dispatches, memory and compile time when the application ends",
    )
    parser.add_argument(
        "--lenient",
        action="store_true",
        help="hand an illegal module to Arm's graph layer, where it would be refused",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND ...")


def execute(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if arguments.print == bool(command):
        raise UsageError("give either a command, after --, or --print")
    if arguments.print and arguments.report:
        raise UsageError("--report needs a command")
    if arguments.gpu and not arguments.programs:
        raise UsageError("--gpu goes with --programs")
    if arguments.programs and arguments.programs.exists() and not arguments.programs.is_dir():
        raise FileError(f"{arguments.programs}: this is not a folder")
    folder = layer_folder()
    if not is_built(folder):
        with terminal.working("building the layer"):
            build_layer(folder)
    families = re.findall(r"[^,\s]+", ",".join(arguments.gpu or ()))
    variables = layer_variables(
        folder, arguments.programs, families=families, is_lenient=arguments.lenient
    )
    if arguments.print:
        print(*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), sep="\n")
        return 0
    if not arguments.report:
        return _run(command, variables)
    with tempfile.NamedTemporaryFile(prefix="tosaspv-layer-") as events:
        status = _run(command, variables | {REPORT_VARIABLE: events.name})
        terminal.tell(_report(pipelines_in(events.read())))
    return status


def _run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """It is for the application to say what a signal means. A terminal sends Ctrl-C to it too."""
    environment = {**os.environ, **variables}
    application = subprocess.Popen(command, env=environment, close_fds=False)
    with contextlib.ExitStack() as usual:
        for number in (signal.SIGINT, signal.SIGQUIT):
            usual.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        for number in (signal.SIGTERM, signal.SIGHUP):
            before = signal.signal(number, lambda sent, _: application.send_signal(sent))
            usual.callback(signal.signal, number, before)
        status = application.wait()
    return status if status >= 0 else _SIGNALLED - status


def _report(pipelines: Sequence[PipelineRecord]) -> str:
    if not pipelines:
        return "the application made no data graph pipeline"
    heading = "", "pipeline", "program", "made in", "kernels", "constants", "session", "dispatches"
    rows: list[Sequence[object]] = [heading]
    reasons = []
    for number, each in enumerate(pipelines):
        sizes = each.kernels, terminal.size(each.constant_bytes), terminal.size(each.session_bytes)
        name = "".join(filter(str.isprintable, each.name))
        made = _OUTCOMES.get(each.outcome, each.outcome), terminal.duration(each.seconds)
        rows.append((number, name, *made, *(("",) * 3 if each.reason else sizes), each.dispatches))
        reasons += [f"{number}: {each.reason}"] if each.reason else []
    return "\n".join([terminal.table(rows, align="><<>>>>>"), *reasons])
