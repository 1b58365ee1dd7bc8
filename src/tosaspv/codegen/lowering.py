"""The way in: the plans of a program, by the cheapest strategies or by the fastest."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from tosaspv.codegen.choosing import cheapest
from tosaspv.codegen.contents import Catalog, Content, Contents
from tosaspv.codegen.kernel.group_kernel import Stage
from tosaspv.codegen.kernel_cache import Cache
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.tuning import Measure, fastest
from tosaspv.ir import Constant, Graph, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.reference import constant_data
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Plan, Program

_WORTH_SHARING = 2**14
"""The bytes of a constant."""


class Planner:
    """Lowers the variants of one program, one at a time. They share their constants.

    `cache` is a folder for kernels and tuning decisions. `state` names the input that each of some
    outputs becomes. Planners that are given one `catalog` share constants too, so their devices
    must have the same binding alignment.
    """

    def __init__(
        self,
        device: DeviceProfile,
        cache: Path | None = None,
        state: Mapping[str, str] | None = None,
        catalog: Catalog | None = None,
    ) -> None:
        self._device, self._cache, self._state = device, cache, state
        self._catalog = catalog or Catalog()
        self._stretched: dict[Hashable, list[Stage]] = {}
        self._used: WeakKeyDictionary[Plan, set[Content]] = WeakKeyDictionary()
        """What keeps the catalog's entries, for as long as a plan has them."""

    def plan(
        self, graph: Graph, measure: Measure | None = None, *, stretches: bool = False
    ) -> Plan:
        """For a checked TOSA graph. Giving `measure`, which runs a plan, turns the tuner on.

        With `stretches`, kernels that can are written for any number of rows, for later variants.
        """
        device, contents = self._device, Contents(self._catalog)
        store = Cache(self._cache, device, self._stretched if stretches else None)
        choose = fastest(device, measure, store) if measure else cheapest(device)
        plan = plan_with(graph, device, choose, store, self._state, contents)
        self._used[plan] = contents.used
        return plan

    def with_known_constants(self, graph: Graph) -> Graph:
        """Each constant that an earlier plan has is given that one's memory, to free its own."""
        if not self._used:
            return graph
        contents = Contents(self._catalog)
        replaced: dict[Value, Value] = {
            each: Constant(each.type, data, each.name)
            for each in graph.constants
            if each.type.nbytes > _WORTH_SHARING
            and not np.may_share_memory(data := contents.data_of(each), constant_data(each))
        }
        return map_graph(graph, replaced=replaced) if replaced else graph

    def program(self, graphs: Sequence[Graph]) -> Program:
        """A variant for each graph. The first to use a weight decides its layout."""
        plans = (self.plan(graph, stretches=len(graphs) > 1) for graph in graphs)
        return Program(self._device, tuple(plans))


def lower(
    graph: Graph,
    profile: DeviceProfile,
    *,
    cache: Path | None = None,
    measure: Measure | None = None,
    state: Mapping[str, str] | None = None,
) -> Plan:
    """The plan of a program that has one variant."""
    return Planner(profile, cache, state).plan(graph, measure)
