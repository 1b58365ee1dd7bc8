"""Write a Llama model from Hugging Face as ONNX, with its matrices in 4 bits.

    python examples/llama_in_4_bits.py smollm2.onnx

It uses ONNX Runtime's operators and the usual names of inputs, and rounds as llama.cpp's Q4_0 does.
The embedding is tied: one table serves both the first layer and the last.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = 32


def download(model=MODEL):
    """The configuration, and a function from a weight's name to its array."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    config = json.loads(Path(hf_hub_download(model, "config.json")).read_text(encoding="utf-8"))
    file = safe_open(hf_hub_download(model, "model.safetensors"), "numpy")
    return config, lambda name: file.get_tensor(f"model.{name}.weight").astype(np.float32)


def in_4_bits(matrix):
    """Codes [rows, blocks, BLOCK] from 0 to 15, and scales. A block's extreme gets the code 0."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1) / -8
    codes = np.minimum(blocks / np.where(scales, scales, 1) + 8.5, 15).astype(np.uint8)
    return codes, scales[..., 0].astype(np.float16)


class Writer:
    def __init__(self):
        self.nodes, self.constants = [], []

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator, *inputs, outputs=None, domain="", **attributes):
        """Add a node, whose inputs are names or arrays, and give its first output's name."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = outputs or [f"{operator}_{len(self.nodes)}"]
        self.nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def packed(self, matrix):
        codes, scales = in_4_bits(matrix)
        pairs = codes[..., ::2] | codes[..., 1::2] << 4
        return self.constant(pairs), self.constant(scales.astype(np.float32))

    def linear(self, x, matrix, packed=None, **options):
        sizes = {"N": matrix.shape[0], "K": matrix.shape[1], "bits": 4, "block_size": BLOCK}
        packed = packed or self.packed(matrix)
        return self("MatMulNBits", x, *packed, domain="com.microsoft", **sizes, **options)


def build(config, weight):
    """It takes any number of tokens, and gives the logits of the last."""
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    width, add = config["hidden_size"] // heads, Writer()
    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, "total"]),
    ]
    outputs = [_floats("logits", [1, 1, config["vocab_size"]])]

    def normalized(x, name):
        epsilon = config["rms_norm_eps"]
        return add("SimplifiedLayerNormalization", x, weight(name), epsilon=epsilon, axis=-1)

    used = add("ReduceSum", "attention_mask", np.int64([1]), keepdims=0)
    last = add("Cast", add("Sub", used, np.int64([1])), to=TensorProto.INT32)
    total = add("Gather", add("Shape", "attention_mask"), np.array(1, np.int64))
    total = add("Cast", total, to=TensorProto.INT32)
    frequencies = config["rope_theta"] ** -(np.arange(0, width, 2) / width)
    angles = np.outer(np.arange(config["max_position_embeddings"]), frequencies)
    turns = [add.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]

    table = weight("embed_tokens")
    codes, scales = tied = add.packed(table)
    rows = add("Reshape", codes, np.int64([len(table), -1]))
    blocks = {"bits": 4, "block_size": BLOCK, "domain": "com.microsoft"}
    x = add("GatherBlockQuantized", rows, "input_ids", scales, **blocks)
    for number in range(config["num_hidden_layers"]):
        layer = f"layers.{number}"
        past = [f"past_key_values.{number}.{part}" for part in ("key", "value")]
        present = [f"present.{number}.{part}" for part in ("key", "value")]
        inputs += [_floats(name, [1, kv_heads, "past", width]) for name in past]
        outputs += [_floats(name, [1, kv_heads, "total", width]) for name in present]
        together = np.concatenate([weight(f"{layer}.self_attn.{part}_proj") for part in "qkv"])
        projected = add.linear(normalized(x, f"{layer}.input_layernorm"), together)
        attended = add(
            "GroupQueryAttention",
            *(projected, "", "", *past, last, total, *turns),
            outputs=[f"attended_{number}", *present],
            domain="com.microsoft",
            num_heads=heads,
            kv_num_heads=kv_heads,
            do_rotary=1,
        )
        x = add("Add", x, add.linear(attended, weight(f"{layer}.self_attn.o_proj")))
        y = normalized(x, f"{layer}.post_attention_layernorm")
        gate, up = (add.linear(y, weight(f"{layer}.mlp.{part}_proj")) for part in ("gate", "up"))
        y = add("Mul", add("Mul", gate, add("Sigmoid", gate)), up)
        x = add("Add", x, add.linear(y, weight(f"{layer}.mlp.down_proj")))
    x = add("Slice", x, np.int64([-1]), np.int64([2**31 - 1]), np.int64([1]))
    add.linear(normalized(x, "norm"), table, tied, outputs=["logits"])

    graph = helper.make_graph(add.nodes, "llama", inputs, outputs, add.constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _floats(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def write(path, model=MODEL):
    """A file that is cut short never has the name `path`."""
    unfinished = path.with_suffix(".unfinished")
    onnx.save(build(*download(model)), unfinished, "protobuf")
    unfinished.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    write(parser.parse_args().output)
