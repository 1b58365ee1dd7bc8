"""Arguments of the wrong kind get a refusal that names them."""

import copy

import pytest

from tosaspv import Graph, Target, TosaError, fold, ops

x = ops.input("x", (2,), "f32")
graph = Graph([x], ops.abs(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Target(max_rank="4"), "must be an integer, not '4'"),
        (lambda: Target(max_rank=4.5), "must be an integer, not 4.5"),
        (lambda: Target(profiles=None), "profiles must be a list"),
        (lambda: Target(extensions=None), "extensions must be a list"),
        (lambda: fold("model.tosa"), "needs a Graph, not a str"),
        (lambda: fold(graph, target="int"), "must be a Target"),
        (lambda: ops.input(5, (2,), "f32"), "the name must be a string"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused(call, message):
    with pytest.raises(TosaError, match=message):
        call()


def test_no_extensions_may_be_spelled_as_on_the_command_line():
    assert Target(extensions=" None") == Target(extensions=[])


def test_a_deep_copy_keeps_its_operators():
    assert copy.deepcopy(graph).nodes[0].op is ops.abs
