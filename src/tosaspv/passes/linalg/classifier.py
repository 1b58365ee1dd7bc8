"""What a window reduction is. This only looks: it builds nothing, and changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.ir import DType, Node, Op, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.body import Body
from tosaspv.ops.wide.indexing_maps import Indexing, is_diagonal
from tosaspv.ops.wide.signed_casts import CASTS
from tosaspv.passes.linalg.wrapping import ON_ONE_BIT
from tosaspv.passes.matching import made_by

SUMS = (wide.addi, wide.addf)
MAXIMA = (wide.maxsi, wide.maxui, wide.maximumf, wide.maxnumf)
MINIMA = (wide.minsi, wide.minui, wide.minimumf, wide.minnumf)


class Factor(NamedTuple):
    """The body's value `element`: operand number `position`, cast, and less any zero point."""

    position: int
    element: Value
    description: str


class Convolution(NamedTuple):
    """A matrix product is one too, whose window does not slide."""

    combiner: Op
    factors: tuple[Factor, Factor]

    def __str__(self) -> str:
        first, second = (factor.description for factor in self.factors)
        return f"a convolution ({self.combiner.name} of {first} times {second})"


class Pooling(NamedTuple):
    combiner: Op
    factors: tuple[Factor]

    def __str__(self) -> str:
        return f"a pooling ({self.combiner.name} of {self.factors[0].description})"


class Neither(NamedTuple):
    reason: str

    def __str__(self) -> str:
        return f"neither a convolution nor a pooling: {self.reason}"


class _Misfit(Exception):
    """Carries the reason for `Neither`."""


def classify(node: Node) -> Convolution | Pooling | Neither:
    """On i1 the combiner is `addi`, `ori` or `andi`, whichever is the same as the body's own."""
    indexing: Indexing = node.attributes["indexing"]
    body: Body = node.attributes["body"]
    try:
        combiner, term = _accumulation(body)
        product = term.producer
        if product and _meaning(product) in _products(term.dtype):
            if combiner not in (*SUMS, wide.ori):
                raise _Misfit(f"{_named(body.nodes[-1])} takes products, but does not sum them")
            first, second = (_factor(each, body, node.inputs) for each in product.inputs)
            found: Convolution | Pooling = Convolution(combiner, (first, second))
        else:
            found = Pooling(combiner, (_pooled(term, body),))
        for factor in found.factors:
            if is_diagonal(indexing.operands[factor.position]):
                raise _Misfit(f"one loop indexes two axes of operand {factor.position}")
    except _Misfit as misfit:
        return Neither(str(misfit))
    return found


def _meaning(step: Node) -> Op:
    return ON_ONE_BIT.get(step.op, step.op) if step.output.dtype is DType.BOOL else step.op


def _products(dtype: DType) -> tuple[Op, ...]:
    return (wide.andi,) if dtype is DType.BOOL else (wide.muli, wide.mulf)


def _accumulation(body: Body) -> tuple[Op, Value]:
    """How the accumulator is updated, and with what."""
    last = body.result.producer
    if last is None:
        raise _Misfit("the body does not combine the accumulator with anything")
    logical = (wide.ori, wide.andi) if last.output.dtype is DType.BOOL else ()
    if _meaning(last) not in (*SUMS, *MAXIMA, *MINIMA, *logical):
        raise _Misfit(f"{_named(last)} is not a sum, a maximum or a minimum")
    if body.accumulator not in last.inputs:
        raise _Misfit(f"{_named(last)} does not take the accumulator itself")
    lhs, rhs = last.inputs
    return _meaning(last), rhs if lhs is body.accumulator else lhs


def _factor(element: Value, body: Body, operands: Sequence[Value]) -> Factor:
    scalars = [body.arguments[at] for at, operand in enumerate(operands[:-1]) if operand.rank == 0]
    value, remark = element, ""
    if difference := made_by(element, wide.subi):
        zero_point, _ = _behind_casts(difference.inputs[1])
        if zero_point.known is not None or zero_point in scalars:
            value, remark = difference.inputs[0], " less a zero point"
    source, casts = _behind_casts(value)
    position = _position(source, body, "is not a cast of an argument")
    return Factor(position, element, _described(source, casts) + remark)


def _pooled(element: Value, body: Body) -> Factor:
    source, casts = _behind_casts(element)
    wanted = "is not a product of the arguments, nor an extension of one"
    position = _position(source, body, wanted)
    if len(casts) > 1:
        raise _Misfit(f"{_named(casts[0])} is a second extension, and a pooling has at most one")
    return Factor(position, element, _described(source, casts))


def _behind_casts(value: Value) -> tuple[Value, list[Node]]:
    casts = []
    while cast := made_by(value, *CASTS):
        casts.append(cast)
        value = cast.inputs[0]
    return value, casts


def _position(source: Value, body: Body, complaint: str) -> int:
    if source.producer:
        raise _Misfit(f"{_named(source.producer)} {complaint}")
    if source not in body.arguments[:-1]:
        what = "the accumulator" if source is body.accumulator else "a constant"
        raise _Misfit(f"{what} stands where an operand's element should")
    return body.arguments.index(source)


def _described(source: Value, casts: Sequence[Node]) -> str:
    opened = "".join(f"{cast.op.name.removeprefix('arith.')}(" for cast in casts)
    return f"{opened}{source.dtype}{')' * len(casts)}"


def _named(step: Node) -> str:
    line, column = step.location.line, step.location.column
    return (
        f"{step.op.name} at line {line}{f':{column}' if column else ''}" if line else step.op.name
    )
