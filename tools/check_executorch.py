"""Lower a model with ExecuTorch's VGF backend through `tosaspv-model-converter`.

Run it where both are installed. It writes a float and a quantized program, and holds what their
delegates compute, on a Vulkan device, to PyTorch.
"""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from executorch.backends.arm.quantizer import VgfQuantizer, get_symmetric_quantization_config
from executorch.backends.arm.vgf import VgfCompileSpec, VgfPartitioner
from executorch.backends.arm.vgf.model_converter import check_model_converter_environment
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from executorch.exir.passes.quantize_io_pass import QuantizeInputs, QuantizeOutputs
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import tosaspv


class Network(torch.nn.Module):
    """Its two convolutions have weights of one shape, which a wrong id would swap."""

    def __init__(self):
        super().__init__()
        self.first, self.second = (torch.nn.Conv2d(4, 4, 3, padding=1) for _ in range(2))

    def forward(self, image, offset):
        features = self.first(image).relu()
        return self.second(features) - offset, features


def lowered(module, inputs, spec):
    config = EdgeCompileConfig(_check_ir_validity=False)
    exported = torch.export.export(module, inputs)
    return to_edge_transform_and_lower(
        exported, partitioner=[VgfPartitioner(spec)], compile_config=config
    )


def results_of(edge, arrays, folder):
    path = folder / "model.pte"
    path.write_bytes(edge.to_executorch().buffer)
    assert b"tosaspv:" in path.read_bytes(), "another converter was used"
    assert tosaspv.validate(path).ok
    with tosaspv.Session(tosaspv.load(path)) as session:
        return list(session.run(arrays).values())


def check_floats(module, inputs, folder):
    edge = lowered(module, inputs, VgfCompileSpec("TOSA-1.0+FP"))
    found = results_of(edge, [each.numpy() for each in inputs], folder)
    error = np.abs(np.array(found) - torch.stack(module(*inputs)).numpy()).max()
    print(f"f32: the greatest difference from PyTorch is {error:.2g}")
    assert error < 1e-5


def check_integers(module, inputs, folder):
    spec = VgfCompileSpec("TOSA-1.0+INT")
    quantizer = VgfQuantizer(spec).set_global(get_symmetric_quantization_config())
    observed = prepare_pt2e(torch.export.export(module, inputs).module(), quantizer)
    observed(*inputs)
    quantized = convert_pt2e(observed)
    edge = lowered(quantized, inputs, spec)
    taken, given = QuantizeInputs(edge, [0, 1]), QuantizeOutputs(edge, [0, 1])
    edge = edge.transform([taken, given])
    arrays = [
        torch.ops.quantized_decomposed.quantize_per_tensor(each, *taken.quant_args[at]).numpy()
        for at, each in enumerate(inputs)
    ]
    for at, (found, wanted) in enumerate(
        zip(results_of(edge, arrays, folder), quantized(*inputs), strict=True)
    ):
        scale, zero_point, *_ = given.dequant_args[at]
        steps = np.abs(found - np.rint(wanted.numpy() / scale + zero_point)).max()
        print(f"int8: output {at} is at most {steps:g} steps from PyTorch")
        assert steps <= 1


def main():
    os.environ.setdefault("MODEL_CONVERTER_PATH", shutil.which("tosaspv-model-converter") or "")
    probe = check_model_converter_environment()
    assert probe.ok, probe.detail
    torch.manual_seed(0)
    module, inputs = Network().eval(), tuple(torch.randn(2, 1, 4, 16, 16).clone())
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        check_floats(module, inputs, Path(folder))
        check_integers(module, inputs, Path(folder))


if __name__ == "__main__":
    main()
