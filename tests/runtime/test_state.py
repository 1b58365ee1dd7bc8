"""Tensors that stay on the device: state, and the outputs of `run_on_device`."""

import gc

import numpy as np
import pytest

import tosaspv
from tosaspv import DeviceError, Graph, InputError, Session, ops
from tosaspv.ir import Quantization
from tosaspv.runtime.vulkan import graph_queries, slots
from tosaspv.runtime.vulkan.arm_tensors import LINEAR, OPTIMAL
from tosaspv.runtime.vulkan.commands import Runner
from tosaspv.runtime.vulkan.devices import choose_device
from tosaspv.runtime.vulkan.memory import Memory

STAGED = {"shares_memory": False, "trusts_coherence": False}
PLACES = ["numpy", "compute", "compute staged", "graph", "graph staged"]
X = np.int32([1, -2, 3])


@pytest.fixture(params=PLACES)
def place(request):
    """The keywords of a session."""
    backend, *staged = request.param.split()
    if not staged:
        return {"backend": backend}
    return {
        "backend": backend,
        "device": choose_device(emulated=backend == "graph").masked(**STAGED),
    }


def accumulator():
    x, total = ops.input("x", (3,), "i32"), ops.input("total", (3,), "i32")
    return Graph([total, x], {"after": ops.add(total, x), "twice": ops.add(total, total)})


def fed_back_by_hand(graph, state, steps):
    """The outputs of each step and the last state, from a session that knows of no state."""
    session = Session(graph, "numpy")
    types = {value.name: value.type for value in graph.inputs}
    held = {name: np.zeros(types[name].shape, types[name].dtype.numpy) for name in state.values()}
    results = []
    for inputs in steps:
        results.append(session.run(inputs | held))
        held = {input: results[-1].pop(output) for output, input in state.items()}
    return results, held


def test_state_starts_as_zeros_and_is_read_set_and_reset(place):
    with Session(accumulator(), state={"after": "total"}, **place) as session:
        for step in range(3):
            np.testing.assert_equal(session.run(X), {"twice": 2 * step * X})
        state = session.read_state()
        session.run({"x": X})
        np.testing.assert_equal(state, {"total": 3 * X})
        given = X * 10
        session.set_state({"total": given})
        given[:] = 0
        np.testing.assert_equal(session.run([X]), {"twice": 20 * X})
        session.reset_state()
        np.testing.assert_equal(session.run([X]), {"twice": 0 * X})


def tangle():
    """Every way in which a new value can depend on the old ones, or be one."""
    x, a, b, c, d, e, f = (ops.input(name, (2, 3), "i32") for name in "xabcdef")
    mixed = ops.add(ops.reverse(c, axis=1), x)
    outputs = {
        "next a": ops.reshape(ops.reshape(b, (6,)), (2, 3)),
        "next b": a,
        "next c": mixed,
        "next d": mixed,
        "next e": ops.const(np.full((2, 3), 7, np.int32)),
        "next f": x,
        "old a": a,
        "new c": mixed,
        "late": ops.sub(ops.add(ops.reverse(mixed, axis=0), ops.add(d, e)), f),
    }
    return Graph([x, a, b, c, d, e, f], outputs), {f"next {name}": name for name in "abcdef"}


def test_all_of_the_state_changes_at_once(place):
    graph, state = tangle()
    random = np.random.default_rng(3)
    held = {name: random.integers(-99, 99, (2, 3), np.int32) for name in state.values()}
    reference = Session(graph, "numpy")
    with Session(graph, fold=False, state=state, **place) as session:
        session.set_state(held)
        for _ in range(3):
            x = random.integers(-99, 99, (2, 3), np.int32)
            expected = reference.run({"x": x, **held})
            held = {input: expected.pop(output) for output, input in state.items()}
            np.testing.assert_equal(session.run(x), expected)
        np.testing.assert_equal(session.read_state(), held)


STEPS = [
    lambda a, b: ops.bitwise_xor(a, b),
    lambda a, b: ops.bitwise_xor(ops.reverse(a, 0), b),
    lambda a, b: ops.bitwise_xor(a, ops.reduce_max(b, 1)),
    lambda a, b: ops.transpose(a, (1, 0)),
    lambda a, b: ops.reshape(ops.reshape(a, (16,)), (4, 4)),
    lambda a, b: ops.reshape(
        ops.scatter(ops.reshape(a, (1, 4, 4)), np.int32([[2, 0, 3, 1]]), ops.reshape(b, (1, 4, 4))),
        (4, 4),
    ),
]


@pytest.mark.parametrize("dtype", ["i8", "i32"])
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_with_random_state(seed, dtype):
    random = np.random.default_rng(seed)
    values = inputs = [ops.input(name, (4, 4), dtype) for name in "xabc"]
    for _ in range(6):
        values = [*values, random.choice(STEPS)(*random.choice(values, 2))]
    graph = Graph(inputs, dict(zip("yABC", random.choice(values[1:], 4), strict=True)))
    state = dict(zip("ABC", "abc", strict=True))
    first, *steps = random.integers(-99, 99, (3, 4, 4, 4), inputs[0].dtype.numpy)
    results = []
    for backend in ("numpy", "compute"):
        with Session(graph, backend, fold=False, state=state) as session:
            session.set_state(dict(zip("abc", first, strict=False)))
            results.append([*(session.run(step[0]) for step in steps), session.read_state()])
    np.testing.assert_equal(*results)


