"""The layer under an application of our own, habits.c, which checks its own results."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import arm_sdk, libraries
from support.assembly import assemble

from tosaspv import Graph, ops
from tosaspv.native.layer_sources import layer_manifest
from tosaspv.serializer import serialize
from tosaspv.toolchain.tools import spirv_dis

SHADER = """#version 450
layout(set = 0, binding = 0) buffer A { int a; };
layout(set = 1, binding = 0) buffer B { int b; };
layout(push_constant) uniform C { int first, second; };
void main() { a = first; b = second; }"""
NO_PYTHON = {"TOSASPV_LAYER_PYTHON": ""}
REFUSED, UNSUPPORTED, COMPILE_REQUIRED = -1000011001, -8, 1000297000


def graph_of(columns):
    x = ops.input("x", (4, columns), "i32")
    constant = ops.const(np.arange(4 * columns, dtype=np.int32).reshape(x.shape))
    return Graph([x], ops.add(ops.add(ops.reverse(x, axis=0), constant), ops.reduce_sum(x, axis=0)))


def edited(*replacements):
    text = spirv_dis(serialize(graph_of(8)).code)
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    return assemble(text)


@pytest.fixture(scope="session")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    specialization = [
        ("OpDecorate", "OpDecorate %axis SpecId 3\nOpDecorate"),
        ("OpGraphEntryPointARM", "%axis = OpSpecConstant %uint 1\nOpGraphEntryPointARM"),
        ("REVERSE %uint_0", "REVERSE %axis"),
    ]
    files = {
        "4x8.spv": serialize(graph_of(8)).code,
        "4x5.spv": serialize(graph_of(5)).code,
        "special.spv": edited(*specialization),
        "illegal.spv": edited(("REVERSE %uint_0", "REVERSE %uint_2")),
        "misnamed.spv": edited(('"main"', '"other"')),
        "shader.comp": SHADER.encode(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    compiler = arm_sdk.RUNNER.with_name("glslc")
    libraries.succeed([compiler, "--input", "shader.comp", "--output", "shader.spv"], cwd=folder)
    return folder


@pytest.fixture
def habits(on_layer, habits_program, modules):
    return lambda *words, **settings: on_layer(habits_program, *words, cwd=modules, **settings)


@pytest.mark.parametrize("alone", [False, True], ids=["above Arm's graph layer", "alone"])
def test_a_good_guest(habits, alone):
    ran = habits("layouts", "rebinding", "compute-state", "variations", "threads", alone=alone)
    assert set(ran.outcomes) <= {"compiled", "stored"}
    assert not ran.err and "messenger" not in ran.out
    assert [each.dispatches for each in ran.pipelines[:3]] == [3, 1, 3]


def test_a_thousand_pipelines_leak_nothing(habits):
    """The validation layer's own heap grows, and Mesa's cache works in a thread."""
    layers = "VK_LAYER_TOSASPV_graph:VK_LAYER_ML_Graph_Emulation:VK_LAYER_ML_Tensor_Emulation"
    ran = habits("churn", 1000, VK_INSTANCE_LAYERS=layers, MESA_SHADER_CACHE_DISABLE="true")
    assert len(ran.pipelines) == 1000
    growth = int(re.search(r"growth: (-?\d+)", ran.out)[1])
    assert growth < 500 * 16, "the last 500 each kept an allocation"


def test_mistakes_are_reported(habits):
    messages = re.findall("messenger: VK_LAYER_TOSASPV_graph: (.*)", habits("mistakes").out)
    assert [message.split(": ", 1)[-1] for message in messages] == [
        "no tensor of a TOSA type, with its memory, is bound: "
        "tensor 0, at set 0, binding 0, element 0",
        "a tensor is not of the size that the pipeline describes: "
        "tensor 1, at set 0, binding 1, element 0",
        "binding 0 of a graph was updated after its dispatch was recorded, "
        "which needs dataGraphUpdateAfterBind",
    ]


def test_an_illegal_module_is_refused(habits):
    ran = habits("illegal.spv")
    assert f"result: {REFUSED}" in ran.out and ran.outcomes == ["refused"]
    [message] = re.findall("log: (.*)", ran.out)
    assert re.search(r"REVERSE: .*axis.*\[\w+\]", message)
    assert f"messenger: VK_LAYER_TOSASPV_graph: a pipeline cannot be made: {message}" in ran.out
    assert message in ran.err


def test_lenient_hands_an_illegal_module_down(habits):
    ran = habits("misnamed.spv", options=["--lenient"])
    assert "result: 0" in ran.out and ran.outcomes == ["passed"]
    assert "goes to Arm's graph layer: there is no entry point 'main'" in ran.out


def test_stored_programs_need_no_python(habits, tmp_path):
    made, moved = tmp_path / "made here", tmp_path / "moved"
    ran = habits("if-stored", "4x8.spv", "4x8.spv", options=["--programs", made])
    assert re.findall(r"result: (\S+)", ran.out) == [str(COMPILE_REQUIRED), "0"]
    assert ran.outcomes == ["compiled"]
    shutil.move(made, moved)
    settings = {"options": ["--programs", moved], **NO_PYTHON}

    ran = habits("rebinding", "misnamed.spv", **settings)
    assert ran.outcomes == ["stored", "passed"]
    assert "goes to Arm's graph layer: TOSASPV_LAYER_PYTHON names no compiler" in ran.out
    ran = habits("misnamed.spv", alone=True, **settings)
    assert f"result: {UNSUPPORTED}" in ran.out and ran.outcomes == ["refused"]


def test_a_damaged_program_is_made_again(habits, tmp_path):
    options = ["--programs", tmp_path / "programs"]
    habits("layouts", options=options)
    first, second = sorted((tmp_path / "programs").iterdir())
    sound = first.read_bytes(), second.read_bytes()
    first.write_bytes(sound[0][:-100] + bytes([sound[0][-100] ^ 1]) + sound[0][-99:])
    second.write_bytes(sound[0])
    ran = habits("layouts", options=options)
    assert ran.outcomes == ["compiled", "compiled"]
    assert "the program file is damaged: weights" in ran.err
    assert "this is not the graph's program" in ran.err
    assert (first.read_bytes(), second.read_bytes()) == sound


def test_programs_for_families_serve_any_device(habits, tmp_path):
    habits("4x8.spv", options=["--programs", tmp_path / "all", "--gpu", "Generic, MALI"])
    [program] = (tmp_path / "all").iterdir()
    assert re.fullmatch(r"[0-9a-f]{32}\.program", program.name)
    ran = habits("rebinding", "4x8.spv", options=["--programs", program.parent], **NO_PYTHON)
    assert "on its generic kernels. The program was stored." in ran.out


def test_a_driver_that_fails_gets_a_lower_plan(habits, tmp_path):
    """A mock of the driver: a layer that refuses the first kernels that it is given."""
    name, library = "VK_LAYER_TEST_refusing", tmp_path / "refusing.so"
    source = Path(__file__).with_name("refusing_layer.c")
    libraries.succeed(
        ["cc", "-shared", "-fPIC", *libraries.includes(tmp_path), source, "-o", library]
    )
    manifest = layer_manifest(library)
    manifest["layer"] |= {"name": name, "device_extensions": []}
    (tmp_path / "refusing.json").write_text(json.dumps(manifest))
    settings = {"options": ["--programs", tmp_path / "programs"], "lowest": (name, tmp_path)}
    ran = habits("rebinding", "4x8.spv", REFUSALS="2", **settings)
    assert ran.outcomes == ["compiled", "stored"] and "lower plans are tried" in ran.out
    ran = habits("4x8.spv", REFUSALS="1", **settings)
    assert ran.outcomes == ["stored"] and not ran.err
