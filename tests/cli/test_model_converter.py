"""`tosaspv-model-converter`, beside Arm's converter."""

import contextlib
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import arm_sdk
from support.commands import IMAGE, ROOT, Outcome, edges_by_hand

import tosaspv
from tosaspv import Graph, ops
from tosaspv.cli import convert
from tosaspv.ops.reference import evaluate

PROGRAM = [sys.executable, "-c", "import sys, tosaspv.cli; sys.exit(tosaspv.cli.convert())"]


def converter(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = convert([str(word) for word in words])
    return Outcome(status, out.getvalue(), err.getvalue())


def arms(*words):
    return subprocess.run([arm_sdk.CONVERTER, *words], capture_output=True, text=True).stdout


def ends_of(vgf):
    """The binding, the format and the shape of each input and output."""
    dump = arm_sdk.dump(vgf)
    slots = dump["model_sequence"]["inputs"] + dump["model_sequence"]["outputs"]
    resources = [dump["resources"][slot["mrt_index"]] for slot in slots]
    return [
        (s["binding"], r["vk_format"], r["shape"]) for s, r in zip(slots, resources, strict=True)
    ]


def both(graph, *flags):
    """Our file and Arm's, by way of a `.tosa`."""
    tosaspv.save(graph, "source.tosa", fold=False)
    assert converter(*flags, "-i", "source.tosa", "-o", "ours").status == 0
    arm_sdk.convert(Path("source.tosa"), Path("arms"), *flags)
    assert ends_of("ours") == ends_of("arms")
    return tosaspv.load("ours"), tosaspv.load("arms")


def test_it_has_each_of_arms_flags_and_the_manual_lists_them():
    def flags(text):
        return set(re.findall(r"--[a-z][a-z-]*", text))

    own = flags(converter("--help").out) - {"--json"}
    assert own == flags(arms("--help"))
    assert own <= flags((ROOT / "docs" / "converter.md").read_text("utf-8"))


def test_the_version_has_arms_form():
    ours, theirs = json.loads(converter("--version").out), json.loads(arms("--version"))
    assert {key: type(ours[key]) for key in ours} == {key: type(theirs[key]) for key in theirs}
    assert tosaspv.__version__ in ours["revision"]


def test_inputs_and_outputs_are_bound_as_by_arms_converter(samples):
    x, unused, y = (
        ops.input("x", [4], "i8"),
        ops.input("unused", [2], "f32"),
        ops.input("y", [4], "i8"),
    )
    wide = ops.rescale(x, [2**30], [30], input_unsigned=True, out_type="i16")
    unsigned = ops.rescale(y, [2**30], [30], output_zp=-128, output_unsigned=True, out_type="i8")
    inputs = [np.int8([1, -1, 5, -128]), np.float32([0, 0]), np.int8([0, 3, -7, 127])]
    ours, theirs = both(Graph([x, unused, y], {"z": unsigned, "a": wide}))
    assert np.array_equal(evaluate(ours, inputs), evaluate(theirs, inputs))


@pytest.mark.parametrize("mode", ["full", "partial", "full_preserve_io"])
def test_type_narrowing(samples, mode):
    rng = np.random.default_rng(0)
    x, weight = ops.input("x", [1, 4, 4, 3], "f32"), rng.standard_normal((2, 3, 3, 3), np.float32)
    graph = Graph([x], ops.tanh(ops.conv2d(x, weight, np.float32([0.5, -1]))))
    ours, theirs = both(graph, "--type-narrowing", mode)
    (own,), (other,) = ([n for n in g.nodes if n.op is ops.conv2d] for g in (ours, theirs))
    assert (own.attributes, own.output.type) == (other.attributes, other.output.type)
    image = rng.standard_normal(x.shape).astype(ours.inputs[0].dtype.numpy)
    np.testing.assert_allclose(
        evaluate(ours, [image]), evaluate(graph, [np.float32(image)]), 0, 0.02
    )


def test_pipes(samples):
    source = (samples / "model.tosa").read_bytes()
    run = subprocess.run(PROGRAM, input=source, capture_output=True, check=True)
    (samples / "piped.vgf").write_bytes(run.stdout)
    assert np.array_equal(evaluate(tosaspv.load("piped.vgf"), [IMAGE])[0], edges_by_hand(IMAGE))


def test_unknown_dimensions_stay_so_unless_they_are_forbidden(samples):
    assert converter("-i", "model.mlir", "-o", "a.vgf").status == 0
    assert [shape for _, _, shape in ends_of("a.vgf")] == [[-1, 8, 8, 1], [-1, 8, 8]]
    outcome = converter("-i", "model.mlir", "-o", "b.vgf", "--require-static-shape")
    assert "--require-static-shape" in outcome.error


def test_the_other_flags(samples):
    x = ops.input("x", [2**15], "i32")
    tosaspv.save(Graph([x], {"sum": ops.add(x, np.full(x.shape, 7, np.int32))}), "a.tosa")
    flags = "--emit-debug-info --disable-replicated-composites --dump-mlir --experimental-analysis"
    outcome = converter("-i", "a.tosa", "-o", "a.vgf", *flags.split())
    assert "spirv.Tosa.Add" in outcome.err and "needs " in outcome.err
    data = (samples / "a.vgf").read_bytes()
    assert b"Graph.DebugInfo" in data and b"replicated" not in data
    assert converter("-i", "model.tosa", "-o", "flat", "--tosa-flatbuffer").status == 0
    assert (samples / "flat").read_bytes()[4:8] == b"TOSA"


@pytest.mark.parametrize(
    "flag", ["--enable-bespoke", "--custom-op-domain-to-opcode my:3", "--tosa-flatbuffer-schema a"]
)
def test_a_flag_without_a_meaning_is_refused_by_name(samples, flag):
    outcome = converter(*flag.split(), "-i", "model.tosa", "-o", "a.vgf")
    assert outcome.status == 2 and f"{flag.split()[0]} is not supported" in outcome.err


def test_it_keeps_its_input(samples):
    before = (samples / "model.tosa").read_bytes()
    assert "input" in converter("-i", "model.tosa", "-o", "./model.tosa").error
    assert (samples / "model.tosa").read_bytes() == before


def test_what_tosa_lacks_is_legalized_and_a_stride_keeps_its_sizes(samples):
    (samples / "a.mlir").write_text("""!t = tensor<1x?x?x1xf32>
      func.func @main(%x: !t) -> !t {
        %0 = tosa.max_pool2d %x kernel([3, 3]) stride([2, 2]) pad([0, 0, 0, 0]) : (!t) -> !t
        return %0 : !t }""")
    assert converter("-i", "a.mlir", "-o", "a.vgf").status == 0
    assert tosaspv.load("a.vgf", {0: (1, 5, 9, 1)}).outputs["output_0"].shape == (1, 2, 4, 1)
    (samples / "b.mlir").write_text("""func.func @main(%x: tensor<2xi1>) -> tensor<2xf32> {
        %0 = tosa.cast %x : (tensor<2xi1>) -> tensor<2xf32>
        return %0 : tensor<2xf32> }""")
    assert converter("-i", "b.mlir", "-o", "b.vgf").status == 0
    assert evaluate(tosaspv.load("b.vgf"), [np.bool_([1, 0])])[0].tolist() == [1, 0]
