"""f32 to f16 throughout, with no samples to say where that is unsafe."""

from collections.abc import Sequence

from tosaspv.ir import DType, Graph, Input, Node, Value
from tosaspv.ir.mapping import map_nodes
from tosaspv.ir.resizable import resizable_like
from tosaspv.ops.declaration import located_at, operator_of
from tosaspv.passes.matching import rebuilt
from tosaspv.passes.quantize.retyping import in_type, retyped


def with_f32_narrowed(graph: Graph, *, sums: bool, interface: bool) -> Graph:
    """With `sums`, accumulators are narrowed too, and with `interface`, inputs and outputs."""

    def narrowed(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        floats = {value.dtype for value in (*node.inputs, *node.outputs) if value.dtype.is_float}
        has_f16_form = operator_of(node).is_tosa and len(node.outputs) == 1
        if DType.FP32 not in floats or floats - {DType.FP32, DType.FP16} or not has_f16_form:
            with located_at(node.location):
                own = map(in_type, operands, (value.dtype for value in node.inputs))
                return node.with_inputs(list(own)).outputs
        (result,) = retyped(node, operands, DType.FP16)
        made = result.producer
        if sums and made and made.op is node.op and result.dtype.is_float:
            for name in made.attributes.keys() & {"acc_type", "out_type"}:
                result = rebuilt(made, **{name: DType.FP16})
        return [result]

    def at_the_interface(dtype: DType) -> DType:
        return DType.FP16 if interface and dtype is DType.FP32 else dtype

    inputs: dict[Value, Value] = {
        value: Input(value.type._replace(dtype=at_the_interface(value.dtype)), value.name)
        for value in graph.inputs
    }
    mapped = {**inputs, **map_nodes(graph.nodes, narrowed, inputs)}
    outputs = {
        name: in_type(mapped.get(value, value), at_the_interface(value.dtype))
        for name, value in graph.outputs.items()
    }
    result = Graph(list(inputs.values()), outputs, graph.name, graph.origin, graph.interface)
    return resizable_like(
        graph, result, lambda resized: with_f32_narrowed(resized, sums=sums, interface=interface)
    )
