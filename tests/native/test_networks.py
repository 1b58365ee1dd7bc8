"""Whole networks as libraries. Options add the runs that are too slow to make each time."""

from support import libraries
from support.model_files import assert_expected
from support.networks import NETWORKS


def pytest_generate_tests(metafunc):
    if "network" in metafunc.fixturenames:
        everything = metafunc.config.getoption("export_all")
        metafunc.parametrize("network", NETWORKS if everything else ["kws_int8", "resnet8_f32"])
    if "arm64_root" in metafunc.fixturenames:
        root = metafunc.config.getoption("arm64_root")
        metafunc.parametrize("arm64_root", [root] if root else [])


def test_as_c_and_cplusplus_by_each_route(shared, build, tmp_path, network):
    case = shared / "models" / network
    library = libraries.export(case / "model.tosa", tmp_path / "lib", "--gpu", "cpu,Mali")
    for language in libraries.LANGUAGES:
        program = build(library, language=language)
        for route in ("route: graph", "route: compute, with the cpu plan"):
            outputs = tmp_path / f"{language} {route}"
            result = libraries.run(program, case, outputs, emulated="graph" in route)
            assert result.returncode == 0 and route in result.stdout, result
            assert_expected(libraries.outputs_in(outputs), case)
    assert "no native route: the device lacks an extension: VK_ARM_" in result.stdout


def test_on_aarch64_under_qemu(shared, tmp_path, arm64_root):
    case = shared / "models" / "kws_int8"
    library = libraries.export(case / "model.tosa", tmp_path / "lib", "--gpu", "cpu,mali")
    definitions = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_C_COMPILER": "aarch64-linux-gnu-gcc",
        "CMAKE_EXE_LINKER_FLAGS": "-Wl,--allow-shlib-undefined",
        "Vulkan_LIBRARY": arm64_root / "usr/lib/aarch64-linux-gnu/libvulkan.so",
    }
    options = (f"-D{name}={value}" for name, value in definitions.items())
    program = libraries.cmake(library, tmp_path / "build", *options) / "run"
    driver = arm64_root / "usr/share/vulkan/icd.d/lvp_icd.json"
    qemu = ["qemu-aarch64-static", "-L", arm64_root, "-E", f"VK_DRIVER_FILES={driver}"]
    for route in ("cpu", "mali"):
        libraries.succeed([*qemu, program, case, tmp_path / route, "--route", route])
        assert_expected(libraries.outputs_in(tmp_path / route), case)
