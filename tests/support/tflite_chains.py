"""The steps of chains of TFLite operators. Each keeps clear of what LiteRT leaves undefined."""

import numpy as np
from support.chains import SHAPE, Chain
from support.tflite_models import Kind, Model, litert

from tosaspv.importers.tflite import read_tflite

_SAME = 0
_TABLES = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div"}
_SATURATING = (*_TABLES, "POW", "CONV_2D", "AVERAGE_POOL_2D")
"""The reference kernels give the greatest f32 for infinity, unlike LiteRT's default kernels."""


def apply(c, name, *operands, to="float32", **options):
    options.setdefault("table", _TABLES.get(name))
    result = c.m.apply(name, operands, to, **options)
    if c.is_oracle and to == "float32" and name in _SATURATING:
        for sign in (1, -1):
            last = c.constant(sign * np.finfo(np.float32).max)
            is_last = c.m.apply("EQUAL", [result, last], "bool")
            result = c.m.apply("SELECT_V2", [is_last, c.constant(sign * np.inf), result], to)
    return result


def as_float(c, x):
    return apply(c, "CAST", x)


def numbers(c, x):
    """Without NaN, on which LiteRT's choices depend on the order of the elements."""
    return apply(c, "SELECT_V2", apply(c, "EQUAL", x, x, to="bool"), x, c.constant(0))


def unsigned_zeros(step):
    """Which of two zeros is the greater is left open."""
    return lambda c, x: apply(c, "ADD", step(c, x), c.constant(0))


def bounded(c, x, low=-1000, high=1000):
    x = apply(c, "MAXIMUM", numbers(c, x), c.constant(low))
    return apply(c, "ADD", apply(c, "MINIMUM", x, c.constant(high)), c.constant(0))


def whole(c, x, low=-1000, high=1000):
    """Small whole numbers, whose sums are exact in any order."""
    return apply(c, "FLOOR", bounded(c, x, low, high))


def small(c, x):
    """NaN stays."""
    is_large = apply(c, "GREATER", apply(c, "ABS", x), c.constant(50), to="bool")
    return apply(c, "SELECT_V2", is_large, c.constant(50), x)


def spread(c, x):
    return apply(c, "BROADCAST_TO", x, c.constant(SHAPE, np.int32))


def unary(name, prepare=lambda c, x: x, **options):
    return lambda c, x: apply(c, name, prepare(c, x), **options)


def binary(name, prepare=lambda c, x: x, **options):
    def step(c, x):
        operands = [prepare(c, x), prepare(c, c.partner())][:: c.one_of(1, 1, -1)]
        return apply(c, name, *operands, **options)

    return step


def by_nonzero(name):
    def step(c, x):
        other = c.partner()
        is_zero = apply(c, "EQUAL", other, c.constant(0), to="bool")
        return apply(c, name, x, apply(c, "SELECT_V2", is_zero, c.constant(3), other))

    return step


def reduction(name, prepare):
    def step(c, x):
        axes = c.constant(c.one_of([1], [2], [1, 2], [3]), np.int32)
        return spread(c, apply(c, name, prepare(c, x), axes, table="Reducer", keep_dims=True))

    return step


def pooling(name, prepare):
    window = {"stride_w": 1, "stride_h": 1, "filter_width": 3, "filter_height": 3}
    return unary(name, prepare, table="Pool2D", padding=_SAME, **window)


def comparison(name):
    return lambda c, x: as_float(c, binary(name, to="bool")(c, x))


def place(name):
    def step(c, x):
        axis, table = c.one_of(1, 2, 3), name.title().replace("_", "")
        operands = numbers(c, x), c.constant([axis], np.int32)
        found = apply(c, name, *operands, to="int32", table=table, output_type=2)
        return spread(c, apply(c, "EXPAND_DIMS", as_float(c, found), operands[1]))

    return step


def on_integers(name):
    def step(c, x):
        x = apply(c, "CAST", bounded(c, x, -40000, 40000), to="int32")
        other = c.constant(c.one_of(1, 3, 7, 41, 127, -7), np.int32)
        return as_float(c, apply(c, name, x, other, to="int32"))

    return step


def power(c, x):
    """Of squares, so that halves of the exponent give whole numbers too."""
    drawn = apply(c, "MUL", whole(c, c.partner(), 0, 6), c.constant(0.5))
    exponent = c.one_of(drawn, c.constant(c.one_of(0.5, 1.5, 2, 3)))
    return apply(c, "POW", apply(c, "SQUARE", whole(c, x, 0, 15)), exponent)


def quantized(c, x):
    dtype, zero_point = c.one_of(("int8", -3), ("uint8", 128), ("int16", 0))
    kind = Kind(dtype, abs(c.divisor), zero_point)
    return apply(c, "DEQUANTIZE", apply(c, "QUANTIZE", bounded(c, x), to=kind))


