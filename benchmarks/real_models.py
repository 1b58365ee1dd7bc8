"""Reads pretrained models in one call each, and checks them against their own frameworks.

    pip install -e '.[examples,torch]' onnxruntime transformers timm
    python benchmarks/real_models.py [NAME ...] [--backend compute]

It downloads 2.7 GB from Hugging Face, prints a table, and fails if a model disagrees. Each model
has a process of its own, so that their memory does not add up.
"""

import argparse
import functools
import gc
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

import tosaspv
from tosaspv.support.likeness import likeness

TOLERANCE = 1e-4
"""Of an output's largest magnitude."""
TWICE_THE_NOISE = 3
"""In dB."""
TEXT = (
    "A compiler turns a graph of tensor operators into kernels, and a driver runs them on whatever "
    "hardware is at hand. "
)
MINILM = "Xenova/all-MiniLM-L6-v2"


class Case(NamedTuple):
    read: Callable[[], tosaspv.Graph]
    inputs: dict
    expected: list
    own_snr: float | None = None
    """Of the framework against itself, in dB, where it does not keep within `TOLERANCE`."""
    export: Callable[[], object] | None = None
    """PyTorch's own export and decompositions, which reading is timed against."""


def minilm(file, length):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_truncation(length * 3 // 4)
    tokenizer.enable_padding(length=length)
    tokens = tokenizer.encode(TEXT * 8)
    inputs = {
        "input_ids": np.int64([tokens.ids]),
        "attention_mask": np.int64([tokens.attention_mask]),
        "token_type_ids": np.int64([tokens.type_ids]),
    }
    path = hf_hub_download(MINILM, f"onnx/{file}.onnx")
    shapes = {name: array.shape for name, array in inputs.items()}
    return Case(lambda: tosaspv.load(path, shapes), inputs, _onnx_runtime(path, inputs))


def quantized_minilm(length):
    """It rounds its activations to 8 bits as it runs, so a last bit can move one by a step.

    Later layers magnify that, so ONNX Runtime differs from itself with layer norms unfused.
    """
    case = minilm("model_quantized", length)
    path = hf_hub_download(MINILM, "onnx/model_quantized.onnx")
    (unfused,) = _onnx_runtime(path, case.inputs, fuses=False)
    return case._replace(own_snr=likeness(unfused, case.expected[0]).snr)


def piper_vocoder():
    """The lengths before the cut depend on data. ONNX Runtime's run gives the vocoder's input."""
    import onnx

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path, cut = hf_hub_download("rhasspy/piper-voices", voice), "/Mul_7_output_0"
    model = onnx.load(path)
    model.graph.output.add(name=cut)
    hello = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]
    noiseless = np.float32([0, 1, 0])
    feeds = {"input": np.int64([hello]), "input_lengths": [len(hello)], "scales": noiseless}
    sound, frames = _onnx_runtime(model.SerializeToString(), feeds)
    return Case(
        lambda: tosaspv.load(path, {cut: frames.shape}, inputs=[cut]), {cut: frames}, [sound]
    )


def image_model(name, task="AutoModelForImageClassification"):
    import transformers
    from skimage import data, transform

    pixels = transform.resize(data.astronaut(), (224, 224)).transpose(2, 0, 1) * 2 - 1
    model = getattr(transformers, task).from_pretrained(name)
    return _torch_case(model, pixel_values=np.float32([pixels]))


def language_model(name, task="AutoModelForCausalLM"):
    import transformers

    ids = np.int64(transformers.AutoTokenizer.from_pretrained(name)([TEXT])["input_ids"])
    model = getattr(transformers, task).from_pretrained(name, dtype="float32")
    decoded = {"decoder_input_ids": ids[:, :4]} if model.config.is_encoder_decoder else {}
    return _torch_case(model, input_ids=ids, **decoded, use_cache=False)


def distilbert():
    from transformers import AutoModel, AutoTokenizer

    name = "distilbert/distilbert-base-uncased"
    tokens = AutoTokenizer.from_pretrained(name)([TEXT], padding="max_length", max_length=32)
    inputs = {key: np.int64(tokens[key]) for key in ("input_ids", "attention_mask")}
    return _torch_case(AutoModel.from_pretrained(name), **inputs)


def whisper_encoder():
    from transformers import WhisperFeatureExtractor, WhisperModel

    features = WhisperFeatureExtractor()(_chirp(5), sampling_rate=16000, return_tensors="np")
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return _torch_case(encoder, input_features=features.input_features)


