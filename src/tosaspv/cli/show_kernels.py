"""`show --kernels`: the compute backend's dispatches, and their shaders as files."""

import argparse
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from tosaspv.cli import options, terminal
from tosaspv.ir import Graph
from tosaspv.ir.printing import quote
from tosaspv.support.atomic import unnamed, write_files
from tosaspv.support.wording import counted

if TYPE_CHECKING:
    from tosaspv.program.plan import Plan

_LISTING = "kernels.json"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpu",
        type=options.keyword,
        metavar="FAMILY",
        help="with --kernels: those for mali, adreno, radeon, nvidia or apple; it needs no device",
    )
    parser.add_argument(
        "--save",
        type=Path,
        metavar="DIR",
        help="with --kernels: write each one's .spv, and kernels.json",
    )


def show(arguments: argparse.Namespace) -> None:
    graph = options.folded(options.loaded(arguments), arguments)
    with terminal.working("choosing kernels"):
        plan, device = _planned(graph, arguments)
    if arguments.save:
        save(plan, arguments.save)
    total = sum(dispatch.bytes_moved for dispatch in plan.dispatches)
    print(f"{counted(len(plan.dispatches), 'kernel')} for {device}, moving {total:,} bytes")
    for number, dispatch in enumerate(plan.dispatches):
        print(f"{number:4}  {dispatch.name}: {' '.join(dispatch.operators)}")
        print(f"      moves {dispatch.bytes_moved:,} bytes")
        if dispatch.layers:
            print(f"      from {', '.join(map(quote, dispatch.layers))}")
        if dispatch.reason:
            print(f"      {dispatch.reason}")


def _planned(graph: Graph, arguments: argparse.Namespace) -> "tuple[Plan, str]":
    from tosaspv.codegen import lower
    from tosaspv.program.device_profile import typical_device
    from tosaspv.runtime.run_checks import RunChecks
    from tosaspv.runtime.state import state_pairs

    state = state_pairs(graph, None)
    graph = RunChecks(graph, state.values()).graph
    if arguments.gpu is not None and arguments.device is None:
        profile = typical_device(arguments.gpu)
        return lower(graph, profile, state=state), f"a typical {profile.family} device"

    from tosaspv.runtime.vulkan.devices import choose_device
    from tosaspv.toolchain.cache import kernel_folder

    device = choose_device(arguments.device)
    profile = device.profile if arguments.gpu is None else device.profile.as_family(arguments.gpu)
    return lower(graph, profile, cache=kernel_folder(device.cache_key), state=state), str(device)


def save(plan: "Plan", folder: Path) -> None:
    """One record a dispatch. Those that share their code name the same file."""
    files: dict[bytes, str] = {}
    records = [
        {
            "file": files.setdefault(dispatch.code, f"kernel_{len(files)}.spv"),
            "multiply_adds": dispatch.multiply_adds,
            "bytes": dispatch.bytes_moved,
            "name": dispatch.name,
            "operators": dispatch.operators,
            "layers": dispatch.layers,
            "reason": dispatch.reason,
            "workgroups": dispatch.workgroups,
            "runs_once": runs_once,
        }
        for dispatches, runs_once in ((plan.dispatches, False), (plan.preparations, True))
        for dispatch in dispatches
    ]
    listing = json.dumps(records, indent=1) + "\n"
    shaders = {folder / name: code for code, name in files.items()}
    earlier = _listed_in(folder / _LISTING)
    contents = {**dict.fromkeys(earlier), **shaders, folder / _LISTING: listing.encode()}
    write_files(unnamed(contents, earlier.__contains__))


def _listed_in(listing: Path) -> set[Path]:
    """The files of an earlier `--save`."""
    try:
        names = {record["file"] for record in json.loads(listing.read_bytes())}
        if all(re.fullmatch(r"kernel_\d+\.spv", name) for name in names):
            return {listing, *map(listing.with_name, names)}
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        pass
    return set()
