"""What real producers write beyond the plainest TOSA."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
from support.model_files import arm_tool, assert_expected, inputs_of, load_text
from support.mutations import fuzz

import tosaspv
from tosaspv import Session, TosaError, load
from tosaspv.ops.reference import evaluate
from tosaspv.serializer import serialize

RANDOM = np.random.default_rng(0)
QUANTIZED = Path(__file__).parents[1] / "support" / "quantized.mlirbc"
"""`quantized.mlir` through `iree-opt --emit-bytecode`, since Arm's tools lack the dialect."""


def written(folder, text):
    (folder / "model.mlir").write_text(text)
    return folder / "model.mlir"


def in_each_format(folder, text):
    source = written(folder, text)
    return [
        source,
        arm_tool("tosa-opt", source, folder / "model.mlirbc", "--emit-bytecode"),
        arm_tool("tosa-translate", source, folder / "model.tosa", "--serialize"),
    ]


def constant(name, values, type):
    return f'%{name} = "tosa.const"() {{values = dense<{values}> : {type}}} : () -> {type}'


def shape(name, values):
    dense = f"dense<{values}> : tensor<{len(values)}xindex>"
    type = f"!tosa.shape<{len(values)}>"
    return f'%{name} = "tosa.const_shape"() {{values = {dense}}} : () -> {type}'


def test_sizes_that_are_left_to_infer(tmp_path):
    text = f"""func.func @main(%x: tensor<3x5xi32>) -> tensor<?x2xi32> {{
      {shape("start", [1, 2])} {shape("size", [-1, 2])}
      %0 = tosa.slice %x, %start, %size
        : (tensor<3x5xi32>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<2x2xi32>
      %1 = tosa.abs %0 : (tensor<2x2xi32>) -> tensor<?x2xi32>
      return %1 : tensor<?x2xi32> }}"""
    x = RANDOM.integers(-9, 9, (3, 5), np.int32)
    for path in in_each_format(tmp_path, text):
        assert evaluate(load(path), [x])[0].tolist() == abs(x[1:, 2:4]).tolist()


VARIABLES = """!t = tensor<2xi32>
tosa.variable @total = dense<[10, 20]> : !t
tosa.variable @step = dense<3> : !t
tosa.variable @last : !t
func.func @main(%x: !t) -> (!t, !t) {
  %old = tosa.variable_read @total : !t
  %before = tosa.variable_read @last : !t
  %sum = tosa.add %old, %x : (!t, !t) -> !t
  tosa.variable_write @total, %sum : !t
  tosa.variable_write @last, %x : !t
  %again = tosa.variable_read @total : !t
  %step = tosa.variable_read @step : !t
  %new = tosa.add %again, %step : (!t, !t) -> !t
  tosa.variable_write @total, %new : !t
  return %new, %before : !t, !t
}"""


def test_variables_are_state(tmp_path):
    for path in in_each_format(tmp_path, VARIABLES):
        graph = load(path)
        assert sorted(graph.interface.state.values()) == ["last", "total"]
        with Session(graph, "numpy") as session:
            runs = [list(session.run([np.int32([n, 0])]).values()) for n in (1, 2)]
        assert np.array(runs).tolist() == [[[14, 23], [0, 0]], [[19, 26], [1, 0]]]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("variable @last : !t", "variable @other : !t", "'last' is not declared"),
        ("variable @last : !t", "variable @total : !t", "declared twice"),
        ("variable @last : !t", "variable @last : tensor<3xi32>", r"'last' is i32\[3\], not"),
        ("variable @last : !t", "variable @last : tensor<?xi32>", "must have a known shape"),
    ],
)
def test_a_misused_variable(tmp_path, old, new, problem):
    with pytest.raises(TosaError, match=problem):
        load_text(tmp_path, VARIABLES.replace(old, new))


