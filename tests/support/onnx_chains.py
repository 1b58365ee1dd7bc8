"""The steps of chains of ONNX operators. Each keeps clear of what ONNX leaves undefined."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from support.chains import SHAPE, Chain
from support.onnx_models import Model, graph_of

from tosaspv.inspect.sources.onnx_runtime import literal_options


def as_float(c, x):
    return c.m.Cast(x, to=TensorProto.FLOAT)


def numbers(c, x):
    """Without NaN, on which ONNX Runtime's choices depend on the order of the elements."""
    return c.m.Where(c.m.IsNaN(x), 0.0, x)


def unsigned_zeros(step):
    """Which of two zeros is the greater is left open."""
    return lambda c, x: c.m.Add(step(c, x), 0.0)


def bounded(c, x, low=-1000, high=1000):
    return c.m.Add(c.m.Clip(numbers(c, x), float(low), float(high)), 0.0)


def whole(c, x, low=-1000, high=1000):
    """Small whole numbers, whose sums are exact in any order."""
    return c.m.Floor(bounded(c, x, low, high))


def spread(c, x):
    return c.m.Expand(x, SHAPE)


def unary(name, prepare=lambda c, x: x, **attributes):
    return lambda c, x: c.m.node(name, prepare(c, x), **attributes)


def binary(name, prepare=lambda c, x: x, **attributes):
    def step(c, x):
        operands = [prepare(c, x), prepare(c, c.partner())][:: c.one_of(1, 1, -1)]
        return c.m.node(name, *operands, **attributes)

    return step


def reduction(name, prepare):
    return lambda c, x: spread(c, c.m.node(name, prepare(c, x), c.one_of([1], [2], [1, 2], [3])))


def pooling(name, prepare, **attributes):
    return unary(name, prepare, kernel_shape=[3, 3], pads=[1] * 4, **attributes)


def comparison(name):
    return lambda c, x: as_float(c, binary(name)(c, x))


def place(name):
    def step(c, x):
        options = {"axis": c.one_of(1, 2, 3), "select_last_index": c.one_of(0, 1)}
        return spread(c, as_float(c, c.m.node(name, numbers(c, x), **options)))

    return step


def on_integers(name, **attributes):
    def step(c, x):
        dtype = np.dtype(c.one_of(np.int32, np.int32, np.int8, np.uint8, np.int16))
        limits = np.iinfo(dtype)
        x = bounded(c, x, max(limits.min, -40000), min(limits.max, 40000))
        x = c.m.Cast(x, to=helper.np_dtype_to_tensor_dtype(dtype))
        other = np.array(c.one_of(1, 3, 7, 41, 127, -7)).astype(dtype)
        return as_float(c, c.m.node(name, x, other, **attributes))

    return step


def power(c, x):
    """Of squares, so that halves of the exponent give whole numbers too."""
    root = whole(c, x, 0, 15)
    drawn = c.m.Mul(whole(c, c.partner(), 0, 6), 0.5)
    return c.m.Pow(c.m.Mul(root, root), c.one_of(drawn, drawn, 0.5, 1.5, 2.0, 3.0))


def quantized(c, x):
    grid = float(abs(c.divisor)), c.one_of(np.int8(-3), np.uint8(128), np.int16(0))
    return c.m.DequantizeLinear(c.m.QuantizeLinear(bounded(c, x), *grid), *grid)


def sampled(c, x):
    """On whole pixels or far outside, where no weight is rounded."""
    grid = c.rng.choice([-1, 1, -3, 9], (1, *SHAPE[2:], 2)).astype(np.float32)
    padding = c.one_of("zeros", "border")
    return c.m.GridSample(x, grid, mode="nearest", padding_mode=padding, align_corners=1)


def small(c, x):
    """NaN stays."""
    return c.m.Where(c.m.Greater(c.m.Abs(x), 50.0), 50.0, x)


def weights(c, *shape):
    return c.rng.integers(-2, 3, shape).astype(np.float32)


