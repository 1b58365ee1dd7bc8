"""Seeded random inputs, as a caller would give them."""

from tosaspv.ir import Array, Graph
from tosaspv.passes.legal_inputs import legal_inputs
from tosaspv.runtime.arguments import as_the_callers


def random_inputs(graph: Graph, seed: int = 0) -> dict[str, Array]:
    pairs = zip(graph.interface.inputs, legal_inputs(graph, seed), strict=True)
    return {record.name: as_the_callers(array, record) for record, array in pairs}