def test_constants_behind_a_reshape(tmp_path):
    text = f"""func.func @main(%x: tensor<2xi64>) -> tensor<3xi64> {{
      {shape("one", [1])} {shape("padding", [1, 0])}
      {constant("most", 2**63 - 1, "tensor<i64>")} {constant("fill", -7, "tensor<i64>")}
      %bound = tosa.reshape %most, %one : (tensor<i64>, !tosa.shape<1>) -> tensor<1xi64>
      %value = tosa.reshape %fill, %one : (tensor<i64>, !tosa.shape<1>) -> tensor<1xi64>
      %0 = tosa.minimum %x, %bound : (tensor<2xi64>, tensor<1xi64>) -> tensor<2xi64>
      %1 = tosa.pad %0, %padding, %value
        : (tensor<2xi64>, !tosa.shape<2>, tensor<1xi64>) -> tensor<3xi64>
      return %1 : tensor<3xi64> }}"""
    assert evaluate(load_text(tmp_path, text), [np.int32([4, 5])])[0].tolist() == [-7, 4, 5]


@pytest.mark.parametrize("prefix", ["grapharm.", "spirv_"])
def test_a_given_constant_id(tmp_path, prefix):
    text = """func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
      %k = "tosa.const"() {values = dense<[1, 2]> : tensor<2xi32>,
        grapharm.graph_constant_id = 12 : i32} : () -> tensor<2xi32>
      %0 = tosa.sub %x, %k : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
      return %0 : tensor<2xi32> }"""
    text = text.replace("grapharm.", prefix)
    constants = serialize(tosaspv.fold(load_text(tmp_path, text))).constants
    assert {number: data.tolist() for number, data in constants.items()} == {12: [1, 2]}


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_unsigned_integers_keep_their_order(tmp_path, bits):
    type, high = f"tensor<2x9xui{bits}>", 2**bits - 40
    text = f"""func.func @main(%x: {type}, %y: {type}) -> ({type}, tensor<2x9xi1>, tensor<2xi32>) {{
      %0 = tosa.clamp %x {{min_val = 20 : ui{bits}, max_val = {high} : ui{bits}}}
        : ({type}) -> {type}
      %1 = tosa.minimum %0, %y : ({type}, {type}) -> {type}
      %2 = tosa.greater %x, %y : ({type}, {type}) -> tensor<2x9xi1>
      %3 = tosa.argmax %x {{axis = 1 : i32}} : ({type}) -> tensor<2xi32>
      return %1, %2, %3 : {type}, tensor<2x9xi1>, tensor<2xi32> }}"""
    x, y = RANDOM.integers(0, 2**bits, (2, 2, 9), f"u{bits // 8}")
    x[0, :2], y[0, :2] = (0, 2**bits - 1), 2**bits - 1
    found = Session(load(written(tmp_path, text), legalize=True), "numpy").run([x, y])
    wanted = np.minimum(x.clip(20, high), y), x > y, x.argmax(1)
    assert [each.tolist() for each in found.values()] == [each.tolist() for each in wanted]


