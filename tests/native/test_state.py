"""What an exported library starts its state at, and which arrays `run` takes."""

import ml_dtypes
import numpy as np
import pytest
from support import libraries
from support.interfaces import with_callers_types

import tosaspv
from tosaspv import Graph, ops
from tosaspv.api.exporting import export
from tosaspv.ir import Quantization
from tosaspv.native.channels_last import with_channels_last

FIRST = {"long": np.arange(20_000, dtype=np.int32), "odd": np.int8([1, 2, 3, 4, 5])}
GOOD = {
    "half": np.float16([1, 2.5]),
    "brain": np.array([1, 2.5], ml_dtypes.bfloat16),
    "tiny": np.array([1, 2.5], ml_dtypes.float8_e5m2),
    "double": np.float64([1, np.inf]),
    "wide": np.int64([-(2**47), 5]),
    "deep": np.float32([1, 2]).reshape(1, 1, 1, 1, 1, 1, 2),
}


@pytest.fixture(scope="module")
def program(build, tmp_path_factory):
    """It gives the three states as they were, and then its inputs."""
    states = [ops.input(name, first.shape, first.dtype) for name, first in FIRST.items()]
    states.append(ops.input("scaled", (3,), "i8"))
    types = ("f16", "bf16", "fp8e5m2", "f32", "i48", "f32")
    inputs = [ops.input(name, (2,), type) for name, type in zip(GOOD, types, strict=True)]
    outputs = {f"was_{value.name}": ops.identity(value) for value in states}
    outputs |= {f"next_{value.name}": ops.bitwise_not(value) for value in states}
    outputs |= {"sum": ops.add(ops.cast(inputs[0], "f32"), inputs[3]), "deep": ops.abs(inputs[5])}
    graph = with_callers_types(Graph([*states, *inputs], outputs), double="float64")
    more = {"scaled": {"quantization": Quantization(0.5, -128)}}
    more["deep"] = {"caller_shape": GOOD["deep"].shape}
    records = (each._replace(**more.get(each.name, {})) for each in graph.interface.tensors)
    graph = graph.with_interface(graph.interface.with_tensors(records))
    graph = graph.with_state({f"next_{value.name}": value.name for value in states}, FIRST)
    folder = tmp_path_factory.mktemp("stateful") / "lib"
    export([graph], folder, "stateful", ["cpu"])
    return build(folder)


def run(program, folder, *words, **replaced):
    for number, array in enumerate((GOOD | replaced).values()):
        np.save(folder / f"input_{number}.npy", array)
    return libraries.run(program, folder, folder / "out", *words)


def test_run_takes_what_a_session_takes(program, tmp_path):
    assert run(program, tmp_path).returncode == 0
    long, odd, scaled, total, deep = libraries.outputs_in(tmp_path / "out")
    assert np.array_equal(long, FIRST["long"]) and np.array_equal(odd, FIRST["odd"])
    assert scaled.tolist() == [-128] * 3
    assert total.tolist() == [2, np.inf] and np.array_equal(deep, GOOD["deep"])


@pytest.mark.parametrize(
    ("replaced", "complaint"),
    [
        ({"half": GOOD["brain"]}, "needs f2 (2,), and got V2"),
        ({"double": np.float64([1, 1e300])}, "element 1 does not fit 32 bits"),
        ({"wide": np.int64([2**47, 0])}, "element 0 does not fit 48 bits"),
        ({"further": GOOD["half"]}, "input_6.npy: the model has no such input"),
    ],
)
def test_run_refuses_what_a_session_refuses(program, tmp_path, replaced, complaint):
    result = run(program, tmp_path, **replaced)
    assert result.returncode == 1 and complaint in result.stderr


def test_the_graph_route_starts_at_the_first_values(build, tmp_path):
    state = ops.input("long", FIRST["long"].shape, "i32")
    graph = Graph([state], {"was": ops.negate(state), "next": ops.bitwise_not(state)})
    graph = graph.with_state({"next": "long"}, {"long": FIRST["long"]})
    export([graph], tmp_path / "lib", "m", ["generic"])
    words = (build(tmp_path / "lib"), tmp_path, tmp_path / "out", "--route", "graph")
    assert libraries.run(*words, emulated=True).returncode == 0
    assert np.array_equal(libraries.outputs_in(tmp_path / "out")[0], -FIRST["long"])


@pytest.mark.parametrize("end", ["h", "n"])
def test_channels_last_turns_both_ends_of_a_state_and_its_first_value(end):
    h, first = ops.input("h", (1, 2, 2, 2), "i32"), np.arange(8, dtype=np.int32).reshape(1, 2, 2, 2)
    graph = Graph([h], {"y": ops.reshape(h, (8,)), "n": ops.reverse(h, axis=1)})
    turned = with_channels_last(graph.with_state({"n": "h"}, {"h": first}), [end])
    with tosaspv.Session(turned, "numpy") as session:
        assert session.run()["y"].tolist() == [0, 1, 2, 3, 4, 5, 6, 7]
        assert session.run()["y"].tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
