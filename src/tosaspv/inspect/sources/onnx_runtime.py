"""An ONNX model on ONNX Runtime, with no fusion, so that each operator means what ONNX says."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from tosaspv.api.loading import Cut
from tosaspv.importers.onnx import inner_tensors
from tosaspv.importers.onnx.node_records import names_of, producers_of, steps_behind, steps_of
from tosaspv.inspect.divergence import Arrays
from tosaspv.inspect.sources.comparison import require_framework
from tosaspv.ir import Array, Location, ToolError
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.support.wording import first_line

_FATAL_ONLY = 4
_INTEGER_PRODUCTS = ("QLinearConv", "QLinearMatMul", "QGemm", "MatMulInteger", "QAttention")


def literal_options(model: onnx.ModelProto) -> Any:
    """x86 processors that lack VNNI saturate pairs of products of uint8 and int8.

    The cure is one of ONNX Runtime's optimizations, so a model that has those products gets them.
    """
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    operators = {node.op_type for node in model.graph.node}
    types = {weight.data_type for weight in model.graph.initializer}
    has_uint8 = onnx.TensorProto.UINT8 in types or "DynamicQuantizeLinear" in operators
    needs_cure = has_uint8 and not operators.isdisjoint(_INTEGER_PRODUCTS)
    level = levels.ORT_ENABLE_EXTENDED if needs_cure else levels.ORT_DISABLE_ALL
    options.graph_optimization_level = level
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


class OnnxRuntime:
    framework = "ONNX Runtime"

    def __init__(self, path: Path, data: memoryview, shapes: InputShapes, cut: Cut) -> None:
        require_framework(self.framework, "onnxruntime")
        self._path = path
        content = bytes(data)  # The reader may discard parts of `data`.
        self.inner, self._fixed = inner_tensors(
            data, str(path), shapes, cut.inputs, cut.outputs, cut.constants
        )
        self._model = onnx.load_model_from_string(content)
        self._producers = producers_of(steps_of(self._model.graph.node))

    def outputs(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]:
        import onnxruntime

        options = literal_options(self._model)
        folder = str(self._path.absolute().parent)
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", folder
        )
        feeds = {**self._fixed, **inputs}
        try:
            model = self._part(feeds, names).SerializeToString()
            session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            return list(session.run(names, feeds))
        except Exception as error:  # Its errors share no base.
            problem = f"{self._path}: ONNX Runtime cannot run it: {first_line(error)}"
            raise ToolError(problem) from None

    inner_tensors = outputs

    def location_of(self, name: str) -> Location:
        return self._producers[name].location(str(self._path), None)

    def _part(self, feeds: Arrays, names: Sequence[str]) -> onnx.ModelProto:
        """The nodes that compute `names` from `feeds`."""
        whole = self._model
        steps = steps_behind(names, self._producers, feeds)
        stored = {*names, *(name for step in steps for name in step.reads)} - set(feeds)
        dense, sparse = (
            [each for each, name in zip(kind, names_of(kind), strict=True) if name in stored]
            for kind in (whole.graph.initializer, whole.graph.sparse_initializer)
        )
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        nodes = [step.node for step in steps]
        graph = helper.make_graph(nodes, "part", inputs, outputs, dense, sparse_initializer=sparse)
        return helper.make_model(
            graph,
            opset_imports=whole.opset_import,
            functions=whole.functions,
            ir_version=max(whole.ir_version, onnx.IR_VERSION_2019_1_22),  # Weights are no inputs.
        )
