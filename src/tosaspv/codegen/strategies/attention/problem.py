"""What the attention kernels solve."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tosaspv.codegen.problem import Problem
from tosaspv.ir import DType, Ints, TensorType
from tosaspv.ops.declaration import Operator


class Adjustment(NamedTuple):
    """An elementwise step between the scores and the softmax, such as a scale or a mask."""

    op: Operator
    attributes: tuple[tuple[str, Any], ...]
    place: int
    """Which of its operands the scores are."""
    others: int
    """How many of the problem's operands it takes."""
    result: TensorType


@dataclass(frozen=True)
class Attention(Problem):
    """Its operands are the queries [batches, queries, depth], the keys [batches, depth, keys], the
    values [batches, keys, width], then those of each adjustment, and last any mask of the values.
    """

    batches: int
    queries: int
    keys: int
    depth: int
    width: int
    dtype: DType
    """Of the result."""
    adjustments: tuple[Adjustment, ...]
    zeros_undefined_rows: bool
    """A query whose softmax is NaN, as when it may see no key, gives zeros."""
    masked_values: Ints = ()
    """The shape at which a mask, with an element for each key, replaces values by zeros."""
    has_extent: bool = False
    """The last adjustment is a mask too, so keys after the last that either allows are skipped.

    The anchor has one more operand, which counts the keys as far as that one.
    """

    @property
    def work(self) -> int:
        return self.batches * self.queries * self.keys * (self.depth + self.width)

    @property
    def sums(self) -> TensorType:
        return TensorType(DType.FP32, (self.batches, self.queries, self.width))
