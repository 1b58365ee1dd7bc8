"""MLIR text that uses the linalg, tensor and arith dialects."""

import re

import numpy as np
from support.wide_graphs import assert_same

from tosaspv.importers.mlir.reader import read_mlir
from tosaspv.importers.mlir.wide.named import NAMED
from tosaspv.ops.checker import require_valid
from tosaspv.ops.reference import evaluate
from tosaspv.ops.target import Target
from tosaspv.passes.folding import fold

SIZES = dict(zip("ncfgmbkijldhw", [2, 3, 4, 2, 5, 2, 6, 2, 3, 4, 2, 3, 4], strict=True))
TAPS, STRIDES, DILATIONS = (
    {"d": d, "h": h, "w": w} for d, h, w in ((1, 2, 3), (3, 2, 1), (1, 1, 2))
)


def read(text):
    graph = read_mlir(memoryview(text.encode()), "model.mlir")
    require_valid(graph)
    return graph


def run(text, *arrays):
    """The first result, which must be the same before and after folding."""
    graph = read(text)
    folded = fold(graph, target=Target())
    require_valid(folded, Target())
    result = evaluate(folded, arrays)[0]
    assert_same(result, np.asarray(evaluate(graph, arrays)[0]))
    return result


def function(arguments, body, result):
    """`body` ends by defining %r. Shapes are written short: <2x3xi8> for tensor<2x3xi8>."""
    text = f"func.func @main({arguments}) -> {result} {{\n{body}\n  return %r : {result}\n}}\n"
    return re.sub(r"(?<![\w>])<(?=[\d?]\w*[x?])", "tensor<", text)


def named_operation(name, element, accumulator, attributes=""):
    """One use of a named linalg operation, whose every operand is an argument."""
    named = NAMED[name]
    is_plain = name in ("linalg.conv_1d", "linalg.conv_2d", "linalg.conv_3d")
    strides, dilations = [dict.fromkeys("dhw", 1)] * 2 if is_plain else (STRIDES, DILATIONS)
    spans = {a: (SIZES[a] - 1) * strides[a] + (TAPS[a] - 1) * dilations[a] + 1 for a in "dhw"}

    def tensor(layout, sizes, element):
        return f"tensor<{''.join(f'{(SIZES | sizes)[axis]}x' for axis in layout)}{element}>"

    types = [tensor(named.first, spans, element), tensor(named.second, TAPS, element)]
    types += ["i32", "i32"] * (named.reduction == "quantized")
    result = tensor(named.result, {}, accumulator)
    if named.spatial and not is_plain:
        attributes = ", ".join(
            f"{key} = dense<{[steps[a] for a in named.spatial]}> : tensor<{len(named.spatial)}xi64>"
            for key, steps in (("strides", strides), ("dilations", dilations))
        )
    operands = [f"%in{position}" for position in range(len(types))]
    arguments = ", ".join(
        f"{operand}: {type}" for operand, type in zip(operands, types, strict=True)
    )
    body = f"""  %r = {name} {{{attributes}}} ins({", ".join(operands)} : {", ".join(types)})
      outs(%start : {result}) -> {result}"""
    return function(f"{arguments}, %start: {result}", body, result)
