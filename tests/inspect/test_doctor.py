import importlib.util

import pytest

from tosaspv.inspect import health
from tosaspv.runtime.vulkan import devices
from tosaspv.toolchain import cache


def findings():
    return {finding.subject: finding for finding in health.examine()}


def test_a_machine_that_is_set_up_has_no_gap():
    found = findings()
    assert {"spirv-val", "device 0", "graph backend", "onnx extra", "cache"} <= found.keys()
    gaps = {subject for subject, finding in found.items() if not finding.ok}
    assert gaps <= {"torch extra", "driver"}  # The tests need no PyTorch, and no system driver.
    assert "PRO-INT" in found["graph backend"].features[0]


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "file/a")
    monkeypatch.setattr(devices, "devices", lambda emulated: ())
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)


def test_each_gap_has_its_remedy(bare_machine):
    found = findings()
    assert not any(finding.ok for finding in found.values())
    assert all(finding.remedy for finding in found.values())
    needed = {subject for subject, finding in found.items() if finding.is_needed}
    assert needed == {"spirv-val", "spirv-dis", "Vulkan"}
    assert all("tosaspv setup" in found[subject].remedy for subject in needed)


def test_an_old_lavapipe_is_a_gap(device, monkeypatch):
    old = device.masked(name="llvmpipe (LLVM 15)", driver_version=1)
    monkeypatch.setattr(devices, "devices", lambda emulated=False: (old,))
    assert "current lavapipe" in findings()["device 0"].remedy