def cache(dtype, rows, channels, reads="new"):
    """A cache that takes one row at each step, of which another row is read."""
    old = ops.input("cache", (rows, channels), dtype)
    at, wanted = ops.input("at", (1, 1), "i32"), ops.input("wanted", (1, 1), "i32")
    row = ops.input("row", (1, 1, channels), dtype)
    before = ops.reshape(old, (1, rows, channels))
    after = ops.scatter(before, at, row)
    read = {"new": after, "old": before}.get(reads)
    found = ops.gather(read, wanted) if read else ops.gather(ops.concat([before, after], 1), wanted)
    return Graph([old, at, wanted, row], {"next": ops.reshape(after, old.shape), "found": found})


@pytest.mark.parametrize("reads", ["new", "old", "both"])
@pytest.mark.parametrize(("dtype", "channels"), [("f32", 5), ("i8", 8), ("i8", 3)])
def test_a_cache_that_changes_in_one_row(dtype, channels, reads):
    graph, state, random = (
        cache(dtype, 4, channels, reads),
        {"next": "cache"},
        np.random.default_rng(1),
    )
    steps = [
        {
            "at": np.int32([[at]]),
            "wanted": np.int32([[wanted]]),
            "row": random.uniform(-99, 99, (1, 1, channels)).astype(graph.inputs[0].dtype.numpy),
        }
        for at, wanted in [(0, 0), (3, 0), (3, 3), (1, 3), (0, 1)]
    ]
    expected, held = fed_back_by_hand(graph, state, steps)
    with Session(graph, "compute", state=state) as session:
        np.testing.assert_equal([session.run(inputs) for inputs in steps], expected)
        np.testing.assert_equal(session.read_state(), held)


@pytest.mark.parametrize("reads", ["new", "old"])
def test_the_row_is_written_in_place(reads):
    graph = cache("f32", 4096, 64, reads)
    with Session(graph, "compute", state={"next": "cache"}) as session:
        assert session.memory_bytes < 1.1 * graph.inputs[0].type.nbytes
        assert [np.prod(each.workgroups) <= 8 for each in session.plan.dispatches] == [True] * 2


@pytest.mark.parametrize("backend", ["compute", "graph"])
def test_what_stays_on_the_device_is_never_mapped(backend, monkeypatch):
    big, x = ops.input("big", (256, 256), "i32"), ops.input("x", (1, 1), "i32")
    grown = ops.add(big, x)
    making = Graph([big, x], {"next": grown, "y": ops.abs(grown)})
    taking = Graph([big], {"z": ops.reduce_sum(ops.reduce_sum(big, 0), 1)})
    options = {"device": choose_device(emulated=backend == "graph").masked(**STAGED)}
    with (
        Session(making, backend, state={"next": "big"}, **options) as first,
        Session(taking, backend, **options) as second,
    ):
        view, viewed = Memory.view, []
        monkeypatch.setattr(Memory, "view", lambda *a: viewed.append(view(*a)) or viewed[-1])
        for step in (1, 2, 3):
            y = first.run_on_device(np.int32([[-1]]))["y"]
            assert second.run(y)["z"] == step * 256 * 256
        assert [array.nbytes for array in viewed] == [4] * 6


def test_a_device_tensor_keeps_its_value_and_goes_anywhere(place):
    x = ops.input("x", (3,), "i32")
    double = Graph([x], {"y": ops.add(x, x)})
    with Session(double, **place) as session:
        y = session.run_on_device(X)["y"]
        again = session.run_on_device({"x": y})["y"]
        np.testing.assert_array_equal(session.run(X * 5)["y"], X * 10)
    gc.collect()
    assert (y.shape, y.dtype, repr(y)) == ((3,), np.int32, "<DeviceTensor int32 [3]>")
    np.testing.assert_array_equal(np.asarray(again), 4 * X, strict=True)
    for backend in ("numpy", "compute", "graph"):
        with Session(accumulator(), backend, state={0: 0}) as other:
            other.set_state({"total": again})
            other.run([y])
            np.testing.assert_array_equal(other.read_state()["total"], 6 * X)
    for wrong in (ops.input("x", (4,), "i32"), ops.input("x", (3,), "f32")):
        with pytest.raises(InputError, match=r"and got int32 \[3\]"):
            Session(Graph([wrong], wrong), "numpy").run(y)


def test_a_device_tensor_is_freed_when_it_is_collected(monkeypatch):
    release, released = slots._release, []
    monkeypatch.setattr(slots, "_release", lambda scope: released.append(release(scope)))
    with Session(accumulator(), "compute") as session:
        outputs = session.run_on_device([X, X])
        session.run(outputs.values())
        del outputs
        assert len(released) == 2


