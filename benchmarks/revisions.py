"""Time the compute backend against an earlier commit's, in turn. Run it with nothing else running.

python benchmarks/revisions.py COMMIT CASE_DIR...
"""

import argparse
import compileall
import io
import subprocess
import tarfile
import tempfile
from pathlib import Path
from statistics import geometric_mean

from turns import Side, in_turns, typical

_HERE = Path(__file__).resolve().parent


def sources_at(commit, folder):
    command = ["git", "archive", commit, "src"]
    archive = subprocess.run(command, cwd=_HERE.parent, stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("cases", type=Path, nargs="+", metavar="case")
    parser.add_argument("--pairs", type=int, default=3, help="processes for each side")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each side of a case")
    parser.add_argument("--cpu-time", action="store_true", help="on one thread, for a busy machine")
    arguments = parser.parse_args()
    print(f"| Workload | Now | {arguments.commit} | Times faster |\n|---|---|---|---|")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        trees = {"now": _HERE.parent / "src", "then": sources_at(arguments.commit, Path(scratch))}
        for tree in trees.values():
            compileall.compile_dir(tree, quiet=1)
        for case in arguments.cases:
            sides = {
                label: Side("compute", case, {"PYTHONPATH": str(tree)}, arguments.pairs)
                for label, tree in trees.items()
            }
            times = in_turns(sides, arguments.seconds, arguments.cpu_time)
            now, then = (1e3 * typical(each) for each in times.values())
            ratios.append(then / now)
            print(f"| {case.name} | {now:.2f} ms | {then:.2f} ms | {then / now:.2f} |", flush=True)
    print(f"| geometric mean | | | {geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
