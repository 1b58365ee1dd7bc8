"""A graph to a C library."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.api.saving import verdict_on
from tosaspv.codegen.rungs import Rungs
from tosaspv.ir import Graph, GraphError, InputError, UnsupportedError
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
from tosaspv.serializer import Module
from tosaspv.support.atomic import write_files

_MALI_HARDWARE = Target.named("mali-nx")


class Exported(NamedTuple):
    ports: list[Ports]
    """Of each variant."""
    requirements: list[Requirements]
    """Of each native graph."""
    routes: list[str]
    """Their names, best first."""
    weights_bytes: int
    notes: list[str]
    """What was left out, and why."""


def export(
    graphs: Sequence[Graph],
    folder: Path,
    name: str,
    families: Sequence[str],
    *,
    natives: Sequence[Graph] = (),
    target: Target | None = None,
    suits_mali: bool = False,
) -> Exported:
    """Write a model's folded variants as a library. Either every file changes, or none.

    `natives` are the graphs as folded for `target`, which only the TOSA modules have to meet. With
    `suits_mali`, a library for that family gets a module that its neural hardware takes.
    """
    asked = dict.fromkeys(typical_device(each).family for each in families)
    names = [*(each for each in asked if each != SAFE_FAMILY), SAFE_FAMILY]  # It suits any device.
    ports = [*map(Ports.of, graphs)]
    _require_alike(ports)
    for native in natives or graphs:
        require_valid(native, target)
    checked, faults = with_report_states([*graphs, *(natives or graphs)])
    graphs, natives = checked[: len(ports)], [legalized(x, target) for x in checked[len(ports) :]]
    notes: list[str] = []
    if suits_mali and "mali" in names:
        natives = [_for_mali(native, notes) for native in natives]
    requirements = [require_valid(native, target) for native in natives]
    checked_name(name)
    with ModelTables(graphs, faults, packs_constants=True) as tables:
        tables.add_modules([*zip(map(_valid_module, natives), requirements, strict=True)])
        routes, refusals = ["graph"], {}
        for family in names:
            added, refusals[family] = _add_ladder(tables, graphs, family)
            if added:
                routes.append(family)
        if len(routes) == 1:
            raise UnsupportedError(refusals[names[0]])
        notes += (
            f"{'a lower' if family in routes else 'the'} {family} plan is left out: {why}"
            for family, why in refusals.items()
            if why
        )
        write_files(library_files(name, tables, folder))
        return Exported(ports, requirements, routes, tables.weights.size, [*dict.fromkeys(notes)])


def _require_alike(variants: Sequence[Ports]) -> None:
    """One set of calls binds them all, and they share their state."""

    def outline(ports: Ports) -> list[str]:
        tensors = [repr(each.record.name) for each in (*ports.inputs, *ports.outputs)]
        return tensors + [f"the state {x.record.name!r} as {x.type}" for x, _ in ports.states]

    first = outline(variants[0])
    for number, other in enumerate(map(outline, variants)):
        if own := [each for each in (*first, *other) if (each in first) != (each in other)]:
            raise InputError(
                f"only one of variants 0 and {number} has {own[0]}",
                remedy="give them the same state and no empty tensor, or export each on its own",
            )


def _valid_module(graph: Graph) -> Module:
    module = module_of(graph)
    verdict_on(module, validate=None)
    return module


def _add_ladder(tables: ModelTables, graphs: Sequence[Graph], family: str) -> tuple[int, str]:
    """How many plans it added, and why a rung could not have one, if any could not."""
    rungs, added, refusal = Rungs(graphs, graphs[0].interface.state), 0, ""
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
