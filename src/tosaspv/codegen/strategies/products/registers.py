"""Each invocation keeps a tile of sums in registers, and loads 16 bytes at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from tosaspv.codegen.kernel.storage import VECTOR_BYTES
from tosaspv.codegen.strategies.products.costs import estimate, with_splits, with_teams
from tosaspv.codegen.strategies.products.factors import (
    Layout,
    Terms,
    fastest_terms,
    is_best_in_place,
)
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_SHAPES = [(8, 8), (4, 8), (8, 4), (4, 4), (2, 4)]
_TIGHT_SHAPES = [(7, 4), (3, 8)]
"""For lines of odd lengths, and for terms that take registers to unpack."""
_TO_UNPACK = 8
_NARROW = 32
_LONGEST_STEP = 8


@dataclass(frozen=True)
class Registers(Tiled):
    name = "registers"
    reason = "each load serves a whole side of a tile in registers"

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        if device.architecture.is_cpu:
            return
        layout, depth = vector_layout(problem, fastest_terms(problem, device))
        architecture = device.architecture
        words = 2 if problem.result.dtype is DType.INT48 else 1
        is_tight = not architecture.has_spare_registers
        is_narrow = problem.input.dtype.bits < 32 or problem.weights is Weights.PACKED
        unpacks = layout.terms is Terms.ELEMENTS and is_narrow
        room = architecture.accumulators - (_TO_UNPACK if is_tight and unpacks else 0)
        widest = 4 if is_tight and problem.weights is Weights.PACKED else 8
        step = depth * layout.terms.elements
        unrolled = _steps_together(layout.applied(problem), step, is_tight)
        for rows, columns in [*_SHAPES, *_TIGHT_SHAPES] if is_tight else _SHAPES:
            if rows * columns * words <= room and columns <= widest:
                across = min(8, _power_of_two(problem.columns / columns))
                # With one tile across, a tall tile is all that can share the loads of weights.
                most = min(architecture.lanes, max(device.subgroup_size, _NARROW) * across)
                down = min(most // across, _power_of_two(problem.rows / rows))
                in_lines = is_tight and 2 * rows * columns * words > architecture.accumulators
                tiling = cls(
                    rows,
                    columns,
                    depth,
                    row_lanes=down,
                    column_lanes=most // down,
                    layout=layout,
                    unrolled=unrolled,
                    is_in_lines=in_lines,
                )
                yield from with_splits(tiling, problem, device)
                yield from with_teams(tiling, problem, device)

    def columns_together(self, problem: Product) -> int:
        bytes = 4 if problem.weight_zp else problem.filters.dtype.numpy.itemsize
        step = self.depth * self.layout.terms.elements * bytes
        return math.gcd(self.columns, VECTOR_BYTES // math.gcd(VECTOR_BYTES, step))

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        return estimate(self, problem, device, loads=1 / self.rows + 1 / self.columns)


def _steps_together(problem: Product, step: int, is_tight: bool) -> int:
    """Steps along one line of the window share the arithmetic that finds it, or one load."""
    if problem.weights is Weights.PACKED:
        return 2  # They are a word of 4-bit weights.
    *_, taps, channels = problem.window
    line = channels * (taps if problem.geometry.dilation[-1] == 1 else 1)
    in_a_vector = VECTOR_BYTES // (step * problem.input.dtype.numpy.itemsize)
    if in_a_vector > 1 and problem.window[-1] % (in_a_vector * step) == 0:
        return in_a_vector
    if line == problem.depth or problem.result.dtype is DType.INT48:
        return 1
    if is_tight and problem.window[-1] == step:
        return 1  # Neighbouring taps would share their loads, and keep them in registers.
    return next((count for count in (2, 3) if line % (count * step) == 0), 1)


def _power_of_two(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


def vector_layout(problem: Product, terms: Terms) -> tuple[Layout, int]:
    """A layout in which a step's terms are whole vectors, and how many terms that is."""
    channels = ceil_div(problem.window[-1], terms.elements)
    is_packed = not is_best_in_place(problem, terms)
    layout = Layout(terms, 4, is_bordered=not problem.has_gaps, is_packed=is_packed)
    if channels <= 2:
        # Padding so few would double the work. A step takes a line of the window instead.
        line = channels * problem.geometry.kernel[-1]
        return replace(layout, alignment=1), line if line <= _LONGEST_STEP else channels
    return layout, 4
