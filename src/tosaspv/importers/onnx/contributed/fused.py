"""Fusions of float operators, taken apart again."""

import functools
from typing import Any

import numpy as np

from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.onnx_types import INT32
from tosaspv.importers.onnx.operators.argument_checks import require_one_of
from tosaspv.importers.onnx.operators.constants import require_writable
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.products import scaled_product, times
from tosaspv.importers.onnx.operators.windows import WINDOW
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import MICROSOFT, Floats, translates

contributed = functools.partial(translates, domain=MICROSOFT)

_EPSILON = 1e-12
_ACTIVATION_PARAMETERS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"], ()),
    **dict.fromkeys(["LeakyRelu", "Elu", "ThresholdedRelu"], ("alpha",)),
    "Selu": ("alpha", "gamma"),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


def plus(x: OnnxTensor, *terms: OnnxTensor | None) -> OnnxTensor:
    return functools.reduce(functools.partial(applied, "Add"), filter(None, terms), x)


@contributed("Gelu", "BiasGelu")
def _gelu(x: OnnxTensor, bias: OnnxTensor | None = None) -> OnnxTensor:
    return applied("Gelu", plus(x, bias))


@contributed("FastGelu")
def _fast_gelu(x: OnnxTensor, bias: OnnxTensor | None = None) -> OnnxTensor:
    return applied("Gelu", plus(x, bias), approximate="tanh")


@contributed("QuickGelu")
def _quick_gelu(x: OnnxTensor, *, alpha: float = 1.702) -> OnnxTensor:
    return applied("Mul", x, applied("Sigmoid", times(x, alpha)))


@contributed("FusedMatMul", "TransposeMatMul")
def _fused_matmul(
    a: OnnxTensor,
    b: OnnxTensor,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> OnnxTensor:
    def arranged(x: OnnxTensor, is_transposed: bool, has_rows_first: bool) -> OnnxTensor:
        order = [*range(1, x.rank - 1), 0, x.rank - 1] if has_rows_first else [*range(x.rank)]
        order[-2:] = order[-2:][:: -1 if is_transposed else 1]
        return applied("Transpose", x, perm=order)

    factors = arranged(a, transA, transBatchA), arranged(b, transB, transBatchB)
    return cast(scaled_product(*factors, alpha), a.element)


@contributed("FusedConv", passes=(*WINDOW, "group"))
def _fused_conv(
    x: OnnxTensor,
    weight: OnnxTensor,
    bias: OnnxTensor | None = None,
    residual: OnnxTensor | None = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    **attributes: Any,
) -> OnnxTensor:
    sums = plus(applied("Conv", x, weight, bias, **attributes), residual)
    return _activated(sums, activation, activation_params)


@contributed("FusedGemm", passes=("alpha", "beta", "transA", "transB"))
def _fused_gemm(
    a: OnnxTensor,
    b: OnnxTensor,
    c: OnnxTensor | None = None,
    *,
    activation: str = "",
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activation_gamma: Floats = (),
    **attributes: Any,
) -> OnnxTensor:
    product = applied("Gemm", a, b, c, **attributes)
    return _activated(product, activation, activation_alpha + activation_beta + activation_gamma)


def _activated(x: OnnxTensor, activation: str, parameters: Floats) -> OnnxTensor:
    if not activation:
        return x
    require_one_of(_ACTIVATION_PARAMETERS, activation=activation)
    named = zip(_ACTIVATION_PARAMETERS[activation], parameters, strict=False)
    return applied(activation, x, **dict(named))


@contributed("SkipLayerNormalization")
def _skip_layer_norm(
    x: OnnxTensor,
    skip: OnnxTensor,
    gamma: OnnxTensor,
    beta: OnnxTensor | None = None,
    bias: OnnxTensor | None = None,
    *,
    epsilon: float = _EPSILON,
) -> tuple[OnnxTensor, None, None, OnnxTensor]:
    total = plus(x, bias, skip)
    return applied("LayerNormalization", total, gamma, beta, epsilon=epsilon), None, None, total


@contributed("SkipSimplifiedLayerNormalization")
def _skip_rms_norm(
    x: OnnxTensor,
    skip: OnnxTensor,
    gamma: OnnxTensor,
    bias: OnnxTensor | None = None,
    *,
    epsilon: float = _EPSILON,
) -> tuple[OnnxTensor, None, None, OnnxTensor]:
    total = plus(x, bias, skip)
    normalized = applied("SimplifiedLayerNormalization", total, gamma, epsilon=epsilon)
    return normalized, None, None, total


@contributed("EmbedLayerNormalization", ignores=["mask_index_type"])
def embed_layer_norm(
    words: OnnxTensor,
    segments: OnnxTensor | None,
    word_table: OnnxTensor,
    position_table: OnnxTensor,
    segment_table: OnnxTensor | None,
    gamma: OnnxTensor,
    beta: OnnxTensor,
    mask: OnnxTensor | None = None,
    positions: OnnxTensor | None = None,
    *,
    epsilon: float = _EPSILON,
) -> tuple[OnnxTensor, OnnxTensor, OnnxTensor]:
    """The second result is the length of each sequence."""
    require_writable(words.size)
    positions = positions or OnnxTensor.of(np.arange(words.shape[1]))
    total = plus(
        applied("Gather", word_table, words),
        applied("Gather", position_table, positions),
        segments and applied("Gather", segment_table, segments),
    )
    marks = cast(mask, INT32) if mask else OnnxTensor.of(np.zeros(words.shape, INT32))
    lengths = applied("ReduceSum", marks, axes=[1], keepdims=0)
    return applied("LayerNormalization", total, gamma, beta, epsilon=epsilon), lengths, total
