"""Weights as TFLite files store them: quantized beside floats, packed, in blocks, and sparse."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from support.tflite_cases import Draw
from support.tflite_draws import F32
from support.tflite_models import Kind, Model, filled_in, litert_results, ours

import tosaspv
from tosaspv.importers.tflite import read_tflite

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 64)).astype(np.float32)
DYNAMIC_RANGE = 0.02
"""LiteRT quantizes the floats too, as it runs."""


def assert_agrees(model, share, kernels=OpResolverType.BUILTIN_REF):
    theirs = litert_results(bytes(model), model.arrays, kernels)[0]
    np.testing.assert_allclose(ours(model)[0], theirs, 0, share * np.abs(theirs).max(), strict=True)


def packed(numbers, bits):
    fields = (numbers.reshape(-1, 8 // bits) & (2**bits - 1)) << np.arange(0, 8, bits)
    return fields.sum(axis=1).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "positions", "axis"),
    [
        ("CONV_2D", [1], 0),
        ("DEPTHWISE_CONV_2D", [1], 3),
        ("FULLY_CONNECTED", [1], None),
        ("FULLY_CONNECTED", [1], 0),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", [1, 2], None),
        ("SVDF", [1, 2], None),
    ],
)
def test_dynamic_range_weights(name, positions, axis):
    draw = Draw(name, F32, seed=1)
    for position in positions:
        tensor = draw.graph.tensors[draw.graph.operators[0].inputs[position]]
        buffer = draw.file.buffers[tensor.buffer]
        real = buffer.data.view(F32).reshape(tensor.shape)
        others = tuple(each for each in range(real.ndim) if each != axis)
        scales = np.abs(real).max(others, keepdims=True) / 127
        buffer.data = np.rint(real / scales).astype(np.int8).view(np.uint8).ravel()
        like = draw.graph.tensors[draw.tensor(Kind("int8", scales.ravel(), 0, axis or 0))]
        tensor.type, tensor.quantization = like.type, like.quantization
    options = draw.graph.operators[0].builtinOptions
    options.fusedActivationFunction = 0  # It would hide how large the sums are.
    assert_agrees(draw, DYNAMIC_RANGE)


def dense(model, x, weight, result=F32):
    model.apply("FULLY_CONNECTED", [x, weight, -1], result, table="FullyConnected")
    return model


def test_old_dynamic_range_weights_are_signed_though_called_uint8():
    model, weight = Model(), RNG.integers(-127, 128, (4, 64), np.int8)
    assert_agrees(dense(model, model.input(X), model.constant(weight, Kind("uint8", 0.1))), 0.02)


def test_f16_weights():
    model = Model()
    weight = model.apply("DEQUANTIZE", [model.constant(X.astype(np.float16))], F32)
    model.graph.tensors[weight].shape = X.shape
    assert_agrees(dense(model, model.input(X), weight), 1e-5)


@pytest.mark.parametrize("bits", [4, 2])
def test_packed_weights(bits):
    model, numbers = Model(), RNG.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (4, 64))
    weight = model.constant(packed(numbers, bits), Kind(f"int{bits}", 0.1), numbers.shape)
    x = model.input(RNG.integers(-128, 128, X.shape, np.int8), Kind("int8", 0.1, 5))
    assert_agrees(dense(model, x, weight, Kind("int8", 0.7, -3)), 0)


def test_a_batched_product_with_a_scale_for_each_column():
    """LiteRT's kernel takes such a scale for zero."""
    model, weight = Model(), RNG.integers(-127, 128, (64, 4), np.int8)
    x, scales = RNG.integers(-999, 999, X.shape, np.int16), np.float32([1, 2, 3, 5]) / 1000
    operands = model.input(x, Kind("int16", 1)), model.constant(weight, Kind("int8", scales, 0, 1))
    model.apply("BATCH_MATMUL", operands, Kind("int16", 1), table="BatchMatMul")
    np.testing.assert_allclose(ours(model)[0], x.astype(float) @ weight * scales, 2**-15, 0.5)


def test_weights_with_a_scale_for_each_block():
    model, numbers = Model(), RNG.integers(-8, 8, (4, 64))
    scales = RNG.uniform(0.1, 1, (4, 2)).astype(np.float16)
    blocks = {"scales": model.constant(scales), "zero_points": -1, "block_size": 32}
    quantization = filled_in(
        "QuantizationParameters",
        details_type=schema.QuantizationDetails.BlockwiseQuantization,
        details=filled_in("BlockwiseQuantization", **blocks),
    )
    weight = model.constant(packed(numbers, 4), "int4", numbers.shape, quantization=quantization)
    expected = X @ (numbers * scales.repeat(32, axis=1)).T
    np.testing.assert_allclose(ours(dense(model, model.input(X), weight))[0], expected, 1e-4, 1e-4)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_tied_embedding_is_held_once_and_packed(bits):
    model, shape = Model(), (512, 1024)
    numbers = RNG.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), shape)
    scales, ids = RNG.uniform(0.1, 1, 512).astype(np.float32), np.int32([511, 0, 7])
    table = model.constant(packed(numbers, bits), Kind(f"int{bits}", scales), shape)
    rows = model.apply("EMBEDDING_LOOKUP", [model.input(ids), table], F32)
    graph = read_tflite(memoryview(bytes(dense(model, rows, table))), "model.tflite")
    with tosaspv.Session(graph, "compute") as session:
        [result], reals = session.run(ids).values(), numbers * scales[:, None].astype(float)
        on_host = sum(constant.type.nbytes for constant in session.graph.constants)
        assert max(on_host, session.memory_bytes) < 1.3 * numbers.size * bits / 8
    expected = reals[ids] @ reals.T
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * expected.max())


@pytest.mark.parametrize("block", [1, 4])
@pytest.mark.parametrize("index_type", ["Int32", "Uint16", "Uint8"])
def test_sparse_weights(block, index_type):
    is_kept = RNG.random((3, 64 // block)) < 0.3
    kind = getattr(schema.SparseIndexVector, f"{index_type}Vector")

    def vector(numbers):
        return filled_in(f"{index_type}Vector", values=numbers.astype(index_type.lower()))

    columns = filled_in(
        "DimensionMetadata",
        format=schema.DimensionType.SPARSE_CSR,
        array_segments_type=kind,
        array_segments=vector(np.cumsum([0, *is_kept.sum(axis=1)])),
        array_indices_type=kind,
        array_indices=vector(np.nonzero(is_kept)[1]),
    )
    rows, within = (filled_in("DimensionMetadata", dense_size=size) for size in (3, block))
    levels = [rows, columns, within][: 3 if block > 1 else 2]
    sparsity = filled_in(
        "SparsityParameters",
        traversal_order=list(range(len(levels))),
        block_map=[1] * (block > 1),
        dim_metadata=levels,
    )
    model = Model()
    stored = model.constant(X[is_kept.repeat(block, axis=1)], shape=X.shape, sparsity=sparsity)
    model.apply("ADD", [model.input(X), model.apply("DENSIFY", [stored], F32)], F32)
    assert_agrees(model, 0)


def test_weights_after_the_flatbuffer():
    model, mark = Model(), 0x1234_5678_9ABC
    model.apply("ADD", [model.input(X), model.constant(X)], F32)
    model.file.buffers[-1] = filled_in("Buffer", offset=mark, size=X.nbytes)
    head = bytes(model)
    data = head.replace(struct.pack("<Q", mark), struct.pack("<Q", len(head))) + X.tobytes()
    np.testing.assert_array_equal(ours(model, data)[0], 2 * X)
