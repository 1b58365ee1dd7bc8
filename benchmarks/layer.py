"""Time a frame of Arm's scenario runner on our Vulkan layer and on Arm's, in turn.

python benchmarks/layer.py [--also DIR] CASE_DIR...

Run it with nothing else running. Every engine gets the VGF that Arm's converter makes.
"""

import argparse
import statistics
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from arm import emulating, run_scenario, write_scenario
from processes import driver_environment

_PACKAGE = "ai-ml-emulation-layer-for-vulkan"
_LAUNCHER = sys.executable, "-m", "tosaspv", "layer", "--"
_SLOWDOWN = 25
"""A guess, which only sets how many frames Arm's layer is given."""


def releases(folders):
    """The folder of each release's layers, by its version."""
    found = [metadata.distribution(_PACKAGE)]
    for folder in folders:
        found += [*metadata.distributions(name=_PACKAGE, path=[str(folder.absolute())])] or [None]
    if None in found:
        raise SystemExit(f"--also needs a folder from `pip install --target DIR {_PACKAGE}`")
    return {
        each.version: next(Path(each.locate_file("emulation_layer")).glob("*/lib")).parent
        for each in found
    }


def frame_seconds(case, peers, seconds):
    """Ours, and then each peer's."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        write_scenario(case, scratch)
        shaders = scratch / "shaders"

        def median(frames, environment, engine, launcher=()):
            frames = min(max(round(frames), 3), 200)
            _, later = run_scenario(case, scratch, frames, environment, engine, launcher)
            return statistics.median(later)

        ours = median(100 * seconds, driver_environment(shaders), "our layer", _LAUNCHER)
        frames = seconds / (_SLOWDOWN * ours)
        return ours, *(
            median(frames, emulating(layers, shaders), f"Arm's layer {version}")
            for version, layers in peers.items()
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", type=Path, nargs="+", metavar="case")
    parser.add_argument(
        "--also",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="where pip's --target put another release of Arm's layers",
    )
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="about how long Arm's frames are timed for"
    )
    arguments = parser.parse_args()
    peers = releases(arguments.also)
    columns = [name for version in peers for name in (f"Arm's {version}", "Times faster")]
    print("| Workload | Our layer |", " | ".join(columns), "|")
    print("|---" * (2 + len(columns)) + "|")
    ratios = []
    for case in arguments.cases:
        ours, *theirs = frame_seconds(case.absolute(), peers, arguments.seconds)
        ratios.append([each / ours for each in theirs])
        cells = "".join(f" {1e3 * each:,.1f} ms | {each / ours:.1f} |" for each in theirs)
        print(f"| {case.name} | {1e3 * ours:.2f} ms |{cells}", flush=True)
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print("| geometric mean | |" + "".join(f" | {mean:.1f} |" for mean in means))


if __name__ == "__main__":
    main()
