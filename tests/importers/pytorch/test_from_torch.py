"""`from_torch`, against the modules themselves."""

import collections
import gc
import linecache
import re
import weakref

import numpy as np
import pytest
from support.decomposing import assert_close
from support.torch_modules import Function, assert_results, normal, torch

import tosaspv
from tosaspv import from_torch

Scores = collections.namedtuple("Scores", "logits features")


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = torch.nn.Conv2d(3, 48, 3), torch.nn.BatchNorm2d(48), torch.nn.Dropout()
        self.body, self.words = torch.nn.Sequential(*layers), torch.nn.Embedding(40, 48)

    def forward(self, Image, mean, gain=1.0, unused=None, extras=None):
        features = self.body(Image).mean((2, 3)) * gain + self.words(mean)
        return Scores(features.softmax(1) * extras["a"] - extras["b"], features)


def examples(batch):
    torch.manual_seed(batch)
    same = torch.randn(batch, 1)
    arguments = {"mean": torch.arange(batch), "Image": torch.randn(batch, 3, 5, 5), "gain": 2.0}
    return arguments | {"unused": torch.ones(2), "extras": {"a": same, "b": same}}


@pytest.fixture(scope="module")
def exported():
    net = Net()
    return net, from_torch(net, examples(2))


def test_names_are_those_of_the_arguments_results_and_modules(exported):
    _, graph = exported
    inputs = ["Image", "mean", "unused", "extras_a", "extras_b"]
    assert graph.interface.names == (inputs, ["logits", "features"])
    assert {"body.0", "words"} <= {node.location.layer for node in graph.nodes}


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_results_are_those_of_evaluation_mode(exported, backend):
    net, graph = exported
    assert all(part.training for part in net.modules())
    arguments = examples(2) | {"extras": {"a": torch.randn(2, 1), "b": torch.randn(2, 1)}}
    want = Net().eval()(**arguments)
    with torch.no_grad():
        net.words.weight.zero_()  # The graph has its own.
    inputs = [arguments["Image"], arguments["mean"], torch.ones(2), *arguments["extras"].values()]
    with tosaspv.Session(graph, backend) as session:
        for got, wanted in zip(session.run(inputs).values(), want, strict=True):
            assert_close(got, wanted.detach().numpy())


def test_other_sizes_run_if_they_are_declared():
    layer, x = torch.nn.Linear(4, 2), np.float32(np.arange(20).reshape(5, 4))
    graph = from_torch(layer, x[:2], dynamic_shapes=[{0: "batch"}])
    assert graph.interface.names == (["input"], ["output_0"])
    got = tosaspv.Session(graph, "numpy").run(x)["output_0"]
    assert_close(got, layer(torch.from_numpy(x)).detach().numpy())


