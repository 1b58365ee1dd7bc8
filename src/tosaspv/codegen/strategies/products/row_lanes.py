"""Each lane takes a row, and all take the same columns. A CPU loads each weight once for all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.stretching import Rigid, Stretching
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.strategies.products.factors import Layout, Terms
from tosaspv.codegen.strategies.products.packing import Packing, Panels
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_SMALL_PRODUCT = 2**18
"""Multiply-adds below which a CPU driver spends longer compiling a large tile than it saves."""
_LONG_SUM = 4096
_MOST_COLUMNS, _FEW_COLUMNS = 32, 8
_LONGEST_STEPS = (16, 8, 4)
"""The sums go through memory once a step, so long steps are fast, but slow to compile."""


@dataclass(frozen=True)
class RowLanes(Tiled):
    name = "row lanes"
    reason = "lanes share each weight, so it is loaded once and broadcast"

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        if not device.architecture.is_cpu:
            return
        layout = Layout(Terms.WIDENED)
        if problem.weights is Weights.TIED:
            layout = Layout(Terms.ELEMENTS, is_packed=False)
        blocks = ceil_div(problem.columns, _MOST_COLUMNS)
        columns = ceil_div(problem.columns, blocks)
        if problem.columns % 4 == 0:
            columns += -columns % 4
        lanes, splits = max(device.subgroup_size, 4), splits_of_a_long_sum(problem)
        is_large = problem.work > _SMALL_PRODUCT and problem.result.dtype is not DType.INT48
        rows = 2 if is_large and columns <= _FEW_COLUMNS else 1
        for longest in _LONGEST_STEPS[0 if is_large else 1 :]:
            yield cls(rows, columns, _step(problem, longest), lanes, 1, layout, splits)

    def own_packing(self, problem: Product) -> Packing:
        """A broadcast weight may lie anywhere in its panel, so it lies where one row needs it."""
        own = super().own_packing(problem)
        is_matrix = problem.weights is Weights.FIXED and problem.is_pointwise
        lanes = self.row_lanes
        if own.panels is None or self.columns % lanes or not is_matrix or problem.batches > 1:
            return own
        length = own.panels.steps * own.panels.depth
        return own._replace(panels=Panels(self.columns // lanes, lanes, 1, length, together=1))

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        return problem.work * (1 if problem.rows >= 4 else 3)

    def stretch(self, group: Group, problem: Product) -> tuple[Stretching, Product]:
        return stretched_rows(self, group, problem)


def stretched_rows(tiling: Tiled, group: Group, problem: Product) -> tuple[Stretching, Product]:
    if not problem.is_pointwise or problem.batches * tiling.splits > 1:
        raise Rigid
    assert group.anchor
    stretching, (input, *others) = Stretching(problem.rows), group.anchor.inputs
    for value in (group.root, group.anchor.output, input):
        stretching.mark(value, 1)
    for value in others:
        stretching.mark(value)
    grown = (stretching.grown(type, (1,)) for type in (problem.input, problem.result))
    return stretching, replace(problem, input=next(grown), result=next(grown))


def _step(problem: Product, longest: int) -> int:
    """About that many terms, which lie together: a part of a tap, or a line of short taps."""
    channels = problem.window[-1]
    if channels < longest / 2:
        line = channels * problem.geometry.kernel[-1]
        return line if line <= 1.5 * longest else channels
    word = math.gcd(channels, elements_per_word(problem.input.dtype))
    even = (depth for depth in range(longest, 0, -1) if channels % depth == depth % word == 0)
    return depth if 2 * (depth := next(even)) >= longest else longest


def splits_of_a_long_sum(problem: Product) -> int:
    is_long = problem.depth >= 4 * _LONG_SUM and problem.result.size < problem.depth
    return problem.depth // _LONG_SUM if is_long and problem.result.dtype is not DType.INT48 else 1
