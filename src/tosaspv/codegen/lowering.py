"""The way in: a plan by the cheapest strategies, or by the fastest."""

from collections.abc import Mapping
from pathlib import Path

from tosaspv.codegen.choosing import cheapest
from tosaspv.codegen.kernel_cache import Cache
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.tuning import Measure, fastest
from tosaspv.ir import Graph
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Plan


def lower(
    graph: Graph,
    profile: DeviceProfile,
    *,
    cache: Path | None = None,
    measure: Measure | None = None,
    state: Mapping[str, str] | None = None,
) -> Plan:
    """A plan for a checked TOSA graph.

    `cache` is a folder for kernels and tuning decisions. Giving `measure`, which runs a plan on
    the device, turns the tuner on. `state` names the input that each of some outputs becomes.
    """
    store = Cache(cache, profile)
    choose = fastest(profile, measure, store) if measure else cheapest(profile)
    return plan_with(graph, profile, choose, store, state)
