"""Losses of scores [N, C, ...] against labels [N, ...]. They are summed in f32."""

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import widened
from tosaspv.decompose.nn.activations import log_softmax
from tosaspv.decompose.operands import filled
from tosaspv.importers.onnx.operators.argument_checks import require_one_of
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import DType, Value
from tosaspv.ops.conditions import require


@translates("NegativeLogLikelihoodLoss")
def _negative_log_likelihood(
    logarithms: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> Value:
    require_one_of(("none", "sum", "mean"), reduction=reduction)
    fits = logarithms.rank > 1 and labels.shape == (logarithms.shape[0], *logarithms.shape[2:])
    statement = "there must be a label for each row of scores"
    require(fits, "operand-shape", statement, scores=logarithms.type, labels=labels.type)
    low, high = DType.INT32.range
    counts = filled(True, DType.BOOL, labels.shape)
    if ignore_index is not None and low <= ignore_index <= high:
        counts = logic.not_equal(labels, ignore_index)
    classes = logic.where(counts, labels, 0)
    taken = indexing.take_along_axis(widened(logarithms), shapes.unsqueeze(classes, 1), 1)
    shares = indexing.take(widened(weights), classes, 0) if weights else ops.const(1.0)
    weighted = arithmetic.multiply(ops.negate(shapes.squeeze(taken, 1)), shares)
    losses = logic.where(counts, weighted, 0)
    if reduction == "none":
        return losses
    total = reductions.total(losses)
    if reduction == "sum":
        return total
    return arithmetic.divide(total, reductions.total(logic.where(counts, shares, 0)))


@translates("SoftmaxCrossEntropyLoss")
def _cross_entropy(
    scores: Value,
    labels: Value,
    weights: Value | None = None,
    *,
    reduction: str,
    ignore_index: int | None = None,
) -> tuple[Value, Value]:
    logarithms = log_softmax(widened(scores), 1)
    loss = _negative_log_likelihood(
        logarithms, labels, weights, reduction=reduction, ignore_index=ignore_index
    )
    return loss, logarithms
