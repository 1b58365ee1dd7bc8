"""`export --variant`: several shapes in one library, with one copy of the weights."""

import numpy as np
import pytest
from support import libraries
from support.commands import command
from support.onnx_models import Model, assert_close, floats, runtime_results

from tosaspv.cli.options import variant

SHAPES = [(1, 32, 6, 8), (1, 32, 12, 10), (2, 32, 3, 3)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The folder, and the model."""
    folder, model, rng = tmp_path_factory.mktemp("sizes"), Model(), np.random.default_rng(0)
    x = model.input(floats(rng, *SHAPES[0]), "image", ["n", 32, "h", "w"])
    y = model.Relu(model.Conv(x, floats(rng, 32, 32, 3, 3), pads=[1] * 4))
    y = model.DepthToSpace(y, blocksize=2)
    words = [word for shape in SHAPES for word in ("--variant", "x".join(map(str, shape)))]
    libraries.export(model.saved(folder, y), folder / "library", "--name=m", "--gpu=cpu", *words)
    return folder, model.proto(y)


@pytest.mark.parametrize("route", ["cpu", "generic", "graph"])
def test_run_picks_by_shapes(exported, build, route, tmp_path):
    folder, proto = exported
    run = folder / "library" / "run"
    run = run if run.exists() else build(folder / "library")
    for shape in SHAPES[1:]:
        np.save(tmp_path / "input_0.npy", image := floats(np.random.default_rng(1), *shape))
        done = libraries.run(run, tmp_path, tmp_path, "--route", route, emulated=route == "graph")
        assert done.returncode == 0, done.stderr
        assert_close(*libraries.outputs_in(tmp_path), *runtime_results(proto, {"image": image}))
    np.save(tmp_path / "input_0.npy", image[:1])
    refused = libraries.run(run, tmp_path, tmp_path)
    assert refused.returncode == 1
    assert "takes 'image' (1, 32, 6, 8), or 'image' (1, 32, 12, 10), or" in refused.stderr


def test_every_family_and_size_shares_one_copy_of_the_weights(tmp_path):
    model, rng = Model(), np.random.default_rng(0)
    x = model.input(floats(rng, 1, 1024), "x", ["rows", 1024])
    path = model.saved(tmp_path, model.MatMul(x, floats(rng, 1024, 1024)))
    libraries.export(path, tmp_path / "a", "--name=m", "--variant=rows=1", "--variant=64x1024")
    assert 1 < (tmp_path / "a" / "m.weights").stat().st_size / path.stat().st_size < 1.5


def test_kernels_do_not_outweigh_a_small_model(tmp_path):
    model, rng = Model(), np.random.default_rng(0)
    y = model.input(floats(rng, 1, 32, 8, 8), "x", [1, 32, "h", "w"])
    for _ in range(2):
        y = model.Relu(model.Conv(y, floats(rng, 32, 32, 3, 3), pads=[1] * 4))
    path = model.saved(tmp_path, y)
    sizes = [f"--variant=1x32x{size}" for size in ("54x96", "72x128", "108x192")]
    libraries.export(path, tmp_path / "a", "--name=m", *sizes)
    assert (tmp_path / "a" / "m.weights").stat().st_size < 3 * path.stat().st_size


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("1 X 3x4", [("", (1, 3, 4))]),
        ("[1, 3, 4]", [("", (1, 3, 4))]),
        ("1x16,2x8", [("", (1, 16)), ("", (2, 8))]),
        ("ids = 1,16, mask=1x16 n=4", [("ids", (1, 16)), ("mask", (1, 16)), ("n", (4,))]),
        ("5; 1=7", [("", (5,)), ("1", (7,))]),
    ],
)
def test_spellings(text, shapes):
    assert variant(text) == shapes


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--variant=1x4", "--variant=1x3x4"], "its shape cannot be [1, 3, 4]"),
        (["--variant=1x4", "--variant=2x4", "--state=y=x"], "has the state 'x' as f32[1, 4]"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, options, complaint):
    model = Model()
    x = model.input(np.zeros((1, 4), np.float32), "x", ["rows", 4])
    path = model.saved(tmp_path, model.Neg(x, outputs=["y"]))
    assert complaint in command("export", path, "-o", tmp_path / "a", *options).error
    assert not (tmp_path / "a").exists()
