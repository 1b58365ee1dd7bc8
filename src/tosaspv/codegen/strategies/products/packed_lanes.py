"""On a CPU, a vector unpacks one word of each of its lanes' columns, and all share each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.stretching import Rigid, Stretching
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.shader import Variables, grid, unravel
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.pointwise import with_packing
from tosaspv.codegen.strategies.products.examples import PACKED
from tosaspv.codegen.strategies.products.factors import Factors, Layout, Run, Terms
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.row_lanes import stretched_rows
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.ir import DType, Value
from tosaspv.program.device_profile import DeviceProfile

_MOST_ROWS, _FEW_ROWS = 8, 4
_LONGEST_STEP = 32
_UNROLLED = 256
"""The multiply-adds in one turn of the loop. More take longer to compile, and gain little."""


@dataclass(frozen=True)
class PackedLanes(Tiled):
    """A lane's columns are a vector apart, so that the lanes load neighbouring words."""

    name = "packed lanes"
    reason = "each lane unpacks its own columns, once for all the rows of a tile"
    examples = PACKED

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        if device.architecture.is_cpu and problem.weights is Weights.PACKED:
            rows = min(problem.rows, _MOST_ROWS)
            columns = 4 if rows <= _FEW_ROWS else 2
            depth = min(_LONGEST_STEP, 1 << (_UNROLLED // (rows * columns)).bit_length() - 1)
            lanes, layout = max(device.subgroup_size, 4), Layout(Terms.ELEMENTS, is_packed=False)
            yield cls(rows, columns, depth, row_lanes=1, column_lanes=lanes, layout=layout)

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        yield from super().refusals(problem, device)
        if self.lanes != self.column_lanes or self.splits * self.unrolled > 1:
            yield "each lane must have whole sums of its own columns"

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        return problem.work

    def expand(self, build: Builder, problem: Product, operands: Sequence[Value]) -> Value:
        input, *others = operands
        if self.rows > _FEW_ROWS:  # Each panel would widen a narrow input again.
            input = build.cast(input, DType.FP32)
        return super().expand(build, problem, (input, *others))

    def stretch(self, group: Group, problem: Product) -> tuple[Stretching, Product]:
        if self.rows < _MOST_ROWS:
            raise Rigid
        return stretched_rows(self, group, problem)

    def generate(self, group: Group, problem: Product, device: DeviceProfile) -> list[Stage]:
        kernel, blocks = Kernel(group, device, is_loose=True), self.blocks(problem)
        shader = kernel.shader
        workgroup, lane = shader.launch(blocks[2] * blocks[3], self.lanes, along=blocks[3])
        split, batch, panel, band = unravel(workgroup, blocks)
        factors = Factors(kernel, problem, self.layout, self.weight_layout(problem), batch)
        rows = [band * self.rows + row for row in range(self.rows)]
        columns = [panel * self.width + n * self.lanes + lane for n in range(self.columns)]
        pairs = grid((self.columns, self.rows))
        sums = Variables([shader.real(0)] * len(pairs))
        with shader.loop(self.steps(problem)) as step:
            totals = sums.get()
            for place in (step * self.depth + term for term in range(self.depth)):
                rights = [factors.right(column, place) for column in columns]
                lefts = [factors.left(row, place) for row in rows]
                totals = [
                    total.plus_product(lefts[row], rights[column])
                    for total, (column, row) in zip(totals, pairs, strict=True)
                ]
            sums.set(totals)
        results = iter(sums.get())
        for column in columns:
            factors.store(split, column, [Run(row, [next(results)]) for row in rows])
        return with_packing(kernel, kernel.stage(f"product, {self}"))
