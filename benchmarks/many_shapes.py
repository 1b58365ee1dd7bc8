"""What other input shapes cost an ONNX model, in CPU time and in memory, with empty caches.

    python benchmarks/many_shapes.py MODEL.onnx
    python benchmarks/many_shapes.py MODEL.onnx --shape 1x3xNxN --sizes 224,160,192 --library

`N` in the shape of each input takes each size in turn. Every result is held to ONNX Runtime's.
"""

import argparse
import contextlib
import io
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import tosaspv
from tosaspv.cli import main as command
from tosaspv.toolchain import cache

_SIZES = "16,23,9,41,12,57,32,7,64,19,90,28,128"


def timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def inputs_for(peer, pattern, size):
    shape, random = (
        [size if n == "N" else int(n) for n in pattern.split("x")],
        np.random.default_rng(size),
    )

    def drawn(given):
        if "int" not in given.type:
            return random.standard_normal(shape, np.float32)
        return random.integers(1000, 2000, shape) if "input" in given.name else np.ones(shape, int)

    return {given.name: drawn(given) for given in peer.get_inputs()}


def shapes_of(inputs):
    return {name: array.shape for name, array in inputs.items()}


def error_of(session, peer, inputs):
    """As a share of the largest magnitude."""
    pairs = zip(session.run(inputs).values(), peer.run(None, inputs), strict=True)
    return max(np.abs(ours - theirs).max() / np.abs(theirs).max() for ours, theirs in pairs)


def codes_of(session):
    return {dispatch.code for dispatch in session.plan.dispatches}


def new_shapes(model, peer, runs, precision):
    def first_result():
        session = tosaspv.Session(tosaspv.load(model, shapes_of(runs[0])), precision=precision)
        session.run(runs[0])
        return session

    first, session = timed(first_result)
    memory, codes, times = session.memory_bytes, codes_of(session), []
    known = len(codes)
    for inputs in runs[1:]:
        times.append(timed(lambda inputs=inputs: session.run(inputs))[0])
        codes |= codes_of(session)
    shares = statistics.median(times) / first, max(times) / first
    print(f"first load and run: {first:.2f} s, {known} kernels, {memory / 1e6:.1f} MB")
    print(f"a new shape and its run: {shares[0]:.0%} of that, and at most {shares[1]:.0%}")
    growth = session.memory_bytes / memory - 1
    print(f"{len(times)} of them add {len(codes) - known} kernels, and {growth:.1%} of memory")
    again(session, peer, runs)


def padded(model, peer, runs, largest):
    graph = tosaspv.load(model, shapes_of(runs[0]))
    with tosaspv.Session(graph, shapes=[*map(shapes_of, largest)], pad=True) as session:
        plans = set()
        for inputs in [*largest, *runs]:
            session.run(inputs)
            plans.add(session.plan)
        print(f"padded to {len(largest)} shapes, {len(runs)} sizes ran on {len(plans)} plans")
        again(session, peer, runs)


def again(session, peer, runs):
    ours = timed(lambda: [session.run(inputs) for inputs in runs])[0]
    error = max(error_of(session, peer, inputs) for inputs in runs)
    theirs = timed(lambda: [peer.run(None, inputs) for inputs in runs])[0]
    print(f"  all again: {ours / theirs:.2f} times ONNX Runtime's time; they differ by {error:.1e}")


def library(model, runs, folder):
    words = ["export", str(model), "-o", str(folder), "--name", "model"]
    for inputs in runs:
        shapes = (f"{name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items())
        words += ["--variant", ",".join(shapes)]
    with contextlib.redirect_stdout(io.StringIO()):
        assert command(words) == 0
    size = sum(path.stat().st_size for path in folder.glob("model*"))
    print(f"a library of {len(runs)} sizes: {size / model.stat().st_size:.2f} times the model")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--shape", default="1xN")
    parser.add_argument("--sizes", default=_SIZES)
    parser.add_argument("--pad", metavar="SIZES", help="also run padded to these, as in 32,64,128")
    parser.add_argument("--precision")
    parser.add_argument("--library", action="store_true", help="only export the first three sizes")
    arguments = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Its other threads would spin, and count as CPU time.
    peer = onnxruntime.InferenceSession(arguments.model, options)

    def at(sizes):
        return [inputs_for(peer, arguments.shape, int(size)) for size in sizes.split(",")]

    runs = at(arguments.sizes)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MESA_SHADER_CACHE_DISABLE"] = "true"
        cache.kernels_root = lambda: Path(folder) / "kernels"
        if arguments.library:
            library(arguments.model, runs[:3], Path(folder) / "library")
            return
        new_shapes(arguments.model, peer, runs, arguments.precision)
        if arguments.pad:
            padded(arguments.model, peer, runs, at(arguments.pad))


if __name__ == "__main__":
    main()
