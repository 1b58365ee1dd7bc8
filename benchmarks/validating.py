"""Time `tosaspv validate` on a folder of small modules, against `spirv-val` alone.

    python benchmarks/validating.py [--count N]

The times are CPU times, with those of child processes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tosaspv
from tosaspv import ops
from tosaspv.toolchain.tools import tool_path


def write_modules(folder, count):
    """Each is a convolution, a RESCALE and a CLAMP, of its own sizes."""
    random = np.random.default_rng(0)
    for number in range(count):
        side, reads, writes = random.integers(4, 17, 3)
        x = ops.input("x", (1, side, side, reads), "i8")
        sums = ops.conv2d(x, random.integers(-127, 128, (writes, 3, 3, reads), np.int8))
        y = ops.clamp(ops.rescale(sums, scale=0.01, out_type="i8"), 0, 127)
        tosaspv.save(tosaspv.Graph([x], y), folder / f"{number}.spv", fold=False, validate=False)


def cpu_seconds(commands):
    before = os.times()
    for command in commands:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000)
    count, peer = parser.parse_args().count, [tool_path("spirv-val"), "--target-env", "vulkan1.3"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_modules(folder, count)
        ours = cpu_seconds([[sys.executable, "-m", "tosaspv", "validate", folder, "--strict"]])
        peers = {
            "spirv-val, once for each module": [[*peer, file] for file in folder.glob("*.spv")],
            "spirv-val, given the folder": [[*peer, folder]],
        }
        print(f"tosaspv validate: {ours:.2f} s")
        for label, commands in peers.items():
            seconds = cpu_seconds(commands)
            print(f"{label}: {seconds:.2f} s, and tosaspv takes {ours / seconds:.2f} times that")


if __name__ == "__main__":
    main()
