"""Custom shaders, against Arm's converter and under Arm's runner."""

import base64
import json
import re

import numpy as np
import pytest
from support import arm_sdk
from support.assembly import GIVE_Y, TAKE_X, module
from support.mutations import fuzz

import tosaspv
from tosaspv import FormatError, GraphError, UnsupportedError
from tosaspv.cli import main
from tosaspv.importers import custom as importer
from tosaspv.serializer.vulkan_formats import ANY_FORMAT
from tosaspv.toolchain.cache import HEADERS

T = "tensor<1x2x2x4xf32>"
TENSOR = ("TENSOR_ARM", "R32_SFLOAT")
BUFFER = ("STORAGE_BUFFER", "R32_SFLOAT")
IMAGE = ("STORAGE_IMAGE", "R32G32B32A32_SFLOAT")
SAMPLED = ("COMBINED_IMAGE_SAMPLER", "R32G32B32A32_SFLOAT")
SAMPLER = {
    "min_filter": "VK_FILTER_LINEAR",
    "mag_filter": "VK_FILTER_NEAREST",
    "address_mode_u": "VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER",
    "address_mode_v": "VK_SAMPLER_ADDRESS_MODE_REPEAT",
    "border_color": "VK_BORDER_COLOR_FLOAT_OPAQUE_BLACK",
}
TWICE_AND_ONE = """#version 450
layout(local_size_x = 1) in;
layout(set = 0, binding = 3) buffer A { float a[]; };
layout(set = 1, binding = 4) buffer B { float b[]; };
void main() { b[gl_WorkGroupID.x] = 2.0 * a[gl_WorkGroupID.x] + 1.0; }"""
GLSL = {"shader_language": "GLSL", "shader_code": TWICE_AND_ONE}


def shader(result, operand, reads=TENSOR, writes=TENSOR, **fields):
    settings = {"entry_point": "main", "workgroup_sizes": [16, 1, 1]}
    for at, (side, (kind, format)) in enumerate({"input_0": reads, "output_0": writes}.items()):
        settings |= {f"{side}_descriptorset": at, f"{side}_binding": 3 + at}
        settings[f"{side}_vkdescriptortype"] = f"VK_DESCRIPTOR_TYPE_{kind}"
        settings[f"{side}_vkformat"] = f"VK_FORMAT_{format}"
    return f"""{result} = tosa.custom {operand} {{domain_name = "com.arm.VulkanCustomShader",
        operator_name = "step", implementation_attrs = {json.dumps(json.dumps(settings | fields))}}}
        : ({T}) -> {T}"""


def model(folder, *lines, returned="%y"):
    types = ", ".join(T for _ in returned.split(","))
    body = "\n".join([*lines, f"return {returned} : {types}"])
    path = folder / "model.mlir"
    path.write_text(f"func.func @main(%x: {T}) -> ({types}) {{\n{body}\n}}")
    return path


def between_graphs(folder, *views, **fields):
    return model(
        folder,
        f"%a = tosa.abs %x : ({T}) -> {T}",
        shader("%b", "%a", *views, **fields),
        f"%y = tosa.sub %b, %x : ({T}, {T}) -> {T}",
    )


def outline(vgf):
    """What an application sees of a VGF, whatever the order of its tables."""
    dump = arm_sdk.dump(vgf)

    def slots(listed):
        resources = (dump["resources"][slot["mrt_index"]] for slot in listed)
        seen = (
            each | {"index": None, "alias_group_id": "alias_group_id" in each} for each in resources
        )
        return {slot["binding"]: each for slot, each in zip(listed, seen, strict=True)}

    sequence = dump["model_sequence"]
    segments = [
        (
            each["name"],
            each["dispatch_shape"],
            dump["modules"][each["module_index"]].get("shader_type"),
            {one["set_index"]: slots(one["bindings"]) for one in each["descriptor_set_infos"]},
        )
        for each in sequence["segments"]
    ]
    return segments, slots(sequence["inputs"]), slots(sequence["outputs"])


@pytest.mark.parametrize(
    ("views", "fields"),
    [
        ((TENSOR, TENSOR), {}),
        ((BUFFER, BUFFER), GLSL),
        ((SAMPLED, IMAGE), {"input_0_sampler": SAMPLER} | GLSL | {"shader_language": "HLSL"}),
        ((IMAGE, TENSOR), {"shader_language": "SPIR-V", "shader_code": "AwIjBwAAAQA="}),
    ],
)
def test_we_write_what_arms_converter_does_and_keep_it(tmp_path, views, fields):
    source = between_graphs(tmp_path, *views, **fields)
    arms = arm_sdk.convert(source, tmp_path / "arm.vgf")
    for origin in (source, arms):
        tosaspv.save(tosaspv.load(origin), tmp_path / "ours.vgf")
        assert outline(tmp_path / "ours.vgf") == outline(arms)
        codes = (
            tosaspv.load(each).nodes[1].attributes["body"].code
            for each in (source, arms, tmp_path / "ours.vgf")
        )
        assert len(set(codes)) == 1


