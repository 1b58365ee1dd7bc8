"""examples/generate_text.py, on a small model with random weights."""

import importlib

import numpy as np
import onnx
from support.commands import ROOT

SIZES = {"vocab_size": 384, "hidden_size": 128, "num_hidden_layers": 2}
CONFIG = SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5}
CONFIG |= {"rope_theta": 1e4, "max_position_embeddings": 256}
ROWS = {"embed_tokens": 384, "k_proj": 64, "v_proj": 64}


def test_a_chat_gives_onnx_runtimes_tokens_from_one_cache(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example, writer = map(importlib.import_module, ("generate_text", "llama_in_4_bits"))
    random, path = np.random.default_rng(0), tmp_path / "model.onnx"

    def weight(name):
        shape = (128,) if name.endswith("norm") else (ROWS.get(name.split(".")[-1], 128), 128)
        return random.standard_normal(shape, np.float32) / (1 if len(shape) == 1 else 4)

    onnx.save(writer.build(CONFIG, weight), path)
    generator, prompt = example.Generator(path, 130, "compute"), [5, 17, 80, 3, 9]
    with generator.session:
        for _ in range(2):  # The second turn runs only what the cache lacks.
            answer = [*generator.tokens_after(prompt, 8)]
            assert answer == example.onnx_runtimes_tokens(path, prompt, 8)
            assert len(set(answer)) > 3
            prompt += [*answer, 7, 300, 21, 4]
        dispatches = generator.session.plan.dispatches
    assert sum("scatter in place" in dispatch.name for dispatch in dispatches) == 4
