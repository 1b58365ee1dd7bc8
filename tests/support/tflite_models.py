"""Writing TFLite files with LiteRT's own schema, and running them on its reference kernels."""

import re
from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tosaspv import Target
from tosaspv.importers.tflite import read_tflite
from tosaspv.ops.checker import require_valid
from tosaspv.ops.reference import evaluate


class Kind(NamedTuple):
    """An element type, with the scale and zero point of a quantized one."""

    dtype: str
    scale: object = None
    zero_point: object = 0
    axis: int = 0


def filled_in(name, /, **fields):
    """An object of the schema, with fields given in snake case."""
    table = getattr(schema, f"{name}T")()
    for field, value in fields.items():
        first, *rest = field.split("_")
        attribute = first + "".join(map(str.title, rest))
        assert hasattr(table, attribute), attribute
        setattr(table, attribute, value)
    return table


class Model:
    """Tensors go by their numbers. LiteRT works out the shapes of results, so none is written."""

    def __init__(self, parent=None):
        self.file = parent.file if parent else filled_in("Model", version=3, subgraphs=[])
        if not parent:
            self.file.buffers, self.file.operatorCodes = [filled_in("Buffer")], []
        self.graph = filled_in("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.number = len(self.file.subgraphs)
        self.file.subgraphs.append(self.graph)
        self.arrays = []

    def tensor(self, kind, shape=(), **fields):
        kind = Kind(kind) if isinstance(kind, str) else kind
        if kind.scale is not None:
            scales = np.atleast_1d(kind.scale).astype(np.float32)
            fields["quantization"] = filled_in(
                "QuantizationParameters",
                scale=scales,
                zero_point=np.resize(kind.zero_point, len(scales)).astype(np.int64),
                quantized_dimension=kind.axis,
            )
        fields = {"name": f"t{len(self.graph.tensors)}", "shape": list(shape), **fields}
        type = getattr(schema.TensorType, kind.dtype.upper())
        self.graph.tensors.append(filled_in("Tensor", type=type, **fields))
        return len(self.graph.tensors) - 1

    def input(self, array, kind=None, **fields):
        self.arrays.append(array)
        self.graph.inputs.append(self.tensor(kind or array.dtype.name, array.shape, **fields))
        return self.graph.inputs[-1]

    def constant(self, array, kind=None, shape=None, **fields):
        """Plain integers become int32."""
        array = array if isinstance(array, np.ndarray | np.generic) else np.int32(array)
        self.file.buffers.append(filled_in("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        shape = array.shape if shape is None else shape
        buffer = len(self.file.buffers) - 1
        return self.tensor(kind or array.dtype.name, shape, buffer=buffer, **fields)

    def apply(self, name, operands, *kinds, table=None, intermediates=(), **options):
        """Add an operator, whose results become the outputs. An unknown name is a custom one."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = filled_in("OperatorCode", builtin_code=number, custom_code=name)
        code.deprecatedBuiltinCode = min(number, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1
        self.file.operatorCodes.append(code)
        self.graph.outputs = [self.tensor(kind) for kind in kinds]
        operator = filled_in(
            "Operator",
            opcode_index=len(self.file.operatorCodes) - 1,
            inputs=list(operands),
            outputs=self.graph.outputs,
            intermediates=list(intermediates),
        )
        if table:
            newer = "" if hasattr(schema.BuiltinOptions, f"{table}Options") else "2"
            union = getattr(schema, f"BuiltinOptions{newer}")
            setattr(operator, f"builtinOptions{newer}Type", getattr(union, f"{table}Options"))
            setattr(operator, f"builtinOptions{newer}", filled_in(f"{table}Options", **options))
        self.graph.operators.append(operator)
        return self.graph.outputs[0] if kinds else None

    def sign(self, key, inputs, outputs):
        """Give this subgraph a signature, with these names for its inputs and outputs."""
        sides = {"inputs": (inputs, self.graph.inputs), "outputs": (outputs, self.graph.outputs)}
        maps = {
            side: [
                filled_in("TensorMap", name=n, tensor_index=i) for n, i in zip(*pairs, strict=True)
            ]
            for side, pairs in sides.items()
        }
        signature = filled_in("SignatureDef", signature_key=key, subgraph_index=self.number, **maps)
        self.file.signatureDefs = [*(self.file.signatureDefs or []), signature]

    def __bytes__(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def saved(self, folder):
        path = folder / "model.tflite"
        path.write_bytes(bytes(self))
        return path


def scrambled(model, rng):
    """With one number changed, but still a whole flatbuffer, so that it reaches the operators."""
    operator, tensor = rng.choice(model.graph.operators), rng.choice(model.graph.tensors)
    number = rng.choice((-(2**31), -2, -1, 0, 0, 1, 2, 3, 7, 300, 2**16, 2**31 - 1))
    real = rng.choice((0, -1, 1e-40, 1e-12, 1e-4, 300, 1e12, 3e38, np.inf, np.nan))
    data, options = model.file.buffers[tensor.buffer].data, operator.builtinOptions

    def replaced(items, new):
        items, at = list(items), rng.randrange(len(items) + 1)
        return [*items[:at], *rng.choice(([new], [new], [])), *items[at + rng.randrange(2) :]]

    match rng.randrange(7):
        case 0:
            tensor.type = rng.randrange(23)
        case 1:
            operator.inputs = replaced(operator.inputs, rng.randrange(-1, len(model.graph.tensors)))
        case 2 if options and vars(options):
            field, old = rng.choice(list(vars(options).items()))
            if isinstance(old, float):
                setattr(options, field, real)
            elif isinstance(old, int):
                is_a_word = re.search(
                    "stride|filter|factor|axis|dim|mask|size|ra|bits", field, re.I
                )
                setattr(options, field, number if is_a_word and type(old) is int else number % 2)
        case 3 if tensor.quantization:
            tensor.quantization.scale = replaced(tensor.quantization.scale, real)
        case 4 if tensor.quantization:
            tensor.quantization.zeroPoint = replaced(tensor.quantization.zeroPoint, number)
        case 5 | 3 if data is not None and len(data) % 4 == 0:
            words = data.view(np.int32).copy()
            words[rng.randrange(len(words))] = number
            model.file.buffers[tensor.buffer].data = words.view(np.uint8)
        case _:
            tensor.shape = replaced(tensor.shape, number)
    return model


def litert(data, kernels=OpResolverType.BUILTIN_REF):
    """A function from arrays to results, which keeps the model's state between its calls."""
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    inputs = [detail["index"] for detail in interpreter.get_input_details()]

    def run(arrays):
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]

    return run


def litert_results(data, arrays, kernels=OpResolverType.BUILTIN_REF):
    return litert(data, kernels)(arrays)


def ours(model, data=None):
    """The results of the graph that is read from a model, or from `data` in its place."""
    graph = read_tflite(memoryview(data or bytes(model)), "model.tflite")
    require_valid(graph, Target())
    results = evaluate(graph, [*model.arrays, *graph.first_state().values()])
    return results[: len(results) - len(graph.interface.state)]
