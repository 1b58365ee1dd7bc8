"""The encoder of sentence-transformers/all-MiniLM-L6-v2 (Apache-2.0), for 32 tokens."""

import math

import numpy as np

import tosaspv
from tosaspv import ops

TOKENS, WIDTH, HEADS, LAYERS = 32, 384, 12, 6


def download_weights():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))


def write_onnx(path):
    """The published export of the same weights, with the inputs that `build` has."""
    import onnx
    from huggingface_hub import hf_hub_download
    from onnx import TensorProto, helper, numpy_helper

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    graph = model.graph
    del graph.input[:]
    for ours, theirs in ("ids", "input_ids"), ("mask", "attention_mask"):
        graph.input.append(helper.make_tensor_value_info(ours, TensorProto.INT32, (1, TOKENS)))
        graph.node.insert(0, helper.make_node("Cast", [ours], [theirs], to=TensorProto.INT64))
    types = numpy_helper.from_array(np.zeros((1, TOKENS), np.int64), "token_type_ids")
    graph.initializer.append(types)
    onnx.save(model, path)


def sample_inputs():
    ids = np.random.default_rng(0).integers(1000, 20000, (1, TOKENS), np.int32)
    return [ids, (np.arange(TOKENS) < 20).astype(np.int32)[None]]


def build(weights):
    ids, mask = (ops.input(name, (1, TOKENS), "i32") for name in ("ids", "mask"))
    positions = weights["embeddings.position_embeddings.weight"][:TOKENS]
    positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
    words = ops.gather(weights["embeddings.word_embeddings.weight"][None], ids)
    x = _layer_norm(ops.add(words, positions[None]), weights, "embeddings.LayerNorm")
    is_token = ops.reshape(ops.greater(mask, 0), (1, 1, TOKENS))
    penalty = ops.select(is_token, np.zeros((1, 1, 1), np.float32), -1e4)
    for number in range(LAYERS):
        x = _encoder_layer(x, penalty, weights, f"encoder.layer.{number}")
    return tosaspv.Graph([ids, mask], {"states": x})


def _encoder_layer(x, penalty, weights, name):
    def heads(part, perms):
        projected = _dense(x, weights, f"{name}.attention.self.{part}")
        return ops.transpose(ops.reshape(projected, (TOKENS, HEADS, WIDTH // HEADS)), perms)

    scores = ops.matmul(heads("query", (1, 0, 2)), heads("key", (1, 2, 0)))
    scores = ops.add(ops.mul(scores, 1 / math.sqrt(WIDTH // HEADS)), penalty)
    odds = ops.exp(ops.sub(scores, ops.reduce_max(scores, 2)))
    shares = ops.mul(odds, ops.reciprocal(ops.reduce_sum(odds, 2)))
    mixed = ops.transpose(ops.matmul(shares, heads("value", (1, 0, 2))), (1, 0, 2))
    attended = _dense(ops.reshape(mixed, x.shape), weights, f"{name}.attention.output.dense")
    x = _layer_norm(ops.add(attended, x), weights, f"{name}.attention.output.LayerNorm")
    hidden = _dense(x, weights, f"{name}.intermediate.dense")
    gate = ops.add(ops.erf(ops.mul(hidden, math.sqrt(0.5))), 1.0)
    hidden = _dense(ops.mul(ops.mul(hidden, 0.5), gate), weights, f"{name}.output.dense")
    return _layer_norm(ops.add(hidden, x), weights, f"{name}.output.LayerNorm")


def _dense(x, weights, name):
    """As a 1x1 convolution, which is how ExecuTorch writes it."""
    pixels = ops.reshape(x, (TOKENS, 1, 1, x.shape[-1]))
    y = ops.conv2d(pixels, weights[f"{name}.weight"][:, None, None], weights[f"{name}.bias"])
    return ops.reshape(y, (1, TOKENS, y.shape[-1]))


def _layer_norm(x, weights, name):
    centred = ops.sub(x, ops.mul(ops.reduce_sum(x, 2), 1 / WIDTH))
    variance = ops.mul(ops.reduce_sum(ops.mul(centred, centred), 2), 1 / WIDTH)
    normal = ops.mul(centred, ops.rsqrt(ops.add(variance, 1e-12)))
    scale, shift = (weights[f"{name}.{part}"][None, None] for part in ("weight", "bias"))
    return ops.add(ops.mul(normal, scale), shift)
