"""An exported library, on a lavapipe that a mock makes answer and fail as other drivers do."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from support import libraries
from support.commands import command, succeeding
from support.kernels import Draft

import tosaspv
from tosaspv import Graph, ops
from tosaspv.native import compute_route
from tosaspv.ops.reference import evaluate
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.device_rules import FAMILY_RULES, rule_for
from tosaspv.spirv import Capability, ExecutionMode

MOCK = Path(__file__).with_name("odd_driver.c")
MALI, NVIDIA, SAMSUNG, UNKNOWN = 0x13B5, 0x10DE, 0x144D, 0x1234
INCOMPLETE, INITIALIZATION_FAILED = 5, -3


def mixed(draft):
    """Three products of i8, and infinity times 0."""
    y = draft.input((1, 64, 64), "i8")
    for _ in range(3):
        y = ops.matmul(y, draft.const((1, 64, 64), "i8"))
        y = ops.rescale(y, 2**30, 40, out_type="i8")
    specials = draft.given(np.array([np.nan, np.inf, -np.inf, 1], np.float32))
    return [y, ops.mul(specials, 0.0)]


def long_loop(draft):
    """On a CPU one lane takes the whole of a sum of i48."""
    return [ops.matmul(draft.input((1, 1, 2**20), "i16"), draft.input((1, 2**20, 2), "i16"))]


@pytest.fixture(scope="module")
def running(build, tmp_path_factory):
    @functools.cache
    def built(outputs_of):
        folder, draft = tmp_path_factory.mktemp("odd"), Draft()
        graph = draft.graph(outputs_of(draft))
        tosaspv.save(graph, folder / "net.spv")
        for number, array in enumerate(draft.arrays.values()):
            np.save(folder / f"input_{number}.npy", array)
        # Small submissions stand for large models.
        rules = [each._replace(submission_work=each.submission_work >> 14) for each in FAMILY_RULES]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compute_route, "FAMILY_RULES", rules)
            libraries.export(folder / "net.spv", folder / "net", "--gpu", "mali,nvidia,radeon,cpu")
        wrapped = re.findall(r"^WRAPPED\(\w+, (\w+)", MOCK.read_text(encoding="utf-8"), re.M)
        program = build(folder / "net", main=MOCK, wrapped=wrapped)
        return program, folder, evaluate(graph, [*draft.arrays.values()])

    def run(outputs_of=mixed, **settings):
        """What it printed. If it succeeds, its results are right."""
        program, folder, expected = built(outputs_of)
        words = (f"{name}={int(number)}" for name, number in settings.items())
        outputs = tmp_path_factory.mktemp("outputs")
        result = libraries.run("env", *words, program, folder, outputs)
        assert result.returncode in (0, 1), result
        if result.returncode == 0:
            count = 1 if settings.get("NO_CONTROLS", 0) & 1 else None
            np.testing.assert_equal(libraries.outputs_in(outputs)[:count], expected[:count])
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_phone_has_its_features_as_extensions_too(running, version):
    said = running(VENDOR=MALI, VERSION=version)
    assert "with the mali plan (dot products)" in said and "passed over" not in said


def test_addresses_as_an_extension(running):
    assert "with the cpu plan (whole subgroups)" in running(VERSION=1)


def test_each_better_plan_is_explained(running):
    said = running(OLD_LAVAPIPE=1)
    assert "with the cpu plan, on" in said and said.count("passed over") == 1
    assert "over the cpu plan (whole subgroups): the kernels are for lavapipe 26 or later" in said
    assert "the library has no plan for the family adreno" in running(VENDOR=0x5143)


@pytest.mark.parametrize("lacking", range(4))
def test_generic_has_the_float_controls_that_the_device_has(running, lacking):
    said = running(VENDOR=UNKNOWN, NO_CONTROLS=lacking)
    assert "with the generic plan" in said
    assert (f"control {ExecutionMode.SignedZeroInfNanPreserve:d}" in said) == (not lacking & 1)
    assert (f"control {ExecutionMode.RoundingModeRTE:d}" in said) == (not lacking & 2)


@pytest.mark.parametrize("result", [0, INCOMPLETE, INITIALIZATION_FAILED])
def test_a_null_pipeline_leads_to_the_next_plan(running, result):
    said = running(VENDOR=MALI, BAD_CAPABILITY=Capability.DotProduct, RESULT=result)
    assert "over the mali plan (dot products): the driver cannot compile a kernel: product" in said
    assert "with the mali plan, on" in said and "error" not in said


def test_with_no_plan_left_the_kernel_is_named(running):
    said = running(VENDOR=MALI, BAD_CAPABILITY=Capability.Shader)
    assert "error: the driver cannot compile a kernel: product" in said


@pytest.mark.parametrize("heap", [1, 2], ids=["small", "full"])
def test_memory_comes_from_another_heap(running, heap):
    assert "error" not in running(SMALL_HEAP=heap)


def test_submissions_are_cut_by_the_device(running):
    phone, card = (running(VENDOR=SAMSUNG, DISCRETE=n).count("a submission") for n in (0, 1))
    assert phone >= card + 2
    for rule in FAMILY_RULES:
        assert FAMILIES[rule.family].max_submission_work <= rule.submission_work
    assert rule_for(1, 21, SAMSUNG).submission_work == 2**31


def test_an_old_lavapipe_gets_no_plan_whose_loops_it_would_cut(running):
    assert "with the cpu plan" in running(long_loop)
    said = running(long_loop, OLD_LAVAPIPE=1)
    assert "with the generic plan" in said
    assert "this old lavapipe would cut a kernel's loops short, so install Mesa 26" in said


def test_a_tensor_too_large_for_generic_leaves_out_only_that_plan(tmp_path):
    x = ops.input("x", (1, 32, 1080, 1920), "f32")
    tosaspv.save(Graph([x], ops.abs(x)), tmp_path / "a.spv")
    words = "export", tmp_path / "a.spv", "-o", tmp_path / "a", "--gpu"
    outcome = succeeding(*words, "nvidia,mali")
    assert "the generic plan is left out: a tensor of 265,420,800 bytes" in outcome.err
    assert "nvidia" in outcome.out and "mali" in outcome.out and "generic" not in outcome.out
    assert "265,420,800 bytes" in command(*words, "generic").error


def test_the_module_for_mali_is_one_that_its_neural_hardware_takes(tmp_path):
    x = ops.input("x", (2, 2, 2, 3), "i32")
    y = ops.rescale(x, 2**30 + 1, 40, rounding_mode="DOUBLE_ROUND", out_type="i8")
    y = ops.transpose(ops.reshape(y, (2, 2, 2, 3, 1)), (1, 0, 3, 2, 4))
    tosaspv.save(Graph([x], ops.reshape(y, (4, 6))), tmp_path / "a.spv")
    words = "export", tmp_path / "a.spv", "-o", tmp_path / "a", "--gpu"
    assert "PRO-INT; level 8K; rank 4" in succeeding(*words, "mali").out
    assert "EXT-DOUBLEROUND" in succeeding(*words, "adreno").out
    assert "EXT-DOUBLEROUND" in succeeding(*words, "mali", "--target", "int").out
