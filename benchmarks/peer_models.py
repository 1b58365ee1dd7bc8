"""A folded f32 image classifier in the peers' own formats, with the layers that they fuse."""

from dataclasses import dataclass

import numpy as np

from tosaspv.ir import Node

_CONVOLUTIONS = "CONV2D", "DEPTHWISE_CONV2D"


@dataclass
class _Layer:
    node: Node
    name: str
    sources: list[str]
    ceiling: float | None = None
    """Of the ReLU that follows, if one does: 6 or infinity."""

    @property
    def kind(self):
        return self.node.op.name

    @property
    def window(self):
        """Its side, its stride, and its padding at the top, bottom, left and right."""
        attributes = self.node.attributes
        side = attributes["kernel"][0] if "kernel" in attributes else self.weight.shape[1]
        return side, attributes["stride"][0], attributes["pad"]

    @property
    def weight(self):
        """As [OC, KH, KW, IC], where a depthwise filter has one IC."""
        weight = self.node.inputs[1].known
        return weight if self.kind == "CONV2D" else weight.transpose(2, 0, 1, 3)

    @property
    def bias(self):
        return np.broadcast_to(self.node.inputs[2].known, len(self.weight))


def write_all(graph, folder):
    layers, shape = _layers(graph), graph.inputs[0].shape
    _write_ncnn(layers, folder)
    _write_onnx(layers, shape, folder / "model.onnx")
    _write_tflite(layers, shape, folder / "model.tflite")


def _layers(graph):
    made = {}
    for node in graph.nodes:
        sources = [made[v].name if v in made else "image" for v in node.inputs if v.known is None]
        # The peers drop by themselves the rows that no window reaches.
        if node.op.name in ("SLICE", "RESHAPE"):
            made[node.output] = made[node.inputs[0]]
        elif node.op.name == "CLAMP":
            layer = made[node.output] = made[node.inputs[0]]
            if layer.kind == "MAX_POOL2D":  # Folding moved the ReLU out of the layer before.
                layer = made[layer.node.inputs[0]]
            layer.ceiling = float(node.attributes["max_val"])
        else:
            made[node.output] = _Layer(node, f"t{len(made)}", sources)
    layers = list({layer.name: layer for layer in made.values()}.values())
    layers[-1].name = "logits"
    return layers


def _write_ncnn(layers, folder):
    lines, weights = [], []
    for layer in layers:
        kind, options = _ncnn_layer(layer)
        if layer.kind in _CONVOLUTIONS:
            weights += [
                bytes(4),
                layer.weight.transpose(0, 3, 1, 2).tobytes(),
                layer.bias.tobytes(),
            ]
        # A blob has one reader, so each reader gets its own copy.
        name = layer.name
        inputs = [source if source == "image" else f"{source}_{name}" for source in layer.sources]
        readers = [f"{name}_{other.name}" for other in layers if name in other.sources] or [name]
        output = readers[0] if len(readers) == 1 else name
        if layer.kind == "ADD" and layer.ceiling:
            lines.append(f"{kind} {name}_sum 2 1 {' '.join(inputs)} {name}_sum {options}")
            kind, inputs, options = "ReLU", [f"{name}_sum"], ""
        lines.append(f"{kind} {name} {len(inputs)} 1 {' '.join(inputs)} {output} {options}")
        if len(readers) > 1:
            lines.append(f"Split {name}_split 1 {len(readers)} {name} {' '.join(readers)}")
    blob_count = 1 + sum(int(line.split()[3]) for line in lines)
    header = ["7767517", f"{len(lines) + 1} {blob_count}", "Input image 0 1 image"]
    (folder / "ncnn.param").write_text("\n".join([*header, *lines, ""]))
    (folder / "ncnn.bin").write_bytes(b"".join(weights))


def _ncnn_layer(layer):
    if layer.kind == "ADD":
        return "BinaryOp", "0=0"
    if layer.kind == "AVG_POOL2D":
        return "Pooling", "0=1 4=1"
    side, stride, (top, bottom, left, right) = layer.window
    if layer.kind == "MAX_POOL2D":
        return "Pooling", f"0=0 1={side} 2={stride} 3={left} 13={top} 14={right} 15={bottom} 5=1"
    channels, size = len(layer.weight), layer.weight.size
    if layer.node.inputs[0].shape[1:3] == (1, 1):
        return "InnerProduct", f"0={channels} 1=1 2={size}"
    options = f"0={channels} 1={side} 3={stride} 4={left} 14={top} 15={right} 16={bottom}"
    options += f" 5=1 6={size}" + {None: "", 6: " 9=3 -23310=2,0.0,6.0"}.get(layer.ceiling, " 9=1")
    if layer.kind == "CONV2D":
        return "Convolution", options
    return "ConvolutionDepthWise", f"{options} 7={channels}"


