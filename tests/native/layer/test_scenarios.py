"""The layer under Arm's scenario runner, and the command that starts it."""

import json
import os
import shlex
import sys

import numpy as np
import pytest
from support import arm_sdk, libraries
from support.commands import EDGES, IMAGE, ROOT, command, edges_by_hand, succeeding
from support.programs import archive_in

import tosaspv
from tosaspv import ops
from tosaspv.native.compact_code import compacted
from tosaspv.native.layer_sources import layer_files
from tosaspv.toolchain import layer_build
from tosaspv.toolchain.cache import C_LINTER

OURS = "VK_LAYER_TOSASPV_graph"
GRAPH, TENSOR = "VK_LAYER_ML_Graph_Emulation", "VK_LAYER_ML_Tensor_Emulation"
COPYING = """#version 460
#extension GL_ARM_tensors : require
layout(set = 0, binding = 0, rgba8i) uniform readonly iimage2D source;
layout(set = 0, binding = 1) uniform writeonly tensorARM<int, 4> target;
void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    ivec4 pixel = imageLoad(source, ivec2(at));
    for (uint c = 0; c < 4; c++) tensorWriteARM(target, uint[](0, at.y, at.x, c), pixel[c]);
}"""


@pytest.fixture
def runner(on_layer):
    """ASan must be loaded ahead of a program that was built without it."""
    sanitizer = libraries.succeed(["cc", "-print-file-name=libasan.so"]).strip()

    def run(scenario, **settings):
        words = arm_sdk.RUNNER, "--scenario", scenario, "--repeat", 2
        return on_layer(*words, cwd=scenario.parent, LD_PRELOAD=sanitizer, **settings)

    return run


def test_a_network_from_arms_converter(runner, tmp_path):
    source = tmp_path / "edges.mlir"
    source.write_text(EDGES.read_text().replace("<?x", "<1x"))
    vgf = arm_sdk.convert(source, tmp_path / "arm.vgf")
    _, scenario = tosaspv.save(tosaspv.load(vgf), tmp_path / "model.vgf", scenario=True).files
    vgf.replace(tmp_path / "model.vgf")
    np.save(tmp_path / "input_0.npy", IMAGE)
    [pipeline] = runner(scenario).pipelines
    assert pipeline.outcome == "compiled" and pipeline.dispatches == 2
    found = np.load(tmp_path / "output_0.npy").view(np.int32)
    np.testing.assert_array_equal(found, edges_by_hand(IMAGE))


def test_constants_that_the_device_prepares(runner, tmp_path):
    rng = np.random.default_rng(0)
    x = ops.input("x", (1, 300, 512), "f32")
    codes = rng.integers(-99, 99, (1, 300, 512), np.int8)
    weights = ops.mul(ops.cast(ops.const(codes), "f32"), ops.const(np.float32([[[0.25]]])))
    graph = tosaspv.Graph([x], ops.matmul(ops.transpose(weights, (0, 2, 1)), x))
    with tosaspv.Session(graph, "compute") as session:
        assert session.plan.preparations
    _, scenario = tosaspv.save(graph, tmp_path / "model.vgf", scenario=True, fold=False).files
    given = rng.integers(-9, 9, x.shape).astype(np.float32)
    np.save(tmp_path / "input_0.npy", given)
    assert runner(scenario).outcomes == ["compiled"]
    found = np.load(tmp_path / "output_0.npy").view(np.float32)
    np.testing.assert_array_equal(found, (codes / 4).transpose(0, 2, 1) @ given)


