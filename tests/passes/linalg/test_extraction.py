import numpy as np
import pytest
from support.wide_graphs import Case, operators_in

from tosaspv import ops
from tosaspv.ir import UNKNOWN, GraphError
from tosaspv.ops import wide
from tosaspv.ops.reference import evaluate
from tosaspv.passes import FoldLog
from tosaspv.passes.folding import fold
from tosaspv.support.limits import MAX_GATHERED_INDICES


def index(case, number):
    return case.input(np.array(number, np.int32))


def known_late(case, number):
    """An index that is a constant only once its cast has moved past its extract."""
    listed = wide.from_elements([case.random("i8", ()), ops.const(number, "i8")])
    return wide.extract(wide.index_cast(listed), [1])


def test_chained_shape_casts_size_a_rank_reducing_slice():
    case, log = Case(), FoldLog()
    table = case.random("f32", (3, 9, 7))
    piece = wide.extract_slice(table, [1, 2, 3], [1, index(case, 5), index(case, 4)], drop=[0])
    value = wide.shape_cast(wide.shape_cast(piece, [UNKNOWN, 4]), [5, UNKNOWN])
    assert operators_in(case.folded(value, log=log)) == {"SLICE": 1}
    assert log.fired["shape_cast_into_slice"]


def test_a_size_that_folding_finds_needs_no_shape_cast():
    case = Case()
    piece = wide.extract_slice(case.random("i8", [9]), [known_late(case, 2)], [known_late(case, 5)])
    folded = case.folded(wide.extsi(piece, "i16"))
    assert operators_in(folded) == {"SLICE": 1, "CAST": 1}


def test_a_size_that_stays_unknown_is_refused():
    case = Case()
    piece = wide.extract_slice(case.random("i8", [9]), [0], [index(case, 5)])
    with pytest.raises(GraphError, match=r"tensor\.extract_slice: .* give it with a shape cast"):
        fold(case.graph(piece))


def test_what_folding_finds_is_checked():
    case = Case()
    row, three = case.random("i8", [9]), known_late(case, 3)
    wrong = {
        "within the source": wide.extract_slice(row, [three], [7]),
        "first = 3": wide.extract(wide.from_elements([three, three]), [three]),
        "shapes must agree": wide.shape_cast(wide.extract_slice(row, [0], [three]), [4]),
    }
    for message, value in wrong.items():
        with pytest.raises(GraphError, match=message):
            fold(case.graph(value))


def test_a_run_time_offset_out_of_range_is_reported():
    case = Case()
    piece = wide.extract_slice(case.random("bool", (4, 9)), [0, index(case, 7)], [4, 3])
    with pytest.raises(GraphError, match="GATHER"):
        evaluate(fold(case.graph(piece)), case.arrays)


@pytest.mark.parametrize(
    ("cast", "source", "target"),
    [(wide.extui, "i8", "i32"), (wide.fptosi, "f32", "i16"), (wide.uitofp, "i32", "f32")],
)
def test_one_element_is_converted_not_all(cast, source, target):
    case = Case()
    value = wide.extract(cast(case.random(source, [1000]), target), [17])
    assert {node.output.type.size for node in case.folded(value).nodes} == {1}


def test_an_extract_from_a_constant_is_evaluated():
    case = Case()
    table = ops.const(np.arange(100_000), "f32")
    bits = wide.extract(wide.bitcast(wide.extf(wide.truncf(table, "bf16"), "f32"), "i32"), [2])
    assert case.folded(bits).outputs["output_0"].known == 0x40000000


def test_a_run_time_bitcast_is_refused():
    case = Case()
    with pytest.raises(GraphError, match=r"arith\.bitcast: .* cannot read the bits"):
        fold(case.graph(wide.bitcast(case.random("f32", [2]), "i32")))


def test_a_long_list_of_elements_stays_within_the_level():
    case = Case()
    value = wide.from_elements([case.random("i16", ()) for _ in range(130)], [10, 13])
    assert set(operators_in(case.folded(value))) == {"CONCAT"}


def test_too_many_indices_are_refused_at_once():
    case, size = Case(), MAX_GATHERED_INDICES + 1
    row = case.input(np.broadcast_to(np.int8(0), [2 * size]))
    with pytest.raises(GraphError, match=f"the limit is {MAX_GATHERED_INDICES}"):
        fold(case.graph(wide.extract_slice(row, [0], [size], [2])))


def test_a_shape_cast_passes_each_operation_once():
    case, log = Case(), FoldLog()
    value = wide.extract_slice(case.random("i8", [9]), [0], [index(case, 5)])
    for _ in range(20):
        value = wide.addi(value, value)
    case.folded(wide.shape_cast(value, [5]), log=log)
    assert log.fired["shape_cast_before_elementwise"] == 20
