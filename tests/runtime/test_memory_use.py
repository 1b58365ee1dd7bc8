"""Memory stays flat. Run this file as a script for the full counts."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tosaspv import Graph, Session, ops


def resident_kib():
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0])


def growth(action, count):
    """KiB gained over `count` calls, once some more have settled the allocators."""
    for _ in range(max(count // 10, 30)):
        action()
    before = resident_kib()
    for _ in range(count):
        action()
    return resident_kib() - before


def measure(backend, runs, sessions):
    x = ops.input("x", (64, 256), "i32")
    weights = np.arange(64 * 256, dtype=np.int32).reshape(x.shape)
    graph = Graph([x], ops.add(x, ops.const(weights)))

    def open_run_and_close():
        with Session(graph, backend) as session:
            session.run(weights)

    over_sessions = growth(open_run_and_close, sessions)
    with Session(graph, backend) as session:
        return growth(lambda: session.run(weights), runs), over_sessions


@pytest.mark.parametrize("backend", ["compute", "graph"])
def test_memory_is_flat(backend):
    # In a process of its own, as the validation layer keeps records that grow.
    command = [sys.executable, __file__, backend, "500", "30"]
    one_heap = os.environ | {"MALLOC_ARENA_MAX": "1"}
    output = subprocess.check_output(command, env=one_heap, text=True)
    # lavapipe settles in steps of 1 MiB. Leaking each output would add 31, and each session's
    # three tensors 5.6.
    assert max(map(int, output.split())) < 4096, output


if __name__ == "__main__":
    backend, *counts = sys.argv[1:]
    print(*measure(backend, *(map(int, counts) if counts else (10_000, 200))))
