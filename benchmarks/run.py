"""Time tosaspv and its peers in turn, on the same device. Run it with nothing else running.

python benchmarks/run.py [--shared DIR] [--case DIR] [--only NAME] [--part NAME] [--out DIR]

Each run updates what DIR holds of earlier ones, and prints all of it.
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
    parser.add_argument("--skip", action="append", default=[], help="the same, to leave out")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--part", action="append", choices=measures.PARTS, help="by default, all")
    parser.add_argument("--seconds", type=float, default=0.8, help="for each engine on each case")
    parser.add_argument("--page", type=Path, help="a Markdown file whose tables to replace")
    arguments = parser.parse_args()
    logging.getLogger("tosaspv").setLevel(logging.ERROR)
    # An installed package has its bytecode, and an editable one may not.
    compileall.compile_dir(Path(tosaspv.__file__).parent, quiet=1)

    out, parts = arguments.out.resolve(), arguments.part or measures.PARTS
    out.mkdir(parents=True, exist_ok=True)
    cases = workloads.prepared(out / "cases", arguments.shared, arguments.only)
    cases = [case for case in cases if not any(part in case.name for part in arguments.skip)]
    saved = out / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {"workloads": {}}
    results["machine"] = measures.machine(out)
    for case in tqdm([*cases, *arguments.case], disable=None):
        with tempfile.TemporaryDirectory() as scratch:
            found = measures.of_case(case.resolve(), out, Path(scratch), parts, arguments.seconds)
        results["workloads"].setdefault(case.name, {}).update(found)
        saved.write_text(json.dumps(results, indent=1))
    report.draw_chart(results, out / "performance.svg")
    tables = report.as_markdown(results)
    (out / "results.md").write_text(tables + "\n", encoding="utf-8")
    print(tables)
    if arguments.page:
        report.update_page(results, arguments.page)


if __name__ == "__main__":
    main()
