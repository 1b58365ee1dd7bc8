"""Times engines in short turns between long-lived processes.

A machine's speed drifts within seconds, and one process can stay faster than its twin for life. So
each engine gets several processes, and they all take turns, in an order that changes each round.
"""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

_SERVER = Path(__file__).with_name("engines.py")
_LEAST_ROUNDS = 2


class Side(NamedTuple):
    engine: str
    """Its name in `engines.py`."""
    case: Path
    environment: dict | None = None
    processes: int = 3
    may_fail: bool = False
    """It is then left with no times, and the others go on."""


def in_turns(sides, seconds, cpu_time=False):
    """For each label of `sides`, the seconds of one call in each of its turns.

    Each side is timed for about `seconds`. With `cpu_time`, lavapipe keeps to one thread.
    """
    times = {label: [] for label in sides}
    with ExitStack() as stack:
        players = _started(sides, cpu_time, stack)
        shuffle, rounds = random.Random(0).shuffle, 0
        end = time.perf_counter() + seconds * len(sides)
        while rounds < _LEAST_ROUNDS or time.perf_counter() < end:
            shuffle(players)
            for label, take_turn in players:
                times[label].append(take_turn())
            rounds += 1
    return times


def typical(times):
    """The geometric mean without the highest and lowest fifths.

    A median would jump between lavapipe's two speeds, with a short kernel on one core or on all.
    """
    ordered = np.sort(times)
    cut = len(ordered) // 5
    return geometric_mean(ordered[cut : len(ordered) - cut])


def _started(sides, cpu_time, stack):
    """The sides start together, one process each at a time, so that a twin finds warm caches."""
    players, waiting = [], dict(sides)
    for number in range(max(side.processes for side in sides.values())):
        starting = {
            label: stack.enter_context(_serving(side, cpu_time))
            for label, side in waiting.items()
            if number < side.processes
        }
        for label, (wait, take_turn) in starting.items():
            try:
                wait()
            except SystemExit as failure:
                if not waiting.pop(label).may_fail:
                    raise
                print(failure, file=sys.stderr)
            else:
                players.append((label, take_turn))
    return players


@contextmanager
def _serving(side, cpu_time):
    """Starts a process. One function waits for its first result, and the other takes a turn."""
    clock, threads = ("process_time", {"LP_NUM_THREADS": "0"}) if cpu_time else ("perf_counter", {})
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, _SERVER, side.engine, side.case, clock],
            env=os.environ | (side.environment or {}) | threads,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            bufsize=0,
        ) as process,
    ):

        def answer():
            if not (line := process.stdout.readline()):
                log.seek(0)
                raise SystemExit(f"{side.engine} failed on {side.case}:\n{log.read()[-2000:]}")
            # Some engines' threads spin while they wait, which would slow the next engine.
            process.send_signal(signal.SIGSTOP)
            return json.loads(line)

        def take_turn():
            process.send_signal(signal.SIGCONT)
            process.stdin.write(b"\n")
            return answer()

        try:
            yield answer, take_turn
        finally:
            process.kill()
