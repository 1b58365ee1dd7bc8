"""Set-up's own logic, with rattler replaced or on a local mirror.

`make test` does the real thing before any test.
"""

import errno
import http.server
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tosaspv.ir import FileError, ToolError
from tosaspv.toolchain import cache, setup
from tosaspv.toolchain.conda_settings import conda_forge_channel


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(cache.platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path / "cache"


def install_with(monkeypatch, then=lambda: None):
    installed = []

    def download_and_link(part, draft):
        (draft / "bin").mkdir()
        (draft / "bin/tool").touch()
        then()
        installed.append(part.name)

    monkeypatch.setattr(setup, "_download_and_link", download_and_link)
    return installed


def raising(error):
    def fail():
        raise error

    return fail


def test_each_part_is_installed_once(root, monkeypatch):
    installed = install_with(monkeypatch)
    setup.setup()
    assert installed == ["spirv-tools", "vulkan"]
    setup.setup(dev=True)
    assert installed == ["spirv-tools", "vulkan", "validation", "headers", "clang-tools"]


def test_concurrent_set_ups_take_turns(root, monkeypatch):
    installed = install_with(monkeypatch, then=lambda: time.sleep(0.02))
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(setup.setup) for _ in range(3)]:
            future.result()
    assert installed == ["spirv-tools", "vulkan"]


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (ToolError("no route"), ToolError, "no route"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), FileError, "No space left"),
    ],
)
def test_an_unfinished_part_is_not_used_and_is_redone(root, monkeypatch, failure, raised, message):
    install_with(monkeypatch, then=raising(failure))
    with pytest.raises(raised, match=message):
        setup.setup()
    assert not cache.SPIRV_TOOLS.prefix.exists()
    install_with(monkeypatch)
    setup.setup()
    assert cache.SPIRV_TOOLS.find("bin/tool")


def test_a_part_left_by_a_killed_process_is_not_used_and_is_redone(root, monkeypatch):
    (cache.SPIRV_TOOLS.prefix / "bin").mkdir(parents=True)
    (cache.SPIRV_TOOLS.prefix / "bin/half").touch()
    assert cache.SPIRV_TOOLS.find("bin/half") is None
    install_with(monkeypatch)
    setup.setup()
    assert cache.SPIRV_TOOLS.find("bin/*").name == "tool"


def test_an_unwritable_cache_is_named(root):
    root.touch()
    with pytest.raises(FileError, match=f"cannot install into {root}"):
        setup.setup()


@pytest.fixture
def condarc(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".condarc"


@pytest.mark.parametrize(
    ("settings", "channel"),
    [
        ("", "conda-forge"),
        ("channels: [conda-forge, file:///other]", "conda-forge"),
        ("\ufeffchannel_alias: file:///a/\r\n", "file:///a/conda-forge"),
        (
            "channel_alias: file:///a\ncustom_channels: {conda-forge: file:///b}",
            "file:///b/conda-forge",
        ),
        ("mirrored_channels:\n  conda-forge:\n    - file:///c/forge", "file:///c/forge"),
        ("channels:\n  - file:///d/conda-forge", "file:///d/conda-forge"),
    ],
)
def test_condas_settings_name_the_mirror(condarc, settings, channel):
    condarc.write_bytes(settings.encode())
    assert conda_forge_channel() == channel


@pytest.mark.parametrize(("is_silent", "reason"), [(False, "403"), (True, "nothing has arrived")])
def test_a_failing_mirror_costs_no_installation(root, condarc, monkeypatch, is_silent, reason):
    with monkeypatch.context() as mocked:
        install_with(mocked)
        setup.setup()
    cache.VULKAN.receipt.write_text("of an older release")
    asked, over = [], threading.Event()

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if is_silent:
                over.wait()
            else:
                self.send_error(403)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        if is_silent:
            monkeypatch.setattr(setup, "_MOST_IDLE_SECONDS", 1)
        try:
            with pytest.raises(ToolError, match=reason):
                setup.setup()
        finally:
            over.set()
            server.shutdown()
    assert is_silent or asked[0].startswith("/conda-forge/")
    assert cache.VULKAN.find("bin/tool")
    assert sorted(path.name for path in root.glob("packages/*")) == ["spirv-tools", "vulkan"]


def test_another_releases_kernels_go_once_they_are_unused(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "kernels_root", lambda: tmp_path)
    own = cache.kernel_folder("another-device")
    stale, recent = (cache.kernels_root() / f"0.0.{n}-device" for n in (1, 2))
    for folder in (stale, recent):
        folder.mkdir()
    for folder in (stale, own):
        os.utime(folder, (0, 0))
    assert {cache.kernel_folder("device"), own, recent} == {*cache.kernels_root().iterdir()}
