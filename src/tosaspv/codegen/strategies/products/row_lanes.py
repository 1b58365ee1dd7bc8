"""Each lane takes a row, and all take the same columns. A CPU loads each weight once for all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from tosaspv.codegen.strategies.products.factors import Layout, Terms
from tosaspv.codegen.strategies.products.packing import Packing
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile

_SMALL_PRODUCT = 2**22
"""Multiply-adds below which a CPU driver spends longer compiling a large tile than it saves."""
_LONG_SUM = 4096


@dataclass(frozen=True)
class RowLanes(Tiled):
    name = "row lanes"
    reason = "lanes share each weight, so it is loaded once and broadcast"

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        if not device.architecture.gathers:
            return
        is_large = problem.work > _SMALL_PRODUCT and problem.result.dtype is not DType.INT48
        # A step of 8 words is hardly faster than one of 4, and takes far longer to compile.
        is_narrow = problem.filters.dtype.bits < 32 and not problem.weight_zp
        shapes = [(64, 8 if is_narrow else 4), (32, 8), (32, 4)] if is_large else [(32, 4)]
        layout = Layout(Terms.WIDENED)
        if problem.weights is Weights.TIED:
            layout = Layout(Terms.ELEMENTS, is_packed=False)
        for most_columns, depth in shapes:
            blocks = -(-problem.columns // most_columns)
            columns = -(-problem.columns // blocks)
            if problem.columns % 4 == 0:
                columns += -columns % 4
            lanes, splits = max(device.subgroup_size, 4), splits_of_a_long_sum(problem)
            yield cls(1, columns, min(depth, problem.depth), lanes, 1, layout, splits)

    def fitted_to(
        self, packing: Packing, problem: Product, device: DeviceProfile
    ) -> Iterator[Self]:
        """A tile of whole blocks finds each column at a constant offset."""
        width = packing.panels.width if packing.panels else self.columns
        is_within_a_block = width % self.columns == 0 or width >= problem.columns
        yield (
            self
            if is_within_a_block
            else replace(self, columns=max(1, self.columns // width) * width)
        )

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        return problem.work * (1 if problem.rows >= 4 else 3)


def splits_of_a_long_sum(problem: Product) -> int:
    is_long = problem.depth >= 4 * _LONG_SUM and problem.result.size < problem.depth
    return problem.depth // _LONG_SUM if is_long and problem.result.dtype is not DType.INT48 else 1
