"""Window reductions: extensions fold into them, and then they are classified and become TOSA."""

import math
from collections.abc import Mapping

from tosaspv.decompose.layout.moves import broadcast, compact
from tosaspv.ir import DType, Node, Op, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.body import Body
from tosaspv.ops.wide.bounds import MOST_INT32, magnitude
from tosaspv.ops.wide.indexing_maps import Indexing, is_diagonal
from tosaspv.ops.wide.window_reduction import extents_of, reduce_windows
from tosaspv.passes.linalg.classifier import SUMS, Convolution, Neither, Pooling, classify
from tosaspv.passes.linalg.element_casts import resized
from tosaspv.passes.linalg.extensions import Extension, extension_behind
from tosaspv.passes.linalg.loops import Loops, slides_of
from tosaspv.passes.linalg.window_maxima import extreme, filter_of_ones, plain_sum
from tosaspv.passes.linalg.window_products import (
    Operand,
    float_products,
    image_first,
    int48_products,
    integer_products,
)
from tosaspv.passes.linalg.wrapping import Bounded, combined
from tosaspv.passes.matching import converted, rebuilt, uniform
from tosaspv.passes.rules import Context, Replacement, rule


@rule(reduce_windows)
def inline_elementwise_body(node: Node, context: Context) -> Replacement:
    """Apply the body of a window reduction that reduces nothing to whole tensors.

    Each element of the result takes exactly one step.
    """
    indexing: Indexing = node.attributes["indexing"]
    loops = _loops_of(node)
    if loops.reduced:
        return None
    if any(map(is_diagonal, indexing.operands)):
        context.explain("one loop indexes two axes of an operand")
        return None
    axes = [[loop] for loop in loops.parallel]
    *inputs, initial = node.inputs
    pairs = zip(inputs, indexing.operands, strict=True)
    operands = [loops.read(value, indices, *axes) if indices else value for value, indices in pairs]
    result: Value = node.attributes["body"].apply([*operands, initial])
    return result if result.rank else broadcast(result, [1] * len(axes), node.output.shape)


@rule(reduce_windows)
def extension_into_window(node: Node) -> Replacement:
    """Move an operand's extension, MLIR's or TOSA's CAST, into a convolution's or pooling's body.

    The body sees the same numbers, and each operand keeps its own kind of extension.
    """
    found = classify(node)
    for factor in () if isinstance(found, Neither) else found.factors:
        if extension := extension_behind(node.inputs[factor.position]):
            narrower = _extending(node, factor.position, extension)
            if narrower.producer and not isinstance(classify(narrower.producer), Neither):
                return narrower
    return None


@rule(reduce_windows)
def window_as_tosa(node: Node, context: Context) -> Replacement:
    """Lower a convolution or a pooling to TOSA, and combine the initial value with it at the end.

    The classifier admits only sums, maxima and minima, whose steps may be taken in any order.
    """
    found = classify(node)
    context.explain(f"it is {found}")
    if isinstance(found, Neither):
        return None
    loops = _loops_of(node)
    maps, body = node.attributes["indexing"].operands, node.attributes["body"]
    factors = [
        Operand(body.apply(node.inputs, up_to=factor.element), maps[factor.position])
        for factor in found.factors
    ]
    initial = compact(node.inputs[-1])
    if found.combiner is wide.addi and initial.dtype is not DType.INT48:
        total = _integer_sum(factors, loops)
        total = total if uniform(initial) == 0 else total.plus(Bounded.of(initial))
        return resized(total.value, initial.dtype)
    result = _reduced(found, factors, loops)
    if _is_neutral(initial, found.combiner):
        return result
    return combined(found.combiner, result, initial)


def _loops_of(node: Node) -> Loops:
    indexing: Indexing = node.attributes["indexing"]
    return Loops(indexing.parallel, indexing.reduced, extents_of(node))


def _extending(node: Node, position: int, extension: Extension) -> Value:
    """`node` on the extension's source, with a body that begins by extending it."""
    body: Body = node.attributes["body"]
    operands = list(node.inputs)
    operands[position] = extension.source

    def extended(*elements: Value) -> Value:
        element = extension.op(elements[position], node.inputs[position].dtype)
        return body.apply([*elements[:position], element, *elements[position + 1 :]])

    return rebuilt(node, *operands, body=Body.traced(extended, [x.dtype for x in operands]))


def _as_product(factors: list[Operand], loops: Loops) -> tuple[Operand, Operand]:
    if len(factors) == 1:
        return factors[0], filter_of_ones(factors[0], loops)
    return image_first(factors[0], factors[1], loops)


def _is_plain_sum(factors: list[Operand], loops: Loops) -> bool:
    return len(factors) == 1 and not slides_of(factors[0].map, loops)


def _integer_sum(factors: list[Operand], loops: Loops) -> Bounded:
    if _is_plain_sum(factors, loops):
        value, indices = factors[0]
        if (most := magnitude(value) * loops.size(loops.reduced)) <= MOST_INT32:
            return Bounded(plain_sum(Operand(resized(value, DType.INT32), indices), loops), most)
    return integer_products(*_as_product(factors, loops), loops)


def _reduced(found: Convolution | Pooling, factors: list[Operand], loops: Loops) -> Value:
    """All but the sums that `_integer_sum` makes, without the initial value."""
    dtype = factors[0].value.dtype
    if isinstance(found, Pooling) and found.combiner not in SUMS:
        return extreme(factors[0], loops, found.combiner)
    if dtype is DType.BOOL:
        return converted(_integer_sum(factors, loops).value, dtype)
    if dtype is DType.INT48:
        return int48_products(*_as_product(factors, loops), loops)
    if _is_plain_sum(factors, loops) and dtype.bits > 8:
        return plain_sum(factors[0], loops)
    return float_products(*_as_product(factors, loops), loops)


def _is_neutral(initial: Value, combiner: Op) -> bool:
    element = uniform(initial)
    if element is None or combiner in (wide.maxnumf, wide.minnumf):
        return element is not None and math.isnan(element)
    least, greatest = initial.dtype.range if initial.dtype.is_integer else (-math.inf, math.inf)
    neutral: Mapping[Op, float] = {
        **dict.fromkeys((wide.maxsi, wide.maximumf), least),
        **dict.fromkeys((wide.minsi, wide.minimumf), greatest),
        wide.minui: -1,
        wide.andi: True,
    }
    return element == neutral.get(combiner, 0)


RULES = (inline_elementwise_body, extension_into_window, window_as_tosa)
