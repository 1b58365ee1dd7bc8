"""What `forward` writes: buffers, inputs, caches among its arguments, and plain attributes."""

import copy

import numpy as np
import pytest
from support.torch_modules import Function, assert_agrees, assert_results, needed, normal, torch

import tosaspv
from tosaspv import from_torch


class Streaming(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2))
        self.register_buffer("steps", torch.tensor(250, dtype=torch.uint8), persistent=False)
        self.register_buffer("recent", torch.zeros(3, 2))
        self.register_buffer("gain", torch.tensor(2.0))

    def forward(self, x):
        self.total += x
        self.steps += 3
        self.recent = torch.cat([self.recent[1:], x[None]])
        return self.total * self.gain, self.steps + 0, self.recent.sum(0)


def test_written_buffers_are_state_with_their_first_values(tmp_path):
    module = Streaming()
    graph = assert_agrees(module, normal(2), backends=("numpy", "compute"), runs=4)
    assert sorted(graph.interface.state.values()) == ["recent", "steps", "total"]
    assert module.total.tolist() == [1, 1]
    tosaspv.save(graph, tmp_path / "streaming.spv")
    with tosaspv.Session(tosaspv.load(tmp_path / "streaming.spv"), "numpy") as session:
        for _ in range(2):
            assert_results(session.run(normal(2)), module(normal(2)))


def test_running_statistics_of_a_program_in_training_are_state():
    layer, x = torch.nn.BatchNorm1d(3), normal(5, 3)
    with tosaspv.Session(from_torch(torch.export.export(layer, (x,))), "numpy") as session:
        for _ in range(2):
            assert_results(session.run(x), layer(x))
        state = session.read_state()
    assert_results({name: state[name] for name in dict(layer.named_buffers())}, [*layer.buffers()])


def test_a_written_input_is_an_output():
    x = torch.tensor([-1.0, 2.0])
    graph = from_torch(torch.nn.ReLU(inplace=True), x)
    assert x.min() < 0
    found = tosaspv.Session(graph, "numpy").run(x)
    assert [*found] == ["output_0", "input_written"]
    assert_results(found, [x.relu()] * 2)


class Memory:
    def __init__(self):
        self.slots = [torch.ones(2), torch.zeros(2)]
        self.calls = 0


def test_tensors_inside_an_argument_are_state_whether_written_or_replaced():
    def remember(x, memory):
        memory.slots[0], memory.slots[1] = memory.slots[1] + x, memory.slots[0]
        return memory.slots[1] * 2, memory

    memory, x = Memory(), normal(2)
    with tosaspv.Session(from_torch(Function(remember), (x, memory)), "numpy") as session:
        assert memory.slots[0].tolist() == [1, 1]
        for _ in range(3):
            assert_results(session.run(x), remember(x, memory)[0])


class Keeping(torch.nn.Module):
    """Its attribute holds one tensor that is also a buffer, and one that is not."""

    def __init__(self):
        super().__init__()
        self.memory = Memory()
        self.register_buffer("first", self.memory.slots[0])

    def forward(self, x):
        self.memory.slots[0].add_(x)
        self.memory.slots[1].add_(self.first)
        return self.memory.slots[1] * 2


def test_tensors_inside_an_attribute_are_state():
    graph = assert_agrees(Keeping(), normal(2), runs=3)
    assert sorted(graph.interface.state.values()) == ["first", "memory_slots_1"]


def counting(x, memory):
    memory.calls += 1
    return x * memory.calls


def growing(x, memory):
    memory.slots[0] = torch.cat([memory.slots[0], x])
    return memory.slots[0].sum()


@pytest.mark.parametrize(("function", "name"), [(counting, "calls"), (growing, "slots_0")])
def test_memory_that_cannot_be_state_is_refused(function, name):
    memory = Memory()
    with pytest.raises(tosaspv.UnsupportedError, match=f"forward changes tensors_1_{name}"):
        from_torch(Function(function), (normal(2), memory))
    assert (memory.calls, len(memory.slots[0])) == (0, 2)


