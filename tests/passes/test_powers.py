"""Exporters write POW of a negative base, which no module of ours may have."""

import numpy as np
import pytest
from support.folding import graph_of, tensor

from tosaspv import fold, load, ops, save
from tosaspv.ops import reference
from tosaspv.ops.checker import check
from tosaspv.passes.fold.powers import with_defined_powers

BASES = np.float32([-3.5, -2, -0.25, 0.5, 1, 7])
REWRITES = [fold, lambda graph: fold(graph, exact=True), with_defined_powers]


def assert_defined(graph, inputs, wanted):
    live = dict(zip(graph.inputs, inputs, strict=True))
    for node in reference.steps(graph, live):
        assert node.op is not ops.pow or reference.data_of(node.inputs[0], live).min() >= 0
    (found,) = reference.evaluate(graph, inputs)
    np.testing.assert_allclose(found, wanted, rtol=2e-7)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(wanted))


@pytest.mark.parametrize("rewrite", REWRITES)
@pytest.mark.parametrize("exponent", [-3, -2, 0, 1, 2, 3, 4, 5, 8, [1, 2, 3, -1, 0, 6]])
def test_no_base_is_negative(rewrite, exponent):
    graph = rewrite(graph_of(ops.pow(tensor("f32", 6), exponent)))
    assert_defined(graph, [BASES], BASES.astype(np.float64) ** exponent)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_an_exponent_that_is_computed_from_constants(rewrite):
    exponent = ops.reshape(ops.cast(ops.const([[5]], "i32"), "f32"), [1])
    assert_defined(rewrite(graph_of(ops.pow(tensor("f32", 6), exponent))), [BASES], BASES**5)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_an_odd_power_keeps_the_sign_of_zero(rewrite):
    zeros = np.float32([-0.0, 0.0])
    assert_defined(rewrite(graph_of(ops.pow(tensor("f32", 2), 5))), [zeros], zeros)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_constant_negative_base_is_accepted_but_not_valid(rewrite):
    graph = graph_of(ops.add(ops.pow(BASES, 5), tensor("f32", 6)))
    assert not check(graph).faults
    assert [fault.rule for fault in check(graph, strict=True).faults] == ["domain"]
    assert not check(rewrite(graph), strict=True).faults
    assert_defined(rewrite(graph), [BASES], BASES**5 + BASES)


def test_a_graph_without_one_is_left_as_it_is():
    graph = graph_of(ops.pow(ops.pow(ops.abs(tensor("f32", 2)), 5), 0.5))
    assert with_defined_powers(graph) is graph


def test_a_module_that_is_saved_unfolded_has_none(tmp_path):
    save(graph_of(ops.pow(tensor("f32", 6), 5)), tmp_path / "a.spv", fold=False)
    assert_defined(load(tmp_path / "a.spv"), [BASES], BASES**5)
