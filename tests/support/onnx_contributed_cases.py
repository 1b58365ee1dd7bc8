"""Seeded models of ONNX Runtime's own operators."""

import numpy as np
from onnx import TensorProto, helper

CONTRIBUTED = {}
CONTRIBUTED_SEEDS = 6
BATCH, LENGTH, HEADS, WIDTH = 2, 3, 4, 16
HIDDEN = HEADS * WIDTH


def case(build):
    CONTRIBUTED[build.__name__] = build
    return build


@case
def activations(m):
    x, bias = m.x([2, 3, 4]), m.data([4])
    return [
        m.contributed("Gelu", x),
        m.contributed("BiasGelu", x, bias),
        m.contributed("FastGelu", x, m.maybe(bias)),
        m.contributed("QuickGelu", x, alpha=m.maybe(0.7)),
    ]


@case
def products(m):
    flips = dict(zip(("transA", "transB"), m.between(0, 1, 2), strict=True))
    batches = dict.fromkeys(("transBatchA", "transBatchB"), m.between(0, 1))
    kernel, square = m.data([3, 3, 1, 1]), m.data([3, 3])
    return [
        m.contributed("FusedMatMul", m.x([3] * 4), m.x([3] * 4), alpha=0.3, **flips, **batches),
        m.contributed("TransposeMatMul", m.x([3, 3]), square, alpha=0.3, **flips),
        m.contributed(
            "FusedConv", m.x([1, 3, 4, 4]), kernel, activation="Clip", activation_params=[0.0, 1.0]
        ),
        m.contributed(
            "FusedGemm", m.x([3, 3]), square, activation="LeakyRelu", activation_alpha=0.3, **flips
        ),
    ]


@case
def normalizations(m):
    x, skip, (gamma, beta, bias) = m.x([2, 3, 4]), m.x([2, 3, 4]), m.data([3, 4])
    words, segments = (m.input(m.rng.integers(0, 2, (2, 3), np.int32)) for _ in range(2))
    tables, mask = m.data([3, 5, 4]), m.input(np.int32([[1, 1, 0], [1, 0, 0]]))
    return [
        *m.contributed(
            "SkipLayerNormalization",
            x,
            skip,
            gamma,
            beta,
            m.maybe(bias),
            outputs=["y", "", "", "sum"],
        ),
        m.contributed("SkipSimplifiedLayerNormalization", x, skip, gamma, epsilon=0.1),
        m.SimplifiedLayerNormalization(x, gamma),
        *m.contributed(
            "EmbedLayerNormalization", words, segments, *tables, gamma, beta, mask, outputs=2
        ),
    ]


def mask_for(m, keys):
    lengths = np.int32([keys, keys - 1])
    return m.maybe(m.input(m.one_of(lengths, np.int32(np.arange(keys) < lengths[:, None]))))


@case
def attention(m):
    past = m.maybe(m.x([2, BATCH, HEADS, 2, WIDTH]))
    weights, bias = m.data([8, 3 * HIDDEN]) / 3, m.data([3 * HIDDEN])
    operands = m.x([BATCH, LENGTH, 8]), weights, bias, mask_for(m, LENGTH + 2 * bool(past)), past
    options = {"unidirectional": m.between(0, 1), "scale": m.maybe(0.1)}
    return m.contributed("Attention", *operands, num_heads=HEADS, outputs=1 + bool(past), **options)


@case
def multi_head_attention(m):
    query, (key, value) = m.x([BATCH, LENGTH, HIDDEN]), (m.x([BATCH, 5, HIDDEN]) for _ in range(2))
    extras = m.maybe(m.data([3 * HIDDEN])), mask_for(m, 5), m.maybe(m.x([1, HEADS, LENGTH, 5]))
    return m.contributed("MultiHeadAttention", query, key, value, *extras, num_heads=HEADS)


