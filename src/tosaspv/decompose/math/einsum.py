"""Einstein's summation, as matrix products from left to right."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, reductions
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.math.logic import computable
from tosaspv.decompose.math.products import matmul
from tosaspv.decompose.operands import common_shape, demand
from tosaspv.ir import Value

_TERM = r"[A-Za-z]*(?:\.\.\.)?[A-Za-z]*"
_MOST_CHARACTERS = 1000
_UNNAMED = "".join(map(chr, range(0x100, 0x120)))
"""Labels for the axes that an ellipsis stands for."""


class _Term(NamedTuple):
    """A tensor, with a label for each axis that has more than one element."""

    value: Value
    labels: str

    def sizes(self, labels: str) -> list[int]:
        return [self.value.shape[self.labels.index(label)] for label in labels]

    def arranged(self, *groups: str) -> Value:
        """With one axis for each group of labels."""
        order = [self.labels.index(label) for label in "".join(groups)]
        moved = shapes.transpose(self.value, order)
        return shapes.reshape(moved, [math.prod(self.sizes(group)) for group in groups])

    def summed(self, needed: str) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = "".join(label for label in self.labels if label in needed)
        return _Term(reductions.total(self.value, axes), kept) if axes else self


def einsum(equation: str, operands: Sequence[Value]) -> Value:
    """As `numpy.einsum`."""
    inputs, output = _parsed(equation, operands)
    sizes: dict[str, int] = {}
    for labels, operand in zip(inputs, operands, strict=True):
        for label, size in zip(labels, operand.shape, strict=True):
            (sizes[label],) = common_shape([sizes.get(label, 1)], [size])
    # Between several steps, a narrow float could overflow where the result does not.
    is_one_product = len(inputs) == 2 and {*inputs[0]} ^ {*inputs[1]} <= {*output}
    working = map(computable if is_one_product else widened, operands)
    result, *waiting = map(_term, working, inputs)
    while waiting:
        other = waiting.pop(0)
        result = _product(result, other, output + "".join(term.labels for term in waiting))
    result = result.summed(output)
    ordered = result.arranged(*(label for label in output if label in result.labels))
    return cast(shapes.reshape(ordered, [sizes[label] for label in output]), operands[0].dtype)


def _parsed(equation: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result."""
    left, arrow, output = "".join(equation.split()).partition("->")
    terms = left.split(",")

    def demand_that(holds: object, statement: str) -> None:
        types = tuple(operand.type for operand in operands)
        demand(holds, "equation", statement, equation=equation, operands=types)

    is_plain = len(equation) <= _MOST_CHARACTERS and all(
        re.fullmatch(_TERM, t) for t in [*terms, output]
    )
    demand_that(is_plain, "a term must be letters, with at most one ellipsis")
    demand_that(len(terms) == len(operands), "there must be a term for each operand")
    inputs, most = [], 0
    for term, operand in zip(terms, operands, strict=True):
        unnamed = max(operand.rank - len(term.replace("...", "")), 0)
        inputs.append(term.replace("...", _UNNAMED[:unnamed][::-1]))
        demand_that(len(inputs[-1]) == operand.rank, "a term must have a label for each axis")
        most = max(most, unnamed)
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = output.replace("...", _UNNAMED[:most][::-1])
    is_sound = len({*output}) == len(output) and {*output} <= {*"".join(inputs)}
    demand_that(is_sound, "the result must name axes of the operands, each once")
    return inputs, output


def _term(x: Value, labels: str) -> _Term:
    """Without axes of one element, which broadcast; and on the diagonal of a repeated label."""
    labels = "".join(label for label, size in zip(labels, x.shape, strict=True) if size > 1)
    x = shapes.squeeze(x)
    while len({*labels}) < len(labels):
        label = next(label for label in labels if labels.count(label) > 1)
        pair = labels.index(label), labels.rindex(label)
        others = [axis for axis in range(x.rank) if axis not in pair]
        rows = shapes.transpose(x, (*others, *pair))
        rows = shapes.reshape(rows, (*rows.shape[:-2], -1))
        x = shapes.slice_axis(rows, -1, 0, None, x.shape[pair[0]] + 1)
        labels = "".join(labels[axis] for axis in others) + label
    return _Term(x, labels)


def _product(a: _Term, b: _Term, needed: str) -> _Term:
    a, b = a.summed(needed + b.labels), b.summed(needed + a.labels)
    batch = "".join(label for label in a.labels if label in b.labels and label in needed)
    depth = "".join(label for label in a.labels if label in b.labels and label not in needed)
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)
    multiply = matmul if depth else arithmetic.multiply
    product = multiply(a.arranged(batch, rows, depth), b.arranged(batch, depth, columns))
    shape = (*a.sizes(batch + rows), *b.sizes(columns))
    return _Term(shapes.reshape(product, shape), batch + rows + columns)
