"""Seeded ONNX models of one operator or a few, with any opset, rank and attributes."""

import os

import numpy as np
from onnx import TensorProto
from support.onnx_models import Model, floats, integers

CASES = {}
SEEDS = int(os.environ.get("ONNX_SEEDS", 15))
"""How many models of each case are tried."""
_HUGE = 2**63 - 1


def case(build):
    CASES[build.__name__] = build
    return build


class Drawing(Model):
    """A model with a generator. A case that needs a later opset says so first, with `since`."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        super().__init__(self.between(9, 22))

    def since(self, opset):
        self.opset = max(self.opset, opset)

    def between(self, low, high, count=None):
        return self.rng.integers(low, high, count, endpoint=True).tolist()

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def maybe(self, thing):
        return self.one_of(None, thing)

    def shape(self, least=0, most=4):
        return self.between(1, 5, self.between(least, most))

    def axis(self, rank):
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.between(1, rank)].tolist()
        return [axis - rank * self.between(0, int(self.opset >= 11)) for axis in chosen]

    def data(self, shape, dtype=np.float32):
        if np.dtype(dtype).kind == "f":
            return floats(self.rng, *shape).astype(dtype)
        if np.dtype(dtype).itemsize > 2:
            return self.rng.integers(-99, 99, shape, dtype)
        return self.rng.random(shape) < 0.5 if dtype is bool else integers(self.rng, dtype, *shape)

    def weights(self, shape, dtype=np.int8):
        """Of seven bits: without VNNI, ONNX Runtime saturates pairs of u8 by i8 products."""
        return self.data(shape, dtype) // dtype(2 if dtype is np.int8 else 1)

    def any_type(self):
        return self.one_of(np.float32, np.float32, np.int64, np.int32, np.uint8, np.int8, bool)

    def x(self, shape, dtype=np.float32):
        return self.input(self.data(shape, dtype))

    def operand(self, array):
        """An input or a constant, so that nodes of constants are evaluated while reading."""
        return self.input(array) if self.between(0, 2) else array

    def partner(self, shape):
        """A shape that broadcasts to this one."""
        return [self.one_of(size, size, 1) for size in shape[self.between(0, len(shape)) :]]

    def listed(self, operator, x, since, outputs=1, **lists):
        """The lists are attributes before the opset `since`, and inputs from it."""
        if self.opset < since:
            return self.node(operator, x, outputs=outputs, **lists)
        return self.node(operator, x, *lists.values(), outputs=outputs)

    def window(self, axes, dilates=True):
        kernel = self.between(1, 3, axes)
        auto_pad = self.one_of(None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
        return {
            "kernel_shape": kernel,
            "strides": self.maybe([self.between(1, taps) for taps in kernel]),
            "auto_pad": auto_pad,
            "pads": None if auto_pad else [self.between(0, taps - 1) for taps in kernel * 2],
            "dilations": self.between(1, 2, axes) if dilates and not auto_pad else None,
        }


@case
def arithmetic(m):
    m.since(14)
    operator = m.one_of("Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "Equal", "Greater", "Mod")
    shape, dtype = m.shape(), m.one_of(np.float32, np.int32, np.int64, np.uint8, np.int8)
    a, b = m.data(shape, dtype), m.data(m.partner(shape), dtype)
    b = np.where((b == 0) | (b.astype(float) == -1), 3, b).astype(dtype)
    fmod = (dtype is np.float32 or m.between(0, 1)) if operator == "Mod" else None
    return m.node(operator, m.operand(a), m.operand(b), fmod=fmod)


@case
def functions(m):
    m.since(20)
    names = "Abs Neg Sign Floor Ceil Round Sqrt Reciprocal Exp Log Erf Sin Cos Atan Asin Sinh Tanh "
    names += "Sigmoid Relu Softplus Softsign Elu Selu Celu HardSigmoid HardSwish Mish Gelu IsNaN"
    data = np.asarray(m.data(m.shape()) * m.one_of(1, 4))
    return m.node(m.one_of(*names.split()), m.operand(m.one_of(data, np.rint(data * 2) / 2)))


@case
def powers(m):
    m.since(15)
    shape = m.shape()
    exponent = m.one_of(2.0, 3.0, 0.5, -1.0, np.int64(2), m.data(m.partner(shape)))
    return m.Pow(m.x(shape), exponent)


@case
def casts(m):
    source = m.any_type()
    data = np.abs(m.data(m.shape()) * 30) if source is np.float32 else m.data(m.shape(), source)
    names = "FLOAT", "FLOAT16", "DOUBLE", "BOOL", "INT8", "UINT8", "UINT16", "INT32", "INT64"
    return m.Cast(m.operand(data), to=getattr(TensorProto, m.one_of(*names)))


@case
def clips(m):
    if m.opset < 12 or m.between(0, 1):
        return m.listed("Clip", m.x(m.shape()), 11, min=m.maybe(-0.5), max=m.one_of(0.7, -0.2))
    dtype = m.one_of(np.float32, np.int8, np.uint8, np.int64)
    low, high = (m.operand(m.data([], dtype)) for _ in range(2))
    return m.Clip(m.x(m.shape(), dtype), low, _HUGE if dtype is np.int64 else high)


@case
def softmaxes(m):
    shape = m.shape(2)
    return m.node(m.one_of("Softmax", "LogSoftmax", "Hardmax"), m.x(shape), axis=m.maybe(m.axis(2)))


@case
def reductions(m):
    name = m.one_of("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    shape = m.shape(1)
    dtype = m.one_of(np.float32, np.int32) if name in ("Sum", "Mean", "Max") else np.float32
    x, since = m.operand(m.data(shape, dtype)), 13 if name == "Sum" else 18
    result = m.listed(f"Reduce{name}", x, since, axes=m.maybe(m.axes(len(shape))))
    m.nodes[-1].attribute.add(name="keepdims", type=2, i=m.between(0, 1))
    return result


@case
def orderings(m):
    m.since(13)
    shape = m.shape(1)
    axis, dtype = m.axis(len(shape)), m.one_of(np.float32, np.int32)
    x = m.input(m.rng.integers(0, 4, shape).astype(dtype))
    last, largest = m.between(0, 1, 2)
    place = m.node(m.one_of("ArgMax", "ArgMin"), x, axis=axis, select_last_index=last)
    top = m.TopK(x, [m.between(1, shape[axis])], axis=axis, largest=largest, outputs=2)
    return [place, *top, m.CumSum(x, axis, exclusive=last, reverse=largest)]


@case
def slices(m):
    shape = m.shape(1)
    axes = m.axes(len(shape))
    ends = [[m.one_of(*range(-7, 7), _HUGE - 1, -_HUGE) for _ in axes] for _ in range(2)]
    steps = [m.one_of(1, 2, -1, -3) for _ in axes] if m.opset >= 10 else None
    x = m.operand(m.data(shape, m.any_type()))
    part = m.listed("Slice", x, 10, starts=ends[0], ends=ends[1], axes=axes, steps=steps)
    return m.Concat(m.Reshape(part, [-1]), m.Reshape(x, [-1]), axis=0)  # The part may be empty.


@case
def layouts(m):
    shape = m.shape(1)
    rank, x = len(shape), m.operand(m.data(shape, m.any_type()))
    axis = m.axis(rank)
    first = m.between(1, shape[0])
    return [
        m.Transpose(x, perm=m.maybe(m.rng.permutation(rank).tolist())),
        m.Flatten(x, axis=m.between(0, rank)),
        m.listed("Squeeze", m.listed("Unsqueeze", x, 13, axes=m.axes(2)[:1]), 13),
        m.Reshape(x, [0, -1]),
        m.Tile(x, m.between(1, 2, rank)),
        m.Expand(x, [2, *(m.one_of(1, 3 if size == 1 else size) for size in shape)]),
        m.Concat(x, x, axis=axis),
        m.listed("Split", x, 13, outputs=2, split=[first, shape[0] - first])[0],
        m.Split(m.x([6]), outputs=3, num_outputs=3 if m.opset >= 18 else None)[1],
    ]


@case
def pads(m):
    shape = m.between(3, 5, m.between(1, 4))
    mode = m.one_of("constant", "reflect", "edge", "wrap" if m.opset >= 19 else "constant")
    amounts = m.between(-1 if mode == "constant" else 0, 2, 2 * len(shape))
    if m.opset < 11:
        return m.Pad(m.x(shape), pads=amounts, mode=mode, value=m.maybe(1.5))
    dtype = m.one_of(np.float32, np.uint8, np.int64)
    fill = m.maybe(m.operand(m.data([], dtype)))
    return m.Pad(m.operand(m.data(shape, dtype)), amounts, fill, mode=mode)


@case
def gathers(m):
    m.since(13)
    shape = m.shape(1)
    x, axis = m.operand(m.data(shape, m.any_type())), m.axis(len(shape))
    size, depth = shape[axis], m.between(1, len(shape))
    coordinates = m.rng.integers(np.negative(shape[:depth]), shape[:depth], (3, depth))
    return [
        m.Gather(x, m.operand(m.rng.integers(-size, size, m.shape(0, 2))), axis=axis),
        m.GatherElements(x, m.operand(m.rng.integers(-size, size, shape)), axis=axis),
        m.GatherND(x, m.operand(coordinates)),
        m.OneHot(m.input(m.rng.integers(-4, 4, shape)), 4, np.float32([2, 5]), axis=axis),
    ]


@case
def scatters(m):
    m.since(18)
    shape, reduction = m.shape(1, 3), m.one_of("none", "add", "mul", "max", "min")
    x, axis = m.x(shape), m.axis(len(shape))
    places, rows = m.rng.random(shape).argsort(axis), m.rng.permutation(shape[0])[:2, None]
    if reduction != "none":
        places, rows = places // 2, rows // 2
    updates = m.x([len(rows), *shape[1:]])
    return [
        m.ScatterElements(x, m.operand(places), m.x(shape), axis=axis, reduction=reduction),
        m.ScatterND(x, m.operand(rows), updates, reduction=reduction),
    ]


@case
def products(m):
    m.since(12)
    (rows, depth, columns), batch = m.between(1, 5, 3), m.shape(0, 2)
    a, b = [*batch, rows, depth], [*m.partner(batch), depth, columns]
    flip_a, flip_b = m.between(0, 1, 2)
    left, right = [rows, depth][:: 1 - 2 * flip_a], [depth, columns][:: 1 - 2 * flip_b]
    c = m.maybe(m.data(m.partner([rows, columns])))
    return [
        m.MatMul(m.x(m.one_of(a, [depth])), m.operand(m.data(m.one_of(b, [depth])))),
        m.Gemm(m.x(left), m.data(right), c, transA=flip_a, transB=flip_b, alpha=0.5, beta=2.0),
        m.Einsum(m.x(a), m.x([columns, depth]), equation="...ij,kj->...ki"),
        m.Det(m.x([*batch, depth, depth])),
    ]


@case
def convolutions(m):
    axes, (groups, inputs, outputs) = m.between(1, 3), m.between(1, 3, 3)
    window = m.window(axes)
    weight = m.data([groups * outputs, inputs, *window["kernel_shape"]])
    x = m.x([m.between(1, 2), groups * inputs, *m.between(5, 8, axes)])
    return m.Conv(x, m.operand(weight), m.maybe(m.data([groups * outputs])), group=groups, **window)


@case
def transposed_convolutions(m):
    m.since(11)
    axes, (groups, inputs, outputs) = m.between(1, 3), m.between(1, 2, 3)
    window = m.window(axes)
    if window["strides"] and not window["auto_pad"]:
        window["output_padding"] = [m.between(0, stride - 1) for stride in window["strides"]]
    weight = m.data([groups * inputs, outputs, *window["kernel_shape"]])
    x = m.x([1, groups * inputs, *m.between(3, 5, axes)])
    return m.ConvTranspose(x, weight, m.maybe(m.data([groups * outputs])), group=groups, **window)


@case
def poolings(m):
    m.since(19)
    axes = m.between(1, 3)
    window = m.window(axes)
    window["ceil_mode"] = m.between(0, 1) if window["pads"] else 0
    x = m.x([m.between(1, 2), 2, *m.between(5, 8, axes)])
    return [
        *m.MaxPool(x, outputs=2, storage_order=m.between(0, 1), **window),
        m.AveragePool(x, count_include_pad=m.between(0, 1), **window),
        m.LpPool(x, p=m.between(1, 3), **window),
        m.node(m.one_of("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), x),
    ]


@case
def resizes(m):
    x, mode = m.x([1, 2, *m.between(4, 7, 2)]), m.one_of("nearest", "linear")
    if m.opset < 11:
        choices = (1, 1.5, 2, 3) if m.opset == 9 else (0.5, 0.75, 1.5, 2)
        scales = np.float32([1, 1, m.one_of(*choices), m.one_of(*choices)])
        return m.node("Upsample" if m.opset == 9 else "Resize", x, scales, mode=mode)
    nothing = np.float32([])
    coordinates = m.one_of("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
    scales = np.float32([1, 1, m.one_of(2, 0.6, 1.7), m.one_of(3, 0.8)])
    size = m.one_of([scales], [nothing, [1, 2, *m.between(2, 11, 2)]])
    return m.Resize(
        x,
        nothing,
        *size,
        mode=m.one_of(mode, "cubic"),
        coordinate_transformation_mode=coordinates,
        nearest_mode=m.one_of("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    )


@case
def normalizations(m):
    m.since(17)
    shape = [m.between(1, 2), 4, *m.between(2, 4, 2)]
    x, (scale, bias, mean), axis = m.x(shape), m.data([3, 4]), m.axis(4)
    return [
        m.BatchNormalization(x, scale, bias, mean, np.abs(bias), epsilon=m.maybe(0.1)),
        m.InstanceNormalization(x, scale, bias),
        *m.LayerNormalization(x, m.data(shape[axis:]), axis=axis, outputs=3),
        m.LpNormalization(x, axis=axis, p=m.between(1, 2)),
        m.LRN(x, size=3, alpha=0.3),
        m.MeanVarianceNormalization(x, axes=m.maybe([2, 3])),
        m.GroupNormalization(x, *m.data([2, 4]), num_groups=2) if m.opset >= 21 else None,
    ]


@case
def recurrences(m):
    operator, gates, outputs = m.one_of(("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction = m.one_of("forward", "reverse", "bidirectional")
    ways, (steps, batch, width, hidden) = 1 + (direction == "bidirectional"), m.between(1, 4, 4)
    operands = [
        m.x([steps, batch, width]),
        m.data([ways, gates * hidden, width]),
        m.data([ways, gates * hidden, hidden]),
        m.maybe(m.data([ways, 2 * gates * hidden])),
        m.maybe(m.input(np.int32([steps, *m.between(0, steps, batch - 1)]))),
        *(m.maybe(m.x([ways, batch, hidden])) for _ in range(outputs - 1)),
    ]
    options = {"clip": m.maybe(0.8), "direction": direction, "hidden_size": hidden}
    if operator == "LSTM":
        operands.append(m.maybe(m.data([ways, 3 * hidden])))
        options["input_forget"] = m.between(0, 1)
    elif operator == "GRU":
        options["linear_before_reset"] = m.between(0, 1)
        options["activations"] = m.maybe(["HardSigmoid", "Softsign"] * ways)
        options |= {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    return m.node(operator, *operands, outputs=outputs, **options)


@case
def signals(m):
    m.since(20)
    length, onesided = m.one_of(6, 7, 16, 1024), m.between(0, 1)
    x = m.x([2, length, 1 if onesided else m.between(1, 2)])
    inverse = 0 if onesided else m.between(0, 1)
    return [
        m.DFT(x, m.maybe(m.between(4, 20)), inverse=inverse, onesided=onesided),
        m.STFT(m.x([2, 20, 1]), m.between(1, 4), m.data([m.between(2, 8)]), onesided=onesided),
        m.MelWeightMatrix(m.between(2, 20), 256, 16000, 20.0, 7000.0),
        *(
            m.node(f"{name}Window", length, periodic=onesided)
            for name in ("Hann", "Hamming", "Blackman")
        ),
    ]


@case
def samplings(m):
    m.opset = m.between(19, 21)
    x, window = m.x([2, 4, 6, 7]), m.window(2)
    corners = np.sort(m.rng.uniform(-2, 14, (3, 2, 2)), 1).reshape(3, 4).astype(np.float32)
    pooled = {"mode": "avg", "output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    pooled["coordinate_transformation_mode"] = m.one_of("half_pixel", "output_half_pixel")
    placed = {name: window[name] for name in ("strides", "pads", "dilations")}
    plain = m.Conv(x, np.ones([1, 4, *window["kernel_shape"]], np.float32), **placed)
    taps = np.prod(window["kernel_shape"])
    columns = m.Mul(m.Reshape(plain, [2, 1, -1]), m.data([2 * taps, 1]))
    offsets = m.Sin(m.Mul(plain, m.data([4 * taps, 1, 1])))
    mask = m.maybe(m.Cos(m.Mul(plain, m.data([2 * taps, 1, 1]))))
    weight = m.data([6, 2, *window["kernel_shape"]])
    return [
        m.GridSample(x, m.x([2, 3, 2, 2]), padding_mode=m.one_of("zeros", "border", "reflection")),
        m.RoiAlign(x, m.input(corners), [1, 0, 1], sampling_ratio=m.between(1, 3), **pooled),
        m.Col2Im(columns, [6, 7], window["kernel_shape"], **placed),
        m.DeformConv(x, weight, offsets, None, mask, group=2, offset_group=2, **placed),
    ]


@case
def quantizers(m):
    m.since(21)
    shape, dtype = m.shape(1), m.one_of(np.int8, np.uint8, np.int16, np.uint16)
    axis, block = m.axis(len(shape)), m.one_of(0, 0, 2)
    blocked = [-(-size // 2) if n == axis % len(shape) else size for n, size in enumerate(shape)]
    each = blocked if block else m.one_of([], [shape[axis]])
    scale = m.rng.choice(np.float32([0.25, 0.1, 0.013]), each)
    parameters = m.operand(scale), m.operand(m.data(each, dtype))
    halves = m.operand(np.float32(np.rint(m.data(shape) * 200) / 40))
    layout = {"axis": axis, "block_size": block if np.prod(each) > 1 else 0}
    return [
        m.QuantizeLinear(halves, *parameters, **layout),
        m.DequantizeLinear(m.x(shape, dtype), *parameters, **layout),
        *m.DynamicQuantizeLinear(m.input(m.data(shape) * m.one_of(1, 1, 0)), outputs=3),
    ]


@case
def integer_products(m):
    m.since(10)
    dtype, window, groups = m.one_of(np.uint8, np.int8), m.window(2), m.between(1, 2)
    zero_points = (
        m.maybe(m.operand(m.data([], np.uint8))),
        m.operand(m.data(m.one_of([], [4]), dtype)),
    )
    weight = m.data([4, 4 // groups, *window["kernel_shape"]], np.uint8)
    image, weight_zero_point = m.x([2, 4, 6, 7], np.uint8), m.operand(m.data([], np.uint8))
    return [
        m.MatMulInteger(m.x([2, 3, 5], np.uint8), m.weights([5, 4], dtype), *zero_points),
        m.ConvInteger(image, weight, zero_points[0], weight_zero_point, group=groups, **window),
    ]
