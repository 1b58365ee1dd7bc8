"""A graph to a C library."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.api.saving import verdict_on
from tosaspv.codegen import lower
from tosaspv.ir import Graph
from tosaspv.native.compute_route import compute_route
from tosaspv.native.graph_route import graph_route, module_of
from tosaspv.native.library import Library, checked_name
from tosaspv.native.ports import Ports
from tosaspv.ops.checker import require_valid
from tosaspv.ops.target import Requirements, Target
from tosaspv.program.device_profile import typical_device
from tosaspv.support.atomic import write_files

SAFE_FAMILY = "generic"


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
    native = native or graph
    requirements = require_valid(native, target)
    ports = Ports.of(graph)
    with tempfile.TemporaryFile() as spool:
        library = Library(checked_name(name), ports, spool)
        tables, weights = library.tables, library.weights
        module = module_of(native)
        verdict_on(module, validate=None)
        routes = [graph_route(module, requirements, ports, tables, weights)]
        route_bytes = {"graph": weights.size}
        for family, profile in profiles.items():
            plan = lower(graph, profile, state=graph.interface.state)
            routes.append(compute_route(family, plan, ports, tables, weights))
            route_bytes[family] = weights.size - sum(route_bytes.values())
        write_files(library.files(routes, folder))
    return Exported(ports, requirements, route_bytes)
