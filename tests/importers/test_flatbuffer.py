import mmap
import re
import struct

import flatbuffers
import numpy as np
import pytest
from support.model_files import (
    ARM_TOOLS,
    MIXED,
    arm_tool,
    content_of,
    flatbuffer_table,
    tosa_file,
    tosa_operator,
    tosa_tensor,
)

from tosaspv.api.loading import load, read
from tosaspv.ir import FormatError, GraphError, UnsupportedError
from tosaspv.ops.reference import evaluate
from tosaspv.serializer import tosa_schema as schema

X, T, Y = (tosa_tensor(name, [2]) for name in "xty")
ABS = tosa_operator("ABS", ["x"], ["y"])


def constant_file(folder, shape, type, data, **fields):
    tensor = tosa_tensor("y", shape, type, data, **fields)
    return tosa_file(folder, [tosa_operator("CONST", [], ["y"])], [tensor], inputs=[])


def test_numbers_are_those_of_arms_schema():
    text = re.sub("//.*", "", (ARM_TOOLS / "tosa.fbs").read_text())

    def members(name):
        return re.findall(r"\b[A-Za-z]\w*", re.search(name + r"\b[^{]*{(.*?)}", text, re.S)[1])

    operators = list(schema.OPERATOR_NAMES.values())
    assert members("enum Op")[: len(operators)] == operators
    tables = [name.upper().removesuffix("ATTRIBUTE") for name in members("union Attribute")]
    assert tables[: len(operators) - 1] == [name.replace("_", "") for name in operators[1:]]
    names = {code: dtype.name for code, dtype in schema.DTYPES.items()} | schema.LATER_DTYPES
    assert names.items() <= dict(enumerate(members("enum DType"))).items()


def test_arms_serialization_of_mlir_is_the_same_graph(tmp_path):
    path = arm_tool("tosa-translate", MIXED, tmp_path / "mixed.tosa", "--serialize")
    assert content_of(load(path)) == content_of(load(MIXED))


@pytest.mark.parametrize(
    ("type", "data", "expected"),
    [
        ("INT4", b"\x8f\x07", [-1, -8, 7]),
        ("INT48", b"\xfe\xff\xff\xff\xff\xff\x00\x00\x00\x00\x00\x40", [-2, 2**46]),
        ("BOOL", b"\x00\x01\x02", [False, True, True]),
        ("BF16", b"\xc0\x3f", [1.5]),
        ("FP8E4M3", b"\x3c\x00\x00\x00\x00\x00\x00\x00", [1.5]),
        ("INT64", struct.pack("<2q", -5, 2**31 - 1), [-5, 2**31 - 1]),
    ],
)
def test_constants_are_unpacked(tmp_path, type, data, expected):
    graph = load(constant_file(tmp_path, [len(expected)], type, data))
    assert graph.outputs["y"].known.tolist() == expected


def test_large_weights_are_views_of_what_was_read(tmp_path):
    weights = np.arange(2**18, dtype=np.int32)
    data = load(constant_file(tmp_path, [weights.size], "INT32", weights)).outputs["y"].known
    np.testing.assert_array_equal(data, weights)
    while isinstance(data, np.ndarray):
        data = data.base
    assert isinstance(data.obj, mmap.mmap)


def test_weights_may_follow_the_flatbuffer(tmp_path):
    path = constant_file(tmp_path, [2], "INT8", None, offset=1024, size=2)
    path.write_bytes(path.read_bytes().ljust(1024, b"\0") + b"\x05\xfb")
    assert load(path).outputs["y"].known.tolist() == [5, -5]


@pytest.mark.parametrize("stamp", [(1, 0), (1, 1), (2, 0)])
def test_operators_may_come_in_any_order_under_any_stamp(tmp_path, stamp):
    operators = [tosa_operator("ADD", ["t", "x"], ["y"]), tosa_operator("ABS", ["x"], ["t"])]
    graph = load(tosa_file(tmp_path, operators, [X, T, Y], stamp=stamp))
    assert [node.output.name for node in graph.nodes] == ["t", "y"]
    assert evaluate(graph, [np.int32([-3, 4])])[0].tolist() == [0, 8]


def test_an_output_may_be_listed_twice(tmp_path):
    assert list(load(tosa_file(tmp_path, [ABS], [X, Y], outputs=["y", "y"])).outputs) == [
        "y",
        "y_1",
    ]


def test_an_illegal_graph_is_read_and_left_to_the_checker(tmp_path):
    path = tosa_file(tmp_path, [ABS], [X, tosa_tensor("y", [3])])
    assert read(path).outputs["y"].shape == (3,)
    with pytest.raises(GraphError, match=r"model.tosa: operator 0: ABS: .*\[output-shape\]"):
        load(path)


