"""For a target without floats, a quantized model's first and last conversions go to its caller.

Readers write those conversions in several ways, so each is recognized by what it computes.
"""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.operands import single
from tosaspv.decompose.quantized.encoding import every_element
from tosaspv.decompose.quantized.scaling import limited
from tosaspv.ir import (
    NOWHERE,
    Array,
    DType,
    Graph,
    Input,
    InterfaceTensor,
    Node,
    Quantization,
    TensorType,
    Value,
)
from tosaspv.ir.mapping import copied, map_nodes
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.declaration import located_at, operator_of
from tosaspv.ops.quantized_types import Encoding
from tosaspv.ops.traits import Trait

_MOST_STEPS = 32
_STEPS = np.arange(-512, 512)
"""They reach past i8, where a conversion must saturate."""
_WITHIN_A_STEP = (-0.45, 0, 0.45)


def with_integer_ends(graph: Graph) -> Graph:
    """Each f32 input that is only quantized becomes i8, as does each dequantized output."""
    users: dict[Value, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for operand in dict.fromkeys(node.inputs):
            users[operand].append(node)
    state = graph.interface.state
    inputs, records, replaced = [], [], dict[Value, Value]()
    for value, record in zip(graph.inputs, graph.interface.inputs, strict=True):
        if not record.state and (found := _integer_input(value, users, replaced)):
            value, record = found[0], _encoded(record, found[1])
        inputs.append(value)
        records.append(record)
    outputs = dict(graph.outputs)
    for record in graph.interface.outputs:
        if record.name not in state and (found := _integer_output(outputs[record.name])):
            outputs[record.name], record = found[0], _encoded(record, found[1])
        records.append(record)
    pairs = zip(records, graph.interface.tensors, strict=True)
    names = [repr(new.name) for new, old in pairs if new is not old]
    if not names:
        return graph

    def convert(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        return [replaced[node.output]] if node.output in replaced else copied(node, operands)

    mapped = map_nodes(graph.nodes, convert)
    outputs = {name: mapped.get(value, value) for name, value in outputs.items()}
    if not _needs_only(inputs, outputs.values()):
        return graph
    result = Graph(inputs, outputs, graph.name, graph.origin, graph.interface.with_tensors(records))
    return result.with_notes(
        f"the target has no floats, so {', '.join(names)} became i8, with the model's own scale "
        "and zero point"
    )


def _needs_only(inputs: Sequence[Value], outputs: Iterable[Value]) -> bool:
    """A float on the way to a conversion may be an output too."""
    used = [*outputs]
    used += [value for node in nodes_behind(used) for value in node.inputs]
    return {value for value in used if isinstance(value, Input)} <= {*inputs}


def _encoded(record: InterfaceTensor, encoding: Encoding) -> InterfaceTensor:
    quantization = Quantization(encoding.scale, encoding.zero_point)
    return record._replace(caller_dtype=None, quantization=quantization)


def _is_uniform(node: Node) -> bool:
    """Whether it does the same to every element, wherever that lies."""
    if node.op is ops.gather:
        table = node.inputs[0]
        return table.known is not None and table.shape[0] == table.shape[2] == 1
    are_plain = all(each.known is None or each.type.size == 1 for each in node.inputs)
    return node.op is ops.reshape or (are_plain and operator_of(node).has(Trait.ELEMENTWISE))


def _applied(end: Value, source: Value, elements: Array) -> Array:
    """What `end`, a uniform function of `source`, is for each of the elements."""
    nodes = _steps_to(end, source)
    found = []
    for start in range(0, len(elements), source.type.size):
        part = elements[start : start + source.type.size].astype(source.dtype.numpy)
        arrays = {source: np.resize(part, source.shape)}
        for node in nodes:
            operands = [arrays[each] if each.known is None else each.known for each in node.inputs]
            [arrays[node.output]] = operator_of(node).evaluate(node, operands)
        found.append(arrays[end].reshape(-1)[: len(part)])
    return np.concatenate(found)


def _steps_to(end: Value, source: Value) -> list[Node]:
    """In order. It is empty unless they are few and uniform, and read nothing but `source`."""
    needs: dict[Node, list[Node]] = {}
    waiting = [end]
    while waiting:
        if (value := waiting.pop()) is source or value.known is not None:
            continue
        node = value.producer
        if node is None or not _is_uniform(node) or len(needs) > _MOST_STEPS:
            return []
        if node not in needs:
            needs[node] = [x.producer for x in node.inputs if x.producer and x is not source]
            waiting += node.inputs
    return [*graphlib.TopologicalSorter(needs).static_order()]


def _integer_input(
    real: Value, users: Mapping[Value, Sequence[Node]], replaced: dict[Value, Value]
) -> tuple[Value, Encoding] | None:
    """It notes in `replaced` what stands for the integers that came from `real`."""
    ends, factors, seen, waiting = list[Value](), [], set[Node](), [real]
    while waiting and len(seen) <= _MOST_STEPS:
        for node in users[waiting.pop()]:
            if node not in seen:
                seen.add(node)
                if node.op is ops.mul:
                    factors.append(single(node.inputs[1]))
                (ends if node.output.dtype is DType.INT8 else waiting).append(node.output)
    if real.dtype is not DType.FP32 or waiting or not (ends and factors and factors[0]):
        return None
    if not all(_steps_to(end, real) for end in ends):
        return None
    zero_point = int(_applied(ends[0], real, np.zeros(1))[0])
    encoding = Encoding(float(np.float32(1 / factors[0])), zero_point, dtype=DType.INT8)
    probes = np.add.outer(_STEPS, _WITHIN_A_STEP).reshape(-1)
    integers, forms = Input(TensorType(DType.INT8, real.shape), real.name), {}
    for end in ends:
        found = _applied(end, real, encoding.decoded(probes))
        if encoding.scale <= 0 or (found != np.rint(probes).clip(found[0], found[-1])).any():
            return None
        with located_at(end.producer.location if end.producer else NOWHERE):
            forms[end] = shapes.reshape(limited(integers, found[0], found[-1]), end.shape)
    replaced |= forms
    return integers, encoding


def _integer_output(real: Value) -> tuple[Value, Encoding] | None:
    integers = real
    while integers.dtype is DType.FP32 and (node := integers.producer) and _is_uniform(node):
        integers = node.inputs[0]
    if (
        integers.dtype is not DType.INT8
        or integers.shape != real.shape
        or not _steps_to(real, integers)
    ):
        return None
    elements = every_element(DType.INT8)
    found = _applied(real, integers, elements)
    zero = int(np.abs(found).argmin())
    scale = abs(float(found[zero - 1 if zero else 1]))
    encoding = Encoding(scale, int(elements[zero]), dtype=DType.INT8)
    is_linear = scale > 0 and np.allclose(found, encoding.decoded(elements), rtol=1e-6, atol=0)
    return (integers, encoding) if is_linear else None
