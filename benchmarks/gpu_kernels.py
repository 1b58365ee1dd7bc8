"""What real GPUs' compilers make of our kernels. These are static figures, and not times.

python benchmarks/gpu_kernels.py [--gpu FAMILY] [--only NAME] [--each]

It needs the `stats` script of Mesa's drivers that `--stats` names. What that reports is kept under
`--out`, so a second run compiles only the kernels that have changed.
"""

import argparse
import hashlib
import json
import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import workloads
from processes import run

import tosaspv
from tosaspv import ops
from tosaspv.codegen import lower
from tosaspv.program.device_profile import typical_device

_SHARES = {"mali": 0.75, "adreno": 0.75, "radeon": 0.72, "nvidia": 0.65, "apple": None}
"""The target for each family. Apple's compiler gives no machine code to count."""
_COUNTED, _HEAVY = 5e6, 50e6
_AT_ONCE = 8


class Kernel(NamedTuple):
    name: str
    file: Path
    multiply_adds: int
    workgroups: int
    is_on_matrices: bool


def other_shapes():
    """Layers of other networks, which no choice was tuned on."""
    inputs, outputs = [], []
    for size, channels, columns, taps, dtype in [
        (38, 96, 160, 3, np.float32),
        (19, 576, 136, 1, np.float32),
        (45, 40, 80, 5, np.float32),
        (26, 112, 200, 3, np.int8),
        (13, 672, 192, 1, np.int8),
    ]:
        inputs.append(ops.input(f"x{len(inputs)}", (1, size, size, channels), dtype))
        weight = np.random.default_rng(0).integers(-9, 9, (columns, taps, taps, channels))
        outputs.append(ops.conv2d(inputs[-1], weight.astype(dtype), pad=(taps // 2,) * 4))
    a, b = ops.input("a", (1, 197, 768), "f32"), ops.input("b", (1, 768, 320), "f32")
    return tosaspv.Graph([*inputs, a, b], [*outputs, ops.matmul(a, b)])


def graphs(arguments):
    for folder in workloads.prepared(arguments.out, arguments.shared, arguments.only):
        yield folder.name, tosaspv.fold(tosaspv.load(folder / "model.tosa"))
    if not arguments.only or any(part in "other_shapes" for part in arguments.only):
        yield "other_shapes", other_shapes()


def kernels_of(graph, family, folder):
    plan = lower(graph, typical_device(family))
    for dispatch in plan.dispatches + plan.preparations:
        file = folder / f"{hashlib.sha256(dispatch.code).hexdigest()[:16]}.spv"
        file.write_bytes(dispatch.code)
        count = math.prod(dispatch.workgroups)
        yield Kernel(dispatch.name, file, dispatch.multiply_adds, count, dispatch.full_subgroups)


def compiled(kernels, family, stats):
    """The compiler's figures for each kernel."""
    records = {kernel.file: kernel.file.with_suffix(".json") for kernel in kernels}
    missing = [file for file, record in records.items() if not record.exists()]
    for first in range(0, len(missing), _AT_ONCE):
        files = missing[first : first + _AT_ONCE]
        report = json.loads(run(stats, "--json", "--gpu", family, *files).output)
        for file, figures in zip(files, report[family]["kernels"], strict=True):
            records[file].write_text(json.dumps(figures))
    return [json.loads(records[kernel.file].read_text()) for kernel in kernels]


def summary(kernels, figures, family):
    counted = [
        (kernel.multiply_adds, each)
        for kernel, each in zip(kernels, figures, strict=True)
        if kernel.multiply_adds > _COUNTED and not kernel.is_on_matrices and _SHARES[family]
    ]

    def mean(per, form):
        ratios = [each["multiply_adds"] / max(each[per], 1) for _, each in counted]
        weights = [work for work, _ in counted]
        return format(np.average(ratios, weights=weights), form) if counted else ""

    work = sum(kernel.multiply_adds for kernel in kernels)
    on_matrices = sum(kernel.multiply_adds for kernel in kernels if kernel.is_on_matrices)
    heavy = [kernel.workgroups for kernel in kernels if kernel.multiply_adds > _HEAVY]
    return [
        mean("loop", ".1%"),
        mean("loads", ".1f"),
        f"{on_matrices / work:.0%}" if on_matrices else "",
        f"{sum(each['spills'] > 0 for each in figures)} of {len(figures)}",
        str(min(heavy, default="")),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    shared = Path(__file__).resolve().parents[2] / "shared"
    parser.add_argument("--shared", type=Path, default=shared, help="holds models/, if it exists")
    parser.add_argument("--stats", type=Path, default=shared / "tools/gpu_compilers/stats")
    parser.add_argument("--gpu", action="append", choices=_SHARES, help="by default, all")
    parser.add_argument("--only", action="append", help="part of a workload's name")
    parser.add_argument("--each", action="store_true", help="also list heavy or spilling kernels")
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"))
    arguments = parser.parse_args()
    logging.getLogger("tosaspv").setLevel(logging.ERROR)
    columns = ["Workload", "Family", "Multiply-adds in the hottest loop", "For each load"]
    columns += ["Work on matrices", "Kernels that spill", "Fewest workgroups over 50 M"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, graph in graphs(arguments):
        for family in arguments.gpu or _SHARES:
            folder = arguments.out / "gpu_kernels" / family
            folder.mkdir(parents=True, exist_ok=True)
            kernels = list(kernels_of(graph, family, folder))
            figures = compiled(kernels, family, arguments.stats)
            print(
                f"| {' | '.join([name, family, *summary(kernels, figures, family)])} |", flush=True
            )
            for kernel, each in dict(zip(kernels, figures, strict=True)).items():
                if arguments.each and (kernel.multiply_adds > _COUNTED or each["spills"]):
                    loop = "{multiply_adds} of {loop}, {loads} loads, {spills:.0f} spills"
                    print(f"    {kernel.file.name} {kernel.name}: {loop.format(**each)}")
    targets = (f"{family} {share:.0%}" for family, share in _SHARES.items() if share)
    print(f"\nTargets: {', '.join(targets)}; 8 for each load; no spills;")
    print("128 workgroups on radeon and nvidia.")


if __name__ == "__main__":
    main()
