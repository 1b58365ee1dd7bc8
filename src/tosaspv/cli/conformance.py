"""Run the cases in DIR, which are in the format of Arm's TOSA test generator. Each valid case is
emitted, checked by spirv-val, read back, run without folding, and judged by the specification's
rules. Each invalid case must be refused for the rule that it breaks. For another device,
export the cases with --modules, run them there, and --judge what comes back."""

import argparse
import os
import random
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tosaspv.api.loading import load
from tosaspv.cli import options, terminal
from tosaspv.cli.frame import UsageError
from tosaspv.cli.run_options import add_gpu
from tosaspv.conformance import case_runner, generating, reports, standalone_cases
from tosaspv.conformance.case_runner import Outcome, Settings, Status
from tosaspv.conformance.cases import GRAPH, Case, Selection, find_cases
from tosaspv.conformance.graphs.shrinking import shrunk
from tosaspv.conformance.resuming import Journal
from tosaspv.ir import InputError, TosaError
from tosaspv.ops.target import Target
from tosaspv.support.atomic import write_files
from tosaspv.support.progress import progress
from tosaspv.support.wording import counted

_KINDS = {"valid": True, "invalid": False}
_DEFAULT_COUNT = 20
_DEFAULT_GRAPHS = 200
_DEFAULT_TIMEOUT = 300


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a case, or cases at any depth")
    options.add_backend(parser)
    add_gpu(parser)
    parser.add_argument(
        "-j", "--jobs", type=options.positive, metavar="N", help="processes; by default, one a core"
    )
    parser.add_argument(
        "--timeout",
        type=options.positive,
        default=_DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"after which a case fails; by default {_DEFAULT_TIMEOUT}",
    )
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the outcomes as XML")
    parser.add_argument(
        "--failures",
        type=Path,
        default=Path("tosaspv-failures"),
        metavar="DIR",
        help="where wrong outputs and shrunk graphs go; by default %(default)s",
    )
    parser.add_argument("--no-shrink", action="store_true", help="leave failing graphs whole")
    parser.add_argument("--restart", action="store_true", help="do not resume an interrupted run")
    _add_filters(parser)
    options.add_target(parser)
    _add_other_devices(parser)
    _add_generating(parser)


