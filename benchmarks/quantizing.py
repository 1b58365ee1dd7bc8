"""Calibrate tosaspv and ONNX Runtime's static quantizer on the same samples, and test on others.

    python benchmarks/quantizing.py [--only NAME] [--out DIR]

It needs the `benchmark` extra and the program `espeak-ng`, and downloads 290 MB. The float model
on ONNX Runtime is the truth for both.
"""

import argparse
import logging
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from quantized_models import MODELS

import tosaspv

PLAIN_INT = tosaspv.Target("PRO-INT", "none", max_rank=4)
OPSET_WITH_CHANNELS = 13
PEER_SETTINGS = {
    "ONNX Runtime": {},
    "ONNX Runtime, only products in int8": {"op_types_to_quantize": ["Conv", "Gemm", "MatMul"]},
}


def on_onnx_runtime(file, samples):
    """Unfused, since its integer kernels saturate on processors without VNNI."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(file, options)
    return [session.run(None, sample)[0] for sample in samples]


def by_tosaspv(model, options):
    """CPU seconds from the file to the integer graph, its results on the tests, and the graph."""
    start = time.process_time()
    shapes = {name: array.shape for name, array in model.calibration[0].items()}
    samples = map(model.as_we_take, model.calibration)
    graph = tosaspv.quantize(tosaspv.load(model.file, shapes), samples, PLAIN_INT, **options)
    seconds = time.process_time() - start
    with tosaspv.Session(graph, "compute", real_values=True) as session:
        runs = (session.run(model.as_we_take(sample)) for sample in model.tests)
        return seconds, [next(iter(outputs.values())) for outputs in runs], graph


def by_peer(model, settings, folder):
    """With a scale for each channel of the weights, and the default calibration, by range."""
    source = onnx.load(model.file)
    if source.opset_import[0].version < OPSET_WITH_CHANNELS:
        source = onnx.version_converter.convert_version(source, OPSET_WITH_CHANNELS)
    start, samples = time.process_time(), iter(model.calibration)
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    file = folder / "peer.onnx"
    quantization.quantize_static(source, file, reader, per_channel=True, **settings)
    return time.process_time() - start, on_onnx_runtime(file, model.tests)


def scores(model, results, expected):
    """The signal-to-noise ratio of all the tests together, the mean cosine, and top-1 agreement."""
    found, wanted = (
        np.array([model.features(*pair).ravel() for pair in zip(each, model.tests, strict=True)])
        for each in (results, expected)
    )
    found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    snr = 10 * np.log10(np.sum(wanted**2) / np.sum((found - wanted) ** 2))
    norms = np.linalg.norm(found, axis=1) * np.linalg.norm(wanted, axis=1)
    cosines = np.sum(found * wanted, axis=1) / norms
    top1 = f"{np.sum(found.argmax(1) == wanted.argmax(1))} of {len(found)}"
    return f"{snr:.1f} dB", f"{cosines.mean():.4f}", top1 if model.has_logits else ""


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", choices=MODELS)
    parser.add_argument("--out", type=Path, default=Path("build/quantizing"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    logging.getLogger().setLevel(logging.ERROR)

    measures = "Signal to noise", "Mean cosine", "Top-1 agreement", "Multiply-adds", "CPU time"
    print_row("Model", "Quantizer", *measures)
    print_row(*["---"] * 7)
    for name in arguments.only or MODELS:
        model = MODELS[name](arguments.out)
        expected = on_onnx_runtime(model.file, model.tests)
        for label, options in model.settings:
            seconds, results, graph = by_tosaspv(model, options)
            (arguments.out / f"{name}, {label}.txt").write_text(f"{graph.report}\n", "utf-8")
            price = f"{graph.report.cost:.2f}", f"{seconds:.0f} s"
            print_row(name, f"tosaspv, {label}", *scores(model, results, expected), *price)
        for peer, settings in PEER_SETTINGS.items():
            seconds, results = by_peer(model, settings, arguments.out)
            print_row(name, peer, *scores(model, results, expected), "1.00", f"{seconds:.0f} s")


if __name__ == "__main__":
    main()