def test_tensors_that_the_device_cannot_copy(monkeypatch):
    uses = dict.fromkeys([LINEAR, OPTIMAL], graph_queries._IN_GRAPHS)
    monkeypatch.setattr(graph_queries, "_uses_by_tiling", lambda device, format: uses)
    with Session(accumulator(), "graph", state={"after": "total"}) as session:
        session.run(X)
        session.run(session.run_on_device(X)["twice"])
        np.testing.assert_array_equal(session.read_state()["total"], 4 * X)


DYNAMIC = """
func.func @main(%total: tensor<1x3xi32>, %x: tensor<?x3xi32>) -> (tensor<1x3xi32>) {
  %0 = tosa.reduce_sum %x {axis = 0 : i32} : (tensor<?x3xi32>) -> tensor<1x3xi32>
  %1 = tosa.add %total, %0 : (tensor<1x3xi32>, tensor<1x3xi32>) -> tensor<1x3xi32>
  return %1 : tensor<1x3xi32>
}
"""


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_state_outlives_a_change_of_shapes(backend, tmp_path):
    (tmp_path / "model.mlir").write_text(DYNAMIC)
    lengths = (4, 1, 2, 1, 3, 5, 6, 4)
    with Session(tosaspv.load(tmp_path / "model.mlir"), backend, state={0: 0}) as session:
        for length in lengths:
            assert session.run(np.tile(X, (length, 1))) == {}
        [total] = session.read_state().values()
    np.testing.assert_array_equal(total, [sum(lengths) * X])


def quantized(*quantizations):
    h = ops.input("h", (2,), "i8")
    graph = Graph([h], {"next": h})
    pairs = zip(graph.interface.tensors, quantizations, strict=True)
    records = [record._replace(quantization=Quantization(*each)) for record, each in pairs]
    return graph.with_interface(graph.interface.with_tensors(records))


def test_real_state_starts_as_real_zeros():
    session = Session(quantized((0.5, 9), (0.5, 9)), "numpy", state={0: 0}, real_values=True)
    session.run()
    np.testing.assert_array_equal(session.read_state()["h"], np.float32([0, 0]), strict=True)


@pytest.mark.parametrize(
    ("graph", "state", "message"),
    [
        (accumulator(), {"total": "after"}, "maps outputs to inputs.* no output 'total'"),
        (accumulator(), {"after": 2}, "no input 2; it has 'total', 'x'"),
        (accumulator(), {"after": "x", "twice": 1}, "names input 'x' twice"),
        (accumulator(), ["after"], "state must map outputs to inputs"),
        (cache("f32", 4, 2), {"found": "cache"}, r"it is f32\[1, 1, 2\], and the input is f32\[4"),
        (quantized((0.5, 9), (0.25, 9)), {0: 0}, r"are \(0.25, 9\), and the input's are \(0.5"),
    ],
)
def test_state_that_cannot_be_is_refused(graph, state, message):
    with pytest.raises(InputError, match=message):
        Session(graph, "numpy", state=state)


def test_state_is_not_given_to_run_nor_an_input_to_set_state():
    session = Session(accumulator(), "numpy", state={"after": "total"})
    with pytest.raises(InputError, match="'total' is state; give it to set_state"):
        session.run({"x": X, "total": X})
    with pytest.raises(InputError, match="the state has no input 'x'; its inputs are 'total'"):
        session.set_state({"x": X})
    with pytest.raises(InputError, match=r"'total' needs int32 \[3\], and got int32 \[2\]"):
        session.set_state({"total": X[:2]})


def test_state_that_ctrl_c_left_half_changed_is_not_used(monkeypatch):
    def interrupt(runner):
        if runner.is_busy:
            monkeypatch.undo()
            raise KeyboardInterrupt

    with Session(accumulator(), "compute", state={"after": "total"}) as session:
        monkeypatch.setattr(Runner, "wait", interrupt)
        with pytest.raises(KeyboardInterrupt):
            session.run(X)
        for call in (session.read_state, lambda: session.run(X)):
            with pytest.raises(DeviceError, match="half changed; call reset_state"):
                call()
        session.reset_state()
        np.testing.assert_array_equal(session.run(X)["twice"], 0 * X)


@pytest.mark.parametrize(
    "step",
    [
        lambda old: ops.reverse(ops.bitwise_not(old), 1),
        lambda old: ops.scatter(old, np.arange(999, -1, -1, np.int32)[None], old),
    ],
    ids=["reversed", "scattered"],
)
def test_a_state_that_moves_is_not_overwritten_while_it_is_read(step):
    old, first = ops.input("old", (1, 1000, 4), "i32"), np.arange(4000, dtype=np.int32)
    graph = Graph([old], {"new": step(old)}).with_state({"new": "old"}, {"old": first})
    states = []
    for backend in ("numpy", "compute"):
        with Session(graph, backend, fold=False) as session:
            session.run()
            states.append(session.read_state())
    np.testing.assert_equal(*states)
