"""Time f32 cases against what `quantize` makes of them, in turn.

python benchmarks/quantized_speed.py [--goal DB] [--cpu-time] [--against CASE_DIR] CASE_DIR...

The samples are a case's input with noise, so the goal says how wide the layers get, and the
accuracy means nothing. Each integer result must be exactly the numpy backend's.
"""

import argparse
import logging
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from processes import inputs_of
from turns import Side, in_turns, typical

import tosaspv

_SAMPLES = 4


def write_quantized(case, folder, target, goal):
    random, inputs = np.random.default_rng(0), [np.load(path) for path in inputs_of(case)]

    def varied(array):
        if array.dtype.kind != "f":
            return array
        return (array + random.normal(0, array.std() / 4, array.shape)).astype(array.dtype)

    samples = [[varied(array) for array in inputs] for _ in range(_SAMPLES)]
    floats = tosaspv.load(case / "model.tosa")
    graph = tosaspv.quantize(floats, samples, tosaspv.Target.named(target), goal=goal)
    folder.mkdir(parents=True, exist_ok=True)
    tosaspv.save(graph, folder / "model.tosa")
    integers = [
        random.integers(-128, 128, value.shape).astype(value.dtype.numpy)
        if array.dtype.kind == "f"
        else array
        for value, array in zip(graph.inputs, inputs, strict=True)
    ]
    outputs = tosaspv.Session(graph, backend="numpy").run(integers).values()
    for kind, arrays in ("input", integers), ("expected", outputs):
        for number, array in enumerate(arrays):
            np.save(folder / f"{kind}_{number}.npy", array)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path, nargs="+", metavar="case")
    parser.add_argument("--goal", type=float, default=0)
    parser.add_argument("--target", default="plain-int")
    parser.add_argument("--against", type=Path, help="a case to compare with, instead of the f32")
    parser.add_argument("--seconds", type=float, default=0.8, help="for each side of a case")
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark/quantized"))
    arguments = parser.parse_args()
    logging.getLogger("tosaspv").setLevel(logging.ERROR)
    peer = arguments.against.name if arguments.against else "f32"
    print(f"| Workload | Quantized | {peer} | Times as long |\n|---|---|---|---|")
    ratios = []
    for case in arguments.cases:
        folder = arguments.out / case.name
        write_quantized(case, folder, arguments.target, arguments.goal)
        sides = {
            "ours": Side("compute", folder, processes=2),
            "peer": Side("compute", arguments.against or case, processes=2),
        }
        times = in_turns(sides, arguments.seconds, arguments.cpu_time)
        ours, theirs = (1e3 * typical(each) for each in times.values())
        ratios.append(ours / theirs)
        print(f"| {case.name} | {ours:.2f} ms | {theirs:.2f} ms | {ratios[-1]:.2f} |", flush=True)
    print(f"| geometric mean | | | {geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
