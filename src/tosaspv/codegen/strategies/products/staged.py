"""A workgroup copies vectors of both sides into shared memory, and its tiles read them there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Stage
from tosaspv.codegen.kernel.storage import VECTOR_BYTES, Element
from tosaspv.codegen.shader import Index, Vector, unravel
from tosaspv.codegen.strategies.products.costs import estimate, with_splits
from tosaspv.codegen.strategies.products.factors import (
    Layout,
    Terms,
    fastest_terms,
    is_best_in_place,
)
from tosaspv.codegen.strategies.products.packing import Packing
from tosaspv.codegen.strategies.products.problem import Product
from tosaspv.codegen.strategies.products.tiles import Tile, Tiled
from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile

_SHAPES = [
    (8, 16, 8, 8),
    (8, 16, 16, 4),
    (8, 8, 8, 8),
    (8, 8, 16, 4),
    (4, 8, 8, 8),
    (8, 4, 8, 8),
    (8, 4, 16, 4),
]
"""Rows and columns of a tile, and then of lanes."""
_LEAST_REUSE = 10
"""Multiply-adds for each load from shared memory, below which it is the bottleneck."""
_SHARED_LOAD = 1 / 3
"""Against one from the cache."""


@dataclass(frozen=True)
class Staged(Tiled):
    """It copies `unrolled` steps at once."""

    name = "shared memory"
    reason = "both sides are reused often, and shared memory is on the chip"

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        terms = fastest_terms(problem, device)
        layout = staged_layout(problem, terms)
        architecture = device.architecture
        for rows, columns, down, across in _SHAPES:
            reuse = architecture.shared_words * rows * columns / (rows + columns)
            if rows * columns <= architecture.accumulators and reuse >= _LEAST_REUSE:
                stages = 2 if rows * columns > 32 else 4
                tiling = cls(rows, columns, 4, down, across, layout, unrolled=stages)
                yield from with_splits(tiling, problem, device)

    def fitted_to(
        self, packing: Packing, problem: Product, device: DeviceProfile
    ) -> Iterator[Self]:
        if is_staged_in_vectors(packing):
            yield self

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        yield from super().refusals(problem, device)
        if self.depth != 4 or self.is_in_lines or self.team > 1:
            yield "a step must be one vector, a block consecutive rows, and a tile one lane's"
        if problem.result.dtype is DType.INT48:
            yield "sums of i48 take too many registers"
        if (self.height + self.width) * self.unrolled * VECTOR_BYTES > device.max_shared_bytes:
            yield "its blocks do not fit in shared memory"

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        loads = (1 / self.rows + 1 / self.columns) * _SHARED_LOAD
        return estimate(self, problem, device, loads + 2 / self.height + 2 / self.width)

    def generate(self, group: Group, problem: Product, device: DeviceProfile) -> list[Stage]:
        tile = Tile(self, group, problem, device)
        shader, steps = tile.shader, self.steps(problem)
        like = Vector.of([tile.factors.zero] * 4)
        lefts, rights = (shader.shared(like, self.unrolled * n) for n in (self.height, self.width))
        with shader.loop(steps // self.unrolled, hoists=True) as turn:
            first = tile.split * steps + turn * self.unrolled
            # In shared memory, as in the panels, neighbouring lanes have neighbouring vectors.
            for row, lane, stage in shares(tile, self.rows, self.row_lanes, self.unrolled):
                top = tile.band * self.height + lane * self.rows
                place = (stage * self.rows + row) * self.row_lanes + lane
                lefts.store(place, Vector.of(tile.left(top + row, first + stage)))
            for stage, column, lane in shares(tile, self.unrolled, self.columns, self.column_lanes):
                place = (stage * self.columns + column) * self.column_lanes + lane
                rights.store(place, Vector.of(tile.right(lane, column, first + stage)))
            shader.barrier()
            for step in range(self.unrolled):

                def left(row: int, step: int = step) -> list[Element]:
                    return lefts.load(
                        tile.row_lane + (step * self.rows + row) * self.row_lanes
                    ).parts()

                def right(column: int, step: int = step) -> list[Element]:
                    run = step * self.columns + column
                    return rights.load(tile.column_lane + run * self.column_lanes).parts()

                tile.accumulate(left, right)
            shader.barrier()
        tile.store()
        return tile.stages()


def staged_layout(problem: Product, terms: Terms) -> Layout:
    """Very few channels are not padded. Staging gathers a vector from several taps instead."""
    alignment = 4 if problem.window[-1] > 2 * terms.elements else 1
    return Layout(terms, alignment, is_packed=not is_best_in_place(problem, terms))


def is_staged_in_vectors(packing: Packing) -> bool:
    """A lane stages one column at a time, so it cannot use a vector that holds several."""
    return packing.panels is None or packing.panels.together == 1


def shares(tile: Tile, *shape: int) -> Iterator[tuple[Index, ...]]:
    """Deal the positions of `shape` among the lanes. The loop's body runs for those of one lane."""
    count = math.prod(shape)
    for first in range(0, count, tile.tiling.lanes):
        number = tile.lane + first
        with tile.shader.when(number.within(count)):
            yield unravel(number.confined(count), shape)
