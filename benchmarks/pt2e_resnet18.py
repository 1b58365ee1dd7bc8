"""Quantizes ResNet-18 with PyTorch's PT2E, compiles it for `plain-int`, and checks each layer.

    pip install -e '.[examples,torch]' torchao transformers
    python benchmarks/pt2e_resnet18.py [--backend compute]

A layer is what lies between one quantized tensor and those before it. Each is given PyTorch's own
integers, so that its error is its own. It fails if any element is more than one step away.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from skimage import data, transform
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack
from transformers import AutoModelForImageClassification

import tosaspv
from tosaspv.inspect.sources.eager_torch import PyTorch
from tosaspv.ir.mapping import copied, map_nodes

PLAIN_INT = tosaspv.Target.named("plain-int")


def quantized(photographs):
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-18").eval()
    traced = torch.export.export(model, (photographs[0],), {"return_dict": False}).module()
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    observed = prepare_pt2e(traced, xnnpack.XNNPACKQuantizer().set_global(config))
    for photograph in photographs:
        observed(photograph, return_dict=False)
    return convert_pt2e(observed)


def steps_by_layer(source, backend):
    """How far each element of each quantized tensor is from PyTorch's."""
    inner = source.inner
    names = [name for name, value in inner.outputs.items() if value.dtype is tosaspv.DType.INT8]
    theirs = dict(zip(names, source.inner_tensors(source.examples, names), strict=True))
    given = {
        inner.outputs[n]: tosaspv.ops.input(f"{n}_given", x.shape, "i8") for n, x in theirs.items()
    }
    ours = {}

    def convert(node, operands):
        [ours[node.output]] = copied(node, operands)
        return [given.get(node.output, ours[node.output])]

    map_nodes(inner.nodes, convert)
    layers = tosaspv.Graph(
        [*inner.inputs, *given.values()], {n: ours[inner.outputs[n]] for n in names}
    )
    inputs = source.examples | {
        value.name: theirs[value.name.removesuffix("_given")] for value in given.values()
    }
    with tosaspv.Session(layers, backend) as session:
        return {
            name: np.abs(x.astype(int) - theirs[name]) for name, x in session.run(inputs).items()
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="compute")
    backend = parser.parse_args().backend
    pictures = (
        transform.resize(each(), (224, 224)) for each in (data.chelsea, data.astronaut, data.coffee)
    )
    photographs = [
        torch.tensor(each * 4 - 2).float().permute(2, 0, 1)[None].contiguous() for each in pictures
    ]
    module = quantized(photographs)
    source = PyTorch(module, {"pixel_values": photographs[0], "return_dict": False})

    with tempfile.TemporaryDirectory() as folder:
        tosaspv.save(source.graph, Path(folder, "resnet18.spv"), target=PLAIN_INT)
        compiled = tosaspv.load(Path(folder, "resnet18.spv"))
        print("for plain-int:", dict(collections.Counter(node.op.name for node in compiled.nodes)))
        with tosaspv.Session(compiled, backend, real_values=True) as session:
            [found] = session.run(source.examples).values()
    [expected] = module(photographs[0], return_dict=False)
    steps = (
        np.abs(found - expected.numpy()).max() / compiled.interface.outputs[0].quantization.scale
    )
    classes = f"class {found.argmax()}, and PyTorch's {expected.argmax()}"
    print(f"{classes}; the logits are within {steps:.0f} steps")

    distances = steps_by_layer(source, backend)
    worst, share = (
        max(x.max() for x in distances.values()),
        max(np.mean(x > 0) for x in distances.values()),
    )
    print(f"{len(distances)} layers: at most {worst} step off, in {share:.3%} of one's elements")
    return worst <= 1


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
