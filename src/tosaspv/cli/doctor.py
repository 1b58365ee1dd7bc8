"""Report the tools, devices and extras found, and the remedy for each gap.

The exit status is 1 if something that compiling or the compute backend needs is missing, or if
--test finds a wrong result.
"""

import argparse
import dataclasses
import json
import platform
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import tosaspv
from tosaspv.cli import options, run_options, terminal
from tosaspv.cli.frame import UsageError
from tosaspv.inspect.health import examine
from tosaspv.support.atomic import write_files
from tosaspv.support.progress import progress
from tosaspv.toolchain.diagnosis import Finding

_REPORT = Path("tosaspv-report.json")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test",
        action="store_true",
        help="check each kind of kernel on a device against numpy, in about a minute",
    )
    options.add_device(parser)
    run_options.add_gpu(parser)
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help=f"where --test writes (default {_REPORT})"
    )


def execute(arguments: argparse.Namespace) -> int:
    if not arguments.test and (arguments.device or arguments.gpu or arguments.report):
        raise UsageError("--device, --gpu and --report go with --test")
    with terminal.working("looking"):
        findings = examine()
    print(_versions())
    rows = []
    for finding in findings:
        rows.append((_verdict(finding), finding.subject, finding.detail))
        rows += [("", "", feature) for feature in finding.features]
        if finding.remedy:
            rows.append(("", "", f"remedy: {finding.remedy}"))
    print(terminal.table(rows), flush=True)
    if arguments.test and not _passes_test(arguments, findings):
        return 1
    return 1 if any(finding.is_needed and not finding.ok for finding in findings) else 0


def _versions() -> str:
    python = platform.python_version()
    return f"tosaspv {tosaspv.__version__}, Python {python}, numpy {np.__version__}"


def _verdict(finding: Finding) -> str:
    if finding.ok:
        return "ok"
    return "MISSING" if finding.is_needed else "note"


def _passes_test(arguments: argparse.Namespace, findings: Sequence[Finding]) -> bool:
    from tosaspv.conformance.selftest.probe_runner import PROBES, run_probes
    from tosaspv.runtime.vulkan.devices import choose_device

    device = choose_device(arguments.device).as_family(arguments.gpu)
    print(f"\ntesting the kernels of the family {device.profile.family} on {device}", flush=True)
    probed = progress(run_probes(arguments.device, arguments.gpu), "probes", len(PROBES))
    verdicts = [verdict for verdict in probed if verdict.kernels or verdict.faults]
    if faults := [("FAILED", each.probe, fault) for each in verdicts for fault in each.faults]:
        print(terminal.table(faults))
    passed = sum(not verdict.faults for verdict in verdicts)
    kernels = {name for verdict in verdicts for name in verdict.kernels}
    print(f"{passed} of {len(verdicts)} probes pass, with {len(kernels)} kinds of kernel")
    report = {
        "versions": _versions(),
        "platform": platform.platform(),
        "device": device.name,
        "driver": device.driver,
        "profile": dataclasses.asdict(device.profile),
        "extensions": sorted(device.extensions),
        "gaps": [[each.detail, *each.features] for each in findings if not each.ok],
        "probes": [verdict._asdict() for verdict in verdicts],
    }
    path = arguments.report or _REPORT
    write_files({path: json.dumps(report, indent=1, default=str).encode()})
    print(f"wrote {path}; please send it to the project, whatever the result")
    return not faults