@pytest.mark.parametrize("size", [5, 6, 7])
def test_rows_that_a_stride_leaves_over(tmp_path, size):
    type = "tensor<1x?x?x1xf32>"
    text = f"""func.func @main(%x: {type}) -> {type} {{
      %0 = tosa.max_pool2d %x {{kernel = array<i64: 2, 2>, pad = array<i64: 1, 1, 0, 0>,
        stride = array<i64: 3, 4>}} : ({type}) -> {type}
      return %0 : {type} }}"""
    x = RANDOM.random((1, size, size, 1), np.float32)
    with (
        pytest.raises(TosaError, match=r"exact-division.*--legalize")
        if size != 6
        else contextlib.nullcontext()
    ):
        load(written(tmp_path, text), {0: x.shape})
    padded = np.pad(x[0, :, :, 0], ((1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 2))[::3, ::4]
    (found,) = evaluate(load(tmp_path / "model.mlir", {0: x.shape}, legalize=True), [x])
    assert found[0, :, :, 0].tolist() == windows.max((2, 3)).tolist()


def test_a_matmul_of_i32(tmp_path):
    type, zero = "tensor<2x3x3xi32>", "tensor<1xi32>"
    text = f"""func.func @main(%a: {type}, %b: {type}) -> {type} {{ {constant("z", 0, zero)}
      %0 = tosa.matmul %a, %b, %z, %z : ({type}, {type}, {zero}, {zero}) -> {type}
      return %0 : {type} }}"""
    a, b = RANDOM.integers(-(2**31), 2**31, (2, 2, 3, 3), np.int32)
    graph = load(written(tmp_path, text), legalize=True)
    assert evaluate(graph, [a, b])[0].tolist() == (a @ b).tolist()


@pytest.mark.parametrize("row", [0, 1, 2])
def test_a_reduction_into_one_row(tmp_path, row):
    text = f"""func.func @main(%x: tensor<4x2xi32>, %start: tensor<3x2xi32>) -> tensor<3x2xi32> {{
      %r = linalg.generic {{iterator_types = ["reduction", "parallel"],
        indexing_maps = [affine_map<(a, b) -> (a, b)>, affine_map<(a, b) -> ({row}, b)>]}}
        ins(%x : tensor<4x2xi32>) outs(%start : tensor<3x2xi32>) {{
      ^bb0(%v: i32, %sum: i32):
        %n = arith.addi %v, %sum : i32
        linalg.yield %n : i32
      }} -> tensor<3x2xi32>
      return %r : tensor<3x2xi32> }}"""
    x, start = (RANDOM.integers(-9, 9, (rows, 2), np.int32) for rows in (4, 3))
    (found,) = evaluate(tosaspv.fold(load_text(tmp_path, text)), [x, start])
    start[row] += x.sum(0)
    assert found.tolist() == start.tolist()


def test_what_has_no_meaning_is_refused(tmp_path):
    copy = """func.func @main(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
      %0 = linalg.copy ins(%a : tensor<?xi32>) outs(%b : tensor<?xi32>) -> tensor<?xi32>
      return %0 : tensor<?xi32> }"""
    with pytest.raises(TosaError, match=r"linalg\.copy"):
        load_text(tmp_path, copy, {0: (5,), 1: (3,)})
    empty = """func.func @main(%rows: index) -> tensor<2xi32> {
      %0 = tensor.empty(%rows) : tensor<?xi32>
      %1 = tensor.cast %0 : tensor<?xi32> to tensor<2xi32>
      return %1 : tensor<2xi32> }"""
    with pytest.raises(TosaError, match=r"elements of a tensor\.empty"):
        load_text(tmp_path, empty)


def test_validate_checks_every_public_function(tmp_path):
    def function(name, axis, sizes="3x1"):
        return f"""func.func {name}(%x: tensor<{sizes}xf32>) -> tensor<1x1xf32> {{
          %0 = tosa.reduce_sum %x {{axis = {axis} : i32}} : (tensor<{sizes}xf32>) -> tensor<1x1xf32>
          return %0 : tensor<1x1xf32> }}"""

    sound = function("@main", 0) + function("private @hidden", 5) + function("@open", 1, "1x?")
    report = tosaspv.validate(written(tmp_path, sound))
    assert report.ok
    assert [part[:19] for part in report.unchecked] == ["the function 'open'"]
    report = tosaspv.validate(written(tmp_path, sound + function("@second", 2)))
    assert [fault.rule for fault in report.faults] == ["axis"]


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_quantized_types(suffix):
    graph = load(QUANTIZED.with_suffix(suffix))
    found = Session(graph, "numpy").run([np.int8([-9, 9, 99]), np.uint8([0, 100, 255])])
    assert [each.tolist() for each in found.values()] == [[2, 9, 26], [255, 100, 0]]


@pytest.mark.parametrize(
    "name",
    """bool_written_as_i1 bytecode_with_quant_types cast_unsigned_flag_as_i1
    computed_constant_operand flatbuffer_slice_to_end flatbuffer_unknown_inner_shape
    given_graph_constant_id int64_open_bound_reshaped matmul_of_int32 reduce_into_one_row
    tosa_variable_as_state unknown_size_uneven_stride unsigned_order""".split(),  # noqa: SIM905
)
def test_shared_cases(shared, name):
    case = shared / "tosa" / name
    inputs = inputs_of(case)
    graph = load(next(case.glob("model.*")), dict(enumerate(x.shape for x in inputs)), True)
    assert_expected(Session(graph, "numpy").run(inputs).values(), case)


def test_damaged_variables_give_a_graph_or_a_refusal(tmp_path):
    text, _, binary = in_each_format(tmp_path, VARIABLES)
    for path in (text, binary):
        mutant = tmp_path / f"mutant{path.suffix}"
        assert fuzz(load, mutant, path.read_bytes(), 400, text=path is text) < 400