def _add_other_devices(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("other devices").add_mutually_exclusive_group()
    group.add_argument(
        "--modules",
        type=Path,
        metavar="DIR",
        help="write each valid case here with its module, "
        f"and a {standalone_cases.SCRIPT} to run them",
    )
    group.add_argument(
        "--judge",
        action="store_true",
        help="run nothing, and judge the outputs that the runner left",
    )


def _add_generating(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("generating", "Cases are made to fit the target.")
    group.add_argument("--generate", action="store_true", help="first fill DIR, which must be new")
    group.add_argument(
        "--graphs",
        action="store_true",
        help="random graphs, in place of one-operator cases, which need Arm's tosa-tools",
    )
    group.add_argument(
        "--count",
        type=options.positive,
        metavar="N",
        help=f"the most valid, and invalid, cases of an operator, by default {_DEFAULT_COUNT}; "
        f"or the number of graphs, by default {_DEFAULT_GRAPHS}",
    )
    group.add_argument("--seed", type=options.natural, metavar="N", help="by default 0")


def _add_filters(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters")
    group.add_argument(
        "--operators",
        "--op",
        type=_operators,
        action="extend",
        default=[],
        metavar="LIST",
        help="such as conv2d,matmul",
    )
    group.add_argument(
        "-k",
        "--match",
        action="append",
        default=[],
        metavar="TEXT",
        help="part of a case's name, such as f16; it may hold * and ?",
    )
    group.add_argument("--only", type=options.keyword, choices=_KINDS, help="one kind of case")


def _operators(text: str) -> list[str]:
    names = text.upper().replace("-", "_").replace(",", " ").split()
    for name in names or [text]:
        if name not in generating.GENERATED_OPERATORS:
            raise argparse.ArgumentTypeError(f"{name!r} is not an operator of TOSA.001000.1")
    return names


def execute(arguments: argparse.Namespace) -> int:
    settings, workers = _settings(arguments), arguments.jobs or _cores()
    if arguments.generate:
        _generate(arguments, workers, settings.target)
    cases, outcomes = case_runner.read_cases(find_cases(settings.root, arguments.failures))
    is_valid = _KINDS.get(arguments.only)
    selection = Selection(frozenset(arguments.operators), arguments.match, is_valid)
    chosen = [case for case in cases if selection.admits(case)]
    if not chosen:
        if not outcomes:
            raise InputError(f"the filters leave none of the cases in {settings.root}")
        return _report(outcomes, arguments.backend, arguments)
    backend = case_runner.describe_backend(chosen, settings, arguments.timeout)
    if settings.modules:
        standalone_cases.write_script(settings.modules)
    journal = Journal(chosen, settings, backend)
    if arguments.restart:
        journal.discard()
    passed, waiting = journal.split(chosen)
    if passed:
        terminal.note(f"resuming after {counted(len(passed), 'case')} that passed; see --restart")
    outcomes += passed
    random.Random(0).shuffle(waiting)  # So that any part of a long run is a fair sample of it.
    arriving = journal.recording(
        case_runner.run_cases(waiting, settings, workers, arguments.timeout)
    )
    left = len(waiting)
    try:
        for outcome in progress(arriving, "cases", total=left):
            outcomes.append(outcome)
            left -= 1
    except KeyboardInterrupt:
        _report(outcomes, backend, arguments, is_whole=False)
        print(f"{counted(left, 'case')} did not run; run the folder again to resume")
        raise
    if settings.backend and not arguments.no_shrink:
        outcomes = _with_shrunk_graphs(outcomes, chosen, settings, arguments.timeout)
    journal.discard()
    return _report(outcomes, backend, arguments)


def _settings(arguments: argparse.Namespace) -> Settings:
    is_tuned = arguments.graphs or arguments.count is not None or arguments.seed is not None
    if is_tuned and not arguments.generate:
        raise UsageError("--graphs, --count and --seed go with --generate")
    if arguments.graphs and arguments.operators:
        raise UsageError("a random graph has any operators, so --operators cannot go with --graphs")
    if arguments.judge and arguments.generate:
        raise UsageError("new cases have no outputs yet, so --judge cannot go with --generate")
    return Settings(
        backend=None if arguments.judge else arguments.backend,
        device=arguments.device,
        target=options.target(arguments) or Target(),
        gpu=arguments.gpu,
        root=arguments.folder,
        modules=arguments.modules,
        failures=None if arguments.judge else arguments.failures,
    )


def _with_shrunk_graphs(
    outcomes: list[Outcome], cases: list[Case], settings: Settings, timeout: float
) -> list[Outcome]:
    by_folder = {outcome.folder: outcome for outcome in outcomes}
    graphs = (case for case in cases if case.operator == GRAPH)
    failing = [case for case in graphs if by_folder[case.folder].status is Status.FAILED]
    for case in progress(failing, "shrinking"):
        outcome = by_folder[case.folder]
        try:
            smallest = shrunk(case, settings, timeout)
        except TosaError as error:
            more = f"it cannot be shrunk: {error}"
        else:
            more = "no smaller part of it fails"
            if smallest:
                graph = load(smallest.folder / case.module_file)
                more = f"shrunk to {smallest.folder}: {smallest.reason}\n{graph}"
        by_folder[case.folder] = outcome._replace(reason=f"{outcome.reason}\n{more}")
    return list(by_folder.values())


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _generate(arguments: argparse.Namespace, workers: int, target: Target) -> None:
    folder, seed, timeout = arguments.folder, arguments.seed or 0, arguments.timeout
    if arguments.graphs:
        total = arguments.count or _DEFAULT_GRAPHS
        counts = generating.generate_graphs(folder, total, seed, workers, timeout, target)
    else:
        operators = sorted(set(arguments.operators)) or generating.GENERATED_OPERATORS
        total, count = len(operators), arguments.count or _DEFAULT_COUNT
        counts = generating.generate(folder, operators, count, seed, workers, timeout, target)
    written = sum(progress(counts, "generating", total=total))
    if not written:
        raise InputError("the target has none of these operators")
    terminal.note(f"generated {counted(written, 'case')} in {folder}")


def _report(
    outcomes: list[Outcome], backend: str, arguments: argparse.Namespace, is_whole: bool = True
) -> int:
    def repeat(outcome: Outcome) -> str:
        return shlex.join(_repeating(outcome.folder, arguments))

    for outcome in sorted(outcomes, key=lambda outcome: outcome.folder):
        if outcome.status is Status.FAILED:
            details = textwrap.indent(f"{outcome.reason}\n{repeat(outcome)}", "  ")
            print(f"FAILED {outcome.folder.resolve().name}\n{details}\n")
    for line in reports.score_lines(outcomes, backend):
        print(line)
    print(terminal.table(reports.table_rows(outcomes), align="<>>>>"))
    skips = Counter(each.reason for each in outcomes if each.status is Status.SKIPPED)
    for reason, count in skips.most_common():
        print(f"{count:,} skipped: {reason}")
    counts = Counter(outcome.status for outcome in outcomes)
    passed, failed = counts[Status.PASSED], counts[Status.FAILED]
    print(f"{passed:,} passed and {failed:,} failed, with {backend}")
    if arguments.junit and is_whole:
        write_files({arguments.junit: reports.junit_xml(outcomes, backend, repeat)})
    return 0 if passed and not failed else 1


def _repeating(folder: Path, arguments: argparse.Namespace) -> Iterator[str]:
    """The words of the command that runs one case as it was run here."""
    yield from ("tosaspv", "conformance", f"./{folder}" if str(folder)[0] == "-" else str(folder))
    if arguments.judge:
        yield "--judge"
    for option in ("backend", "device", "gpu", "target", "profiles", "extensions", "max_rank"):
        if (value := vars(arguments)[option]) is not None:
            yield f"--{option.replace('_', '-')}={value}"
    if arguments.timeout != _DEFAULT_TIMEOUT:
        yield f"--timeout={arguments.timeout}"