@case
def rotary_embedding(m):
    places = m.input(m.one_of(np.int64([2]), m.rng.integers(0, 8, (BATCH, LENGTH))))
    x = m.x(m.one_of([BATCH, LENGTH, HIDDEN], [BATCH, HEADS, LENGTH, WIDTH]))
    tables = m.data([2, 8, WIDTH // 2])
    return m.contributed("RotaryEmbedding", x, places, *tables, interleaved=m.between(0, 1))


@case
def group_query_attention(m):
    length, earlier = m.one_of((3, 0), (1, 4), (2, 3))
    parts = [m.x([1, length, heads * WIDTH]) for heads in (HEADS, 2, 2)]
    parts = m.one_of(parts, [m.Concat(*parts, axis=2), None, None])
    past = [m.x([1, 2, earlier, WIDTH]) if earlier else None for _ in range(2)]
    lengths = m.input(np.int32([earlier + length - 1])), np.int32(earlier + length)
    tables = list(m.data([2, 8, WIDTH // 2])) if m.between(0, 1) else []
    options = {"do_rotary": len(tables) // 2, "local_window_size": m.maybe(2), "outputs": 3}
    options |= {"num_heads": HEADS, "kv_num_heads": 2, "softcap": m.maybe(2.0)}
    return m.contributed("GroupQueryAttention", *parts, *past, *lengths, *tables, **options)


@case
def quantized_weights(m):
    x, weight, scales = m.x([2, 3, 40]), m.weights([40, 6]), np.abs(m.data([6]))
    packed, zero_points = m.data([6, 3, 8], np.uint8), m.maybe(m.data([6, 2], np.uint8))
    sizes = {"K": 40, "N": 6, "block_size": 16, "bits": 4}
    integers, zero_point = m.x([3, 40], np.uint8), m.input(np.uint8(9))
    return [
        m.contributed("MatMulNBits", x, packed, m.data([6, 3]), zero_points, **sizes),
        m.contributed("DynamicQuantizeMatMul", x, weight, scales, None, m.data([6])),
        m.contributed(
            "MatMulIntegerToFloat", integers, weight, m.input(scales[0]), scales, zero_point
        ),
    ]


@case
def packed_weights(m):
    m.since(21)
    sizes = {"K": 24, "N": 5, "block_size": 16, "quant_type": m.between(0, 1)}
    bits, scales, rows = m.one_of(4, 8), m.data([5, 3]), m.input(m.rng.integers(-5, 5, (2, 3)))
    table = m.data([5, 6 * bits], np.uint8)
    zero_points = m.maybe(m.data([5, -(-3 * bits // 8)], np.uint8))
    nibbles = m.rng.integers(-8, 8, 5 * 40).tolist()
    m.initializers.append(helper.make_tensor("nibbles", TensorProto.INT4, (5, 40), nibbles))
    blocks = {"block_size": 16, "bits": bits}
    return [
        m.contributed("MatMulBnb4", m.x([2, 24]), m.data([60], np.uint8), m.data([8]), **sizes),
        m.contributed("GatherBlockQuantized", table, rows, scales, zero_points, **blocks),
        m.contributed("GatherBlockQuantized", "nibbles", rows, scales, block_size=16),
    ]


@case
def quantized_attention(m):
    x, weights = m.x([BATCH, LENGTH, 8], np.uint8), m.weights([8, 3 * HIDDEN])
    scales = m.input(np.float32(0.01)), m.one_of(0.01, np.abs(m.data([3 * HIDDEN])) / 100)
    operands = x, weights, m.data([3 * HIDDEN]), *scales, mask_for(m, LENGTH), np.uint8(120)
    return m.contributed("QAttention", *operands, num_heads=HEADS, unidirectional=m.between(0, 1))


@case
def quantized_lstm(m):
    direction = m.one_of("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    each = m.one_of([ways], [ways, 12])
    scales = [(np.abs(m.data(each)) / 50, np.zeros(each, np.int8)) for _ in range(2)]
    matrices = m.weights([ways, 5, 12]), m.weights([ways, 3, 12])
    optional = m.data([ways, 24]), None, m.maybe(m.x([ways, 1, 3])), None, None
    operands = m.x([3, 1, 5]), *matrices, *optional, *scales[0], *scales[1]
    return m.contributed(
        "DynamicQuantizeLSTM", *operands, direction=direction, hidden_size=3, outputs=3
    )


@case
def quantized_where(m):
    a, b = ((m.x([3, 4], np.uint8), scale, m.data([], np.uint8)) for scale in (0.02, 0.031))
    return m.contributed("QLinearWhere", m.x([4], bool), *a, *b, 0.027, np.uint8(99))


@case
def quantized_softmax(m):
    x, zero = m.x([2, 3, 4], np.uint8), np.uint8(0)
    return m.contributed(
        "QLinearSoftmax", x, 0.02, zero, 1 / 256, zero, axis=1, opset=m.one_of(11, 13)
    )


@case
def quantized_operators(m):
    def coded(shape, scale):
        return m.x(shape, np.uint8), scale, np.uint8(m.between(100, 150))

    a, b, y = coded([2, 4, 5, 4], 0.02), coded([2, 4, 5, 4], 0.03), (0.05, np.uint8(120))
    last, kernel = {"channels_last": m.between(0, 1)}, {"kernel_shape": [2, 3]}
    filters, matrix = ((m.weights(each), 0.002, np.int8(0)) for each in ([3, 4, 2, 3], [6, 3]))
    bias = m.data([3], np.int32)
    return [
        m.contributed("QuantizeLinear", m.contributed("DequantizeLinear", *a), *y),
        *(m.contributed(name, *a, *b, *y) for name in ("QLinearAdd", "QLinearMul")),
        m.contributed("QLinearSigmoid", *a, 1 / 256, np.uint8(0)),
        m.contributed("QLinearLeakyRelu", *a, *y, alpha=0.3),
        m.contributed("QLinearGlobalAveragePool", *a, *y, **last),
        m.contributed("QLinearAveragePool", *a, *y, **last, **kernel),
        m.contributed("QLinearConcat", *y, *a, *b, axis=2),
        m.contributed("QLinearConv", *a, *filters, *y, bias, **last),
        m.contributed("NhwcMaxPool", a[0], strides=[2, 1], **kernel),
        m.contributed("QGemm", *coded([2, 6], 0.02), *matrix, bias, *y),
        m.QLinearConv(*a, *filters, *y, bias),
        m.QLinearMatMul(*coded([2, 6], 0.02), *matrix, *y),
    ]


@case
def quantized_embedding(m):
    words, segments = (m.input(m.rng.integers(0, 2, (2, 3), np.int32)) for _ in range(2))
    tables = *m.data([3, 5, 4], np.uint8), *m.data([2, 4], np.uint8)
    parameters = *np.abs(m.data([5])) / 50, *m.data([5], np.uint8)
    mask = m.input(np.int32([[1, 1, 0], [1, 0, 0]]))
    return m.contributed(
        "QEmbedLayerNormalization", words, segments, *tables, mask, *parameters, outputs=2
    )