@pytest.mark.parametrize(
    ("inputs", "outputs", "rule"),
    [
        ([], ["y"], "operand-count"),
        (["x", "absent"], ["y"], "operand-count"),
        (["x"], [], "result-count"),
        (["x"], ["y", "absent"], "result-count"),
    ],
)
def test_wrong_lists_name_their_rule(tmp_path, inputs, outputs, rule):
    with pytest.raises(GraphError, match=rf"ABS: .*\[{rule}\]"):
        load(tosa_file(tmp_path, [tosa_operator("ABS", inputs, outputs)], [X, Y]))


@pytest.mark.parametrize("name", ["COND_IF", "WHILE_LOOP", "CUSTOM", "MATMUL_T"])
def test_operators_without_an_instruction_are_refused_by_name(tmp_path, name):
    unused = tosa_operator(name, ["x"], [], table="CustomAttribute")
    with pytest.raises(UnsupportedError, match=f"operator 1: {name} is not"):
        load(tosa_file(tmp_path, [ABS, unused], [X, Y]))


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (tosa_tensor("v", [-1], variable=True), "variable 'v' .* a known shape"),
        (tosa_tensor("v", [2], "FP4E2M1"), "'v' is FP4E2M1"),
        (tosa_tensor("v", [1] * 33), "rank 33"),
    ],
)
def test_tensors_beyond_tosa_1_0_are_refused(tmp_path, tensor, message):
    with pytest.raises(UnsupportedError, match=message):
        load(tosa_file(tmp_path, [ABS], [X, Y, tensor]))


def test_a_file_from_before_1_0_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match=r"TOSA 0\.80"):
        load(tosa_file(tmp_path, [ABS], [X, Y], stamp=(0, 80)))


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        ([tosa_operator("ABS", ["t"], ["y"]), tosa_operator("ABS", ["y"], ["t"])], "cycle"),
        ([tosa_operator("ABS", ["y"], ["y"])], "cycle"),
        ([ABS, ABS], "'y' is produced twice"),
        ([tosa_operator("ABS", ["t"], ["y"])], "'t' is used, but nothing produces it"),
        ([tosa_operator("CONST", [], ["y"])], "needs 8 bytes, but has 0"),
        ([tosa_operator("REVERSE", ["x"], ["y"], table="AbsAttribute")], "attributes"),
    ],
)
def test_a_broken_structure_is_named(tmp_path, operators, message):
    with pytest.raises(FormatError, match=message):
        load(tosa_file(tmp_path, operators, [X, T, Y]))


def test_a_huge_constant_without_its_data_is_refused(tmp_path):
    with pytest.raises(FormatError, match="but has 1"):
        load(constant_file(tmp_path, [2**31 - 1] * 6, "INT4", b"\0"))


def test_shared_offsets_cannot_multiply_a_file(tmp_path):
    builder = flatbuffers.Builder()
    name = builder.CreateString("x")
    operator = flatbuffer_table(builder, {0: 32, 3: [name] * 5000})
    block = flatbuffer_table(builder, {1: [operator] * 5000})
    region = flatbuffer_table(builder, {1: [block]})
    builder.Finish(flatbuffer_table(builder, {0: {0: 1}, 1: [region]}), b"TOSA")
    (tmp_path / "model.tosa").write_bytes(builder.Output())
    with pytest.raises(FormatError, match="expands to over"):
        load(tmp_path / "model.tosa")


def test_minus_one_is_a_mistake_in_a_static_graph(tmp_path):
    operators = [tosa_operator("CONST_SHAPE", [], [name]) for name in ("start", "size")]
    operators.append(tosa_operator("SLICE", ["x", "start", "size"], ["y"]))
    shapes = [{"name": "start", "rank": 1, "data": [0] * 8}]
    shapes.append({"name": "size", "rank": 1, "data": [255] * 8})
    with pytest.raises(GraphError, match=r"SLICE: .*size = \[-1\]"):
        load(tosa_file(tmp_path, operators, [X, tosa_tensor("y", [-1])], shapes=shapes))


def test_unknown_dimensions_and_shape_operators(tmp_path):
    operators = [
        tosa_operator("DIM", ["x"], ["rows"], axis=0),
        tosa_operator("CONST_SHAPE", [], ["rest"]),
        tosa_operator("CONCAT_SHAPE", ["rest", "rows"], ["shape"]),
        tosa_operator("RESHAPE", ["x", "shape"], ["y"]),
    ]
    tensors = [tosa_tensor("x", [-1, 6]), tosa_tensor("y", [], is_unranked=True)]
    shapes = [{"name": "rows", "rank": 1}, {"name": "shape", "rank": 3}]
    shapes.append({"name": "rest", "rank": 2, "data": list(struct.pack("<2q", 2, 3))})
    path = tosa_file(tmp_path, operators, tensors, shapes=shapes)
    assert load(path, {"x": (5, 6)}).outputs["y"].shape == (2, 3, 5)
    assert load(path).resized([(4, 6)]).outputs["y"].shape == (2, 3, 4)