def convolved(prepare):
    def step(c, x):
        weights, bias = c.constant(c.rng.integers(-2, 3, (2, 3, 3, 2))), c.constant([1, -1])
        steps = {"stride_w": 1, "stride_h": 1, "padding": _SAME}
        return apply(c, "CONV_2D", prepare(c, x), weights, bias, table="Conv2D", **steps)

    return step


def resized(c, x):
    """To twice the size, where every other pixel is a copy, and back to a corner of that."""
    size = c.constant([2 * SHAPE[1], 2 * SHAPE[2]], np.int32)
    large = apply(c, "RESIZE_BILINEAR", small(c, x), size, table="ResizeBilinear")
    return apply(c, "SLICE", large, c.constant([0] * 4, np.int32), c.constant(SHAPE, np.int32))


def transposed(c, x):
    moved = apply(c, "TRANSPOSE", x, c.constant([0, 2, 3, 1], np.int32))
    return apply(c, "RESHAPE", moved, c.constant(SHAPE, np.int32))


_EXACT = {
    **{name: unary(name) for name in ("NEG", "ABS", "SQRT", "RSQRT", "SQUARE")},
    **{name: binary(name) for name in ("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE")},
    **{name: unsigned_zeros(binary(name, numbers)) for name in ("MAXIMUM", "MINIMUM")},
    **{name: unsigned_zeros(unary(name, numbers)) for name in ("RELU", "RELU6", "RELU_N1_TO_1")},
    **{name: by_nonzero(name) for name in ("FLOOR_DIV", "FLOOR_MOD")},
    **{name: reduction(name, whole) for name in ("SUM", "MEAN")},
    **{name: reduction(name, bounded) for name in ("REDUCE_MAX", "REDUCE_MIN")},
    **{f"integer {name}": on_integers(name) for name in ("MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD")},
    "DIV by the divisor": lambda c, x: apply(
        c, "DIV", x, c.one_of(c.inputs[1], c.constant(c.divisor))
    ),
    "POW": power,
    "POW of two": lambda c, x: apply(c, "POW", c.constant(-2), whole(c, x, -120, 120)),
    "LEAKY_RELU": unary("LEAKY_RELU", table="LeakyRelu", alpha=0.1),
    "TRANSPOSE": transposed,
    "REVERSE_V2": lambda c, x: apply(c, "REVERSE_V2", x, c.constant([2], np.int32)),
    "CUMSUM": lambda c, x: apply(c, "CUMSUM", whole(c, x), c.constant(2, np.int32), table="Cumsum"),
    "CONV_2D": convolved(whole),
    "MAX_POOL_2D": pooling("MAX_POOL_2D", bounded),
    "AVERAGE_POOL_2D": pooling("AVERAGE_POOL_2D", whole),
    "L2_POOL_2D": pooling("L2_POOL_2D", whole),
    "QUANTIZE": quantized,
}
_DECISIONS = {
    **{name: unary(name) for name in ("FLOOR", "CEIL", "ROUND")},
    **{name: comparison(name) for name in ("EQUAL", "NOT_EQUAL", "LESS", "GREATER_EQUAL")},
    **{name: place(name) for name in ("ARG_MAX", "ARG_MIN")},
    "SIGN": unary("SIGN", numbers),
    "CAST": lambda c, x: as_float(c, apply(c, "CAST", bounded(c, x, -2e9, 2e9), to="int32")),
    "CAST to bool": lambda c, x: as_float(c, apply(c, "CAST", x, to="bool")),
}
_LOOSE = {
    **{name: unary(name) for name in ("EXP", "LOG", "SIN", "COS", "TANH", "LOGISTIC", "ELU")},
    **{name: unary(name, small) for name in ("GELU", "HARD_SWISH")},
    **{name: reduction(name, small) for name in ("SUM", "MEAN", "REDUCE_PROD")},
    "POW": binary("POW"),
    "ATAN2": lambda c, x: apply(c, "ATAN2", x, c.inputs[1]),
    "SOFTMAX": unary("SOFTMAX", bounded, table="Softmax", beta=1.0),
    "LOG_SOFTMAX": unary("LOG_SOFTMAX", bounded),
    "L2_NORMALIZATION": unary("L2_NORMALIZATION", bounded, table="L2Norm"),
    "AVERAGE_POOL_2D": pooling("AVERAGE_POOL_2D", small),
    "CONV_2D": convolved(small),
    "RESIZE_BILINEAR": resized,
}


class TfliteChain(Chain):
    steps = {"exact": _EXACT, "decision": _DECISIONS, "loose": _LOOSE}  # noqa: RUF012

    def __init__(self, seed, is_oracle=False):
        self.m, self.is_oracle = Model(), is_oracle
        super().__init__(seed)
        if is_oracle:
            self.m.graph.outputs += self.earlier[len(self.inputs) : -1]
            self.expected = litert(bytes(self.m))
        else:
            self.graph = read_tflite(memoryview(bytes(self.m)), "model.tflite")
            self.expected = TfliteChain(seed, is_oracle=True).expected

    def tensor(self, array, is_input):
        return self.m.input(array) if is_input else self.m.constant(array)

    def finish(self, result):
        self.m.graph.outputs = [result]
