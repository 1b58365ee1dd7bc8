"""Faults that only the device can find, which it reports."""

import numpy as np
import pytest

from tosaspv import Graph, GraphError, Session, TosaError, ops
from tosaspv.codegen import lower
from tosaspv.passes.reporting import open_checks

BACKENDS = ["numpy", "compute", "graph"]
TABLE = np.arange(20, dtype=np.float32).reshape(1, 10, 2)


def computed(x):
    """The host does not follow a product of floats."""
    return ops.cast(ops.mul(x, 2.0), "i32")


def halves(*numbers):
    return np.float32([numbers]) / 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_computed_index_is_reported_and_the_session_goes_on(backend):
    x = ops.input("x", (1, 3), "f32")
    with Session(Graph([x], {"report": ops.gather(TABLE, computed(x))}), backend) as session:
        for wrong in (10, -1, -(2**31)):
            message = rf"test_reports.py:\d+: GATHER: .* 0 to 9; found value = {wrong}\b.*\[index\]"
            for run in (session.run, session.run_on_device):
                with pytest.raises(GraphError, match=message):
                    run(halves(0, wrong, 9))
        results = session.run(halves(0, 3, 9))
        assert [*results] == [*session.graph.outputs] == ["report"]
        np.testing.assert_array_equal(results["report"], TABLE[:, [0, 3, 9]])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_first_of_several_faults_is_named(backend):
    x = ops.input("x", (1, 2), "f32")
    graph = Graph([x], ops.gather(TABLE, ops.intdiv(20, computed(x))))
    with Session(graph, backend) as session:
        with pytest.raises(GraphError, match=r"INTDIV: a divisor must not be 0.*division-by-zero"):
            session.run(halves(0, 1))
        with pytest.raises(GraphError, match=r"GATHER: .*value = 20"):
            session.run(halves(4, 1))
        np.testing.assert_array_equal(session.run(halves(4, 5))["output_0"], TABLE[:, [5, 4]])


def test_hundreds_of_checks_fit_one_report():
    x = ops.input("x", (1, 1), "f32")
    index = computed(x)
    total = ops.gather(TABLE, index)
    for step in range(1, 200):
        total = ops.add(total, ops.gather(TABLE, ops.intdiv(index, step)))
    total = ops.add(total, ops.gather(TABLE[:, :5].copy(), index))
    with Session(Graph([x], total), "compute") as session:
        session.run(halves(4))
        with pytest.raises(GraphError, match="from 0 to 4; found value = 5"):
            session.run(halves(5))


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_index_from_another_session_is_checked(backend):
    ids = ops.input("ids", (1, 1), "i32")
    first = Session(Graph([ids], ops.add(ids, ids)), backend)
    with first, Session(Graph([ids], ops.gather(TABLE, ids)), backend) as second:
        second.run(first.run_on_device(np.int32([[4]]))["output_0"])
        with pytest.raises(GraphError, match="value = 10"):
            second.run(first.run_on_device(np.int32([[5]]))["output_0"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_full_cache_leaves_no_wrong_state_to_be_used(backend):
    row, cache = ops.input("row", (1, 1, 1), "f32"), ops.input("cache", (1, 2, 1), "f32")
    place = ops.input("place", (1, 1), "i32")
    written = ops.scatter(cache, place, row)
    outputs = {"sum": ops.reduce_sum(written, 1), "written": written, "next": ops.add(place, 1)}
    graph = Graph([row, cache, place], outputs)
    one = np.ones((1, 1, 1), np.float32)
    with Session(graph, backend, state={"written": "cache", "next": "place"}) as session:
        assert [session.run(one)["sum"].item() for _ in range(2)] == [1, 2]
        with pytest.raises(GraphError, match=r"SCATTER: .* 0 to 1; found value = 2"):
            session.run(5 * one)
        if backend == "numpy":
            assert session.read_state()["cache"].ravel().tolist() == [1, 1]
        else:
            session.set_state({"place": np.int32([[0]])})
            for use in (session.read_state, lambda: session.run(one)):
                with pytest.raises(TosaError, match="reset_state"):
                    use()
        session.reset_state()
        assert session.run(one)["sum"].item() == 1


@pytest.mark.parametrize(
    "index",
    [
        lambda x: ops.argmax(ops.reshape(ops.tile(x, (1, 10)), (1, 3, 10)), 2),
        lambda x: ops.minimum(ops.maximum(computed(x), 0), 9),
        lambda x: ops.bitwise_and(computed(x), 7),
    ],
)
def test_an_index_that_cannot_fail_has_no_check(index):
    x = ops.input("x", (1, 3), "f32")
    assert not open_checks(Graph([x], ops.gather(TABLE, index(x))))


def test_an_index_from_an_input_costs_no_dispatch(device):
    ids = ops.input("ids", (1, 3), "i32")
    graph = Graph([ids], ops.gather(TABLE, ids))
    with Session(graph, "compute") as session:
        assert len(session.plan.dispatches) == len(lower(graph, device.profile).dispatches) == 1
