"""The results as Markdown tables and as a chart."""

import re
from functools import partial
from statistics import geometric_mean, median

import numpy as np
from peers import ON_CPU, ON_VULKAN
from turns import typical

_HEAVY_SHARE = 0.05
"""A kernel is heavy when it takes this much of a large workload's time."""
_LARGE_WORK = 10**8


def as_markdown(results):
    machine = results["machine"]
    peaks = ", ".join(f"{rate / 1e9:.0f} G/s in {type}" for type, rate in machine["peak"].items())
    versions = ", ".join(map(" ".join, machine["peers"].items()))
    heading = f"{machine['device']}, {machine['cores']} cores. Peak multiply-adds: {peaks}."
    tables = [f"## {title}\n\n{table}" for title, table in _tables(results).items()]
    return "\n\n".join([heading, f"Peers: {versions}.", *tables])


def update_page(results, path):
    """Each table replaces the first one under its heading. The chart goes beside the page."""
    page = path.read_text("utf-8")
    for title, table in _tables(results).items():
        found = re.search(rf"^## {re.escape(title)}\n(?:(?!\||## ).*\n)*((?:\|.*\n)+)", page, re.M)
        if not found:
            raise SystemExit(f"{path} has no table under the heading {title!r}")
        page = f"{page[: found.start(1)]}{table}\n{page[found.end(1) :]}"
    path.write_text(page, "utf-8")
    draw_chart(results, path.with_suffix(".svg"))


def _tables(results):
    machine, workloads = results["machine"], results["workloads"]

    def having(*keys):
        return {name: w for name, w in workloads.items() if all(key in w for key in keys)}

    with_peers = {name: w for name, w in having("turns").items() if "iree" in w["turns"]}
    sections = {
        "Against Arm's layer": (_against_arm, having("turns", "arm")),
        "Against other Vulkan runtimes": (partial(_against, ON_VULKAN), with_peers),
        "Against CPU runtimes": (partial(_against, ON_CPU), with_peers),
        "The reference": (_references, having("reference")),
        "First result": (_first_results, having("arm_first", "cold")),
        "Compiling": (_compiling, having("compile")),
        "Heavy kernels": (partial(_kernels, peak=machine["peak"]), workloads),
    }
    return {title: _table(rows(of)) for title, (rows, of) in sections.items() if of}


def _table(rows):
    heading, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *body])


def _milliseconds(times):
    """The typical time, and half the distance between the quartiles as a share of it."""
    low, high = np.percentile(times, [25, 75]) * 1e3
    middle = typical(times) * 1e3
    decimals = 2 if middle < 10 else 1 if middle < 100 else 0
    return f"{middle:,.{decimals}f} ms ±{(high - low) / 2 / middle:.0%}"


def _ratio(theirs, ours):
    return typical(theirs) / typical(ours)


def _compared(workloads, titles, times_of):
    """Our times, and then each peer's with its ratios to them. `times_of` gives the peers'."""
    yield "Workload", "tosaspv", "`mali` kernels", *titles.values()
    ratios = {peer: [] for peer in titles}
    for name, w in workloads.items():
        ours, theirs = (w["turns"]["ours"], w["turns"]["mali"]), times_of(w)
        cells = dict.fromkeys(titles, "")
        for peer in titles.keys() & theirs.keys():
            if not theirs[peer]:
                cells[peer] = "no right result"
                continue
            ratios[peer].append([_ratio(theirs[peer], each) for each in ours])
            cells[peer] = f"{_milliseconds(theirs[peer])}: {_pair(*ratios[peer][-1])}"
        yield name, *map(_milliseconds, ours), *cells.values()
    means = (map(geometric_mean, zip(*each, strict=True)) for each in ratios.values())
    yield "geometric mean", "", "", *(_pair(*mean) for mean in means)


def _pair(*ratios):
    texts = [f"{ratio:.{1 if ratio >= 1 else 2}f}" for ratio in ratios]
    return "**{}** ({})".format(*texts) if texts else ""


def _against_arm(workloads):
    titles = {version: f"Arm's layer {version}" for w in workloads.values() for version in w["arm"]}
    return _compared(workloads, dict(reversed(titles.items())), lambda w: w["arm"])


def _against(peers, workloads):
    titles = {name: peer.title for name, peer in peers.items()}
    return _compared(workloads, titles, lambda w: w["turns"])


def _references(workloads):
    yield "Workload", "`numpy` backend", "Arm's reference model", "Times faster"
    for name, w in workloads.items():
        ours, theirs = w["numpy"], w["reference"]
        yield name, _milliseconds(ours), _milliseconds(theirs), f"{_ratio(theirs, ours):.1f}"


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

    ratios = {
        name: [_ratio([*w["arm"].values()][-1], w["turns"][side]) for side in ("ours", "mali")]
        for name, w in results["workloads"].items()
        if "arm" in w and "turns" in w
    }
    if not ratios:
        return
    names = sorted(ratios, key=ratios.get)
    places = np.arange(len(names))
    figure = Figure(figsize=(7, 1 + 0.4 * len(names)), layout="constrained")
    axes = figure.subplots()
    for side, label in enumerate(["kernels for lavapipe", "kernels for Mali, on lavapipe"]):
        lengths = [ratios[name][side] for name in names]
        bars = axes.barh(places + 0.2 - 0.4 * side, lengths, height=0.4, label=label)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize="small")
    axes.set_yticks(places, names)
    axes.legend(loc="lower right", frameon=False)
    axes.set_xlabel("Times faster than Arm's newest emulation layer, per inference")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tosaspv"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