@pytest.mark.parametrize("width", [16, 22], ids=["whole rows", "padded rows"])
def test_tensors_that_alias_images(runner, tmp_path, width):
    """One graph writes an image, a second reads it and writes another, and a shader reads that."""
    rng = np.random.default_rng(width)
    x = ops.input("x", (1, 6, width, 4), "i8")
    sums = ops.conv2d(x, rng.integers(-9, 9, (4, 3, 3, 4), np.int8), pad=(1, 1, 1, 1))
    graph = tosaspv.Graph([x], ops.rescale(sums, multiplier=1 << 30, shift=35, out_type="i8"))
    tosaspv.save(graph, tmp_path / "net.vgf")
    expected = given = rng.integers(-128, 128, x.shape, np.int8)
    for _ in range(2):
        [expected] = tosaspv.Session(graph, "numpy").run([expected]).values()
    np.save(tmp_path / "x.npy", given)
    (tmp_path / "copying.comp").write_text(COPYING)

    def resource(kind, uid, format, dims=x.shape, **more):
        described = {"uid": uid, "dims": dims, "format": f"VK_FORMAT_{format}_SINT"}
        return {kind: described | {"shader_access": "readwrite"} | more}

    def aliased(name):
        group = {"memory_group": {"id": name}}
        picture = resource("image", f"{name}_image", "R8G8B8A8", [1, width, 6, 1], mips=1, **group)
        return [picture, resource("tensor", name, "R8", **group)]

    def bound(*uids):
        return [{"set": 0, "id": at, "resource_ref": uid} for at, uid in enumerate(uids)]

    resources = [
        {"graph": {"uid": "net", "src": "net.vgf"}},
        {"shader": {"uid": "copying", "src": "copying.comp", "type": "GLSL", "entry": "main"}},
        resource("tensor", "x", "R8", src="x.npy"),
        resource("tensor", "y", "R32", dst="y.npy"),
        *aliased("first"),
        *reversed(aliased("second")),
    ]
    of_shader = bound("second_image", "y")
    of_shader[0]["descriptor_type"] = "VK_DESCRIPTOR_TYPE_STORAGE_IMAGE"
    copying = {"shader_ref": "copying", "rangeND": [width, 6, 1], "bindings": of_shader}
    commands = [
        {"dispatch_vgf": {"graph_ref": "net", "bindings": bound("x", "first")}},
        {"dispatch_vgf": {"graph_ref": "net", "bindings": bound("first", "second")}},
        {"dispatch_compute": copying},
    ]
    scenario = tmp_path / "scenario.json"
    scenario.write_text(json.dumps({"resources": resources, "commands": commands}))
    ran = runner(scenario, options=["--programs", tmp_path / "programs"])
    assert ran.outcomes == ["compiled", "stored"]
    [program] = (tmp_path / "programs").iterdir()
    with tosaspv.Session(graph, "compute") as session:
        assert ran.pipelines[0].kernels == len(session.plan.dispatches)
        archive = archive_in(program.read_bytes())
        assert all(compacted(each.code) in archive for each in session.plan.dispatches)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy").view(np.int32), expected)


def test_clang_tidy(tmp_path):
    for name, content in layer_files().items():
        (tmp_path / name).write_bytes(content)
    folder = ROOT / "src/tosaspv/native/c/layer"
    builtin = libraries.succeed(["cc", "-print-file-name=include"]).strip()
    flags = [*layer_build.C_FLAGS, f"-isystem{builtin}", *libraries.includes(tmp_path)]
    flags += ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]  # For time.
    options = ["--quiet", f"--config-file={ROOT}/.clang-tidy", "--header-filter=/c/layer/"]
    linter = C_LINTER.find("bin/clang-tidy")
    libraries.succeed([linter, *options, *folder.glob("*.c"), "--", *flags])


def variables(*options):
    printed = succeeding("layer", "--print", *options).out
    return dict(each.split("=", 1) for each in shlex.split(printed))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([], [OURS, GRAPH, TENSOR]),
        (["mine"], ["mine", OURS, GRAPH, TENSOR]),
        ([GRAPH, TENSOR, "mine"], [OURS, GRAPH, TENSOR, "mine"]),
        ([OURS, TENSOR], [OURS, TENSOR]),
    ],
)
def test_other_layers_keep_their_places(monkeypatch, before, after):
    monkeypatch.setenv("VK_INSTANCE_LAYERS", os.pathsep.join(before))
    assert variables()["VK_INSTANCE_LAYERS"].split(os.pathsep) == after


def test_the_report_and_the_exit_status():
    events = [
        "made\tcompiled\t2000000000\t7\t4000\tmain",
        "named\tsuper \x1bsampling",
        "session\t5000000",
        *["dispatched"] * 3,
        "destroyed",
        "named\ta compute pipeline with the same handle",
        "passed\t3000000\tit is optical flow",
    ]
    script = (
        "import os, sys; file = open(os.environ['TOSASPV_LAYER_REPORT'], 'a');"
        "file.writelines(f'1:2\\t{each}\\0' for each in sys.argv[2:]); file.close();"
        "os.kill(os.getpid(), 15) if sys.argv[1] == '--Its_Own' else 0"
    )
    outcome = command("layer", "--report", "--", sys.executable, "-c", script, "--Its_Own", *events)
    assert outcome.status == 128 + 15
    assert [" ".join(line.split()) for line in outcome.err.splitlines()[1:]] == [
        "0 super sampling compiled 2 s 7 4 kB 5 MB 3",
        "1 Arm's layer 3 ms 0",
        "1: it is optical flow",
    ]


def test_what_is_missing_is_named(monkeypatch):
    assert "no-such-program: No such file" in command("layer", "--", "no-such-program").error
    assert command("layer").status == 2
    monkeypatch.setenv("CFLAGS", "-nostdinc")
    monkeypatch.setattr(layer_build, "HEADERS", layer_build.HEADERS._replace(name="absent"))
    assert "`tosaspv setup --dev`" in command("layer", "--print").error
    monkeypatch.setenv("CC", "no-such-cc")
    assert "there is no no-such-cc; install GCC" in command("layer", "--print").error
    assert "there is no no-such-cc" in command("doctor").out
    monkeypatch.setattr(layer_build, "emulation_folder", lambda: None)
    assert "(the `emulation` extra)" in command("layer", "--print").error
