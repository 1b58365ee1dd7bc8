"""SmolLM2-135M in 4 bits against llama.cpp's Vulkan backend at Q4_0, both on lavapipe.

python benchmarks/text_generation.py --llama-bench PATH [--out FOLDER]

It needs llama.cpp from conda-forge, and PyPI's gguf. Both models are written from the same weights,
with the embedding in 4 bits too. llama.cpp spins while it waits, so these are wall times.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "examples"))

import llama_in_4_bits
from generate_text import Generator

from tosaspv.toolchain.drivers import lavapipe_path

_ROUNDS = 3
_ON_LAVAPIPE = {
    "GGML_VK_VISIBLE_DEVICES": "0",
    **{f"GGML_VK_DISABLE_{feature}": "1" for feature in ("F16", "COOPMAT", "COOPMAT2")},
}
_LAYER_WEIGHTS = {
    "attn_norm": "input_layernorm",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}


def write_gguf(path):
    """It serves only for timing: it has no tokenizer, and keeps the order of rotary channels."""
    import gguf

    config, weight = llama_in_4_bits.download()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = {"token_embd": "embed_tokens", "output_norm": "norm"}
    for layer in range(config["num_hidden_layers"]):
        names |= {f"blk.{layer}.{a}": f"layers.{layer}.{b}" for a, b in _LAYER_WEIGHTS.items()}
    for name, source in names.items():
        array = weight(source)
        type = gguf.GGMLQuantizationType["Q4_0" if array.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(array, type), raw_dtype=type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_rates(program, model, prompt, tokens):
    """The tokens a second of a prompt, and of generating from an empty cache."""
    sizes = ["-p", str(prompt), "-n", str(tokens), "-r", str(_ROUNDS)]
    command = [program, "-m", model, "-ngl", "99", "-t", "1", *sizes, "-o", "json"]
    environment = os.environ | _ON_LAVAPIPE
    if library := lavapipe_path():
        manifest = model.with_name("lavapipe.json").resolve()
        driver = {"library_path": str(library), "api_version": "1.3.0"}
        text = json.dumps({"file_format_version": "1.0.0", "ICD": driver})
        manifest.write_text(text, encoding="utf-8")
        environment["VK_DRIVER_FILES"] = str(manifest)
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    records = json.loads(done.stdout)
    if "llvmpipe" not in records[0]["gpu_info"]:
        raise SystemExit(f"llama.cpp ran on {records[0]['gpu_info']!r}, and not on lavapipe")
    return [max(record["samples_ts"]) for record in records]


def best_rate(count, work):
    """Of some rounds, after one that compiles."""
    times = []
    for _ in range(1 + _ROUNDS):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return count / min(times[1:])


def our_rates(generator, prompt, tokens):
    random = np.random.default_rng(0)
    return [
        best_rate(
            prompt, lambda: generator.logits_after(random.permutation(999)[:prompt].tolist())
        ),
        best_rate(tokens, lambda: [*generator.tokens_after([1], tokens)]),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--llama-bench", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("build/text"), help="for the two models")
    parser.add_argument("--prompt", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=8)
    parser.add_argument("--context", type=int, default=2048, help="the places in our cache")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    onnx, gguf = arguments.out / "smollm2_q4.onnx", arguments.out / "smollm2_q4_0.gguf"
    for path, write in ((onnx, llama_in_4_bits.write), (gguf, write_gguf)):
        if not path.exists():
            write(path)

    sizes = arguments.prompt, arguments.tokens
    theirs = llama_rates(arguments.llama_bench, gguf, *sizes)
    generator = Generator(onnx, arguments.context, "compute")
    if "llvmpipe" not in str(generator.session.device):
        raise SystemExit(f"we ran on {generator.session.device}, and not on lavapipe")
    ours = our_rates(generator, *sizes)
    names = f"a prompt of {arguments.prompt}", f"generating {arguments.tokens}"
    for name, own, peer in zip(names, ours, theirs, strict=True):
        print(f"{name}: {own:.1f} tokens a second, llama.cpp {peer:.1f}: {own / peer:.1f} times")
    cache = sum(array.nbytes for array in generator.session.read_state().values())
    held = generator.session.memory_bytes - cache
    print(f"{held / 1e6:.0f} MB on the device, and a cache of {cache / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
