"""A graph's nodes as plain records: what each reads, where it is, and the order to take them in."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from onnx import (
    AttributeProto,
    GraphProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
)

from tosaspv.importers.onnx.protobuf_parsing import text
from tosaspv.importers.onnx.translators import STANDARD
from tosaspv.ir import FormatError, Location

_MODULE_PATHS = "pkg.torch.onnx.name_scopes"
"""PyTorch's exporter lists a node's modules here, from the outermost, and then the node's name."""


class Step(NamedTuple):
    node: NodeProto
    number: int
    domain: str
    operator: str
    inputs: tuple[str, ...]
    """An optional one that is left out is "", here and in `outputs`."""
    outputs: tuple[str, ...]
    reads: tuple[str, ...]
    """Its inputs, and the outer tensors that its subgraphs name."""

    @property
    def title(self) -> str:
        return f"{self.domain}.{self.operator}" if self.domain else self.operator

    def location(self, file: str, caller: Location | None) -> Location:
        """`caller` is the place of the node whose function or subgraph holds this one."""
        layer = _module_path(self.node) or text(self.node.name)
        if caller is None:
            layer = layer or next(filter(None, self.outputs), "")
            return Location(file, place=f"node {self.number} ({self.title})", layer=layer)
        outermost = caller.place.partition(",")[0]
        return Location(file, place=f"{outermost}, at {self.title}", layer=layer or caller.layer)


def domain_named(name: str | bytes) -> str:
    return STANDARD if name == "ai.onnx" else text(name)


def steps_of(nodes: Iterable[NodeProto]) -> list[Step]:
    steps = []
    for number, node in enumerate(nodes):
        inputs, outputs = tuple(map(text, node.input)), tuple(map(text, node.output))
        captured = [name for graph in subgraphs_of(node) for name in _captured_by(graph)]
        reads = (*filter(None, inputs), *captured)
        domain, operator = domain_named(node.domain), text(node.op_type)
        steps.append(Step(node, number, domain, operator, inputs, outputs, reads))
    return steps


def subgraphs_of(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def tensors_in(parts: Iterable[object]) -> Iterator[TensorProto]:
    """Every tensor within these nodes, attributes and initializers, and their subgraphs."""
    waiting = list(parts)
    while waiting:
        match held := waiting.pop():
            case TensorProto():
                yield held
            case SparseTensorProto():
                waiting += [held.values, held.indices]
            case GraphProto():
                waiting += [*held.node, *held.initializer, *held.sparse_initializer]
            case NodeProto():
                waiting += held.attribute
            case AttributeProto():
                fields = ("t", "sparse_tensor", "g")
                waiting += [getattr(held, field) for field in fields if held.HasField(field)]


def names_of(values: Iterable[ValueInfoProto | TensorProto | SparseTensorProto]) -> list[str]:
    named = (each.values if isinstance(each, SparseTensorProto) else each for each in values)
    return [text(each.name) for each in named]


def producers_of(steps: Iterable[Step]) -> dict[str, Step]:
    producers: dict[str, Step] = {}
    for step in steps:
        for name in filter(None, step.outputs):
            if producers.setdefault(name, step) is not step:
                both = f"{producers[name].number} and {step.number}"
                raise FormatError(f"tensor {name!r} is the output of two nodes, {both}")
    return producers


def steps_behind(
    names: Sequence[str], producers: Mapping[str, Step], given: Collection[str] = ()
) -> list[Step]:
    """The steps that compute `names` from `given`, each after those whose results it reads."""
    order: list[Step] = []
    is_finished: dict[int, bool] = {}
    stack: list[tuple[Step | None, Iterable[str]]] = [(None, iter(names))]
    while stack:
        step, waiting = stack[-1]
        for name in waiting:
            producer = None if name in given else producers.get(name)
            if producer is None or is_finished.get(producer.number):
                continue
            if producer.number in is_finished:
                raise FormatError(f"tensor {name!r} is computed from itself")
            is_finished[producer.number] = False
            stack.append((producer, iter(producer.reads)))
            break
        else:
            stack.pop()
            if step is not None:
                is_finished[step.number] = True
                order.append(step)
    return order


def _captured_by(graph: GraphProto) -> list[str]:
    steps = steps_of(graph.node)
    own = {*names_of([*graph.input, *graph.initializer, *graph.sparse_initializer])}
    own.update(name for step in steps for name in step.outputs)
    read = [*(name for step in steps for name in step.reads), *names_of(graph.output)]
    return [name for name in dict.fromkeys(read) if name not in own]


def _module_path(node: NodeProto) -> str:
    # PyTorch's exporter gives a convolution the path of the batch norm that it fuses into it.
    is_fused = any("FuseBatchNormInto" in text(entry.value) for entry in node.metadata_props)
    weight = text(node.input[1]) if is_fused and len(node.input) > 1 else ""
    if weight.endswith(".weight"):
        return weight.removesuffix(".weight")
    for entry in node.metadata_props:
        if entry.key == _MODULE_PATHS:
            paths = re.findall(r"'([^']*)'", text(entry.value))
            return str(paths[-2]) if len(paths) > 1 else ""
    return ""
