"""Matrix products."""

import numpy as np

from tosaspv.decompose.math import determinant, einsum, products
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.onnx_types import FLOAT, is_float, is_narrow_float
from tosaspv.importers.onnx.operators.elementwise import cast, widened
from tosaspv.importers.onnx.operators.layout import expand
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import Value
from tosaspv.ops.conditions import require


@translates("MatMul")
def _matmul(a: OnnxTensor, b: OnnxTensor) -> OnnxTensor | Value:
    if (a.size and b.size) or min(a.rank, b.rank) < 2:
        return products.matmul(a.value, b.value)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return expand(OnnxTensor.of(0, a.element), (*batch, a.shape[-2], b.shape[-1]))


@translates("Gemm")
def _gemm(
    a: OnnxTensor,
    b: OnnxTensor,
    c: OnnxTensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: bool,
    transB: bool,
) -> OnnxTensor:
    require(
        a.rank and b.rank == 2, "rank", "B must be a matrix, and A no scalar", A=str(a), B=str(b)
    )
    swapped = [*range(a.rank - 2), a.rank - 1, a.rank - 2]
    left = applied("Transpose", a, perm=swapped) if transA and a.rank > 1 else a
    right = applied("Transpose", b) if transB else b
    product = scaled_product(left, right, alpha)
    if c is None or not beta:
        return cast(product, a.element)
    total = applied("Add", product, times(widened(c), beta))
    statement = "C must broadcast to the product"
    require(total.shape == product.shape, "broadcast", statement, C=str(c), product=str(product))
    return cast(total, a.element)


def scaled_product(a: OnnxTensor, b: OnnxTensor, factor: float) -> OnnxTensor:
    """That of narrow floats is an f32, since it may overflow before it is scaled."""
    if is_narrow_float(a.element) and a.size and b.size:
        product = OnnxTensor.holding(products.matmul(a.value, b.value, widens=True), FLOAT)
    else:
        product = widened(applied("MatMul", a, b))
    return times(product, factor)


def times(x: OnnxTensor, factor: float) -> OnnxTensor:
    if factor == 1:
        return x
    real = x if is_float(x.element) else cast(x, FLOAT)
    return cast(applied("Mul", real, OnnxTensor.of(factor, real.element)), x.element)


@translates("Einsum")
def _einsum(*xs: Value, equation: str) -> Value:
    return einsum.einsum(equation, xs)


@translates("Det")
def _det(x: Value) -> Value:
    return determinant.determinant(x)
