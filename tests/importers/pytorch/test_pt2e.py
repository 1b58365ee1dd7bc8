"""Models that PyTorch has quantized, against its own results."""

import numpy as np
import pytest
from support.torch_modules import Function, assert_agrees, needed, normal, operators_of, torch

import tosaspv

pt2e = needed("torchao.quantization.pt2e.quantize_pt2e")
xnnpack = needed("torchao.testing.pt2e._xnnpack_quantizer")
nn, decomposed = torch.nn, torch.ops.quantized_decomposed
PLAIN_INT = tosaspv.Target.named("plain-int")


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.ReLU6())
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))

    def forward(self, x):
        x = self.stem(x)
        return self.head(x + self.branch(x))


def converted(module, x, **options):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, **options)
    traced = torch.export.export(module.eval(), (x,)).module()
    observed = pt2e.prepare_pt2e(traced, xnnpack.XNNPACKQuantizer().set_global(config))
    observed(x)
    return pt2e.convert_pt2e(observed)


def steps_apart(graph, x, expected):
    """On a target that has no floats."""
    legal = tosaspv.fold(graph, target=PLAIN_INT)
    assert tosaspv.validate(legal, PLAIN_INT).ok
    with tosaspv.Session(legal, "numpy", real_values=True) as session:
        [found] = session.run(x).values()
    return np.abs(found - expected.numpy()).max() / legal.interface.outputs[0].quantization.scale


def test_a_converted_network_has_floats_only_at_its_ends():
    x = normal(4, 3, 12, 12)
    module = converted(Residual(), x)
    graph = tosaspv.from_torch(module, x)
    [found] = tosaspv.Session(graph, "numpy").run(x).values()
    step = tosaspv.fold(graph, target=PLAIN_INT).interface.outputs[0].quantization.scale
    assert np.abs(found - module(x).numpy()).max() < 1.01 * step
    assert steps_apart(graph, x, module(x)) < 1.01
    assert {"stem.0", "head.2"} <= {node.location.layer for node in graph.nodes}


def test_scales_that_are_computed_on_each_run():
    x = normal(3, 8)
    module = converted(nn.Sequential(nn.Linear(8, 4)), x, is_dynamic=True)
    [found] = tosaspv.Session(tosaspv.from_torch(module, x), "numpy").run(x * 3).values()
    np.testing.assert_allclose(found, module(x * 3).detach(), atol=1e-5)


def rounded(x, scale, zero_point, dtype=torch.int8):
    grid = scale, zero_point, torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype
    return decomposed.dequantize_per_tensor(decomposed.quantize_per_tensor(x, *grid), *grid)


@pytest.mark.parametrize("library", ["quantized_decomposed", "torchao"])
def test_weights_in_groups_are_integer_products(library):
    weight = (normal(6, 32) * 3).round().clamp(-8, 7).char()
    scales, zero_points = normal(6, 4).exp() / 20, normal(6, 4, seed=1).round().char()
    bias = normal(6)

    def layer(x):
        if library == "torchao":
            matrix = torch.ops.torchao.dequantize_affine(
                weight, [1, 8], scales, zero_points, torch.int8, -8, 7
            )
        else:
            arguments = scales, zero_points, -8, 7, torch.int8, 8, torch.float32
            matrix = decomposed.dequantize_per_channel_group(weight, *arguments)
        return rounded(nn.functional.linear(rounded(x, 0.02, 3), matrix, bias), 0.06, -5)

    x = normal(2, 5, 32)
    graph = tosaspv.from_torch(Function(layer), x)
    assert "MATMUL" in operators_of(graph)
    assert steps_apart(graph, x, layer(x)) < 1.01


def test_unsigned_tensors_tables_and_joins_stay_integers():
    def layers(x):
        x = rounded(x, 0.03, 120, torch.uint8)
        gate = rounded(torch.sigmoid(x * 2), 1 / 256, 0, torch.uint8)
        joined = rounded(torch.cat([rounded(x * gate, 0.02, -60), x], 1), 0.03, 0)
        return rounded(nn.functional.pad(joined, (1, 1)).mT @ joined, 0.3, 0)

    x = normal(2, 3, 4)
    assert steps_apart(tosaspv.from_torch(Function(layers), x), x, layers(x)) < 1.01


def test_floats_round_exactly_as_pytorch_rounds_them():
    x = torch.arange(-600, 600) * 0.05
    assert_agrees(lambda x: decomposed.quantize_per_tensor(x, 0.1, 7, -127, 127, torch.int8), x)
