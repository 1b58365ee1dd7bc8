"""Time tosaspv and its peers in turn, on the same device. Run it with nothing else running.

python benchmarks/run.py [--shared DIR] [--case DIR] [--only NAME] [--out DIR]
"""

import argparse
import compileall
import json
import logging
import tempfile
from pathlib import Path

import measures
import report
import workloads
from tqdm import tqdm

import tosaspv


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    shared = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=shared, help="holds models/, if it exists")
    parser.add_argument(
        "--case", type=Path, action="append", default=[], help="another case folder"
    )
    parser.add_argument("--only", action="append", help="part of a workload's name")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"))
    arguments = parser.parse_args()
    logging.getLogger("tosaspv").setLevel(logging.ERROR)
    # An installed package has its bytecode, and an editable one may not.
    compileall.compile_dir(Path(tosaspv.__file__).parent, quiet=1)

    arguments.out.mkdir(parents=True, exist_ok=True)
    cases = workloads.prepared(arguments.out / "cases", arguments.shared, arguments.only)
    results = {"machine": measures.machine(), "workloads": {}}
    for case in tqdm([*cases, *arguments.case], disable=None):
        with tempfile.TemporaryDirectory() as scratch:
            results["workloads"][case.name] = measures.of_case(case.resolve(), Path(scratch))
    (arguments.out / "results.json").write_text(json.dumps(results, indent=1))
    report.draw_chart(results, arguments.out / "performance.svg")
    tables = report.as_markdown(results)
    (arguments.out / "results.md").write_text(tables + "\n", encoding="utf-8")
    print(tables)


if __name__ == "__main__":
    main()
