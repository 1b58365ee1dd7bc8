"""List every fault that spirv-val and the TOSA checker find, and what the model needs."""

import argparse
import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.api.loading import Cut
from tosaspv.api.spirv_verdict import SpirvVal
from tosaspv.api.validation_report import Validation
from tosaspv.api.validator import Inquiry, inquire
from tosaspv.cli import options, terminal
from tosaspv.ir import Fault, InputError, TosaError
from tosaspv.support.atomic import write_files
from tosaspv.support.progress import progress
from tosaspv.support.wording import counted
from tosaspv.toolchain.tools import accepted_at_once

_SUFFIXES = (".spv", ".spvasm", ".vgf", ".tosa", ".mlir", ".mlirbc", ".tflite", ".onnx", ".pte")
_FILES_AT_ONCE = 100


class _Result(NamedTuple):
    file: Path
    report: Validation
    seconds: float


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "more", type=Path, nargs="*", metavar="MODEL", help="further models; any may be a folder"
    )
    parser.add_argument("--strict", action="store_true", help="fail what cannot be checked")
    parser.add_argument(
        "--json", action="store_true", help="print the report as JSON; of several models, a list"
    )
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")
    options.add_target(parser)
    options.add_device(parser)


def execute(arguments: argparse.Namespace) -> int:
    is_one = not (arguments.more or os.path.isdir(arguments.model))  # noqa: PTH112 (never raises)
    files = [*dict.fromkeys(file for at in (arguments.model, *arguments.more) for file in _at(at))]
    if is_one:
        with terminal.working(f"checking {arguments.model.name}"):
            results = list(
                _results(files, arguments, raises=not (arguments.json or arguments.junit))
            )
        report = results[0].report
        print(json.dumps(report.to_json(), indent=2) if arguments.json else report)
    else:
        results = list(progress(_results(files, arguments, raises=False), "checking", len(files)))
        listed = [{"file": str(file)} | report.to_json() for file, report, _ in results]
        print(json.dumps(listed, indent=2) if arguments.json else _summary(results))
    if arguments.junit:
        write_files({arguments.junit: _junit(results)})
    return 0 if all(result.report.ok for result in results) else 1


def _at(path: Path) -> list[Path]:
    """The file, or the models at any depth in the folder. One that cannot be listed is an error."""
    if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return [path]

    def refuse(error: OSError) -> None:
        raise error

    def files() -> Iterator[Path]:
        for folder, inner, names in os.walk(path, onerror=refuse):
            inner[:] = [name for name in inner if not name.startswith(".")]
            yield from (Path(folder, name) for name in names if not name.startswith("."))

    if models := sorted(file for file in files() if file.suffix.lower() in _SUFFIXES):
        return models
    raise InputError(f"{path}: holds no file that ends in any of {', '.join(_SUFFIXES)}")


def _results(
    files: Sequence[Path], arguments: argparse.Namespace, raises: bool
) -> Iterator[_Result]:
    """Unless it `raises`, a file that cannot be read gets a report like any other."""
    target, shapes = options.target(arguments), options.input_shapes(arguments)
    constants = dict(arguments.constant) or None
    fixed = constants, options.specialization(arguments)
    cut = Cut(arguments.cut_input, arguments.cut_output, arguments.signature, *fixed)

    def timed(file: Path) -> tuple[Path, Inquiry | Fault, float]:
        start = time.perf_counter()
        try:
            found: Inquiry | Fault = inquire(file, target, shapes, arguments.legalize, cut)
        except TosaError as error:
            if raises:
                raise
            found = Fault("unreadable", str(error))
        return file, found, time.perf_counter() - start

    for first in range(0, len(files), _FILES_AT_ONCE):
        batch = list(map(timed, files[first : first + _FILES_AT_ONCE]))
        codes = [code for _, it, _ in batch if isinstance(it, Inquiry) for code in it.codes]
        accepted = accepted_at_once(codes) if len(codes) > 1 else set()
        for file, found, seconds in batch:
            if isinstance(found, Inquiry):
                yield _Result(file, found.report(arguments.strict, accepted), seconds)
            else:
                verdict = SpirvVal("not run", "there is no model")
                yield _Result(file, Validation((found,), (), verdict), seconds)


def _summary(results: Sequence[_Result]) -> str:
    """The report of each model that is not wholly valid, and the counts."""
    lines = []
    for file, report, _ in results:
        if not report.ok or report.unchecked:
            lines += [str(file), *(f"  {line}" for line in str(report).splitlines())]
    valid = [result.report for result in results if result.report.ok]
    counts = f"{len(valid):,} of {counted(len(results), 'model')} valid"
    if partly := sum(bool(report.unchecked) for report in valid):
        counts += f", {partly:,} of them only as far as they are checked"
    return "\n".join([*lines, counts])


def _junit(results: Sequence[_Result]) -> bytes:
    from tosaspv.support.junit import JUnitCase, junit_document

    suites: dict[str, list[JUnitCase]] = {}
    for file, report, seconds in results:
        case = JUnitCase(str(file.parent), file.name, seconds, "passed")
        if not report.ok:
            message = str(report.faults[0]) if report.faults else report.spirv_val.summary
            case = case._replace(verdict="failure", message=message, details=str(report))
        suites.setdefault(case.group, []).append(case)
    return junit_document("tosaspv validate", suites)
