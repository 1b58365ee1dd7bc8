"""A model of the least accurate device that TOSA allows, on the numpy reference."""

import numpy as np

from tosaspv.ops.declaration import operator_of

_LEAST_NORMAL = 2.0**-126
_STEP = 2.0**-23
# Each gives the true result, and the error that is allowed: in steps of it, and as a number.
_APPROXIMATIONS = {
    "RECIPROCAL": lambda x: (1 / x, 1, 0),
    "RSQRT": lambda x: (1 / np.sqrt(x), 2, 0),
    "EXP": lambda x: (np.exp(x), 3 + 2 * abs(x), 0),
    "LOG": lambda x: (np.log(x), 5, 0),
    "POW": lambda x, y: (x**y, 3 + 7 * abs(y * np.log(x)), 0),
    "SIN": lambda x: (np.sin(x), 0, 2 * abs(x) * _STEP**0.5),
    "COS": lambda x: (np.cos(x), 0, (1 + abs(x)) * _STEP**0.5),
}


def _flushed(array):
    return np.where(abs(array) < _LEAST_NORMAL, array * np.float32(0), array)


def _as_wrong_as_allowed(name, arrays, rng):
    true, steps, margin = _APPROXIMATIONS[name](*(each.astype(np.float64) for each in arrays))
    nearest = true.astype(np.float32)
    error = np.nan_to_num(np.ldexp(steps * _STEP, np.frexp(true)[1] - 1) + margin, posinf=0)
    far = (true + error * rng.choice((-1, 1), true.shape)).astype(np.float32)
    far = np.where(abs(far - true) > error, np.nextafter(far, nearest), far)
    return np.where(np.isfinite(far) & (nearest != 0), far, nearest)


def run_inaccurately(graph, arrays, rng):
    """It also flushes subnormal numbers."""
    found = dict(zip(graph.inputs, arrays, strict=True))
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            operands = [found.get(value, value.known) for value in node.inputs]
            [result] = operator_of(node).evaluate(node, operands)
            if node.op.name in _APPROXIMATIONS:
                result = _as_wrong_as_allowed(node.op.name, operands, rng)
            found[node.output] = _flushed(result) if result.dtype == np.float32 else result
    return [found[value] for value in graph.outputs.values()]
