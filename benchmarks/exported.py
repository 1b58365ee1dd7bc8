"""Time exported C libraries against `Session.run`, in turn. Run it with nothing else running.

python benchmarks/exported.py CASE_DIR...
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import driver_environment, require_expected, run
from turns import Side, in_turns, typical

from tosaspv.toolchain.cache import HEADERS, VULKAN

_ROUNDS = 3


def built(case, scratch):
    library, build = scratch / "library", scratch / "build"
    run(sys.executable, "-m", "tosaspv", "export", case / "model.tosa", "-o", library, "--gpu=cpu")
    run(
        "cmake", "-S", library, "-B", build, f"-DCMAKE_PREFIX_PATH={HEADERS.prefix};{VULKAN.prefix}"
    )
    run("cmake", "--build", build)
    return build / "run"


def median_in_c(program, case, scratch, runs):
    environment = driver_environment(scratch / "shaders")
    printed = run(program, case, scratch / "out", "--runs", runs, environment=environment).output
    outputs = [np.load(path) for path in sorted(scratch.glob("out/output_*.npy"))]
    require_expected(case, "the library", outputs)
    return float(re.search(r"([\d.]+) ms", printed)[1]) / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path, nargs="+", metavar="case")
    cases = parser.parse_args().cases
    print("| Workload | The library | `Session.run` | Times faster |\n|---|---|---|---|")
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            program, rounds = built(case, scratch), []
            for _ in range(_ROUNDS):
                in_python = typical(in_turns({"": Side("compute", case, processes=1)}, 1)[""])
                runs = int(np.clip(1 / in_python, 5, 500))
                rounds.append((median_in_c(program, case, scratch, runs), in_python))
        c, python = 1e3 * np.median(rounds, axis=0)
        print(f"| {case.name} | {c:.2f} ms | {python:.2f} ms | {python / c:.2f} |", flush=True)


if __name__ == "__main__":
    main()
