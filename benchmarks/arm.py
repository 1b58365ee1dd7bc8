"""Arm's tools as peers. Their binaries are called directly, so no Python launcher counts."""

import json
import re
from collections import Counter
from importlib.metadata import distribution

import numpy as np
from processes import driver_environment, inputs_of, require_expected, run


def _file(package, path):
    return distribution(package).locate_file(path)


def serialize(mlir, flatbuffer):
    translate = _file("tosa-tools", "tosa_tools/bin/tosa-translate")
    run(translate, "--serialize", mlir, "-o", flatbuffer)


def convert_command(case):
    converter = _file("ai-ml-sdk-model-converter", "model_converter/binaries/bin/model-converter")
    return converter, "-i", case / "model.tosa", "-o", "arm.vgf"


def write_scenario(case, scratch):
    """For the VGF that Arm's converter makes of the case."""
    run(*convert_command(case), cwd=scratch)
    dump = _file("ai-ml-sdk-vgf-library", "vgf_lib/binaries/bin/vgf_dump")
    scenario = run(dump, "-i", "arm.vgf", "--scenario-template", cwd=scratch).output
    scenario = re.sub(r"TEMPLATE_PATH_TENSOR_OUTPUT_(\d+)", r"arm_\1.npy", scenario)
    for number, path in enumerate(inputs_of(case)):
        scenario = scenario.replace(f'"TEMPLATE_PATH_TENSOR_INPUT_{number}"', json.dumps(str(path)))
    (scratch / "scenario.json").write_text(scenario)


def emulating(layers, shader_cache):
    """The variables for the release of Arm's layers that is in the folder `layers`."""
    return driver_environment(shader_cache, layers / "lib") | {
        "VK_LAYER_PATH": str(layers / "share/vulkan/explicit_layer.d"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_ML_Graph_Emulation:VK_LAYER_ML_Tensor_Emulation",
    }


def run_scenario(case, scratch, repeats, environment, engine, launcher=()):
    """Seconds for pipeline creation and the first run, and for each later run.

    The times are the scenario runner's own, and leave out its start, its files and its copies.
    """
    runner = _file("ai-ml-sdk-scenario-runner", "scenario_runner/binaries/bin/scenario-runner")
    options = "--repeat", repeats + 1, "--perf-counters-dump-path", "counters.json"
    command = *launcher, runner, "--scenario", "scenario.json", *options
    run(*command, cwd=scratch, environment=environment)
    outputs = sorted(scratch.glob("arm_*.npy"))
    require_expected(case, engine, map(np.load, outputs))
    for path in outputs:
        path.unlink()

    counters = json.loads((scratch / "counters.json").read_text())
    seconds = Counter()
    for counter in counters["Run Scenario"]["counters"]:
        seconds[int(counter["name"].split()[-1])] += counter["value"] / 1e6
    first, *later = (seconds[iteration] for iteration in sorted(seconds))
    return counters["Pipeline Setup"]["total time"] / 1e6 + first, later


def on_reference_model(case, scratch, graph):
    """Seconds for the whole process, which is the only way to run it."""
    results = [f"reference_{number}.npy" for number in range(len(graph.outputs))]
    options = {
        "--tosa_file": case / "model.tosa",
        "--ifm_name": ",".join(value.name for value in graph.inputs),
        "--ifm_file": ",".join(path.name for path in inputs_of(case)),
        "--ofm_name": ",".join(graph.outputs),
        "--ofm_file": ",".join(results),
        "--flatbuffer_dir": case,
        "--output_dir": scratch,
    }
    model = _file("tosa-tools", "tosa_tools/bin/tosa_reference_model")
    seconds = run(model, *(word for pair in options.items() for word in pair)).seconds
    require_expected(case, "Arm's reference model", (np.load(scratch / name) for name in results))
    return seconds
