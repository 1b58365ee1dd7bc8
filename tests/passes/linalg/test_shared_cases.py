import numpy as np
import pytest
from support.wide_graphs import assert_same, operators_in

import tosaspv
from tosaspv import DType

# What each case's comment promises, apart from RESHAPE and TRANSPOSE.
OPERATORS = {
    "cast_of_rank_reducing_slice": "SLICE GATHER",
    "cast_of_slice": "ADD GATHER",
    "extract_of_any_cast": "SLICE CAST",
    "extract_of_index_cast": "SLICE",
    "widen_signed_conv": "CONV2D",
    "widen_unsigned_conv": "BITWISE_XOR CONV2D",
    "window_is_bool_conv": "CAST CAST CAST CONV2D",
    "window_is_conv": "CONV2D",
    "window_is_max_pool": "MAX_POOL2D",
    "window_is_sum_pool": "DEPTHWISE_CONV2D",
    "window_is_unsigned_min_pool": "BITWISE_XOR BITWISE_XOR MAX_POOL2D",
}


@pytest.mark.parametrize("name", OPERATORS)
def test_case_runs_from_its_module(shared, name, tmp_path, device):
    folder = shared / "folding" / name
    tosaspv.save(tosaspv.load(folder / "model.mlir"), tmp_path / "model.spv", validate=True)
    graph = tosaspv.load(tmp_path / "model.spv")
    assert list(operators_in(graph).elements()) == OPERATORS[name].split()
    arrays = [np.load(folder / f"input_{at}.npy") for at in range(len(graph.inputs))]
    for backend, options in {"numpy": {}, "compute": {"device": device}}.items():
        with tosaspv.Session(graph, backend, **options) as session:
            (found,) = session.run(arrays).values()
        assert_same(found, np.load(folder / "expected_0.npy"))


def test_large_convolution_has_no_wide_operand(shared):
    graph = tosaspv.fold(tosaspv.load(shared / "folding/widen_signed_conv_large.mlir"))
    *before, convolution, _ = graph.nodes
    assert convolution.op.name == "CONV2D"
    assert {node.output.dtype for node in before} == {DType.INT8}


def test_neither_is_refused(shared):
    graph = tosaspv.load(shared / "folding/window_is_neither/model.mlir")
    with pytest.raises(tosaspv.GraphError, match=r"arith\.subi at line 10"):
        tosaspv.fold(graph)
