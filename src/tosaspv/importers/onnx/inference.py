"""The types of the tensors within a graph, which a cut needs."""

import sys
from collections.abc import Sequence

from onnx import GraphProto, ModelProto, TypeProto

from tosaspv.importers.converters import converted
from tosaspv.importers.onnx.node_records import names_of
from tosaspv.importers.onnx.protobuf_parsing import text

# One thread, as numpy's buffers for each core would count against the limit on memory.
_INFERENCE = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import onnx
graph = onnx.shape_inference.infer_shapes(sys.stdin.buffer.read(), data_prop=True).graph
types = onnx.GraphProto(value_info=graph.value_info, output=graph.output)
sys.stdout.buffer.write(types.SerializeToString())
"""


def types_of(model: ModelProto, names: Sequence[str], file: str) -> dict[str, TypeProto]:
    """As the file states them or else, as far as it can, as ONNX infers them."""
    types, inputs = _stated_types(model.graph), set(names_of(model.graph.input))
    if not all(name in inputs or (name in types and _has_shape(types[name])) for name in names):
        # It gets its own process, as a damaged model can crash it.
        command = [sys.executable, "-P", "-c", _INFERENCE]
        data = memoryview(model.SerializeToString())
        inferred = converted("ONNX's shape inference", command, data, file)
        types |= _stated_types(GraphProto.FromString(bytes(inferred)))
    return {name: types[name] for name in names if name in types}


def _has_shape(type: TypeProto) -> bool:
    return bool(type.tensor_type.HasField("shape"))


def _stated_types(graph: GraphProto) -> dict[str, TypeProto]:
    types = {}
    for tensor in graph.initializer:
        types[text(tensor.name)] = type = TypeProto()
        type.tensor_type.elem_type = tensor.data_type
        type.tensor_type.shape.SetInParent()
        for size in tensor.dims:
            type.tensor_type.shape.dim.add(dim_value=size)
    values = [*graph.value_info, *graph.output, *graph.input]
    return types | {text(value.name): value.type for value in values if value.HasField("type")}
