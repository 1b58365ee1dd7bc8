"""A graph to a C library."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.api.saving import verdict_on
from tosaspv.codegen.rungs import Rungs
from tosaspv.ir import Graph, GraphError, UnsupportedError
from tosaspv.native.graph_route import module_of
from tosaspv.native.library import checked_name, library_files
from tosaspv.native.model_tables import ModelTables
from tosaspv.native.ports import Ports
from tosaspv.native.report_state import with_report_states
from tosaspv.ops.checker import check, require_valid
from tosaspv.ops.target import Requirements, Target
from tosaspv.passes.folding import fold
from tosaspv.passes.reporting import legalized
from tosaspv.program.device_profile import SAFE_FAMILY, typical_device
from tosaspv.program.ladder import ladder_of
from tosaspv.support.atomic import write_files

_MALI_HARDWARE = Target.named("mali-nx")


class Exported(NamedTuple):
    ports: Ports
    requirements: Requirements
    """Of the native graph."""
    route_bytes: dict[str, int]
    """What each route adds to the weights file, best route first."""
    notes: list[str]
    """What was left out, and why."""


def export(
    graph: Graph,
    folder: Path,
    name: str,
    families: Sequence[str],
    *,
    native: Graph | None = None,
    target: Target | None = None,
    suits_mali: bool = False,
) -> Exported:
    """Write a folded graph as a library. Either every file changes, or none.

    `native` is the graph as folded for `target`, which only the TOSA module has to meet. With
    `suits_mali`, a library for that family gets a module that its neural hardware takes.
    """
    asked = dict.fromkeys(typical_device(each).family for each in families)
    names = [*(each for each in asked if each != SAFE_FAMILY), SAFE_FAMILY]  # It suits any device.
    ports = Ports.of(graph)
    require_valid(native or graph, target)
    (graph, native), faults = with_report_states([graph, native or graph])
    native = legalized(native, target)
    notes: list[str] = []
    if suits_mali and "mali" in names:
        native = _for_mali(native, notes)
    requirements = require_valid(native, target)
    checked_name(name)
    module = module_of(native)
    verdict_on(module, validate=None)
    with ModelTables([graph], faults) as tables:
        tables.add_module(module, requirements)
        route_bytes = {"graph": tables.weights.size}
        refusals = {}
        for family in names:
            before = tables.weights.size
            added, refusals[family] = _add_ladder(tables, graph, family)
            if added:
                route_bytes[family] = tables.weights.size - before
        if len(route_bytes) == 1:
            raise UnsupportedError(refusals[names[0]])
        notes += (
            f"{'a lower' if family in route_bytes else 'the'} {family} plan is left out: {why}"
            for family, why in refusals.items()
            if why
        )
        write_files(library_files(name, tables, folder))
    return Exported(ports, requirements, route_bytes, notes)


def _add_ladder(tables: ModelTables, graph: Graph, family: str) -> tuple[int, str]:
    """How many plans it added, and why a rung could not have one, if any could not."""
    rungs, added, refusal = Rungs([graph], graph.interface.state), 0, ""
    for rung in ladder_of(family):
        try:
            program = rungs.program_for(rung)
        except UnsupportedError as error:
            refusal = str(error)
            continue
        if program:
            tables.add_program(program)
            added += 1
    return added, refusal


def _for_mali(graph: Graph, notes: list[str]) -> Graph:
    """The same results from the operators that Mali has, or failing that the graph as it is."""
    if "PRO-FP" in require_valid(graph, Target(level="none")).profiles:
        return graph
    try:
        if check(graph, _MALI_HARDWARE).faults:
            plain = fold(graph, target=_MALI_HARDWARE, exact=True)
            require_valid(plain, _MALI_HARDWARE)
            return plain
    except (GraphError, UnsupportedError) as error:
        first_line = str(error).partition("\n")[0]
        notes.append(f"Mali will run kernels, as its neural hardware cannot run this: {first_line}")
    return graph
