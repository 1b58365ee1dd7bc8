"""Seeded random graphs, with inputs and the outputs that are allowed.

    case = random_case(seed)
    assert case.mismatch(Session(case.graph).run(case.inputs).values()) is None

Each step is evaluated as it is added, so the graph is legal and the inputs break no REQUIRE.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import tosaspv.conformance.graphs.heavy_steps  # noqa: F401 (it and its imports fill STEPS)
from tosaspv.conformance.graphs.generator import ANY, F16, F32, I8, I32, Generator
from tosaspv.conformance.graphs.intervals import Interval
from tosaspv.ir import Array, DType, Graph, Input
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.target import Target
from tosaspv.ops.values import CONST_ROWS

_FIRST_TYPES = (*ANY, I8, I8, I8, I32, F16, F32, F32, F32, F32)


class Sample(NamedTuple):
    graph: Graph
    inputs: list[Array]
    allowed: list[Interval]

    def mismatch(self, outputs: Iterable[Array]) -> str | None:
        """What is wrong with these outputs, or None."""
        for name, allowed, found in zip(self.graph.outputs, self.allowed, outputs, strict=True):
            if (found.dtype, found.shape) != (allowed.low.dtype, allowed.low.shape):
                return f"{name} is {found.dtype}{found.shape}, not {self.graph.outputs[name].type}"
            if (misses := allowed.misses(found)).any():
                at = tuple(np.argwhere(misses)[0].tolist())
                wanted = f"from {allowed.low[at]} to {allowed.high[at]}"
                return f"{name}{list(at)} is {found[at]}, not {wanted}; {misses.sum()} are wrong"
        return None


def random_case(seed: int, steps: int | None = None, target: Target | None = None) -> Sample:
    """The same seed gives the same case. By default it has 2 to 6 steps, of a few nodes each."""
    g = Generator(seed, target)
    shape = [g.pick(1, 1, 2), *(g.pick(1, 2, 3, 4, 5, 8) for _ in range(2)), g.pick(1, 3, 4, 8, 16)]
    shape = shape[-g.pick(1, 2, 3, 4, 4, 4) :]
    shape = shape[-target.max_rank :] if target else shape
    dtype = g.pick(*(each for each in _FIRST_TYPES if target is None or _has(target, each)))
    results = [g.input(g.elements(shape, dtype), dtype)]
    for _ in range(steps or g.between(2, 6)):
        results.append(g.grow(results[-1] if g.chance(0.85) else g.pick(*results)))
    used = {value for node in nodes_behind(results) for value in node.inputs}
    outputs = [value for value in results[1:-1] if value not in used or g.chance(0.1)]
    outputs.append(results[-1])
    needed = used | {results[0]}
    inputs = [value for value in g.known if isinstance(value, Input) and value in needed]
    arrays = [g.known[value].low for value in inputs]
    return Sample(Graph(inputs, outputs), arrays, [g.interval(value) for value in outputs])


def _has(target: Target, dtype: DType) -> bool:
    row = CONST_ROWS.find({"output": dtype})
    return row is not None and not target.lacks(row.needs)
