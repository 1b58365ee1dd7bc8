"""From a graph to a plan: expand, fuse, generate, and place in memory."""

from collections.abc import Mapping

from tosaspv.codegen.choosing import Chooser
from tosaspv.codegen.contents import Contents
from tosaspv.codegen.expand import expand
from tosaspv.codegen.expand.siblings import with_siblings_merged
from tosaspv.codegen.fuse.feedback import feed_back, with_state_last
from tosaspv.codegen.fuse.framing import frame
from tosaspv.codegen.fuse.groups import fuse
from tosaspv.codegen.fuse.prepared_views import with_prepared_views_stored
from tosaspv.codegen.fuse.shared_code import push_what_differs
from tosaspv.codegen.kernel_cache import Cache
from tosaspv.codegen.schedule.scheduler import Schedule, require_indexable
from tosaspv.codegen.shader.buffers import MAX_ADDRESSES
from tosaspv.codegen.strategies import problem_of
from tosaspv.ir import Graph, Node
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Plan


def plan_with(
    graph: Graph,
    device: DeviceProfile,
    choose: Chooser,
    store: Cache | None = None,
    state: Mapping[str, str] | None = None,
    contents: Contents | None = None,
) -> Plan:
    store, state = store or Cache(None, device), state or {}
    contents = contents or Contents()
    require_indexable(graph)
    graph = with_siblings_merged(graph, contents)
    expanded, origins = expand(with_state_last(graph, state), device, choose, contents)
    fused = fuse(with_prepared_views_stored(expanded), min(device.max_bindings, MAX_ADDRESSES))
    fused, overwrites, ports = feed_back(expanded, fused, state)
    placed = frame(fused, overwrites, expanded.inputs, {*expanded.outputs.values()})
    schedule = Schedule(expanded, ports, origins, device, contents)
    places = {node: place for place, node in enumerate(graph.nodes)}
    for group in push_what_differs(placed):
        if group.alias_of:
            schedule.alias(group.root, group.alias_of)
            continue
        sources: set[Node] = {each for node in group.nodes for each in origins.get(node, ())}
        origin = sorted(sources, key=places.__getitem__)
        problem = problem_of(group)
        choice = group.anchor.attributes["choice"] if group.anchor else choose(problem, origin)
        if stretched := store.stretched(group, problem, choice.strategy):
            stage, grown = stretched
            schedule.run(group, [stage], choice.reason, grown)
        else:
            schedule.run(group, store.stages(group, problem, choice.strategy), choice.reason)
    return schedule.plan()
