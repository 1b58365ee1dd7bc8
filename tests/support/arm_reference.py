"""Runs a graph in Arm's reference model, which also checks every REQUIRE."""

import subprocess

import numpy as np
from support.model_files import ARM_TOOLS

from tosaspv.importers.flatbuffer import read_flatbuffer
from tosaspv.serializer.tosa_writing import tosa_flatbuffer


def on_reference_model(graph, inputs, folder):
    """The outputs, in order. Level 8K is enforced."""
    (folder / "model.tosa").write_bytes(tosa_flatbuffer(graph))
    written = read_flatbuffer(memoryview((folder / "model.tosa").read_bytes()), "model.tosa")
    given, results = written.interface.names
    files = {name: f"t{number}.npy" for number, name in enumerate(given + results)}
    for name, array in zip(given, inputs, strict=True):
        np.save(folder / files[name], array)
    options = {
        "tosa_file": folder / "model.tosa",
        "ifm_name": ",".join(given),
        "ifm_file": ",".join(files[name] for name in given),
        "ofm_name": ",".join(results),
        "ofm_file": ",".join(files[name] for name in results),
        "flatbuffer_dir": folder,
        "output_dir": folder,
        "tosa_level": "EIGHTK",
    }
    command = [ARM_TOOLS / "tosa_reference_model", *(f"--{k}={v}" for k, v in options.items())]
    # With a PATH, it starts a debugger when it aborts.
    run = subprocess.run(command, env={"PATH": ""}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return [np.load(folder / files[name]) for name in results]