def whisper_decoder():
    from transformers import WhisperModel

    start_of_english = np.int64([[50258, 50259, 50359, 50363]])
    return _torch_case(
        WhisperModel.from_pretrained("openai/whisper-tiny").decoder,
        input_ids=start_of_english,
        encoder_hidden_states=whisper_encoder().expected[0],
        use_cache=False,
    )


def wav2vec2():
    from transformers import AutoModelForCTC

    model = AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return _torch_case(model, input_values=_chirp(1)[None])


CASES = {
    "minilm-16": functools.partial(minilm, "model", 16),
    "minilm-128": functools.partial(minilm, "model", 128),
    "minilm-quantized-16": functools.partial(quantized_minilm, 16),
    "minilm-quantized-128": functools.partial(quantized_minilm, 128),
    "piper-vocoder": piper_vocoder,
    "resnet-50": functools.partial(image_model, "microsoft/resnet-50"),
    "vit": functools.partial(image_model, "google/vit-base-patch16-224"),
    "distilbert": distilbert,
    "whisper-encoder": whisper_encoder,
    "whisper-decoder": whisper_decoder,
    "wav2vec2": wav2vec2,
    "gpt-2": functools.partial(language_model, "openai-community/gpt2"),
    "t5": functools.partial(language_model, "google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    "smollm2": functools.partial(language_model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "dinov2": functools.partial(image_model, "facebook/dinov2-small", "AutoModel"),
    "detr": functools.partial(
        image_model, "facebook/detr-resnet-50", "AutoModelForObjectDetection"
    ),
}


def _chirp(seconds):
    """A rising tone in a little noise, at 16 kHz."""
    times = np.arange(16000 * seconds) / 16000
    noise = np.random.default_rng(0).normal(0, 0.05, times.shape)
    return np.float32(np.sin(2 * np.pi * (200 + 300 * times) * times) + noise)


def _onnx_runtime(model, inputs, fuses=True):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    left_out = [] if fuses else ["LayerNormFusionL1", "LayerNormFusionL2", "SkipLayerNormFusion"]
    # Without this, x86 processors that lack VNNI saturate pairs of products.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model, options, disabled_optimizers=left_out)
    return session.run(None, inputs)


def _torch_case(module, **arguments):
    import torch

    inputs = {name: each for name, each in arguments.items() if isinstance(each, np.ndarray)}
    examples = arguments | {name: torch.from_numpy(array) for name, array in inputs.items()}
    with torch.no_grad():
        expected = [tensor.numpy() for tensor in module.eval()(**examples).values()]
    # The first export of a process also imports much of PyTorch.
    tosaspv.from_torch(torch.nn.ReLU(), torch.ones(1))
    return Case(
        lambda: tosaspv.from_torch(module, examples),
        inputs,
        expected,
        export=lambda: torch.export.export(module, (), examples).run_decompositions(),
    )


def _timed(work):
    gc.collect()
    start = time.process_time()
    return work(), time.process_time() - start


def check(name, backend):
    """Prints the model's row, for its worst output, and says whether it agrees."""
    case = CASES[name]()
    graph, seconds = _timed(case.read)
    ratio = f"{seconds / _timed(case.export)[1]:.2f}" if case.export else ""
    with tosaspv.Session(graph, backend) as session:
        pairs = [*zip(session.run(case.inputs).values(), case.expected, strict=True)]
    assert all(found.shape == expected.shape for found, expected in pairs)
    found, expected = max(pairs, key=lambda pair: likeness(*pair)[2] / np.abs(pair[1]).max())
    snr, cosine, largest_error = likeness(found, expected)
    share = largest_error / np.abs(expected).max()
    agrees, verdict = share <= TOLERANCE, ""
    if not agrees and case.own_snr is not None:
        agrees = snr >= case.own_snr - TWICE_THE_NOISE
        verdict = f": against itself it has {case.own_snr:.0f} dB"
    verdict = ("yes" if agrees else "NO") + verdict
    errors = f"{share:.1e}", f"{cosine:.6f}", f"{snr:.0f} dB"
    cells = [name, f"{seconds:.1f} s", ratio, *errors, verdict]
    print(f"| {' | '.join(cells)} |", flush=True)
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CASES)}")
    parser.add_argument("--backend", default="compute")
    arguments = parser.parse_args()
    names = arguments.names or [*CASES]
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no model {min(unknown)!r}")
    if len(names) == 1:
        return check(names[0], arguments.backend)
    times, errors = "CPU time to read | Against torch.export", "Largest error | Cosine"
    print(f"| Model | {times} | {errors} | Signal to noise | Agrees |")
    print("|---|--:|--:|--:|--:|--:|---|", flush=True)
    command = [sys.executable, __file__, "--backend", arguments.backend]
    failed = [name for name in names if subprocess.run([*command, name]).returncode]
    return not failed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