class Remembering(torch.nn.Module):
    def __init__(self, is_read):
        super().__init__()
        self.is_read, self.last = is_read, None

    def forward(self, x):
        self.last = x + self.last if self.is_read and self.last is not None else x * 2
        return self.last


def test_a_plain_attribute_is_refused_only_if_a_later_call_reads_it():
    assert_agrees(Remembering(is_read=False), normal(2), runs=2)
    module = Remembering(is_read=True)
    with pytest.raises(tosaspv.UnsupportedError, match=r"'last'.*register_buffer"):
        from_torch(module, normal(2))
    assert module.last is None


def test_a_language_model_reads_a_prompt_of_any_length_into_its_cache():
    transformers = needed("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, n_positions=16)
    model, cache = transformers.GPT2LMHeadModel(config).eval(), transformers.StaticCache(config, 8)
    examples = {"input_ids": torch.tensor([[1, 2]]), "past_key_values": cache}
    graph = from_torch(model, examples, dynamic_shapes={"input_ids": {1: "length"}})
    theirs = copy.deepcopy(cache)
    with tosaspv.Session(graph, "numpy") as session, torch.no_grad():
        for tokens in ([3, 4, 5, 6, 7], [8], [9, 10]):
            expected = model(torch.tensor([tokens]), past_key_values=theirs).logits
            assert_results(session.run(np.array([tokens])), expected)
        with pytest.raises(tosaspv.TosaError, match="8"):
            session.run(np.array([[1]]))


class ThroughNumpy(torch.nn.Module):
    """Only the strict tracer follows it."""

    def __init__(self, step):
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.calls, self.step = 0, step

    def forward(self, x, *, Gain):
        self.total.add_(torch.from_numpy(np.tanh(x.numpy())).sum(0))
        if self.step:
            self.calls += self.step
        return {"scaled": self.total * Gain + self.calls}


def test_a_module_that_needs_the_strict_tracer_is_read():
    module, gain = ThroughNumpy(step=0), normal(3)
    examples = {"Gain": gain, "x": normal(2, 3)}
    graph = from_torch(module, examples, dynamic_shapes={"x": {0: "rows"}})
    assert graph.interface.names == (["x", "Gain", "total"], ["scaled", "total_next"])
    assert module.total.tolist() == [1, 1, 1]
    with tosaspv.Session(graph, "numpy") as session:
        for x in (normal(2, 3), normal(5, 3)):
            assert_results(session.run([x, gain]), module(x, Gain=gain))


def test_what_the_strict_tracer_would_forget_is_refused():
    module = ThroughNumpy(step=1)
    with pytest.raises(tosaspv.UnsupportedError, match="PyTorch could not export it"):
        from_torch(module, {"x": normal(2, 3), "Gain": normal(3)})
    assert module.calls == 0


class Stepping(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.register_buffer("total", torch.ones(4))
        self.step, self.calls, self.previous = step, 0, None

    def forward(self, x):
        self.calls += 1
        y, self.previous = self.step(self, x), x
        return y


def replacing_data(_, x):
    y = x + 1
    y.data = y.data.sign()
    return y


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (lambda own, x: x if own.previous is None else (x + own.previous) / 2, "a later call"),
        (lambda own, x: x * (own.calls > 100), "'calls', and a later call"),
        (lambda own, x: x * (own.calls != 100), "'calls', and a later call"),
        (replacing_data, "assigns a tensor's data"),
    ],
)
def test_what_the_examples_would_not_show_is_refused(step, problem):
    with pytest.raises(tosaspv.UnsupportedError, match=problem):
        from_torch(Stepping(step), normal(4))


def test_writing_through_data_is_state_and_counting_calls_is_harmless():
    def step(own, x):
        own.total.data = own.total.data.float()
        own.total.data.add_(x.data)
        return own.total * x

    assert_agrees(Stepping(step), normal(4), runs=3)
