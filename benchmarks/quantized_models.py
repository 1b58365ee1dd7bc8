"""Three pretrained networks as ONNX files, each with samples to calibrate on and to test on.

The weights come from Hugging Face: timm/resnet18.a1_in1k and Xenova/all-MiniLM-L6-v2 (both
Apache-2.0), and openai/whisper-tiny (MIT). The photographs are scikit-image's, and the sentences
are from the language reference that ships with Python.
"""

import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

CALIBRATED = 32
TOKENS = 32
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Model(NamedTuple):
    file: Path
    calibration: list[dict]
    tests: list[dict]
    features: Callable = lambda output, sample: output
    """What is compared, from the first output."""
    settings: tuple[tuple[str, dict], ...] = (("default", {}),)
    """For `tosaspv.quantize`, each with its label."""
    as_we_take: Callable = lambda sample: sample
    has_logits: bool = False


def resnet18(folder):
    """The logits of crops. No photograph is in both sets."""
    import torch

    def network():
        from safetensors.torch import load_file
        from transformers import ResNetConfig, ResNetForImageClassification

        sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "num_labels": 1000}
        model = ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        model.load_state_dict({_as_in_transformers(name): data for name, data in weights.items()})
        return model

    file = _exported(folder / "resnet18.onnx", network, torch.zeros(1, 3, 224, 224))
    calibration = _crops(("astronaut", "coffee", "hubble_deep_field", "camera"), CALIBRATED)
    tests = _crops(("chelsea", "rocket", "immunohistochemistry"), 128)
    camera = {
        "interface": {"x": ("uint8", 1 / 255, 0)},
        "nhwc": True,
        "normalize": {"x": (MEAN, DEVIATION)},
    }
    choices = {"budget 1": {"budget": 1}, "default": {}, "goal 30": {"goal": 30}}
    settings = tuple((label, camera | options) for label, options in choices.items())

    def from_0_to_1(sample):
        return {"x": sample["x"].transpose(0, 2, 3, 1) * DEVIATION + MEAN}

    return Model(
        file, calibration, tests, settings=settings, as_we_take=from_0_to_1, has_logits=True
    )


def _as_in_transformers(name):
    def block(found):
        return f"resnet.encoder.stages.{int(found[1]) - 1}.layers.{found[2]}."

    name = re.sub(r"^layer(\d)\.(\d)\.", block, name)
    for old, new in {
        r"^conv1": "resnet.embedder.embedder.convolution",
        r"^bn1": "resnet.embedder.embedder.normalization",
        r"^fc": "classifier.1",
        r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
        r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }.items():
        name = re.sub(old, new, name)
    return name


def _crops(names, count):
    from PIL import Image
    from skimage import data

    random = np.random.default_rng(0)
    pictures = [Image.fromarray(getattr(data, name)()).convert("RGB") for name in names]
    crops = []
    for _ in range(count):
        picture = pictures[random.integers(len(pictures))]
        side = random.uniform(0.5, 1) * min(picture.size)
        left, top = (random.uniform(0, size - side) for size in picture.size)
        pixels = np.asarray(picture.resize((224, 224), box=(left, top, left + side, top + side)))
        normal = (pixels / 255 - MEAN) / DEVIATION
        crops.append({"x": normal.transpose(2, 0, 1)[None].astype(np.float32)})
    return crops


def minilm(folder):
    """Sentence embeddings: the mean of the states of a sentence's tokens."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    padding = {"padding": "max_length", "truncation": True, "max_length": TOKENS}
    samples = [dict(tokenizer(text, return_tensors="np", **padding)) for text in _sentences(96)]

    def embedding(states, sample):
        return states[sample["attention_mask"] == 1].mean(0)

    def on_real_tokens(floats, quantized, inputs):
        is_real = inputs["attention_mask"] == 1
        signal = floats["last_hidden_state"][is_real]
        noise = quantized["last_hidden_state"][is_real] - signal
        return 10 * np.log10(np.sum(signal**2) / np.sum(noise**2))

    settings = ("default", {}), ("metric of real tokens", {"metric": on_real_tokens})
    file = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return Model(file, samples[:CALIBRATED], samples[CALIBRATED:], embedding, settings)


def whisper(folder):
    """The encoder's states for one to four sentences that espeak-ng speaks, in several voices."""
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    def network():
        return WhisperModel.from_pretrained("openai/whisper-tiny").encoder

    file = _exported(folder / "whisper.onnx", network, torch.zeros(1, 80, 3000))
    extractor, count = WhisperFeatureExtractor(), CALIBRATED + 4
    sentences, voices = _sentences(4 * count), ("en-us", "en-gb", "en-us+f3", "en-gb+f2", "en-029")
    samples = []
    for n in range(count):
        sound = _spoken(" ".join(sentences[4 * n : 4 * n + 1 + n % 4]), voices[n % 5], folder)
        samples.append(
            {"x": extractor(sound, sampling_rate=16000, return_tensors="np").input_features}
        )
    return Model(file, samples[:CALIBRATED], samples[CALIBRATED:])


def _spoken(text, voice, folder):
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    file = folder / "speech.wav"
    subprocess.run(["espeak-ng", "-v", voice, "-w", file], input=text.encode(), check=True)
    rate, sound = wavfile.read(file)
    return resample_poly(sound / 32768, 16000, rate).astype(np.float32)


def _sentences(count):
    text = " ".join(" ".join(topics.values()).split())
    plain = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{25,130}\.", text)))
    return np.random.default_rng(0).permutation(plain)[:count].tolist()


def _exported(file, network, example):
    import torch

    if not file.exists():
        options = {"input_names": ["x"], "external_data": False, "verbose": False}
        torch.onnx.export(network().eval(), (example,), file, **options)
    return file


MODELS = {"resnet18": resnet18, "minilm": minilm, "whisper": whisper}
