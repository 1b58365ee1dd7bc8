"""Normalizations. Their statistics are in f32, and a variance is taken about the mean."""

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import in_f32, widened
from tosaspv.decompose.nn.pooling import window_sums
from tosaspv.decompose.operands import Axes, along, axis_within, demand
from tosaspv.ir import Value
from tosaspv.ops.windows import Window


def moments(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The mean and the variance, in f32, with the axes kept."""
    x = widened(x)
    mean = reductions.mean(x, axes, keep=True)
    return mean, reductions.mean(arithmetic.square(ops.sub(x, mean)), axes, keep=True)


def _affine(x: Value, scale: Value | None, bias: Value | None) -> Value:
    x = x if scale is None else arithmetic.multiply(x, widened(scale))
    return x if bias is None else arithmetic.add(x, widened(bias))


def _per_channel(vector: Value, x: Value, axis: int) -> Value:
    statement = "a parameter must have one element, or one for each channel"
    fits = vector.type.size in (1, x.shape[axis])
    demand(fits, "channels", statement, input=x.type, parameter=vector.type, axis=axis)
    return shapes.reshape(widened(vector), along(axis, x.rank))


@in_f32
def batch_norm(
    x: Value, mean: Value, variance: Value, scale: Value, bias: Value, epsilon: float, axis: int
) -> Value:
    """One product and one sum, which fold into a convolution before them."""
    axis = axis_within(axis, x.rank)
    mean, variance, scale, bias = (_per_channel(v, x, axis) for v in (mean, variance, scale, bias))
    factor = ops.mul(scale, ops.rsqrt(ops.add(variance, epsilon)))
    return _affine(x, factor, ops.sub(bias, ops.mul(mean, factor)))


@in_f32
def layer_norm(
    x: Value, axes: Axes, scale: Value | None, bias: Value | None, epsilon: float
) -> Value:
    return _affine(
        rms_norm(ops.sub(x, reductions.mean(x, axes, keep=True)), axes, None, epsilon), scale, bias
    )


@in_f32
def rms_norm(x: Value, axes: Axes, scale: Value | None, epsilon: float) -> Value:
    power = reductions.mean(arithmetic.square(x), axes, keep=True)
    return _affine(ops.mul(x, ops.rsqrt(ops.add(power, epsilon))), scale, None)


@in_f32
def group_norm(
    x: Value, groups: int, scale: Value | None, bias: Value | None, epsilon: float, axis: int
) -> Value:
    """Over all but the first axis, in groups of the channels along `axis`."""
    axis = axis_within(axis, x.rank)
    channels = x.shape[axis]
    fits = axis > 0 and groups > 0 and channels % groups == 0
    demand(fits, "channels", "the groups must divide the channels", input=x.type, groups=groups)
    if groups == channels:
        spatial = [each for each in range(1, x.rank) if each != axis]
        normal = layer_norm(x, spatial, None, None, epsilon)
    else:
        before = shapes.around(x.shape, axis)[0] // x.shape[0]
        grouped = shapes.reshape(x, (x.shape[0], before, groups, -1))
        normal = shapes.reshape(layer_norm(grouped, (1, 3), None, None, epsilon), x.shape)
    return _affine(
        normal, scale and _per_channel(scale, x, axis), bias and _per_channel(bias, x, axis)
    )


@in_f32
def lp_normalize(x: Value, axis: Axes, p: int = 2, epsilon: float = 0) -> Value:
    """`x / max(norm, epsilon)`. A vector of zeros stays."""
    demand(p in (1, 2), "value", "p must be 1 or 2", p=p)
    norm = (reductions.l1_norm if p == 1 else reductions.l2_norm)(x, axis, keep=True)
    divisor = ops.maximum(norm, epsilon) if epsilon else logic.where(ops.equal(norm, 0), 1, norm)
    return arithmetic.divide(x, divisor)


@in_f32
def local_response_norm(
    x: Value, axis: int, before: int, after: int, alpha: float, beta: float, bias: float
) -> Value:
    """`x / (bias + alpha * sums) ** beta`, with the sums of squares of neighbours along `axis`."""
    rows = shapes.reshape(x, shapes.around(x.shape, axis_within(axis, x.rank)))
    before, after = (min(reach, rows.shape[1] - 1) for reach in (before, after))
    window = Window.of([before + 1 + after], pads=[(before, after)])
    sums = shapes.reshape(window_sums(arithmetic.square(rows), window), x.shape)
    return ops.mul(x, arithmetic.power(ops.add(ops.mul(sums, alpha), bias), -beta))
