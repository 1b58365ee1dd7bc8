"""A graph to a C library."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.api.saving import verdict_on
from tosaspv.codegen import Planner
from tosaspv.ir import Graph
from tosaspv.native.graph_route import module_of
from tosaspv.native.library import checked_name, library_files
from tosaspv.native.model_tables import ModelTables
from tosaspv.native.ports import Ports
from tosaspv.native.report_state import with_report_states
from tosaspv.ops.checker import require_valid
from tosaspv.ops.target import Requirements, Target
from tosaspv.passes.reporting import legalized
from tosaspv.program.device_profile import SAFE_FAMILY, typical_device
from tosaspv.support.atomic import write_files


class Exported(NamedTuple):
    ports: Ports
    requirements: Requirements
    """Of the native graph."""
    route_bytes: dict[str, int]
    """What each route adds to the weights file, best route first."""


def export(
    graph: Graph,
    folder: Path,
    name: str,
    families: Sequence[str],
    *,
    native: Graph | None = None,
    target: Target | None = None,
) -> Exported:
    """Write a folded graph as a library. Either every file changes, or none.

    `native` is the graph as folded for `target`, which only the TOSA module has to meet.
    """
    profiles = {each.family: each for each in map(typical_device, [*families, SAFE_FAMILY])}
    profiles[SAFE_FAMILY] = profiles.pop(SAFE_FAMILY)  # It suits every device, so it comes last.
    ports = Ports.of(graph)
    require_valid(native or graph, target)
    (graph, native), faults = with_report_states([graph, native or graph])
    native = legalized(native, target)
    requirements = require_valid(native, target)
    checked_name(name)
    module = module_of(native)
    verdict_on(module, validate=None)
    with ModelTables([graph], faults) as tables:
        tables.add_module(module, requirements)
        route_bytes = {"graph": tables.weights.size}
        for family, profile in profiles.items():
            tables.add_program(Planner(profile, state=graph.interface.state).program([graph]))
            route_bytes[family] = tables.weights.size - sum(route_bytes.values())
        write_files(library_files(name, tables, folder))
    return Exported(ports, requirements, route_bytes)
