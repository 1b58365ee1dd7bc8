"""Measure a model's first-run and steady latency, its memory, and the time of each layer."""

import argparse
import os
import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tosaspv.cli import options, run_options, terminal
from tosaspv.cli.terminal import duration
from tosaspv.inspect import timing
from tosaspv.ir import Array, UnsupportedError
from tosaspv.ir.printing import quote
from tosaspv.runtime.profiling import KernelTime
from tosaspv.runtime.session import Session
from tosaspv.runtime.variants import ARM_PROFILING
from tosaspv.support.atomic import write_files

_MOST_ROWS = 20
_WIDEST_CELL = 64


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    run_options.add_inputs(parser)
    options.add_backend(parser)
    run_options.add_gpu(parser)
    parser.add_argument(
        "--runs", type=options.positive, metavar="N", help="steady runs (default: 2 seconds' worth)"
    )
    parser.add_argument(
        "--tune", action="store_true", help="time several kernels each, and remember the fastest"
    )
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="write the kernels' times as JSON for Perfetto"
    )
    parser.add_argument(
        "--all-kernels",
        action="store_true",
        help="list each kernel in full and in order, not like ones together and slowest first",
    )
    options.add_folding(parser)


def execute(arguments: argparse.Namespace) -> int:
    start = time.perf_counter()
    source, inputs = run_options.model_and_inputs(arguments)
    graph = options.folded(source, arguments)
    loading = time.perf_counter() - start
    if arguments.backend == "graph":
        os.environ.setdefault(ARM_PROFILING, "1")
    with run_options.opened(graph, arguments, tune=arguments.tune) as session:
        preparing = time.perf_counter() - start - loading
        if session.plan is None and arguments.tune:
            raise _without_kernels(session)
        with terminal.working("measuring"):
            first = timing.run_seconds(session, inputs)
            kernels = _kernel_times(session, inputs)
            if arguments.trace and not kernels:
                raise _without_kernels(session)
            steady = timing.steady_runs(session, inputs, arguments.runs)
        rows = [
            ("backend", run_options.describe(session)),
            ("load and fold", duration(loading)),
            ("prepare", duration(preparing)),
            ("first run", duration(first)),
            ("steady run", _spread(steady)),
            ("memory", _memory(session)),
        ]
    if arguments.trace:
        write_files({arguments.trace: timing.to_trace(kernels, run_options.describe(session))})
        rows.append(("trace", f"{arguments.trace}, for ui.perfetto.dev"))
    print(terminal.table(rows))
    if kernels:
        print(f"\n{_kernel_table(kernels, arguments.all_kernels)}")
    if any(kernel.layers for kernel in kernels):
        print(f"\n{_layer_table(kernels, arguments.all_kernels)}")
    return 0


def _without_kernels(session: Session) -> UnsupportedError:
    problem = f"the {session.backend} backend has no kernels to trace or tune"
    return UnsupportedError(problem, remedy="use --backend compute")


def _kernel_times(session: Session, inputs: Mapping[str, Array]) -> list[KernelTime]:
    try:
        return timing.kernel_times(session, inputs)
    except UnsupportedError as error:
        if session.backend == "graph":
            terminal.note(str(error))
        return []


def _spread(times: Sequence[float]) -> str:
    extremes = f"{duration(min(times))} to {duration(max(times))}"
    return f"{duration(statistics.median(times))} (median of {len(times):,}; {extremes})"


def _memory(session: Session) -> str:
    amounts = {
        "on the device": session.memory_bytes,
        "at most in the process": timing.peak_resident_bytes(),
    }
    return ", ".join(f"{terminal.size(size)} {where}" for where, size in amounts.items() if size)


def _figures(kernels: Sequence[KernelTime], total: float) -> tuple[str, ...]:
    """Their count, their time, its share of the `total`, and their GMAC/s."""
    seconds = timing.total_seconds(kernels)
    multiply_adds = sum(kernel.multiply_adds for kernel in kernels)
    share = f"{seconds / total:.1%}" if total else ""
    rate = f"{multiply_adds / seconds / 1e9:.2f}" if multiply_adds and seconds else ""
    return str(len(kernels)), duration(seconds), share, rate


def _layer_table(kernels: Sequence[KernelTime], lists_each: bool) -> str:
    total = timing.total_seconds(kernels)
    layers = [
        (quote(name) if name else "(in no layer)", group)
        for name, group in timing.by_layer(kernels).items()
    ]
    if not lists_each and len(layers) > _MOST_ROWS:
        others = [kernel for _, group in layers[_MOST_ROWS - 1 :] for kernel in group]
        layers[_MOST_ROWS - 1 :] = [("the others; --all-kernels lists each", others)]
    rows = [(*_figures(it, total), name if lists_each else _abridged(name)) for name, it in layers]
    return terminal.table([("kernels", "time", "share", "GMAC/s", "layer"), *rows], align=">>>>")


def _kernel_table(kernels: Sequence[KernelTime], lists_each: bool) -> str:
    groups = [[kernel] for kernel in kernels] if lists_each else timing.grouped(kernels)
    shown = groups if lists_each or len(groups) <= _MOST_ROWS else groups[: _MOST_ROWS - 1]
    others = [kernel for group in groups[len(shown) :] for kernel in group]
    total = timing.total_seconds(kernels)
    has_layers = any(kernel.layers for kernel in kernels)

    def row(group: Sequence[KernelTime], *words: str) -> tuple[str, ...]:
        return *_figures(group, total), *words

    def fitted(text: str) -> str:
        return text if lists_each else _abridged(text)

    heading = (
        "count",
        "time",
        "share",
        "GMAC/s",
        "kernel",
        "operators",
        "layers" if has_layers else "",
    )
    rows = [
        row(each, each[0].name, fitted(_tally(each[0].operators)), fitted(_layers(each)))
        for each in shown
    ]
    if others:
        rows.append(row(others, "the others", "--all-kernels lists each", ""))
    rows.append(row(kernels, "in all", "", ""))
    return terminal.table([heading, *rows], align=">>>>")


def _abridged(text: str) -> str:
    """TFLite names a layer by all that was fused into it, in hundreds of characters."""
    half = (_WIDEST_CELL - 3) // 2
    return text if len(text) <= _WIDEST_CELL else f"{text[:half]}...{text[-half:]}"


def _layers(kernels: Sequence[KernelTime]) -> str:
    layers = [*dict.fromkeys(layer for kernel in kernels for layer in kernel.layers)]
    if len(layers) > 1:
        return f"{quote(layers[0])} and {len(layers) - 1} more"
    return quote(layers[0]) if layers else ""


def _tally(operators: Sequence[str]) -> str:
    """An integer softmax is one kernel of some fifty operators, too many to list."""
    counts = Counter(operators).items()
    return " ".join(f"{name}*{count}" if count > 1 else name for name, count in counts)
