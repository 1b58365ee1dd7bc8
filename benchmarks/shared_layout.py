"""What it costs a product to read weights that another number of rows has laid out.

It prints the CPU time of a run with its own layout and with the other's, and the weights' memory.
"""

import argparse
import time

import numpy as np

from tosaspv import Graph, ops
from tosaspv.codegen import Planner
from tosaspv.runtime.vulkan.compute import ComputeExecutor
from tosaspv.runtime.vulkan.devices import choose_device

_ROUNDS = 5
_RUNS = {1: 20, 128: 1}
"""For each number of rows, in a round."""


def product(rows, dtype, side):
    x = ops.input("x", (1, rows, side), dtype)
    weight = np.random.default_rng(0).integers(-9, 9, (1, side, side)).astype(x.dtype.numpy)
    return Graph([x], ops.matmul(x, weight))


def least_seconds(executors, graph):
    """They take turns, so that the machine's noise falls on all alike."""
    [x] = graph.inputs
    inputs, runs = [np.ones(x.shape, x.dtype.numpy)], _RUNS[x.shape[1]]
    times = np.zeros((_ROUNDS, len(executors)))
    for turn, number in np.ndindex(times.shape):
        start = time.process_time()
        for _ in range(runs):
            executors[number].run(inputs)
        times[turn, number] = (time.process_time() - start) / runs
    return times.min(axis=0)


def weight_bytes(sets):
    return sum(sum(each.buffer_sizes.values()) for each in sets)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1024, help="of the square matrix of weights")
    parser.add_argument("--gpu", help="the family whose kernels to run")
    arguments = parser.parse_args()
    device = choose_device().as_family(arguments.gpu)
    for dtype in ("f32", "f16", "i8"):
        for rows, other in ((1, 128), (128, 1)):
            graph, planner = product(rows, dtype, arguments.side), Planner(device.profile)
            first = planner.plan(product(other, dtype, arguments.side))
            own, shared = Planner(device.profile).plan(graph), planner.plan(graph)
            with ComputeExecutor(own, device) as alone, ComputeExecutor(shared, device) as second:
                before, after = least_seconds([alone, second], graph)
            held = weight_bytes({*first.constants, *shared.constants}) / weight_bytes(
                first.constants
            )
            print(
                f"{dtype:>3}, {rows:>3} rows: {before * 1e3:6.2f} ms, and {after * 1e3:6.2f} after "
                f"{other:>3}: {after / before:.2f} times; both hold {held:.2f} times the weights"
            )


if __name__ == "__main__":
    main()
