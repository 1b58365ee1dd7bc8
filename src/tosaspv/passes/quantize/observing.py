"""Runs an f32 graph many times, to observe it.

The references compute in f64 to be exact. Statistics need no such care, and the operators here
would take most of the time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, Graph, Node, Op, Value
from tosaspv.ops.declaration import multiply_adds, operator_of
from tosaspv.ops.reference import data_of
from tosaspv.ops.traits import Trait
from tosaspv.ops.windows import Window, windows

Sample: TypeAlias = Sequence[Array]
"""An array for each input, in order, of that input's type."""
Change: TypeAlias = Callable[[Node, list[Array]], Array]
"""Computes a node's result from its operands, in place of `computed`."""

_WORK_OF_A_NODE, _WORK_OF_AN_ELEMENT = 2e6, 80
"""In multiply-adds, as timed roughly."""


def _erf(x: Array) -> Array:
    """As the tanh of a polynomial that was fitted to within 4e-5."""
    x = np.clip(x, -4, 4)
    square = x * x
    return np.asarray(np.tanh(((square * -0.00178648 + 0.10408120) * square + 1.12814338) * x))


def _convolved(node: Node, image: Array, weight: Array, bias: Array, *zeros: Array) -> Array:
    is_depthwise = node.op is ops.depthwise_conv2d
    kernel = weight.shape[:2] if is_depthwise else weight.shape[1:-1]
    window = Window.stated(
        kernel, *(node.attributes[name] for name in ("stride", "pad", "dilation"))
    )
    blocks = windows(image, window, node.output.shape)
    if is_depthwise:
        filters = weight.reshape(-1, *weight.shape[2:])
        sums = [np.einsum("ptc,tcm->pcm", block, filters) for block in blocks]
    else:
        columns = weight.reshape(len(weight), -1).T
        is_pointwise = max(*kernel, *window.stride) == 1 and not any(window.flat_pads)
        parts = [image] if is_pointwise else blocks
        sums = [part.reshape(-1, len(columns)) @ columns for part in parts]
    return np.asarray(np.concatenate(sums).reshape(node.output.shape) + bias)


_QUICK: dict[Op, Callable[..., Array]] = {
    ops.conv2d: _convolved,
    ops.conv3d: _convolved,
    ops.depthwise_conv2d: _convolved,
    ops.matmul: lambda node, a, b, *zeros: np.ascontiguousarray(a) @ np.ascontiguousarray(b),
    ops.add: lambda node, a, b: a + b,
    ops.sub: lambda node, a, b: a - b,
    ops.mul: lambda node, a, b, shift: a * b,
    ops.erf: lambda node, x: _erf(x),
    ops.exp: lambda node, x: np.exp(x),
    ops.tanh: lambda node, x: np.tanh(x),
    ops.sigmoid: lambda node, x: 1 / (1 + np.exp(-x)),
    ops.pow: lambda node, base, exponent: base**exponent,
    ops.reduce_sum: lambda node, x: x.sum(node.attributes["axis"], keepdims=True),
    ops.reduce_max: lambda node, x: x.max(node.attributes["axis"], keepdims=True),
}


def computed(node: Node, operands: list[Array]) -> Array:
    if node.op in _QUICK and node.output.dtype.is_float:
        with np.errstate(all="ignore"):
            return np.asarray(_QUICK[node.op](node, *operands), np.float32)
    return operator_of(node).evaluate(node, operands)[0]


def runs_within(work: float, graph: Graph) -> int:
    """How often `graph` can run in the time of so many multiply-adds, but at least once.

    It is counted and not timed, so that results do not depend on the machine.
    """
    total = _WORK_OF_A_NODE
    for node in graph.nodes:
        products = multiply_adds(node)
        elements = 0 if operator_of(node).has(Trait.VIEW) else node.output.type.size
        elements += node.inputs[1].type.size if products else 0
        total += _WORK_OF_A_NODE + _WORK_OF_AN_ELEMENT * elements + products
    return max(1, int(work / total))


class Runner:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        last_user = {value: node for node in graph.nodes for value in node.inputs}
        self._spent: dict[Node, list[Value]] = {node: [] for node in graph.nodes}
        for value in last_user.keys() - graph.outputs.values():
            self._spent[last_user[value]].append(value)

    def started(self, sample: Sample) -> dict[Value, Array]:
        return dict(zip(self.graph.inputs, sample, strict=True))

    def steps(
        self, live: dict[Value, Array], changes: Mapping[Node, Change], start: int = 0
    ) -> Iterator[Node]:
        """Run the nodes from position `start`, and yield each once its results are in `live`."""
        for node in self.graph.nodes[start:]:
            operands = [data_of(value, live) for value in node.inputs]
            if len(node.outputs) == 1:
                live[node.output] = changes.get(node, computed)(node, operands)
            else:
                results = operator_of(node).evaluate(node, operands)
                live.update(zip(node.outputs, results, strict=True))
            for value in self._spent[node]:
                live.pop(value, None)
            yield node

    def outputs(
        self, live: dict[Value, Array], changes: Mapping[Node, Change], start: int = 0
    ) -> list[Array]:
        for _ in self.steps(live, changes, start):
            pass
        return [data_of(value, live) for value in self.graph.outputs.values()]