def _write_onnx(layers, shape, path):
    from onnx import TensorProto, helper, numpy_helper, save

    nodes, constants = [helper.make_node("Transpose", ["nhwc"], ["image"], perm=[0, 3, 1, 2])], []

    def constant(array):
        constants.append(numpy_helper.from_array(np.array(array, np.float32), f"c{len(constants)}"))
        return constants[-1].name

    for layer in layers:
        kind = {"ADD": "Add", "AVG_POOL2D": "GlobalAveragePool", "MAX_POOL2D": "MaxPool"}
        kind, inputs, options = kind.get(layer.kind, "Conv"), [*layer.sources], {}
        if kind in ("Conv", "MaxPool"):
            side, stride, (top, bottom, left, right) = layer.window
            pads = [top, left, bottom, right]
            options = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": pads}
        if kind == "Conv":
            inputs += [constant(layer.weight.transpose(0, 3, 1, 2)), constant(layer.bias)]
            options["group"] = 1 if layer.kind == "CONV2D" else len(layer.weight)
        result = f"{layer.name}_linear" if layer.ceiling else layer.name
        nodes.append(helper.make_node(kind, inputs, [result], **options))
        if layer.ceiling == 6:
            nodes.append(helper.make_node("Clip", [result, constant(0), constant(6)], [layer.name]))
        elif layer.ceiling:
            nodes.append(helper.make_node("Relu", [result], [layer.name]))
    image = helper.make_tensor_value_info("nhwc", TensorProto.FLOAT, shape)
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "classifier", [image], [logits], constants)
    save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def _write_tflite(layers, shape, path):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    graph = schema.SubGraphT(tensors=[], operators=[])
    model = schema.ModelT(
        version=3, subgraphs=[graph], buffers=[schema.BufferT()], operatorCodes=[]
    )
    types = {"f": schema.TensorType.FLOAT32, "i": schema.TensorType.INT32}

    def tensor(shape, kind="f", buffer=0):
        name = f"t{len(graph.tensors)}"
        graph.tensors.append(schema.TensorT(list(shape), types[kind], buffer, name))
        return len(graph.tensors) - 1

    def constant(array):
        model.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), np.uint8)))
        return tensor(array.shape, array.dtype.kind, len(model.buffers) - 1)

    def operator(name, inputs, shape, table, **options):
        code = getattr(schema.BuiltinOperator, name)
        model.operatorCodes.append(schema.OperatorCodeT(code, builtinCode=code))
        fields = getattr(schema.BuiltinOptions, table), getattr(schema, f"{table}T")(**options)
        result = tensor(shape)
        graph.operators.append(schema.OperatorT(len(graph.operators), inputs, [result], *fields))
        return result

    def window(layer, source):
        """The tensor to read, and the options. Other padding than SAME is an operator."""
        side, stride, (top, bottom, left, right) = layer.window
        is_same = top > 0 or bottom > 0
        if top > bottom:
            pads = np.array([(0, 0), (top, bottom), (left, right), (0, 0)], np.int32)
            padded = (graph.tensors[source].shape + pads.sum(1)).tolist()
            source = operator("PAD", [source, constant(pads)], padded, "PadOptions")
            is_same = False
        padding = schema.Padding.SAME if is_same else schema.Padding.VALID
        options = {"padding": padding, "strideW": stride, "strideH": stride}
        if layer.kind not in _CONVOLUTIONS:
            options |= {"filterWidth": side, "filterHeight": side}
        return source, options

    numbers = {"image": tensor(shape)}
    for layer in layers:
        inputs, options = [numbers[source] for source in layer.sources], {}
        if layer.kind != "ADD":
            inputs[0], options = window(layer, inputs[0])
        if layer.kind == "CONV2D":
            inputs += [constant(layer.weight), constant(layer.bias)]
        elif layer.kind == "DEPTHWISE_CONV2D":
            inputs += [constant(layer.weight.transpose(3, 1, 2, 0)), constant(layer.bias)]
            options["depthMultiplier"] = 1
        activation = {None: "NONE", 6: "RELU6"}.get(layer.ceiling, "RELU")
        options["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
        name, table = _TFLITE_OPERATORS[layer.kind]
        numbers[layer.name] = operator(name, inputs, layer.node.output.shape, table, **options)
    graph.inputs, graph.outputs = [numbers["image"]], [numbers["logits"]]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())


_TFLITE_OPERATORS = {
    "ADD": ("ADD", "AddOptions"),
    "AVG_POOL2D": ("AVERAGE_POOL_2D", "Pool2DOptions"),
    "CONV2D": ("CONV_2D", "Conv2DOptions"),
    "DEPTHWISE_CONV2D": ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions"),
    "MAX_POOL2D": ("MAX_POOL_2D", "Pool2DOptions"),
}
