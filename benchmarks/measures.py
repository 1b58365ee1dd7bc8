"""What is measured on each workload. Times are lists of seconds."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import arm
import numpy as np
import peak
import peers
from layer import releases
from processes import inputs_of, peak_megabytes, run
from turns import Side, in_turns

import tosaspv
from tosaspv.runtime.vulkan.devices import choose_device

_HERE = Path(__file__).resolve().parent
_TOSASPV = Path(sys.executable).with_name("tosaspv")
_PROCESS_REPEATS = 5
_ARM_WORK = 4 * 10**8
"""The multiply-adds that Arm's layer is timed for, in 2 to 30 frames."""
_REFERENCE_WORK = (10**9, 10**10)
"""The multiply-adds of the workloads on which the two references are compared."""


class Job(NamedTuple):
    case: Path
    graph: tosaspv.Graph
    out: Path
    scratch: Path
    seconds: float
    """For each engine that takes turns."""


def machine(out):
    device = choose_device()
    rates = {"f32": True, "i32": False}
    return {
        "device": str(device),
        "cores": os.cpu_count(),
        "peak": {
            name: peak.multiply_adds_per_second(device, is_float)
            for name, is_float in rates.items()
        },
        "peers": peers.versions(out),
    }


def _kernels(job):
    inputs = [np.load(path) for path in inputs_of(job.case)]
    with tosaspv.Session(job.graph, backend="compute") as session:
        runs = [session.profile(inputs) for _ in range(3)]
    return {
        "kernels": [
            kernels[0]._asdict() | {"seconds": float(np.median([k.seconds for k in kernels]))}
            for kernels in zip(*runs, strict=True)
        ],
        "type": "f32" if any(node.output.dtype.is_float for node in job.graph.nodes) else "i32",
    }


def _inference(job, known):
    """Peers run the f32 cases that have a source model. Their integer results are not exact."""
    sides = {"ours": Side("compute", job.case), "mali": Side("mali", job.case, processes=2)}
    has_source = any((job.case / name).exists() for name in ("model.tflite", "model.onnx"))
    if has_source and known["type"] == "f32":
        sides |= peers.sides(job.case, job.out, processes=2)
    return {"turns": in_turns(sides, job.seconds)}


def _on_arms_layers(job, known):
    """Only the newest release starts with an empty cache, for the time to its first result."""
    arm.write_scenario(job.case, job.scratch)
    frames = int(np.clip(_ARM_WORK // max(_work(known), 1), 2, 30))
    result = {"arm": {}}
    found = releases([peers.arms_newest(job.out)])
    older = list(found)[:-1]
    for version, layers in found.items():
        shaders = (job.out if version in older else job.scratch) / "shaders_of_arm"
        environment, engine = arm.emulating(layers, shaders), f"Arm's layer {version}"
        first, later = arm.run_scenario(job.case, job.scratch, frames, environment, engine)
        result["arm"][version] = later
    return result | {"arm_first": first}


def _work(known):
    return sum(kernel["multiply_adds"] for kernel in known["kernels"])


def _first_results(job, _known):
    def whole_process():
        command = sys.executable, _HERE / "first_result.py", job.case, job.scratch / "kernels"
        shaders = {"MESA_SHADER_CACHE_DIR": str(job.scratch / "shaders")}
        return run(*command, environment=shaders).seconds

    return {"cold": whole_process(), "warm": [whole_process() for _ in range(3)]}


def _compiling(job, _known):
    model = job.case / "model.tosa"
    commands = {
        "compile": (_TOSASPV, "compile", model, "-o", "ours.spv"),
        "convert": arm.convert_command(job.case),
        "import_numpy": (sys.executable, "-c", "import numpy"),
    }
    result = {name: [] for name in commands}
    for _ in range(_PROCESS_REPEATS):
        for name, command in commands.items():
            result[name].append(run(*command, cwd=job.scratch).seconds)
    for name in "compile", "convert":
        result[f"{name}_megabytes"] = peak_megabytes(*commands[name], cwd=job.scratch)
    return result | {"model_megabytes": model.stat().st_size / 2**20}


def _references(job, known):
    if not _REFERENCE_WORK[0] < _work(known) < _REFERENCE_WORK[1]:
        return {}
    result = in_turns({"numpy": Side("numpy", job.case, processes=1)}, job.seconds)
    reference = [arm.on_reference_model(job.case, job.scratch, job.graph) for _ in range(3)]
    return result | {"reference": reference}


PARTS = {
    "inference": _inference,
    "arm": _on_arms_layers,
    "first-result": _first_results,
    "compiling": _compiling,
    "references": _references,
}


def of_case(case, out, scratch, parts, seconds):
    job = Job(case, tosaspv.load(case / "model.tosa"), out, scratch, seconds)
    result = _kernels(job)
    for part in parts:
        result |= PARTS[part](job, result)
    return result
