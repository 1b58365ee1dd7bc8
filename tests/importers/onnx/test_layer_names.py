"""The names that layers take from PyTorch's exporter."""

import numpy as np
import onnx

import tosaspv
from tosaspv import ops


def test_a_convolution_keeps_its_name_when_its_batch_norm_is_fused(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18]>
        g (float[1,2,4,4] x) => (float[1,2,4,4] y) { y = Conv(x, w) }"""
    )
    (node,) = model.graph.node
    node.input[1] = "stem.conv.weight"
    weight = onnx.numpy_helper.from_array(np.ones((2, 2, 1, 1), np.float32), node.input[1])
    model.graph.initializer.append(weight)
    node.metadata_props.add(key="pkg.onnxscript.rewriter.rule_name", value="FuseBatchNormIntoConv")
    node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'stem.bn', 'norm']")
    onnx.save(model, tmp_path / "model.onnx")
    nodes = tosaspv.load(tmp_path / "model.onnx").nodes
    assert [node.location.layer for node in nodes if node.op is ops.conv2d] == ["stem.conv"]
