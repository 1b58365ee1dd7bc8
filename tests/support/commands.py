"""Runs `tosaspv` commands, and makes the small model that the commands' and docs' tests use."""

import contextlib
import functools
import io
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosaspv.cli import main

ROOT = Path(__file__).parents[2]
EDGES = ROOT / "examples" / "edges.mlir"
SCRIPTS = Path(sysconfig.get_path("scripts"))
IMAGE = np.random.default_rng(0).integers(-128, 128, (1, 8, 8, 1), np.int8)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one line of a refusal."""
        assert self.status == 1, self
        lines = [line for line in self.err.splitlines() if not line.startswith("note: ")]
        assert len(lines) == 1 and lines[0].startswith("error: "), self.err
        return lines[0]


def command(*words):
    """Run in this process, which is quick and is watched by the validation layer."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    return Outcome(status, out.getvalue(), err.getvalue())


def succeeding(*words):
    outcome = command(*words)
    assert outcome.status == 0, outcome.out + outcome.err
    return outcome


def user_environment():
    """As in a shell where this Python's environment is active."""
    return os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}


def place_samples(folder):
    """The edge detector as `model.mlir` and `model.tosa`, and its input as `x.npy`."""
    shutil.copy(EDGES, folder / "model.mlir")
    (folder / "model.tosa").write_bytes(_edges_flatbuffer())
    np.save(folder / "x.npy", IMAGE)


@functools.cache
def _edges_flatbuffer():
    static = EDGES.read_bytes().replace(b"<?x", b"<1x")
    translation = [SCRIPTS / "tosa-translate", "--serialize"]
    return subprocess.run(translation, input=static, capture_output=True, check=True).stdout


def edges_by_hand(image):
    """What the edge detector gives, worked out without tosaspv."""
    padded = np.pad(image[..., 0].astype(int), [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    left = np.outer([1, 2, 1], [1, 0, -1])
    sums = np.einsum("nhwij,fij->nhwf", windows, [left, -left, left.T, -left.T])
    return np.clip((sums + 4) >> 3, -128, 127).argmax(axis=3).astype(np.int32)