class Odd(torch.nn.Module):
    """It returns an input, nothing, one result twice, and a weight under an input's name."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(2000.0))

    def forward(self, a, b, *, weight):
        total = a + b * weight
        return {"same": a, "none": None, "sum": [total, total], "weight": self.weight}


def test_names_that_collide_and_results_that_are_not_computed():
    a, b, c = np.float32([[1, 2], [3, 4], [5, 6]])
    graph = from_torch(Odd(), {"weight": c, "b": b, "a": a})
    got = tosaspv.Session(graph, "numpy").run({"a": a, "b": b, "weight": c})
    assert [*got] == ["same", "sum_0", "sum_1", "weight_6"]
    for name, want in zip(got, [a, a + b * c, a + b * c, np.arange(2000)], strict=True):
        np.testing.assert_array_equal(got[name], want)


class Masking(torch.nn.Module):
    def forward(self, x, rows):
        y = x * 2
        y[rows] = -1
        y[y > 4] = x.mean()
        return y


def test_assigning_through_a_mask_keeps_shapes_static():
    x, rows = torch.arange(6.0).reshape(3, 2), torch.tensor([True, False, False])
    graph = from_torch(Masking(), (x, ~rows))
    got = tosaspv.Session(graph, "numpy").run([x, rows])["output_0"]
    assert_close(got, Masking()(x, rows).numpy())


class Selecting(torch.nn.Module):
    def forward(self, x):
        return x[x > 0].sum()


@pytest.mark.parametrize(
    ("module", "arguments", "error", "message"),
    [
        (torch.nn.ReLU(), {"x": torch.ones(1)}, tosaspv.InputError, "do not fit ReLU.forward"),
        (torch.nn.Linear(2, 2), torch.ones(3), tosaspv.UnsupportedError, "Linear: PyTorch could"),
        (
            Selecting(),
            torch.ones(3),
            tosaspv.UnsupportedError,
            "aten.index: .*depends on data; .*a part",
        ),
    ],
)
def test_a_mistake_gets_one_line(module, arguments, error, message):
    with pytest.raises(error, match=message) as caught:
        from_torch(module, arguments)
    assert "\n" not in str(caught.value)


class Noisy(torch.nn.Module):
    def forward(self, x):
        return x + torch.rand(3)


class Unreadable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.noise = Noisy()
        self.inner = torch.nn.Sequential(Selecting())

    def forward(self, x):
        return torch.special.i0(self.noise(x)).lgamma() + self.inner(x).digamma()


def test_a_refusal_lists_every_operator_with_its_module_and_line():
    with pytest.raises(tosaspv.UnsupportedError) as caught:
        from_torch(Unreadable(), torch.ones(3))
    listed = re.findall(r"^  (\S+):(\d+): aten.(\w+): (?:layer '(\S+)')?", str(caught.value), re.M)
    layers = {"rand": "noise", "i0": "", "lgamma": "", "index": "inner.0", "digamma": ""}
    assert {operator: layer for _, _, operator, layer in listed} == layers
    for file, line, operator, _ in listed:
        assert file == __file__
        assert operator.replace("index", "x > 0") in linecache.getline(file, int(line))


class Sized(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.recurrence = torch.nn.Conv2d(2, 4, 3, 2), torch.nn.GRU(4, 3)

    def forward(self, image, offsets):
        x = torch.nn.functional.interpolate(self.convolution(image), scale_factor=1.5)
        rows = x.flatten(2).permute(2, 0, 1) / x.shape[2] ** 0.5
        return (
            self.recurrence(rows)[0] + offsets[:, None] + torch.arange(rows.shape[0])[:, None, None]
        )


def test_other_sizes_need_no_second_export(monkeypatch):
    module, any_size = Sized(), {"image": {0: "batch", 2: "height"}, "offsets": ["batch"]}
    graph = from_torch(module, (normal(2, 2, 7, 5), normal(2)), dynamic_shapes=any_size)
    monkeypatch.delattr(torch.export, "export")
    monkeypatch.delattr(torch.export.ExportedProgram, "run_decompositions")
    with tosaspv.Session(graph, "numpy") as session:
        for batch, height in [(1, 3), (3, 10), (20, 5)]:
            inputs = normal(batch, 2, height, 5), normal(batch)
            assert_results(session.run(inputs), module(*inputs))
        with pytest.raises(tosaspv.InputError, match=r"'offsets'.*must be 3"):
            session.run([normal(3, 2, 7, 5), normal(2)])


@pytest.mark.parametrize(
    ("function", "refused"),
    [(lambda x: x * 2 if x.shape[0] % 3 else x, 6), (lambda x: x * 2 if x.shape[0] > 1 else x, 1)],
)
def test_a_size_that_takes_another_branch_is_refused(function, refused):
    graph = from_torch(Function(function), normal(4), dynamic_shapes=[({0: "length"},)])
    with tosaspv.Session(graph, "numpy") as session:
        assert_results(session.run(normal(5)), normal(5) * 2)
        with pytest.raises(tosaspv.InputError, match=rf"cannot take 'tensors_0' \[{refused}\]"):
            session.run(normal(refused))


def test_an_exported_program_keeps_its_names_and_its_limits():
    net, batch = Net().eval(), torch.export.Dim("batch", max=4)
    arguments = examples(2) | {"extras": {"a": normal(1, 1), "b": normal(1, 1, seed=1)}}
    given = arguments.pop("Image"), arguments.pop("mean")
    sizes = torch.export.ShapesCollection()
    sizes[given[0]] = sizes[given[1]] = {0: batch}
    program = torch.export.export(net, given, arguments, dynamic_shapes=sizes)
    graph = from_torch(program)
    assert graph.interface.names == (
        ["Image", "mean", "unused", "extras_a", "extras_b"],
        ["logits", "features"],
    )
    assert "body.0" in {node.location.layer for node in graph.nodes}
    fixed = [arguments["unused"], *arguments["extras"].values()]
    with tosaspv.Session(graph, "numpy") as session:
        larger = [examples(3)[name] for name in ("Image", "mean")]
        assert_results(session.run([*larger, *fixed]), net(*larger, **arguments))
        with pytest.raises(tosaspv.InputError, match="at most 4"):
            session.run([*(examples(5)[name] for name in ("Image", "mean")), *fixed])


def test_the_graph_does_not_keep_the_module_alive():
    layer = torch.nn.Linear(4, 2)
    graph = from_torch(layer, normal(2, 4), dynamic_shapes=[{0: "batch"}])
    expected, weight = layer(normal(3, 4)).detach(), weakref.ref(layer.weight)
    layer.weight.data.zero_()
    del layer
    gc.collect()
    assert weight() is None
    assert_results(tosaspv.Session(graph, "numpy").run(normal(3, 4)), expected)
