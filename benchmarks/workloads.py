"""The workloads, each as a case folder: `model.tosa`, `input_N.npy` and `expected_N.npy`."""

import runpy
from pathlib import Path

import arm
import minilm
import mlir_text
import mobilenet
import numpy as np
import peer_models

import tosaspv

_RESNET = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "resnet18.py"))

_UNET_LAYER = """
func.func @main(%image: tensor<2x320x130x130xi8>, %filter: tensor<320x320x3x3xi8>)
    -> tensor<2x320x128x128xi32> {
  %x = arith.extsi %image : tensor<2x320x130x130xi8> to tensor<2x320x130x130xi32>
  %w = arith.extsi %filter : tensor<320x320x3x3xi8> to tensor<320x320x3x3xi32>
  %zeros = arith.constant dense<0> : tensor<2x320x128x128xi32>
  %sums = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<2x320x130x130xi32>, tensor<320x320x3x3xi32>)
      outs(%zeros : tensor<2x320x128x128xi32>) -> tensor<2x320x128x128xi32>
  return %sums : tensor<2x320x128x128xi32>
}
"""


def _resnet18(folder):
    graph = tosaspv.fold(_RESNET["build"](_RESNET["download_weights"]()))
    peer_models.write_all(graph, folder)
    return graph, [_RESNET["read_picture"]()]


def _mobilenet(folder):
    graph = tosaspv.fold(mobilenet.build())
    peer_models.write_all(graph, folder)
    return graph, [_RESNET["read_picture"]()]


def _minilm(folder):
    minilm.write_onnx(folder / "model.onnx")
    return tosaspv.fold(minilm.build(minilm.download_weights())), minilm.sample_inputs()


def _widened_convolution(folder):
    source = folder / "source.mlir"
    source.write_text(_UNET_LAYER)
    graph = tosaspv.fold(tosaspv.load(source))
    random = np.random.default_rng(0)
    return graph, [random.integers(-128, 128, value.shape, np.int8) for value in graph.inputs]


_BUILT = {
    "resnet18_f32": _resnet18,
    "mobilenet_v2_f32": _mobilenet,
    "minilm_f32": _minilm,
    "widen_signed_conv_large": _widened_convolution,
}


def prepared(root, shared, only):
    """The folders of the chosen workloads. Those that are built are folded, for every engine."""
    folders = [path.parent for path in sorted(shared.glob("models/*/model.tosa"))]
    folders += [root / name for name in _BUILT]
    chosen = [f for f in folders if not only or any(part in f.name for part in only)]
    for folder in chosen:
        if not (folder / "model.tosa").exists():
            folder.mkdir(parents=True, exist_ok=True)
            _write_case(folder, *_BUILT[folder.name](folder))
    return chosen


def _write_case(folder, graph, inputs):
    outputs = tosaspv.Session(graph, backend="numpy").run(inputs).values()
    for kind, arrays in ("input", inputs), ("expected", outputs):
        for number, array in enumerate(arrays):
            np.save(folder / f"{kind}_{number}.npy", array)
    text = folder / "folded.mlir"
    text.write_text(mlir_text.of_graph(graph))
    arm.serialize(text, folder / "model.tosa")
    text.unlink()
