"""Hold what `show --spirv-dialect` prints to `iree-opt`, from PyPI's iree-base-compiler.

Every `.tosa` under the folders is printed, verified and printed again by `iree-opt` in its custom
and its generic syntax, and read back. Each graph must come back equal.
"""

import argparse
import logging
import subprocess
import sys
from collections import Counter
from pathlib import Path

import tosaspv
from tosaspv.importers.mlir.reader import read_mlir
from tosaspv.serializer.dialect_printing import spirv_dialect

SEPARATOR = "\n// -----\n"


def through_iree(program, texts, *options):
    """The text of a case that it refuses is empty."""
    command = [
        program,
        "--split-input-file",
        f"--output-split-marker={SEPARATOR.strip()}",
        *options,
    ]
    run = subprocess.run(command, input=SEPARATOR.join(texts), capture_output=True, text=True)
    complaints = [line[:300] for line in run.stderr.splitlines() if "error:" in line]
    return run.stdout.split(SEPARATOR.strip()), complaints


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--iree-opt", default="iree-opt")
    arguments = parser.parse_args()
    logging.disable()
    paths = sorted(path for folder in arguments.folders for path in folder.rglob("*.tosa"))
    texts = [spirv_dialect(tosaspv.load(path)) for path in paths]
    counts = Counter()
    for syntax, options in {"custom": [], "generic": ["--mlir-print-op-generic"]}.items():
        printed, complaints = through_iree(arguments.iree_opt, texts, *options)
        print(*complaints, sep="\n")
        for path, ours, theirs in zip(paths, texts, printed, strict=True):
            outcome = "refused"
            if theirs.strip():
                again = spirv_dialect(read_mlir(memoryview(theirs.encode()), str(path)))
                outcome = "equal" if again == ours else "different"
            counts[f"{syntax} syntax, {outcome}"] += 1
            if outcome != "equal":
                print(outcome, path)
    print(*(f"{name}: {count}" for name, count in counts.items()), sep="\n")
    return any(not name.endswith("equal") for name in counts)


if __name__ == "__main__":
    sys.exit(main())
