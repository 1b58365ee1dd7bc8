"""Other machines than this one, mocked around the real loader and the real lavapipe."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tosaspv.toolchain import cache, diagnosis, drivers
from tosaspv.toolchain.cache import HEADERS, VULKAN
from tosaspv.toolchain.private_copies import private_copy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the mocks are ELF libraries")

RUN = """
import numpy as np, tosaspv
x = tosaspv.ops.input("x", (1,), "i32")
with tosaspv.Session(tosaspv.Graph([x], {"y": tosaspv.ops.abs(x)}), "compute") as session:
    print(session.run(np.int32([-3]))["y"], session.device)
"""
DOCTOR = "import tosaspv.cli; tosaspv.cli.main(['doctor'])"


def python(script, **variables):
    """What a script prints, on a machine with no driver in its usual folders."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    environment |= {"XDG_DATA_DIRS": "/nowhere"} | {name: str(v) for name, v in variables.items()}
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def build(library, source, *options):
    library.parent.mkdir(exist_ok=True)
    line = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-x", "none", *options]
    subprocess.run(line, input=source, text=True, check=True)
    return library


def install_driver(system, library, **fields):
    folder = system / "vulkan/icd.d"
    folder.mkdir(parents=True, exist_ok=True)
    icd = {"library_path": str(library), "api_version": "1.3.0", **fields}
    manifest = folder / f"{Path(library).stem}.json"
    manifest.write_text(json.dumps({"file_format_version": "1.0.1", "ICD": icd}))


@pytest.fixture(scope="module")
def gpu_driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("system")
    whole_drm = private_copy(Path(shutil.copy(VULKAN.prefix / "lib/libdrm.so.2", folder)))
    linking = [f"-Wl,-rpath,{folder}", "-Wl,-z,now", "-Wl,--no-as-needed"]
    newer = "int drmOfTomorrow(void) { return 5; }"
    drm = build(folder / "libdrm.so.2", newer, "-Wl,-soname,libdrm.so.2", *linking, whole_drm)
    source = Path(__file__).with_name("mock_gpu.c").read_text()
    options = [f'-DLAVAPIPE="{drivers.lavapipe_path()}"', f"-I{HEADERS.prefix}/include"]
    return build(folder / "libmock_gpu.so", source, *options, *linking, drm, "-ldl")


@pytest.fixture
def other_cache(tmp_path):
    """A cache of links, whose loader does not look in any prefix, as on Windows."""
    prefix = tmp_path / "cache/tosaspv/packages/vulkan"
    shutil.copytree(VULKAN.prefix, prefix, copy_function=os.symlink, ignore=_only_libraries)
    loader, own = prefix / "lib/libvulkan.so.1", os.fsencode(VULKAN.prefix)
    code = loader.read_bytes().replace(own, own[:-1] + b"_")
    loader.unlink()
    loader.write_bytes(code)
    yield tmp_path / "cache"
    shutil.rmtree(tmp_path / "cache")


def _only_libraries(folder, names):
    return [name for name in names if name in ("include", "doc", "X11") or name.startswith("tsp")]


def test_a_gpu_that_needs_newer_libraries_than_lavapipe_brings_is_used(gpu_driver, tmp_path):
    install_driver(tmp_path, gpu_driver)
    assert python(RUN, XDG_DATA_DIRS=tmp_path) == "[3] Mock GPU\n"


def test_a_portability_driver_is_used(gpu_driver, tmp_path):
    install_driver(tmp_path, gpu_driver, is_portability_driver=True)
    assert python(RUN, XDG_DATA_DIRS=tmp_path) == "[3] Mock GPU\n"


def test_each_driver_that_fails_is_listed_with_its_reason(tmp_path):
    needy = "int missing(void); int use(void) { return missing(); }"
    install_driver(tmp_path, build(tmp_path / "libneedy.so", needy, "-Wl,-z,now"))
    install_driver(tmp_path, build(tmp_path / "libhollow.so", ""))
    install_driver(tmp_path, "libabsent.so")
    (tmp_path / "vulkan/icd.d/torn.json").write_text('{"ICD": ')
    printed = " ".join(python(RUN + DOCTOR, XDG_DATA_DIRS=tmp_path).split())
    for expected in [
        f"note driver {tmp_path}/libneedy.so failed to load",
        "libneedy.so: undefined symbol: missing remedy:",
        "note driver libabsent.so failed to load libabsent.so: cannot open shared object file",
        f"note driver {tmp_path}/libhollow.so is not in use",
        f"note driver {tmp_path}/vulkan/icd.d/torn.json is not in use",
        "running on the CPU, and the driver libabsent.so failed to load",
    ]:
        assert expected in printed
    assert printed.count("ok device") == 1


def test_lavapipe_loads_after_numpy_has_loaded_an_old_cpp_library(other_cache, tmp_path):
    system = subprocess.check_output(["cc", "-print-file-name=libstdc++.so.6"], text=True).strip()
    code = Path(system).read_bytes().replace(b"GLIBCXX_3.4.30\0", b"GLIBCXX_3.4.XX\0")
    (tmp_path / "libstdc++.so.6").write_bytes(code)
    plainly = f"""
import ctypes, numpy
try:
    ctypes.CDLL({str(drivers.lavapipe_path())!r})
except OSError as error:
    print(error)
"""
    printed = python(plainly + RUN, XDG_CACHE_HOME=other_cache, LD_LIBRARY_PATH=tmp_path)
    refusal, result = printed.splitlines()
    assert "GLIBCXX_3.4.30' not found" in refusal and result.startswith("[3] llvmpipe")


