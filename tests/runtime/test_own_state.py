"""The state that a graph itself declares."""

import numpy as np
import pytest

import tosaspv
from tosaspv import ops


def counter(first=(100, 200)):
    x, total = ops.input("x", (2,), "i32"), ops.input("total", (2,), "i32")
    graph = tosaspv.Graph([x, total], {"before": total, "after": ops.add(total, x)})
    return graph.with_state({"after": "total"}, {"total": np.int32(first)})


def befores(session, runs=3):
    return [session.run(np.int32([1, 2]))["before"].tolist() for _ in range(runs)]


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_a_session_starts_at_the_first_values_and_resets_to_them(backend):
    with tosaspv.Session(counter(), backend) as session:
        assert befores(session) == [[100, 200], [101, 202], [102, 204]]
        session.reset_state()
        assert befores(session, 1) == [[100, 200]]


def test_an_empty_mapping_makes_the_state_ordinary():
    with tosaspv.Session(counter(), "numpy", state={}) as session:
        assert session.run([np.int32([1, 2]), np.int32([5, 5])])["after"].tolist() == [6, 7]


def test_given_pairs_add_to_those_of_the_graph():
    with tosaspv.Session(counter(), "numpy", state={"before": "x"}) as session:
        session.run()
        session.run()
        assert session.read_state()["total"].tolist() == [200, 400]


def test_a_state_that_does_not_fit_is_refused():
    with pytest.raises(tosaspv.GraphError, match=r"first value has the shape \[3\]"):
        counter(first=(1, 2, 3))
    with pytest.raises(tosaspv.GraphError, match="the graph lacks it"):
        counter().with_state({"later": "total"})
