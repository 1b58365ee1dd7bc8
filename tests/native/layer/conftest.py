"""The layer, built under the sanitizers, and the applications that run on it."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from support import libraries
from support.commands import succeeding

from tosaspv.api import layer_launch
from tosaspv.native.layer_report import pipelines_in
from tosaspv.toolchain import layer_build
from tosaspv.toolchain.cache import HEADERS

HERE = Path(__file__).parent
GRAPH, TENSOR = "VK_LAYER_ML_Graph_Emulation", "VK_LAYER_ML_Tensor_Emulation"
VALIDATION = "VK_LAYER_KHRONOS_validation"
SANITIZED = ["-O0", *libraries.STRICT, *libraries.SANITIZED]


class Ran(NamedTuple):
    out: str
    err: str
    pipelines: list

    @property
    def outcomes(self):
        return [each.outcome for each in self.pipelines]


@pytest.fixture(scope="session")
def _layer_root(tmp_path_factory):
    return tmp_path_factory.mktemp("layer")


@pytest.fixture(autouse=True)
def _private_layer(_layer_root, monkeypatch):
    for module in (layer_build, layer_launch):
        monkeypatch.setattr(module, "layer_root", lambda: _layer_root)
    monkeypatch.setenv("CFLAGS", shlex.join(SANITIZED))


@pytest.fixture
def on_layer(tmp_path, monkeypatch):
    """Runs a command with the validation layer beneath ours. Nothing may complain."""

    def run(*words, cwd, options=(), alone=False, lowest=None, **variables):
        beneath = [TENSOR, VALIDATION] if alone else [GRAPH, TENSOR, VALIDATION]
        environment = libraries.environment() | {"VK_INSTANCE_LAYERS": os.pathsep.join(beneath)}
        if lowest:  # The name of one more layer, and the folder of its manifest.
            for name, more in zip(("VK_INSTANCE_LAYERS", "VK_LAYER_PATH"), lowest, strict=True):
                environment[name] += f"{os.pathsep}{more}"
        with monkeypatch.context() as patch:
            for name in ("VK_LAYER_PATH", "VK_INSTANCE_LAYERS", "LD_LIBRARY_PATH"):
                patch.setenv(name, environment[name])
            printed = succeeding("layer", "--print", *options).out
        events = tmp_path / "events"
        events.write_bytes(b"")
        environment |= dict(each.split("=", 1) for each in shlex.split(printed)) | variables
        environment["TOSASPV_LAYER_REPORT"] = str(events)
        environment["LSAN_OPTIONS"] = f"suppressions={HERE}/others_leaks.txt:print_suppressions=0"
        done = subprocess.run(
            [*map(str, words)], cwd=cwd, env=environment, capture_output=True, text=True
        )
        said = done.stdout + done.stderr
        complaints = ("Validation ", "VUID-vk", "VUID-Vk", "SYNC-", "Sanitizer", "runtime error")
        assert not any(each in said for each in complaints), said
        assert done.returncode == 0, said
        return Ran(done.stdout, done.stderr, pipelines_in(events.read_bytes()))

    return run


@pytest.fixture(scope="session")
def habits_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("habits") / "habits"
    flags = ["-std=gnu11", "-pthread", *SANITIZED, f"-I{HEADERS.find('include')}"]
    linked = [libraries.loader(), "-Wl,--allow-shlib-undefined", "-o", program]
    libraries.succeed(["cc", *flags, HERE / "client.c", HERE / "habits.c", *linked])
    return program
