"""The results as Markdown tables and as a chart."""

from statistics import geometric_mean, median

import numpy as np

_HEAVY_SHARE = 0.05
"""A kernel is heavy when it takes this much of a large workload's time."""
_LARGE_WORK = 10**8


def as_markdown(results):
    machine, workloads = results["machine"], results["workloads"]
    peaks = ", ".join(f"{rate / 1e9:.0f} G/s in {type}" for type, rate in machine["peak"].items())
    sections = {
        "Inference": _inference(workloads),
        "Other peers": _other_peers(workloads),
        "First result": _first_results(workloads),
        "Compiling": _compiling(workloads),
        "Heavy kernels": _kernels(workloads, machine["peak"]),
    }
    heading = f"{machine['device']}, {machine['cores']} cores. Peak multiply-adds: {peaks}."
    return "\n\n".join(
        [heading, *(f"## {title}\n\n{_table(rows)}" for title, rows in sections.items())]
    )


def _table(rows):
    heading, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *body])


def _milliseconds(times):
    """The median, and half the distance between the quartiles as a share of it."""
    low, middle, high = np.percentile(times, [25, 50, 75]) * 1e3
    decimals = 2 if middle < 10 else 1 if middle < 100 else 0
    return f"{middle:,.{decimals}f} ms ±{(high - low) / 2 / middle:.0%}"


def _ratio(theirs, ours):
    return float(np.median(theirs) / np.median(ours))


def _inference(workloads):
    yield "Workload", "tosaspv", "Arm's layer", "Times faster"
    ratios = {name: _ratio(w["arm"], w["ours"]) for name, w in workloads.items()}
    for name, w in workloads.items():
        yield name, _milliseconds(w["ours"]), _milliseconds(w["arm"]), f"{ratios[name]:.1f}"
    yield "geometric mean", "", "", f"{geometric_mean(ratios.values()):.1f}"


def _other_peers(workloads):
    yield "Workload", "Backend", "tosaspv", "Peer", "Its time", "Times faster"
    pairs = (
        ("compute", "ours", "ncnn on Vulkan", "ncnn"),
        ("numpy", "numpy", "Arm's reference model", "reference"),
    )
    for backend, ours, peer, theirs in pairs:
        for name, w in workloads.items():
            if theirs in w:
                ratio = f"{_ratio(w[theirs], w[ours]):.1f}"
                yield name, backend, _milliseconds(w[ours]), peer, _milliseconds(w[theirs]), ratio


def _first_results(workloads):
    yield "Workload", "Arm's layer", "Empty caches", "Times faster", "Warm caches", "Times faster"
    for name, w in workloads.items():
        theirs, cold, warm = w["arm_first"], w["cold"], median(w["warm"])
        ours = f"{cold:.2f} s", f"{theirs / cold:.1f}", f"{warm:.2f} s", f"{theirs / warm:.1f}"
        yield name, f"{theirs:.2f} s", *ours


def _compiling(workloads):
    yield (
        "Workload",
        "Size",
        "tosaspv",
        "Memory",
        "Arm's converter",
        "Memory",
        "Times `import numpy`",
    )
    for name, w in workloads.items():
        ours = _milliseconds(w["compile"]), f"{w['compile_megabytes']:.0f} MB"
        theirs = _milliseconds(w["convert"]), f"{w['convert_megabytes']:.0f} MB"
        against_import = f"{_ratio(w['compile'], w['import_numpy']):.1f}"
        yield name, f"{w['model_megabytes']:.1f} MB", *ours, *theirs, against_import


def _kernels(workloads, peak):
    """Dispatches of one kernel and size are counted together."""
    yield "Workload", "Kernel", "Multiply-adds", "Runs", "Share of time", "Share of peak"
    for name, w in workloads.items():
        alike = {}
        for kernel in w["kernels"]:
            alike.setdefault((kernel["name"], kernel["multiply_adds"]), []).append(
                kernel["seconds"]
            )
        total = sum(map(sum, alike.values()))
        if sum(kernel["multiply_adds"] for kernel in w["kernels"]) < _LARGE_WORK:
            continue
        for (kernel, work), times in alike.items():
            if work and sum(times) >= _HEAVY_SHARE * total:
                of_peak = work * len(times) / sum(times) / peak[w["type"]]
                shares = f"{sum(times) / total:.0%}", f"{of_peak:.0%}"
                yield name, kernel, f"{work / 1e6:,.0f} M", str(len(times)), *shares


def draw_chart(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    ratios = {name: _ratio(w["arm"], w["ours"]) for name, w in results["workloads"].items()}
    names = sorted(ratios, key=ratios.get)
    figure = Figure(figsize=(7, 1 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(names, [ratios[name] for name in names]), fmt="%.1f", padding=3)
    axes.set_xlabel("Times faster than Arm's emulation layer, per inference")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tosaspv"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
