"""The programs of Arm's ML SDK, as oracles."""

import json
import os
import re
import subprocess
from importlib.metadata import distribution

from tosaspv.toolchain.cache import VULKAN
from tosaspv.toolchain.drivers import emulation_folder


def _file(package, path):
    return distribution(package).locate_file(path)


def _run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


CONVERTER = _file("ai-ml-sdk-model-converter", "model_converter/binaries/bin/model-converter")


def convert(source, vgf, *options):
    if source.suffix == ".mlir":  # Releases 0.11 and 0.12 share only the generic syntax.
        text = re.sub(r"= (tosa\.\w+) ([%\w, ]+) \{", r'= "\1"(\2) {', source.read_text())
        text = re.sub(r"rounding_mode = (\w+)", r"rounding_mode = #tosa.rounding_mode<\1>", text)
        source = vgf.with_suffix(".generic.mlir")
        source.write_text(text)
    _run([CONVERTER, "-i", source, "-o", vgf, *options])
    return vgf


def dump(vgf):
    program = _file("ai-ml-sdk-vgf-library", "vgf_lib/binaries/bin/vgf_dump")
    return json.loads(_run([program, "-i", vgf]))


RUNNER = _file("ai-ml-sdk-scenario-runner", "scenario_runner/binaries/bin/scenario-runner")


def emulating():
    """The environment in which a program finds the emulation layers."""
    layers = emulation_folder()
    libraries = [layers / "lib"]
    environment = os.environ | {
        "VK_LAYER_PATH": str(layers / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_ML_Graph_Emulation:VK_LAYER_ML_Tensor_Emulation",
    }
    if driver := VULKAN.find("share/vulkan/icd.d/*.json"):
        libraries.append(VULKAN.prefix / "lib")
        environment["VK_DRIVER_FILES"] = str(driver)
    environment["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    return environment


def run_scenario(scenario):
    """On the emulation layers, from a working folder other than the scenario's."""
    _run([RUNNER, "--scenario", scenario], env=emulating(), cwd=scenario.parent.parent)
