"""Subgroups multiply cooperative matrices of f16 or i8, from blocks in shared memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Stage
from tosaspv.codegen.shader import Index, Int, Matrix, Variables, grid
from tosaspv.codegen.shader.buffers import SharedArray
from tosaspv.codegen.strategies.products.costs import estimate, with_splits
from tosaspv.codegen.strategies.products.examples import (
    half_convolution,
    half_matmul,
    quantized_convolution,
    ragged_convolution,
)
from tosaspv.codegen.strategies.products.factors import Terms
from tosaspv.codegen.strategies.products.packing import Packing
from tosaspv.codegen.strategies.products.problem import Product
from tosaspv.codegen.strategies.products.staged import is_staged_in_vectors, shares, staged_layout
from tosaspv.codegen.strategies.products.tiles import Tile, Tiled
from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile, MatrixShape

_STAGES = 4
_LINE = 4 * _STAGES
"""The words of each row and column that are staged at once."""
_STRIDE = _LINE + 4
"""The spare vector spreads the lines over the banks of shared memory."""
_SUBGROUPS = [(2, 2), (4, 1), (1, 2), (2, 1)]
_ARITHMETIC = 0.25
_REAL_DEPTH = 16
"""Smaller matrices are emulated, and a driver takes seconds to compile each product of them."""


@dataclass(frozen=True)
class Matrices(Tiled):
    """Here a tile belongs to a subgroup, and `row_lanes` and `column_lanes` count subgroups."""

    shape: MatrixShape = field(kw_only=True)
    subgroup_size: int = field(kw_only=True)

    name = "matrices"
    reason = "the device has instructions that multiply whole matrices"
    examples = (half_matmul, half_convolution, quantized_convolution, ragged_convolution)

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        types = problem.input.dtype, problem.result.dtype
        offered = [shape for shape in device.matrix_shapes if (shape.factors, shape.sums) == types]
        if not offered or device.architecture.is_cpu:
            return
        shape = max(offered, key=lambda shape: shape[:3])
        terms = Terms.HALVES if shape.factors is DType.FP16 else Terms.BYTES
        layout = staged_layout(problem, terms)
        columns = shape.columns * (2 if problem.columns > shape.columns else 1)
        for down, across in _SUBGROUPS:
            sizes = (2 * shape.rows, columns, 4, down, across)
            tiling = cls(*sizes, layout, shape=shape, subgroup_size=device.subgroup_size)
            yield from with_splits(tiling, problem, device)

    @property
    def lanes(self) -> int:
        return self.row_lanes * self.column_lanes * self.subgroup_size

    @property
    def steps_at_once(self) -> int:
        return _STAGES

    def fitted_to(
        self, packing: Packing, problem: Product, device: DeviceProfile
    ) -> Iterator[Self]:
        if is_staged_in_vectors(packing):
            yield self

    def arithmetic_refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        shape, terms = self.shape, self.layout.terms
        if shape not in device.matrix_shapes or self.subgroup_size != device.subgroup_size:
            yield "the device has no such matrices, or subgroups of another size"
        if (shape.factors, shape.sums) != (problem.input.dtype, problem.result.dtype):
            yield "the matrices have other types"
        if self.rows % shape.rows or self.columns % shape.columns or self.is_in_lines:
            yield "a tile must be whole matrices, of consecutive rows"
        if self.depth != 4 or terms.elements == 1 or _LINE * terms.elements % shape.depth:
            yield "a step must be one vector of words, and a line whole matrices"
        words = (self.height + self.width) * _STRIDE + self.height * self.width
        if 4 * words > device.max_shared_bytes:
            yield "its blocks do not fit in shared memory"

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        return estimate(self, problem, device, 2 / self.height + 2 / self.width, _ARITHMETIC)

    def notes(self) -> list[str]:
        return [f"{self.height}x{self.width} of {self.shape.factors}", *super().notes()[2:]]

    def generate(self, group: Group, problem: Product, device: DeviceProfile) -> list[Stage]:
        tile = Tile(self, group, problem, device)
        shader, shape, steps = tile.shader, self.shape, self.steps(problem)
        shader.use_matrices(shape)
        subgroup = Index.of(shader.subgroup()[0], 0, self.row_lanes * self.column_lanes - 1)
        down, across = divmod(subgroup, self.column_lanes)
        tops = [down * self.rows + row for row in range(0, self.rows, shape.rows)]
        firsts = [across * self.columns + first for first in range(0, self.columns, shape.columns)]
        pairs = grid((len(tops), len(firsts)))
        sums = Variables([Matrix.zeros(shader, shape)] * len(pairs))
        word, words = shader.integer(0), shape.depth // self.layout.terms.elements
        lefts, rights = (shader.shared(word, n * _STRIDE) for n in (self.height, self.width))
        with shader.loop(steps // _STAGES, hoists=True) as turn:
            self._stage(tile, lefts, rights, tile.split * steps + turn * _STAGES)
            shader.barrier()
            with shader.loop(_LINE // words, unrolls=shape.depth >= _REAL_DEPTH) as part:
                start, totals = part * words, sums.get()
                a = [lefts.matrix_at(top * _STRIDE + start, _STRIDE) for top in tops]
                b = [rights.matrix_at(first * _STRIDE + start, _STRIDE) for first in firsts]
                left = [Matrix.left(shader, shape, place) for place in a]
                right = [Matrix.right(shader, shape, place) for place in b]
                totals = [
                    total.plus_product(left[row], right[column])
                    for total, (row, column) in zip(totals, pairs, strict=True)
                ]
                sums.set(totals)
            shader.barrier()
        # Which lane holds which sum is the driver's secret, so they pass through shared memory.
        like = shader.real(0) if shape.sums.is_float else word
        results = shader.shared(like, self.height * self.width)
        for total, (row, column) in zip(sums.get(), pairs, strict=True):
            corner = tops[row] * self.width + firsts[column]
            total.store(results.matrix_at(corner, self.width, is_written=True))
        shader.barrier()
        tile.store_block(results)
        return tile.stages()

    def _stage(
        self, tile: Tile, lefts: SharedArray[Int], rights: SharedArray[Int], first: Index
    ) -> None:
        for row, stage in shares(tile, self.height, _STAGES):
            for place, term in enumerate(tile.left(tile.band * self.height + row, first + stage)):
                lefts.store(row * _STRIDE + stage * 4 + place, term)
        for stage, column, lane in shares(tile, _STAGES, self.columns, self.column_lanes):
            line = lane * self.columns + column
            for place, term in enumerate(tile.right(lane, column, first + stage)):
                rights.store(line * _STRIDE + stage * 4 + place, term)
