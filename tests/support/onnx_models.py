"""Small ONNX models, and what ONNX Runtime makes of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tosaspv
from tosaspv.importers.onnx import read_onnx
from tosaspv.inspect.sources.onnx_runtime import literal_options

MICROSOFT = "com.microsoft"


class Model:
    """`model.Add(x, array)` adds a node and gives its output's name. An array is an initializer."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes, self.initializers, self.inputs, self.functions = [], [], [], []
        self.feeds = {}

    def input(self, array, name=None, shape=None):
        name = name or f"x{len(self.inputs)}"
        self.feeds[name] = array = np.asarray(array)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, shape or array.shape))
        return name

    def name_of(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.float32(operand) if type(operand) is float else np.asarray(operand)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def node(self, operator, *operands, outputs=1, **attributes):
        """`outputs` is their number or their names. An attribute that is None is left out."""
        if isinstance(outputs, int):
            outputs = [f"{operator.lower()}{len(self.nodes)}_{n}" for n in range(outputs)]
        inputs = [self.name_of(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0] if len(outputs) == 1 else outputs

    def contributed(self, operator, *operands, **attributes):
        return self.node(operator, *operands, domain=MICROSOFT, **attributes)

    def __getattr__(self, operator):
        return lambda *operands, **attributes: self.node(operator, *operands, **attributes)

    def proto(self, outputs):
        names = [outputs] if isinstance(outputs, str) else outputs
        results = [helper.make_empty_tensor_value_info(name) for name in names if name]
        graph = helper.make_graph(self.nodes, "main", self.inputs, results, self.initializers)
        domains = {"": self.opset} | {node.domain: 1 for node in self.nodes if node.domain}
        opsets = [helper.make_opsetid(*each) for each in domains.items()]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=10, functions=self.functions
        )

    def saved(self, folder, outputs, **options):
        onnx.save(self.proto(outputs), folder / "model.onnx", **options)
        return folder / "model.onnx"

    def graph(self, outputs):
        return graph_of(self.proto(outputs))

    def assert_agrees(self, outputs, backend="numpy", steps=0):
        return assert_agrees(self.proto(outputs), self.feeds, backend, steps)


def subgraph(nodes, inputs, outputs):
    """Each input is a name, an element type and a shape."""
    given = [helper.make_tensor_value_info(*each) for each in inputs]
    results = map(helper.make_empty_tensor_value_info, outputs)
    return helper.make_graph(nodes, "body", given, list(results))


def function(name, nodes, **options):
    """In the domain "local", from the tensor `a` to the tensor `b`."""
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **options)


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def integers(rng, dtype, *shape):
    """Over the whole range of the type."""
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def graph_of(proto, input_shapes=None):
    return read_onnx(memoryview(proto.SerializeToString()), "model.onnx", input_shapes)


def runtime_results(proto, feeds):
    options = literal_options(proto)
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def assert_agrees(proto, feeds, backend="numpy", steps=0):
    """Integers may differ by `steps`. Gives the graph."""
    graph = graph_of(proto)
    results = tosaspv.Session(graph, backend).run(feeds).values()
    for result, expected in zip(results, runtime_results(proto, feeds), strict=True):
        assert_close(result, expected, steps)
    return graph


def assert_close(result, expected, steps=0):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_allclose(result.astype(int), expected.astype(int), rtol=0, atol=steps)
        return
    share = 1e-4 if expected.itemsize > 2 else 4e-3
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-2)
    np.testing.assert_allclose(result, expected, rtol=0, atol=share * float(largest))


def operators_in(graph):
    return [node.op.name for node in tosaspv.fold(graph).nodes]