def test_arms_runner_runs_shaders_at_the_ends_and_between(tmp_path):
    source = model(
        tmp_path,
        shader("%a", "%x", BUFFER, BUFFER, **GLSL),
        f"%b = tosa.abs %a : ({T}) -> {T}",
        f'%k = "tosa.const"() {{values = dense<0.25> : {T}}} : () -> {T}',
        shader("%c", "%k", BUFFER, BUFFER, **GLSL),
        f"%d = tosa.add %b, %c : ({T}, {T}) -> {T}",
        shader("%y", "%d", BUFFER, BUFFER, **GLSL),
        returned="%y, %b, %y",
    )
    tosaspv.save(tosaspv.load(source), tmp_path / "first.vgf")
    again = tosaspv.save(tosaspv.load(tmp_path / "first.vgf"), tmp_path / "a.vgf", scenario=True)
    x = np.arange(-8, 8, dtype=np.float32)
    np.save(tmp_path / "input_0.npy", x.view(np.uint8))
    arm_sdk.run_scenario(again.files[1])
    y, b, copy = (np.load(tmp_path / f"output_{n}.npy").ravel().view("f4") for n in range(3))
    assert b.tolist() == abs(2 * x + 1).tolist()
    assert y.tolist() == copy.tolist() == (2 * (b + 1.5) + 1).tolist()


def test_a_flatbuffer_holds_one_too(tmp_path):
    source = between_graphs(tmp_path, BUFFER, BUFFER, **GLSL)
    flat = arm_sdk.convert(source, tmp_path / "a.tosa", "--tosa-flatbuffer")
    shaders = [tosaspv.load(each).nodes[1].attributes["body"] for each in (source, flat)]
    assert shaders[0] == shaders[1]


def test_validate_checks_the_graph_segments_and_show_shows_everything(tmp_path, capsys):
    vgf = arm_sdk.convert(between_graphs(tmp_path, BUFFER, BUFFER, **GLSL), tmp_path / "a.vgf")
    report = tosaspv.validate(vgf)
    assert report.ok and len(report.unchecked) == 1 and "GLSL" in report.unchecked[0]
    faults = tosaspv.validate(vgf, tosaspv.Target("int")).faults
    assert [fault.operator for fault in faults] == ["ABS", "SUB"]
    assert main(["show", str(vgf), "--spirv"]) == 0
    assert re.search(r"(?s) ABS .*; #version 450.* SUB ", capsys.readouterr().out)


def test_a_shaders_own_spirv_is_checked(tmp_path):
    code = base64.b64encode(module("", TAKE_X.replace("%x", "%y") + GIVE_Y)).decode()
    report = tosaspv.validate(between_graphs(tmp_path, shader_language="SPIR-V", shader_code=code))
    assert "GraphARM-09922" in str(report) and "OpTypeTensorARM-09902" in str(report)


def test_only_a_vgf_holds_one_and_no_backend_runs_one(tmp_path):
    graph = tosaspv.load(between_graphs(tmp_path))
    with pytest.raises(GraphError, match=r"cannot hold the custom shader 'step'; a \.vgf can"):
        tosaspv.save(graph, tmp_path / "a.spv")
    with pytest.raises(UnsupportedError, match="which has no code"):
        tosaspv.save(graph, tmp_path / "a.vgf", scenario=True)
    with pytest.raises(tosaspv.TosaError, match=r"no backend .* the custom shader 'step'"):
        tosaspv.Session(graph, "numpy").run(np.zeros((1, 2, 2, 4), np.float32))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"entry_point": 3}, "entry_point must be of type str"),
        ({"workgroup_sizes": [1, 1]}, "must have 3 sizes"),
        ({"input_0_binding": -1}, "input_0_binding must be from 0"),
        ({"output_0_vkformat": "VK_FORMAT_R7"}, "'VK_FORMAT_R7', which is unknown"),
        ({"shader_language": "GLSL"}, "shader_code is missing"),
        ({"shader_language": "SPIR-V", "shader_code": "AAAA"}, "not whole words"),
    ],
)
def test_wrong_settings_are_named(tmp_path, fields, message):
    with pytest.raises(FormatError, match=rf"model\.mlir:\d+.*CUSTOM.*{message}"):
        tosaspv.load(between_graphs(tmp_path, **fields))


def test_vulkans_numbers_are_those_of_its_header():
    header = HEADERS.find("include/vulkan/vulkan_core.h").read_text()
    numbers = {name: int(value) for name, value in re.findall(r"(VK_\w+) = (\d+),", header)}
    ours = dict(ANY_FORMAT.keys()) | importer.DESCRIPTOR_TYPES
    for names in importer.SAMPLER_FIELDS.values():
        ours |= names
    newer = {name for name in ours if "FPENCODING" in name and name not in numbers}
    assert {name for name in ours if ours[name] != numbers.get(name)} == newer


def test_damage_gives_a_report_and_a_graph_or_a_refusal(tmp_path):
    source = between_graphs(tmp_path, SAMPLED, IMAGE, input_0_sampler=SAMPLER, **GLSL)
    data = arm_sdk.convert(source, tmp_path / "a.vgf").read_bytes()

    def compile_again(path):
        tosaspv.save(tosaspv.load(path), tmp_path / "b.vgf", validate=False)

    assert 0 < fuzz(compile_again, tmp_path / "mutant.vgf", data, 400) < 400


def test_a_vgf_keeps_a_state_that_passes_through_a_shader(tmp_path):
    graph = tosaspv.load(between_graphs(tmp_path))
    [x], [y] = graph.interface.names
    first = np.arange(16, dtype=np.float32).reshape(1, 2, 2, 4)
    for source in (
        graph,
        tosaspv.load(model(tmp_path, f"%a = tosa.abs %x : ({T}) -> {T}", shader("%y", "%a"))),
    ):
        tosaspv.save(source.with_state({y: x}, {x: first}), tmp_path / "model.vgf")
        again = tosaspv.load(tmp_path / "model.vgf")
        assert again.interface.state == {y: x}
        np.testing.assert_array_equal(again.first_state()[x], first)
    alone = tosaspv.load(model(tmp_path, shader("%y", "%x"))).with_state({y: x})
    with pytest.raises(tosaspv.InputError, match="cannot record the state"):
        tosaspv.save(alone, tmp_path / "model.vgf")
