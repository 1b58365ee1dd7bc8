"""Hold `tosaspv-model-converter`, and the `.tosa` files that we write, to Arm's tools.

Each folder has `model.tosa` or `model.mlir`, `input_N.npy` and `expected_N.npy`. Three routes must
give the expected outputs: our VGF under Arm's runner, our folded `.tosa` in Arm's reference model,
and that `.tosa` through Arm's converter and runner.
"""

import argparse
import logging
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import tosaspv
from tosaspv.cli import convert

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import arm_sdk
from support.arm_reference import on_reference_model
from support.model_files import assert_expected, inputs_of


def under_the_runner(scenario, count):
    for old in scenario.parent.glob("output_*.npy"):
        old.unlink()
    arm_sdk.run_scenario(scenario)
    return [np.load(scenario.with_name(f"output_{at}.npy")) for at in range(count)]


def routes(case, folder):
    source = next(path for path in (case / "model.tosa", case / "model.mlir") if path.exists())
    saved = tosaspv.save(tosaspv.load(source), folder / "net.vgf", scenario=True)
    (vgf, scenario), count = saved.files, len(saved.graph.outputs)
    for path in case.glob("input_*.npy"):
        shutil.copyfile(path, folder / path.name)
    vgf.unlink()
    assert convert(["-i", str(source), "-o", str(vgf)]) == 0
    yield "our converter", under_the_runner(scenario, count)
    yield "reference model", on_reference_model(saved.graph, inputs_of(case), folder)
    arm_sdk.convert(folder / "model.tosa", vgf)
    yield "Arm's converter", under_the_runner(scenario, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+")
    logging.disable()
    for case in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as folder:
            for route, results in routes(case, Path(folder)):
                assert_expected(results, case)
                print(f"{case.name}: {route}: as expected", flush=True)


if __name__ == "__main__":
    main()
