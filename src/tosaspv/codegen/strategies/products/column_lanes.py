"""On a CPU, each lane takes its own columns of all the rows, of which there are few."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.strategies.products.examples import FEW_ROWS
from tosaspv.codegen.strategies.products.factors import Layout, Terms
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.row_lanes import splits_of_a_long_sum
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.program.device_profile import DeviceProfile

_WORTH_COMPILING = 2**16
"""Weights below which gathering them costs less than compiling the longer code."""


@dataclass(frozen=True)
class ColumnLanes(Tiled):
    name = "column lanes"
    reason = "too few rows to fill the lanes, so each lane takes its own columns"
    examples = FEW_ROWS

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        if device.architecture.is_cpu and problem.rows < 4:
            layout = Layout(Terms.ELEMENTS)
            lanes, splits = max(device.subgroup_size, 4), splits_of_a_long_sum(problem)
            word = 1 if problem.weight_zp else elements_per_word(problem.filters.dtype)
            yield cls(
                problem.rows,
                columns=4,
                depth=4,
                row_lanes=1,
                column_lanes=lanes,
                layout=layout,
                splits=splits,
            )
            unrolled = max(2, (8 if problem.rows == 1 else 4) // word)
            yield cls(
                problem.rows,
                columns=4,
                depth=word,
                row_lanes=1,
                column_lanes=lanes,
                layout=layout,
                splits=splits,
                unrolled=unrolled,
            )

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        if problem.weights is Weights.TIED:
            return problem.work * 2
        is_large = problem.filters.size >= _WORTH_COMPILING
        return problem.work * (0.8 if is_large == (self.unrolled > 1) else 0.9)