def test_an_elevated_process_has_lavapipe_and_is_told_why_it_has_no_layers(other_cache, tmp_path):
    elevation = build(tmp_path / "libelevated.so", "void *secure_getenv(void *n) { return 0; }")
    printed = python(RUN + DOCTOR, XDG_CACHE_HOME=other_cache, LD_PRELOAD=elevation)
    assert printed.startswith("[3] llvmpipe") and "if this process is elevated" in printed


def test_macos_finds_a_loader_that_is_outside_the_search_path(other_cache):
    libraries = other_cache / "tosaspv/packages/vulkan/lib"
    (libraries / "libvulkan.so.1").rename(libraries / "libvulkan.1.dylib")
    (libraries / "libvulkan_lvp.so").rename(libraries / "libvulkan_lvp.dylib")
    in_use = "print('libvulkan.1.dylib' in open('/proc/self/maps').read())"
    result, is_in_use = python(RUN + in_use, XDG_CACHE_HOME=other_cache).splitlines()
    assert result.startswith("[3] llvmpipe") and is_in_use == "True"


def test_macos_finds_the_loader_of_the_sdk_and_sets_up_moltenvk(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libvulkan.1.dylib").touch()
    monkeypatch.setattr(cache, "cache_root", lambda: tmp_path / "empty")
    monkeypatch.setenv("VULKAN_SDK", str(tmp_path))
    assert drivers.loader_path() is None
    monkeypatch.setattr(sys, "platform", "darwin")
    assert drivers.loader_path() == tmp_path / "lib/libvulkan.1.dylib"
    assert "moltenvk" in cache.vulkan_part("darwin").packages


def test_the_portability_subset_is_enabled_where_a_device_has_it(device, monkeypatch):
    from tosaspv.ir import DeviceError
    from tosaspv.runtime.vulkan.api import ffi, vk
    from tosaspv.runtime.vulkan.context import Context

    asked = []

    def create(handle, info, allocator):
        asked.extend(map(ffi.string, info.ppEnabledExtensionNames[0 : info.enabledExtensionCount]))
        raise vk.VkErrorExtensionNotPresent

    monkeypatch.setattr(vk, "vkCreateDevice", create)
    with pytest.raises(DeviceError):
        Context(device.masked(extensions=frozenset(["VK_KHR_portability_subset"])))
    assert asked == [b"VK_KHR_portability_subset"]


@pytest.mark.parametrize(
    ("variable", "value", "is_used"),
    [
        ("VK_DRIVER_FILES", "/some/other.json", False),
        ("VK_ICD_FILENAMES", "/some/other.json", False),
        ("VK_LOADER_DRIVERS_SELECT", "radeon*", False),
        ("VK_LOADER_DRIVERS_SELECT", "radeon*,*LVP*", True),
        ("VK_LOADER_DRIVERS_DISABLE", "lvp*", False),
        ("VK_LOADER_DRIVERS_DISABLE", "radeon*", True),
    ],
)
def test_the_loaders_variables_apply_to_our_lavapipe(monkeypatch, variable, value, is_used):
    monkeypatch.setenv(variable, value)
    assert (drivers.lavapipe_path() is not None) == is_used


def test_a_gpu_that_the_user_may_not_open_is_named(tmp_path, monkeypatch):
    (tmp_path / "renderD128").touch()
    monkeypatch.setattr(diagnosis, "_GPU_FILES", tmp_path)
    assert not [*diagnosis.drivers([])]
    monkeypatch.setattr(os, "access", lambda *_: False)
    [finding] = diagnosis.drivers([])
    assert "renderD128 cannot be opened" in finding.detail and "`render`" in finding.remedy


def test_a_driver_that_declines_is_noted_with_a_remedy_that_can_help(tmp_path):
    declining = "void *vk_icdGetInstanceProcAddr(void *instance, const char *name) { return 0; }"
    install_driver(tmp_path, build(tmp_path / "libGLX_nvidia.so", declining))
    assert "NVIDIA_DRIVER_CAPABILITIES" in python(RUN, XDG_DATA_DIRS=tmp_path)
    printed = python(DOCTOR, VK_ICD_FILENAMES=tmp_path / "vulkan/icd.d/libGLX_nvidia.json")
    assert "unset VK_ICD_FILENAMES" in " ".join(printed.split())


@pytest.mark.parametrize("name", ["deploy", "binaries"])
def test_arms_layers_are_found_in_either_releases_folder(tmp_path, monkeypatch, name):
    (tmp_path / "emulation_layer").mkdir()
    (tmp_path / "emulation_layer/__init__.py").touch()
    (tmp_path / "emulation_layer" / name).symlink_to(drivers.emulation_folder())
    monkeypatch.syspath_prepend(tmp_path)
    assert drivers.emulation_folder() == tmp_path / "emulation_layer" / name
