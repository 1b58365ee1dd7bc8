"""CPU time of each feature against an earlier commit's, from Python and from the command line.

python benchmarks/features.py COMMIT CASE_DIR...

A command is a whole process, and a call includes the imports that it is the first to need. Each
figure is the least of its repeats, with warm caches, and counts every thread and child process.
"""

import argparse
import compileall
import json
import os
import sys
import tempfile
from pathlib import Path

from processes import inputs_of, run
from revisions import sources_at

_CALLS = """
import json, resource, sys
import numpy as np

def timed(name, call):
    def now():
        whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return sum(sum(resource.getrusage(who)[:2]) for who in whose)
    start, result = now(), call()
    times[name] = now() - start
    return result

times, model, inputs = {}, sys.argv[1], [np.load(path) for path in sys.argv[2:]]
import tosaspv
graph = timed("load()", lambda: tosaspv.load(model))
folded = timed("fold()", lambda: tosaspv.fold(graph))
timed("save()", lambda: tosaspv.save(folded, "saved.spv"))
timed("validate()", lambda: tosaspv.validate("saved.spv"))
session = timed("Session()", lambda: tosaspv.Session(graph, "compute"))
timed("first run()", lambda: session.run(inputs))
print(json.dumps(times))
"""


def _commands(case):
    model, inputs = case / "model.tosa", inputs_of(case)
    given = [word for path in inputs for word in ("-i", path)]
    commands = {
        "compile": (model, "-o", "model.spv"),
        "validate": ("model.spv",),
        "run": (model, *given, "--backend", "compute", "-o", "results"),
        "export": (model, "-o", "library", "--gpu", "mali"),
    }
    if case.name.endswith("f32") and len(inputs) == 1:
        commands["quantize"] = model, "--calibrate", *inputs, "-o", "integers.spv"
    return commands


def _seconds(case, tree):
    with tempfile.TemporaryDirectory() as scratch:
        where = {"cwd": scratch, "environment": {"PYTHONPATH": str(tree)}}
        calls = run(sys.executable, "-c", _CALLS, case / "model.tosa", *inputs_of(case), **where)
        times = json.loads(calls.output)
        for name, words in _commands(case).items():
            start = sum(os.times()[2:4])
            run(sys.executable, "-m", "tosaspv", name, *words, **where)
            times[f"tosaspv {name}"] = sum(os.times()[2:4]) - start
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("cases", type=Path, nargs="+", metavar="case")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"| Workload | Feature | Now | {arguments.commit} | Times faster |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        trees = (
            Path(__file__).resolve().parents[1] / "src",
            sources_at(arguments.commit, Path(scratch)),
        )
        for tree in trees:
            compileall.compile_dir(tree, quiet=1)
        for case in map(Path.resolve, arguments.cases):
            rounds = [[_seconds(case, tree) for tree in trees] for _ in range(arguments.repeats)]
            for feature in rounds[0][0]:
                now, then = (1e3 * min(each[side][feature] for each in rounds) for side in (0, 1))
                cells = (
                    case.name,
                    f"`{feature}`",
                    f"{now:.0f} ms",
                    f"{then:.0f} ms",
                    f"{then / now:.2f}",
                )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
