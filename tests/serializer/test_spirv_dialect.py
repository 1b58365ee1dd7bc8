"""MLIR's SPIR-V dialect. `tools/check_spirv_dialect.py` holds it to `iree-opt` as well."""

import subprocess

import numpy as np
import pytest
from support import arm_sdk
from support.cases import sample
from support.commands import succeeding
from support.interfaces import with_callers_types
from support.model_files import MIXED, assert_gives_expected, content_of, load_text
from support.mutations import fuzz

import tosaspv
from tosaspv import FormatError, Graph, TosaError, ops
from tosaspv.ops.reference import evaluate
from tosaspv.serializer.dialect_printing import spirv_dialect
from tosaspv.serializer.dialect_spelling import OPERATIONS

SMALL = """!v = !spirv.arm.tensor<2x3xf32>
!r = !spirv.arm.tensor<3x2xf32>
spirv.module Logical Vulkan {
  spirv.GlobalVariable @x bind(1, 4) : !spirv.ptr<!v, UniformConstant>
  spirv.GlobalVariable @y bind(1, 2) : !spirv.ptr<!r, UniformConstant>
  spirv.ARM.GraphEntryPoint @main, @x, @y
  spirv.ARM.Graph @main(%x: !v) -> !r {
    %k = spirv.EXT.ConstantCompositeReplicate [1.5 : f32] : !v
    %0 = spirv.Tosa.Maximum nan_mode = <Ignore>, %x, %k : !v, !v -> !v
    %1 = spirv.Tosa.Transpose perms = [1, 0], %0 : !v -> !r
    spirv.ARM.GraphOutputs %1 : !r
  }
}"""
X = np.float32([[np.nan, 1, 2], [3, 0, 5]])


def test_every_operator_reads_back(tmp_path):
    seen = set()
    for case in sample("positive"):
        source = tosaspv.load(case.folder / case.graph_file)
        text = spirv_dialect(source)
        loaded = load_text(tmp_path, text)
        assert spirv_dialect(loaded) == text
        values = [*source.inputs, *source.constants, *source.outputs.values()]
        is_plain = all(value.type.size and value.rank and value.dtype.bits != 4 for value in values)
        if is_plain and all(node.op is not ops.identity for node in source.nodes):
            assert content_of(loaded) == content_of(source), case.folder
            seen |= {node.op.name for node in source.nodes}
    assert len(seen) >= 60
    assert len(OPERATIONS) == 66


def test_what_arms_converter_prints_is_read(tmp_path):
    """It prints the module after each pass: before the interface is lowered, and after."""
    command = [arm_sdk.CONVERTER, "-i", MIXED, "-o", tmp_path / "a.vgf", "--dump-mlir"]
    dump = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    arms = tosaspv.load(tmp_path / "a.vgf")
    data = tosaspv.serializer.serialize(arms).constants
    np.savez(tmp_path / "model.constants.npz", **{f"constant_{n}": x for n, x in data.items()})
    starts = [at for at in range(len(dump)) if dump.startswith("      spirv.module", at)]
    for start in (starts[0], starts[-1]):
        text = dump[start : dump.index("\n      }\n", start) + 8]
        assert content_of(load_text(tmp_path, text)) == content_of(arms)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("perms = [1, 0]", "perms = dense<[1, 0]> : !spirv.arm.tensor<2xi32>"),
        (
            "spirv.Tosa.Maximum nan_mode = <Ignore>, %x, %k : !v, !v",
            '"spirv.Tosa.Maximum"(%x, %k) '
            "<{nan_mode = #spirv.tosa_ext_nan_propagation_mode_type<Ignore>}> : (!v, !v)",
        ),
    ],
)
def test_each_spelling(tmp_path, old, new):
    graph = load_text(tmp_path, SMALL.replace(old, new))
    assert evaluate(graph, [X])[0].tolist() == np.fmax(X, 1.5).T.tolist()
    assert (graph.interface.names, graph.interface.bindings()) == ((["x"], ["y"]), [(1, 4), (1, 2)])


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("<Ignore>", "<Never>", ":9:5: .* nan_mode must be Propagate or Ignore"),
        ("perms = [1, 0]", "perms = [0, 1]", ":10:5: TRANSPOSE: .*output-shape"),
        ("perms = [1, 0]", "axis = 1, perms = [1, 0]", "no attribute 'axis'"),
        ("Tosa.Maximum", "FAdd", "only graphs of TOSA"),
        ("@main, @x, @y", "@main, @y, @x", "must be a pointer to"),
        ("@main, @x, @y", "@main, @x", "a variable for each"),
        ("[1.5 : f32]", "[1 : i32]", "its value must be of"),
        ("2x3xf32", "2x3xsi8", "of a TOSA type"),
    ],
)
def test_mistakes_are_refused(tmp_path, old, new, problem):
    with pytest.raises(TosaError, match=problem):
        load_text(tmp_path, SMALL.replace(old, new))


def test_a_graph_constant_is_validated_without_its_data(tmp_path):
    text = SMALL.replace("EXT.ConstantCompositeReplicate [1.5 : f32]", "ARM.GraphConstant id = 7")
    with pytest.raises(TosaError, match=r"model\.constants\.npz"):
        load_text(tmp_path, text)
    report = tosaspv.validate(tmp_path / "model.mlir")
    assert report.ok and report.unchecked
    np.savez(tmp_path / "model.constants.npz", constant_7=np.float32([1]))
    with pytest.raises(FormatError, match="no constant_7 of"):
        load_text(tmp_path, text)


def test_names_bits_and_the_interface_survive(tmp_path):
    x, odd = ops.input('a "b"\n\\é', [4], "f32"), ops.input("main", [2], "i8")
    numbers = np.float32([-0.0, -np.nan, 7.038531e-26, 1e30])
    graph = Graph([x, odd], {"y": ops.sub(x, numbers), "z": ops.bitwise_not(odd)}, "net")
    graph = with_callers_types(graph, z="u1").with_state({"y": x.name}, {x.name: numbers})
    loaded = load_text(tmp_path, spirv_dialect(graph))
    assert (content_of(loaded), loaded.interface) == (content_of(graph), graph.interface)


def test_damage_gives_a_graph_or_a_refusal(tmp_path):
    x = ops.input("x", [1, 2, 2], "f32")
    transform = Graph([x], ops.rfft2d(x)).with_state({})
    for text in (SMALL, spirv_dialect(tosaspv.load(MIXED)), spirv_dialect(transform)):
        assert fuzz(tosaspv.load, tmp_path / "a.mlir", text.encode(), 400, text=True) < 400


@pytest.mark.parametrize("name", ["model.mlir", "model.dense.mlir"])
def test_the_shared_case(shared, name):
    case = shared / "faults" / "spirv_dialect"
    assert_gives_expected(tosaspv.load(case / name), case)


def test_show_prints_it(tmp_path):
    (tmp_path / "small.mlir").write_text(SMALL)
    text = succeeding("show", tmp_path / "small.mlir", "--spirv-dialect").out
    assert "= spirv.Tosa.Maximum nan_mode = <Ignore>, %arg0, %c0 : " in text
    assert evaluate(load_text(tmp_path, text), [X])[0].tolist() == np.fmax(X, 1.5).T.tolist()