_EXACT = {
    **{name: unary(name) for name in ("Neg", "Abs", "Sqrt", "Reciprocal", "Identity")},
    **{name: binary(name) for name in ("Add", "Sub", "Mul", "Div")},
    **{name: unsigned_zeros(binary(name, numbers)) for name in ("Max", "Min")},
    **{name: reduction(name, whole) for name in ("ReduceSum", "ReduceMean", "ReduceL1")},
    **{name: reduction(name, bounded) for name in ("ReduceMax", "ReduceMin")},
    **{f"integer {name}": on_integers(name) for name in ("Add", "Mul", "Div", "Mod")},
    "integer fmod": on_integers("Mod", fmod=1),
    "Div by the divisor": lambda c, x: c.m.Div(x, c.one_of(c.inputs[1], float(c.divisor))),
    "Mod": binary("Mod", fmod=1),
    "Pow": power,
    "Pow of two": lambda c, x: c.m.Pow(c.one_of(2.0, -2.0, 0.5), whole(c, x, -120, 120)),
    "Pow by a constant": lambda c, x: c.m.Pow(whole(c, x, -200, 200), c.one_of(2.0, 3.0, -1.0)),
    "ReduceL2": reduction("ReduceL2", lambda c, x: whole(c, x, -300, 300)),
    "Relu": unsigned_zeros(unary("Relu", numbers)),
    "LeakyRelu": unary("LeakyRelu", alpha=0.1),
    "PRelu": lambda c, x: c.m.PRelu(x, c.partner()),
    "Clip": bounded,
    "Where": lambda c, x: c.m.Where(c.m.Less(c.inputs[1], 5.0), x, c.partner()),
    "Transpose": lambda c, x: c.m.Reshape(c.m.Transpose(x, perm=[0, 2, 3, 1]), SHAPE),
    "Gather": lambda c, x: c.m.Gather(x, c.rng.integers(-6, 6, 6), axis=2),
    "Pad": lambda c, x: c.m.Pad(x, [0, 1, -1, 0, 0, -1, 1, 0], mode=c.one_of("constant", "edge")),
    "Trilu": unary("Trilu"),
    "CumSum": lambda c, x: c.m.CumSum(whole(c, x), np.int32(2), reverse=c.one_of(0, 1)),
    "TopK": lambda c, x: c.m.TopK(numbers(c, x), [6], axis=2, outputs=2)[0],
    "MatMul": lambda c, x: c.m.MatMul(whole(c, x), weights(c, 2, 2)),
    "Conv": lambda c, x: c.m.Conv(whole(c, x), weights(c, 4, 4, 3, 3), pads=[1] * 4),
    "MaxPool": pooling("MaxPool", bounded),
    "AveragePool": pooling("AveragePool", whole),
    "padded AveragePool": pooling("AveragePool", whole, count_include_pad=1),
    "GridSample": sampled,
    "QuantizeLinear": quantized,
}
_DECISIONS = {
    **{name: unary(name) for name in ("Floor", "Ceil", "Round")},
    **{name: comparison(name) for name in ("Equal", "Less", "LessOrEqual", "GreaterOrEqual")},
    **{name: place(name) for name in ("ArgMax", "ArgMin")},
    "Sign": unary("Sign", numbers),
    "Cast": lambda c, x: as_float(c, c.m.Cast(bounded(c, x, -2e9, 2e9), to=TensorProto.INT32)),
    "Cast to bool": lambda c, x: as_float(c, c.m.Cast(x, to=TensorProto.BOOL)),
    "Sqrt": lambda c, x: c.m.Sqrt(c.m.Ceil(x)),
}
_FUNCTIONS = """Exp Log Sin Cos Tanh Sigmoid Erf Atan Asin Acos Sinh Cosh Asinh Acosh Atanh
    Softplus Softsign Elu Selu Celu HardSigmoid ThresholdedRelu Shrink"""
_LOOSE = {
    **{name: unary(name) for name in _FUNCTIONS.split()},
    **{name: unary(name, small) for name in ("Gelu", "Mish", "HardSwish")},
    **{name: unary(name, bounded) for name in ("Softmax", "LogSoftmax", "LpNormalization")},
    **{name: reduction(name, small) for name in ("ReduceSum", "ReduceMean", "ReduceProd")},
    "ReduceLogSumExp": reduction("ReduceLogSumExp", bounded),
    "Pow": binary("Pow"),
    "Pow by a constant": lambda c, x: c.m.Pow(x, c.one_of(0.5, -0.5, -1.0, -2.0, 4.0, 0.0, 1.5)),
    "AveragePool": pooling("AveragePool", small),
    "Conv": lambda c, x: c.m.Conv(small(c, x), weights(c, 4, 2, 3, 3), pads=[1] * 4, group=2),
    "ConvTranspose": lambda c, x: c.m.ConvTranspose(
        small(c, x), weights(c, 4, 4, 3, 3), pads=[1] * 4
    ),
}


class OnnxChain(Chain):
    steps = {"exact": _EXACT, "decision": _DECISIONS, "loose": _LOOSE}  # noqa: RUF012

    def __init__(self, seed):
        self.m = Model()
        super().__init__(seed)

    def tensor(self, array, is_input):
        return self.m.input(array) if is_input else self.m.name_of(array)

    def finish(self, result):
        self.graph = graph_of(self.m.proto(result))
        whole = self.m.proto([result, *self.earlier[len(self.inputs) : -1]])
        options = literal_options(whole)
        options.intra_op_num_threads = 1
        self._runtime = onnxruntime.InferenceSession(whole.SerializeToString(), options)

    def expected(self, arrays):
        """The result, and then those of the other steps."""
        return self._runtime.run(None, dict(zip(self.inputs, arrays, strict=True)))
