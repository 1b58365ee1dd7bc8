"""Rewrites TOSA as the steps that have kernels, and packs weights as those kernels read them."""

from collections.abc import Sequence
from dataclasses import replace

from tosaspv import ops
from tosaspv.codegen.contents import Contents
from tosaspv.codegen.expand import (
    attention_pattern,
    group_pattern,
    simple,
    to_products,
    to_rows,
    to_windows,
)
from tosaspv.codegen.expand.expansions import EXPANSIONS, PATTERNS, Match, Users
from tosaspv.codegen.kernel.tensor_access import users_in
from tosaspv.codegen.step_builder import Builder, Choosing, Origin
from tosaspv.ir import Constant, Graph, Node, Value
from tosaspv.ops.declaration import arguments_of, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.program.device_profile import DeviceProfile

__all__ = [
    "attention_pattern",
    "expand",
    "group_pattern",
    "simple",
    "to_products",
    "to_rows",
    "to_windows",
]


def expand(
    graph: Graph, device: DeviceProfile, choose: Choosing, contents: Contents | None = None
) -> tuple[Graph, dict[Node, Origin]]:
    """The graph of steps, and the TOSA nodes that each of its nodes stands for."""
    contents = contents or Contents()
    builder, users = Builder(device, choose, contents), users_in(graph)
    matches = _matches(graph, users, device)
    tables = [Constant(table.type, contents.data_of(table)) for table in _tables(graph)]
    made: dict[Value, Value] = {}
    varying: set[Value] = {*graph.inputs}
    for original in graph.nodes:
        varies = [value in varying for value in original.inputs]
        varying.update(original.outputs if any(varies) else ())
        if original not in matches:
            node = original.with_inputs([made.get(value, value) for value in original.inputs])
            before = to_products.depthwise_before(original, users)
            build = replace(builder, origin=(original,), before=before)
            results = _expanded(build, node, tables, varies)
            made.update(zip(original.outputs, results, strict=True))
        elif source := (match := matches[original]).absorbed.get(original):
            made[original.output] = made.get(source, source)
        elif original is match.nodes[-1]:
            operands = (made.get(value, value) for value in match.operands)
            build = replace(builder, origin=match.nodes)
            made[original.output] = build.solve(match.problem, *operands)
    outputs = (made.get(value, value) for value in graph.outputs.values())
    return graph.with_outputs(outputs), builder.origins


def _expanded(
    build: Builder, node: Node, tables: Sequence[Value], varies: Sequence[bool]
) -> Sequence[Value]:
    if node.op in (ops.reshape, ops.transpose) and node.inputs[0].known is not None:
        # Folding leaves these where they would copy a weight that something else uses.
        return [build.packing(operator_of(node), *node.inputs, **node.attributes)]
    if node.op not in EXPANSIONS:
        build.origins[node] = build.origin
        return node.outputs
    context = {
        "build": build,
        "node": node,
        "output": node.output.type,
        "tables": tables,
        "varies": varies,
    }
    made = EXPANSIONS[node.op](arguments_of(node) | context)
    return made if isinstance(made, tuple) else [made]


def _matches(graph: Graph, users: Users, device: DeviceProfile) -> dict[Node, Match]:
    matches: dict[Node, Match] = {}
    for node in graph.nodes:
        match = PATTERNS[node.op](node, users, device) if node.op in PATTERNS else None
        claimed = (*match.absorbed, *match.nodes) if match else ()
        if match and not any(each in matches for each in claimed):
            matches.update(dict.fromkeys(claimed, match))
    return matches


def _tables(graph: Graph) -> list[Value]:
    """The constants in which rows are looked up, which must be on the device as they are."""
    lookups = (node for node in graph.nodes if operator_of(node).has(Trait.INDEXED))
    sources = (_before_reshapes(node.inputs[0]) for node in lookups)
    return [value for value in dict.fromkeys(sources) if value.known is not None]


def _before_reshapes(value: Value) -> Value:
    while value.producer and value.producer.op is ops.reshape:
        value = value.producer.inputs[0]
    return value
