"""The places where a graph is rounded to 8 bits. Everything between them has 32."""

import difflib
import enum
import fnmatch
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tosaspv import ops
from tosaspv.ir import Graph, InputError, Node, Op, ResizeMode, Value
from tosaspv.ops.declaration import multiply_adds, operator_of
from tosaspv.ops.reference import constant_data
from tosaspv.ops.traits import Trait
from tosaspv.passes.quantize.masks import exponents
from tosaspv.passes.quantize.weight_rounding import Filter

T = TypeVar("T")

_LARGE_TABLE = 2**14
"""An embedding table with more elements than this is rounded as weights are."""


class Precision(enum.Flag):
    """Which of a layer's operands have 16 bits."""

    BYTES = 0
    ACTIVATIONS = enum.auto()
    """An embedding table counts as these."""
    WEIGHTS = enum.auto()
    FULL = ACTIVATIONS | WEIGHTS


@dataclass(frozen=True, eq=False)
class Layer:
    """A node that takes rounded operands, or an input or output, which has no node."""

    name: str
    kind: str
    activations: tuple[Value, ...]
    """The first operands of the node."""
    node: Node | None = None
    filter: Filter | None = None


def layers_of(graph: Graph) -> list[Layer]:
    inputs = [Layer(value.name, "input", (value,)) for value in graph.inputs]
    outputs = [Layer(name, "output", (value,)) for name, value in graph.outputs.items()]
    layers = [*inputs, *_inner_layers(graph), *outputs]
    return [each for each in layers if all(value.dtype.is_float for value in each.activations)]


def names_of(graph: Graph) -> dict[Node, str]:
    """As the source has them, or else as in "conv2d_3"."""
    counts: Counter[Op] = Counter()
    names = {}
    for node in graph.nodes:
        counts[node.op] += 1
        numbered = f"{node.op.name.lower()}_{counts[node.op]}"
        names[node] = node.location.layer or node.output.name or numbered
    return names


def layer_results(graph: Graph) -> dict[str, Node]:
    """The last node that computes in each layer, in order. Of unnamed nodes, products and poolings.

    Scores with a mask added are left out, since the mask saturates by design. So is a statistic of
    each row, such as a normalization's mean, which is near zero and so looks inaccurate.
    """
    masked = exponents(graph)
    results: dict[str, Node] = {}
    for node, name in names_of(graph).items():
        is_layer = multiply_adds(node) or node.op in (ops.max_pool2d, ops.resize)
        is_result = node.output not in masked and not operator_of(node).has(Trait.VIEW)
        is_statistic = node.output.shape[-1:] == (1,) and node.output not in graph.outputs.values()
        if is_layer or (node.location.layer and is_result and not is_statistic):
            results.pop(name, None)
            results[name] = node
    return results


def _inner_layers(graph: Graph) -> Iterator[Layer]:
    for node, name in names_of(graph).items():
        kind = node.op.name
        if not node.output.dtype.is_float:
            continue
        if node.op is ops.matmul or operator_of(node).has(Trait.CONVOLVES):
            if node.inputs[1].known is None:
                yield Layer(name, kind, node.inputs[:2], node)
            else:
                yield Layer(name, kind, node.inputs[:1], node, Filter(node))
        elif node.op in (ops.max_pool2d, ops.resize):
            yield Layer(name, kind, node.inputs[:1], node)
        elif node.op is ops.gather and _is_embedding_table(node.inputs[0]):
            yield Layer(name, kind, (), node)


def _is_embedding_table(value: Value) -> bool:
    is_large = value.type.size > _LARGE_TABLE and value.shape[-1] >= 8
    return is_large and value.known is not None and bool(np.isfinite(value.known).all())


def picks_elements(node: Node) -> bool:
    """Whether its results are among its operand's elements, so that both can have one encoding."""
    is_nearest = node.attributes.get("mode") is ResizeMode.NEAREST_NEIGHBOR
    if node.op is ops.pad:
        return not constant_data(node.inputs[2]).any()
    return is_nearest or node.op is ops.max_pool2d or operator_of(node).has(Trait.VIEW)


def named(names: Mapping[T, str], patterns: Iterable[str]) -> list[T]:
    """Those that have one of these names, lie within one, or match one that has `*` or `?`."""
    found = []
    for pattern in map(str.strip, patterns):
        matches = [each for each, name in names.items() if _matches(name, pattern)]
        if not matches:
            near = difflib.get_close_matches(pattern, sorted({*names.values()}), cutoff=0)
            problem = f"no layer that is rounded has the name {pattern!r}"
            raise InputError(problem, remedy=f"the nearest are {', '.join(map(repr, near))}")
        found += matches
    return found


def _matches(name: str, pattern: str) -> bool:
    wildcards = pattern.replace("[", "[[]")
    return any(fnmatch.fnmatchcase(name, wildcards + tail) for tail in ("", "[./;]*"))
