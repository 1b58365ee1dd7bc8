"""Files whose unknown dimensions stay unknown."""

import json

import numpy as np
import onnxruntime
import pytest
from support import arm_sdk
from support.commands import EDGES, command, edges_by_hand, succeeding
from support.onnx_models import Model

import tosaspv
from tosaspv import Graph, Session, TosaError, ops
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.passes.fold.any_size import AT_EVERY_SIZE
from tosaspv.passes.folding import RULES

RANDOM = np.random.default_rng(0)
SIZES = [(1, 1, 4, 6), (2, 1, 10, 8), (1, 1, 70, 34)]


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def upscaler(folder, last=lambda model, y: y):
    """An ONNX network of any batch, and of any even height and width."""
    model = Model()
    x = model.input(normal(*SIZES[0]), "image", ["n", 1, "h", "w"])
    full = model.Relu(model.Conv(x, normal(4, 1, 3, 3), normal(4), pads=[1] * 4))
    half = model.Conv(full, normal(4, 4, 3, 3), pads=[1] * 4, strides=[2, 2])
    half = model.BatchNormalization(half, normal(4), normal(4), normal(4), 1 + normal(4) ** 2)
    back = model.Resize(half, None, np.float32([1, 1, 2, 2]), mode="nearest")
    result = model.Conv(model.Concat(full, back, axis=1), normal(1, 8, 1, 1))
    return model.saved(folder, [last(model, result)])


def expected(source, image):
    return onnxruntime.InferenceSession(source).run(None, {"image": image})[0]


def assert_near(found, wanted):
    np.testing.assert_allclose(found, wanted, 0, 1e-4 * abs(wanted).max(), strict=True)


def test_one_file_runs_at_three_sizes_on_compute_and_on_arms_layer(tmp_path):
    source, vgf = upscaler(tmp_path), tmp_path / "net.vgf"
    succeeding("compile", source, "-o", vgf, "--keep-unknown", "--scenario")
    shapes = [each["shape"] for each in arm_sdk.dump(vgf)["resources"][-2:]]
    assert shapes == [[-1, 1, -1, -1]] * 2
    scenario = json.loads(vgf.with_suffix(".scenario.json").read_text())
    with Session(tosaspv.load(vgf, {0: SIZES[0]}), "compute") as session:
        for shape in SIZES:
            image = normal(*shape)
            wanted = expected(source, image)
            assert_near(*session.run([image]).values(), wanted)
            scenario["resources"][1]["tensor"]["dims"] = shape
            vgf.with_suffix(".scenario.json").write_text(json.dumps(scenario))
            np.save(tmp_path / "input_0.npy", image)
            arm_sdk.run_scenario(vgf.with_suffix(".scenario.json"))
            assert_near(np.load(tmp_path / "output_0.npy"), wanted)
    with pytest.raises(TosaError, match="exact-division"):
        tosaspv.load(vgf, {0: (1, 1, 5, 6)})


@pytest.mark.parametrize("fold", [True, False])
def test_an_unknown_batch_that_was_loaded_as_1(tmp_path, fold):
    tosaspv.save(tosaspv.load(EDGES), tmp_path / "a.spv", fold, keep_unknown=True)
    for batch in (1, 5):
        image = RANDOM.integers(-128, 128, (batch, 8, 8, 1), np.int8)
        with Session(tosaspv.load(tmp_path / "a.spv", {0: image.shape}), "numpy") as session:
            assert np.array_equal(session.run([image])["side"], edges_by_hand(image))


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        (lambda model, y: model.Flatten(y), "RESHAPE"),
        (lambda model, y: model.Resize(y, None, None, np.int64([1, 1, 8, 8])), "RESIZE|Resize"),
        (lambda model, y: model.ReduceMean(y, np.int64([2])), "ReduceMean"),
    ],
)
def test_what_needs_a_size_is_refused_by_name(tmp_path, last, problem):
    outcome = command(
        "compile", upscaler(tmp_path, last), "-o", tmp_path / "a.vgf", "--keep-unknown"
    )
    assert "stay unknown" in outcome.error
    assert any(name in outcome.error for name in problem.split("|"))
    assert not (tmp_path / "a.vgf").exists()


def test_inputs_in_proportion_and_a_repeated_output(tmp_path):
    def made(shapes):
        small, large = (
            ops.input(name, shape, "i32") for name, shape in zip("ab", shapes, strict=True)
        )
        total = ops.add(ops.concat([small, small], 0), large)
        return Graph([small, large], {"first": total, "second": total})

    source = ResizableGraph(made([(3,), (6,)]), [(-1,), (-1,)], made)
    tosaspv.save(source, tmp_path / "a.vgf", keep_unknown=True)
    with Session(tosaspv.load(tmp_path / "a.vgf", {0: (2,), 1: (4,)}), "numpy") as session:
        results = session.run([np.int32([1, 2]), np.int32([10, 20, 30, 40])])
    assert [each.tolist() for each in results.values()] == [[11, 22, 31, 42]] * 2


def test_the_rules_that_hold_at_every_size_exist():
    assert {rule.name for rule in RULES} >= AT_EVERY_SIZE
