"""The shared int8 networks, in every form, on plain PRO-INT."""

import numpy as np
import pytest
from support.commands import succeeding

from tosaspv import Session, Target, load, validate

PLAIN = Target.named("plain-int")


def assert_expected_bits(session, source):
    inputs = [np.load(path) for path in sorted(source.parent.glob("input_*.npy"))]
    expected = [np.load(path) for path in sorted(source.parent.glob("expected_*.npy"))]
    if source.suffix == ".tflite":  # It rounds as LiteRT does, and the files as Arm's converter.
        expected = Session(load(source), "numpy", fold=False).run(inputs).values()
    for found, wanted in zip(session.run(inputs).values(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_every_form_compiles_and_keeps_its_bits(shared, tmp_path):
    paths = [
        path for path in shared.glob("models/*_int8/*.*") if path.suffix not in (".npy", ".txt")
    ]
    assert len(paths) > 10
    for path in paths:
        succeeding("compile", path, "-o", tmp_path / "model.vgf", "--target", "plain-int")
        assert validate(tmp_path / "model.vgf", PLAIN).ok
        assert_expected_bits(Session(load(tmp_path / "model.vgf"), "numpy", fold=False), path)


@pytest.mark.parametrize("backend", ["compute", "graph"])
def test_on_vulkan(shared, backend, device):
    path = shared / "models/kws_int8/model.tosa"
    with Session(load(path), backend, target=PLAIN) as session:
        assert_expected_bits(session, path)
