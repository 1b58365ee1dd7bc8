"""For a few rows: lanes read along each column's weights together, and add their sums."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from tosaspv.codegen.kernel.storage import VECTOR_BYTES, elements_per_word
from tosaspv.codegen.strategies.products.costs import with_splits
from tosaspv.codegen.strategies.products.examples import FEW_ROWS
from tosaspv.codegen.strategies.products.factors import Layout, Terms, fastest_terms
from tosaspv.codegen.strategies.products.packing import Packing
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_MOST_ROWS = 4
_STREAMING, _WAITING = 0.1, 0.2
"""The cost of a multiply-add at the speed of memory, and behind a long sum or a second kernel."""
_LANES_ACROSS_PANELS = 8
"""Together they read 128 bytes of one step."""


@dataclass(frozen=True)
class MatrixVector(Tiled):
    name = "matrix by vector"
    reason = "each weight is used little, so lanes read them together as fast as memory allows"
    examples = FEW_ROWS

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        # Taking the zero point off such weights would copy them on each run.
        if problem.rows > _MOST_ROWS or (problem.weight_zp and problem.weights is Weights.VARYING):
            return
        if device.architecture.is_cpu:
            if problem.weights is Weights.TIED:
                word, team = elements_per_word(problem.filters.dtype), max(device.subgroup_size, 4)
                layout = Layout(Terms.ELEMENTS, is_packed=False)
                yield cls(problem.rows, 8, word, 1, 1, layout, team=team, unrolled=2)
            return
        terms = fastest_terms(problem, device)
        if problem.weights is Weights.VARYING or terms is Terms.HALVES:
            terms = Terms.ELEMENTS  # Memory is the limit, so sums in f16 would gain nothing.
        layout = Layout(terms, is_packed=False)
        if problem.weights is Weights.PACKED:
            is_tight = problem.rows > 2 and not device.architecture.has_spare_registers
            depth, unrolled = 4 if is_tight else 8, 2 if problem.rows == 1 else 1
            tiling = cls(problem.rows, 4, depth, 1, 1, layout, team=16, unrolled=unrolled)
            yield from tiling.across_panels(problem, device)
            return
        depth = 8 if problem.input.dtype.bits == 16 and problem.rows == 1 else 4
        steps = ceil_div(layout.depth(problem), depth)
        team = min(16, 1 << (steps.bit_length() - 1))
        across = min(device.architecture.lanes // team, ceil_div(problem.columns, 4))
        tiling = cls(problem.rows, 4, depth, 1, across, layout, team=team)
        yield from with_splits(tiling, problem, device)

    def own_packing(self, problem: Product) -> Packing:
        """Fixed weights have whole vectors in each tap, for this tile and for any that follows."""
        packing = super().own_packing(problem)
        vector = VECTOR_BYTES // problem.filters.dtype.numpy.itemsize
        if problem.weights is not Weights.FIXED or packing.channels < vector:
            return packing
        return packing._replace(channels=packing.channels + -packing.channels % vector)

    def fitted_to(
        self, packing: Packing, problem: Product, device: DeviceProfile
    ) -> Iterator[Self]:
        if packing.panels is None:
            yield self
        elif self.splits == 1:
            yield from self.across_panels(problem, device)

    def across_panels(self, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        across = min(_LANES_ACROSS_PANELS, ceil_div(problem.columns, self.columns))
        team = min(self.team, device.architecture.lanes // across)
        return with_splits(replace(self, column_lanes=across, team=team), problem, device)

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        is_long = self.steps(problem) > 128 * self.team
        if self.splits > 1:
            return problem.work * _WAITING - 1  # So that it is preferred to one long sum.
        return problem.work * (_WAITING if is_long else _STREAMING)
