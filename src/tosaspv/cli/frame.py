"""Chooses a command, runs it, and turns every way in which it can end into an exit status."""

import argparse
import atexit
import contextlib
import functools
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType

import tosaspv
from tosaspv.cli import terminal

COMMANDS = {
    "compile": "fold a model and write it as a SPIR-V module or a VGF",
    "quantize": "turn a float model into one of integers or of f16, from samples",
    "export": "write a model as a C library for any Vulkan application",
    "layer": "run a Vulkan application with its data graphs on our kernels",
    "validate": "list every fault of a model, and what it needs of a device",
    "run": "run a model on arrays or random data",
    "show": "print a summary, the graph, decisions, disassembly or a picture",
    "compare": "find the first operator at which two runs diverge",
    "bench": "measure latency, memory and the time of each kernel",
    "conformance": "run or generate one-operator test cases",
    "doctor": "report the tools and devices found, and what to do about each gap",
    "setup": "install spirv-val, the Vulkan loader and a CPU driver",
}

_REFUSED = 1
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_BROKEN_PIPE = 141

_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_BLAS_PATIENCE = "OPENBLAS_THREAD_TIMEOUT"
"""An idle thread spins for 2 to this power cycles before it sleeps. OpenBLAS's default is 28."""


class UsageError(Exception):
    """The arguments parse, but do not go together."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    return _status_of(_execute, argv)


def convert(argv: Sequence[str] | None = None) -> int:
    """As `main`, for `tosaspv-model-converter`."""
    return _status_of(functools.partial(_run, "tosaspv-model-converter", "model_converter"), argv)


def _status_of(program: Callable[[list[str]], int], argv: Sequence[str] | None) -> int:
    if argv is None:
        return _as_the_process(program)
    try:
        with terminal.session():
            return program(_normalized(argv))
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        terminal.tell("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        _abandon_stdout()
        return _BROKEN_PIPE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        terminal.tell(f"error: {_explained(error)}")
        if isinstance(error, OSError):
            _abandon_stdout()
        return _REFUSED


def _as_the_process(program: Callable[[list[str]], int]) -> int:
    # Looking for garbage among modules, as they load and at exit, is a tenth of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # A stream that was closed, as by `2>&-`, is None.
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    status = _status_of(program, sys.argv[1:])
    if status == _INTERRUPTED:
        os._exit(status)  # An orderly exit would wait for the device to finish its run.
    return status


def _execute(words: list[str]) -> int:
    overview = _overview()
    if not words:
        overview.print_help(sys.stderr)
        return 2
    if words[0].lower() == "help":
        words = [*words[1:2], "--help"]
    name = overview.parse_args(words[:1]).command
    return _run(f"tosaspv {name}", name, words[1:])


def _run(title: str, name: str, words: list[str]) -> int:
    command = _imported(name)
    parser = argparse.ArgumentParser(title, description=command.__doc__, allow_abbrev=False)
    command.configure(parser)
    from tosaspv.support.atomic import keeping_inputs

    try:
        with keeping_inputs():
            return int(command.execute(parser.parse_args(words)))
    except UsageError as error:
        parser.error(str(error))


def _imported(name: str) -> ModuleType:
    """Ctrl-C waits for this, since native modules turn it into a traceback as they load."""
    pending: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: pending.append(number))
    try:
        with _without_spinning():
            return importlib.import_module(f"tosaspv.cli.{name}")
    finally:
        signal.signal(signal.SIGINT, usual)
        if pending:
            signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def _without_spinning() -> Iterator[None]:
    """OpenBLAS starts a thread for each core as numpy loads, and each spins through a short run.

    The programs that a command starts do not inherit the setting.
    """
    is_ours = _BLAS_PATIENCE not in os.environ
    os.environ.setdefault(_BLAS_PATIENCE, "16")
    try:
        yield
    finally:
        if is_ours:
            del os.environ[_BLAS_PATIENCE]


def _overview() -> argparse.ArgumentParser:
    listing = terminal.table(COMMANDS.items(), indent=2)
    parser = argparse.ArgumentParser(
        "tosaspv",
        description="Compile TOSA graphs to SPIR-V, validate them, and run them on Vulkan.",
        epilog=f"commands:\n{listing}\n\n`tosaspv COMMAND --help` describes one.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "command", type=str.lower, choices=COMMANDS, metavar="COMMAND", help="one of those below"
    )
    parser.add_argument("--version", action="version", version=f"tosaspv {tosaspv.__version__}")
    return parser


def _normalized(words: Sequence[str]) -> list[str]:
    """The words with `--Input_Shape` spelled `--input-shape`. Values stay as they are."""
    normalized = list(words)
    for position, word in enumerate(words):
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            normalized[position] = name.strip().lower().replace("_", "-") + equals + value
    return normalized


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory: {error}" if str(error) else "out of memory"
    if isinstance(error, OSError):
        return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    # A broken installation may be unable to import even the error classes.
    if not isinstance(error, ImportError) and isinstance(error, tosaspv.TosaError):
        return str(error)
    return (
        f"{type(error).__name__}: {error}\n"
        "This is a fault in tosaspv. `python -X dev -m tosaspv ...` shows where it arose."
    )


def _abandon_stdout() -> None:
    """Keep Python from flushing into a closed or full file again as it exits."""
    sys.stdout = io.StringIO()
