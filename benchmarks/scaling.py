"""How the time to fold and serialize grows from a chain of 10,000 operators to one of 100,000.

python benchmarks/scaling.py [--operators 10000] [KIND ...]
"""

import argparse
import gc
import time

import numpy as np

from tosaspv import ops
from tosaspv.ir import Graph
from tosaspv.passes.folding import fold
from tosaspv.serializer import serialize

WEIGHTS = np.eye(4, dtype=np.float32).reshape(4, 1, 1, 4)

# Each chain repeats its steps. A step takes the last value and its own position.
CHAINS = {
    "unfoldable": [lambda x, _: ops.sigmoid(x), lambda x, _: ops.tanh(x)],
    "distinct constants": [lambda x, i: ops.add(x, i + 1.0), lambda x, i: ops.mul(x, i + 2.0)],
    "merging clamps": [lambda x, i: ops.clamp(x, -1.0 - i, 1.0 + i)],
    "sinking transposes": [
        lambda x, _: ops.transpose(x, [0, 2, 3, 1]),
        lambda x, _: ops.sigmoid(x),
    ],
    "stacked layouts": [
        lambda x, _: ops.transpose(x, [0, 3, 2, 1]),
        lambda x, _: ops.reshape(x, [1, 2, 3, 4]),
        lambda x, _: ops.sigmoid(x),
    ],
    "growing concat": [lambda x, _: ops.concat([x, np.ones((1, 2, 3, 1), np.float32)], 3)],
    "batch norms": [
        lambda x, _: ops.conv2d(x, WEIGHTS),
        lambda x, i: ops.mul(x, i + 2.0),
        lambda x, _: ops.add(x, 0.5),
        lambda x, _: ops.clamp(x, 0, 6),
    ],
    "all constant": [lambda x, i: ops.add(x if i else np.ones(x.shape, np.float32), 1.0)],
}


def chain(steps, length):
    first = last = ops.input("x", [1, 2, 3, 4], "f32")
    for position in range(length):
        last = steps[position % len(steps)](last, position)
    return Graph([first], last)


def cpu_seconds(steps, length):
    graph = chain(steps, length)
    gc.collect()
    start = time.process_time()
    serialize(fold(graph))
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"any of {list(CHAINS)}")
    parser.add_argument("--operators", type=int, default=10_000, help="in the shorter chain")
    arguments = parser.parse_args()
    short, long = arguments.operators, 10 * arguments.operators
    print(f"| Chain | {short:,} | {long:,} | Ratio |\n|---|---|---|---|")
    for kind in arguments.kinds or CHAINS:
        before, after = (cpu_seconds(CHAINS[kind], length) for length in (short, long))
        print(f"| {kind} | {before:.2f} s | {after:.1f} s | {after / before:.1f} |", flush=True)


if __name__ == "__main__":
    main()
