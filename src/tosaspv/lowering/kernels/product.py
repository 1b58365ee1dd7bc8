"""Convolutions and MATMUL, as one tiled matrix product whose left side is read through windows."""

import math
from collections.abc import Sequence

from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels.kernel import Kernel, Stage
from tosaspv.lowering.kernels.pointwise import with_packing
from tosaspv.lowering.kernels.taps import read_tap
from tosaspv.lowering.plan import DeviceProfile
from tosaspv.lowering.shader import Float, Index, Int, Scalar, Variables, ravel, select, unravel
from tosaspv.lowering.storage import Element, elements_per_word, kind_of
from tosaspv.lowering.strategies import Tiling

_MOST_RUNS_UNROLLED = 2


def product_stages(group: Group, device: DeviceProfile) -> list[Stage]:
    product = _Product(group, device)
    product.generate()
    kernel, tiling = product.kernel, product.tiling
    return with_packing(kernel, kernel.stage(f"product ({tiling})", tiling.reason))


class _Product:
    """One invocation's tile. Its rows lie `row_lanes` apart, and its columns together."""

    def __init__(self, group: Group, device: DeviceProfile) -> None:
        node = group.anchor
        assert node
        self.tiling: Tiling = node.attributes["tiling"]
        self.input, self.panels = node.inputs
        self.axes, self.fill = node.attributes["axes"], node.attributes["fill"]
        splits, *pixels, self.columns = node.output.shape
        self.pixels = tuple(pixels)
        self.batches, column_blocks, all_steps = self.panels.shape[:3]
        self.rows = math.prod(pixels) // self.batches
        self.steps = all_steps // splits
        self.window = (*(axis.taps for axis in self.axes), self.input.shape[-1])
        self.run = math.gcd(self.columns, self.tiling.columns, 4)

        self.kernel = Kernel(group, device, is_loose=self.run < elements_per_word(group.root.dtype))
        self.shader = self.kernel.shader
        self.factor: type[Scalar] = Float if node.output.dtype.is_float else Int
        zero = kind_of(node.output.dtype).constant(self.shader, 0)
        self.sums = Variables([zero] * (self.tiling.rows * self.tiling.columns))

        # Neighbouring workgroups share a block of weights, which then stays in the cache.
        self.height = self.tiling.rows * self.tiling.row_lanes
        blocks = (splits, self.batches, column_blocks, -(-self.rows // self.height))
        size = self.tiling.row_lanes * self.tiling.column_lanes
        workgroup, self.lane = self.shader.launch(math.prod(blocks), size)
        self.split, self.batch, self.column_block, row_block = unravel(workgroup, blocks)
        self.row_lane, self.column_lane = divmod(self.lane, self.tiling.column_lanes)
        self.top = row_block * self.height

    def generate(self) -> None:
        offsets = range(0, self.height, self.tiling.row_lanes)
        rows = [self.row_lane + offset for offset in offsets]
        if self.tiling.stages:
            self._sum_from_shared_memory(rows)
        else:
            self._sum_from_buffers(rows)
        sums, width = self.sums.get(), self.tiling.columns
        for number, row in enumerate(rows):
            with self.shader.when((self.top + row).within(self.rows)):
                self._store(self.top + row, sums[number * width : (number + 1) * width])

    def _sum_from_buffers(self, rows: Sequence[Index]) -> None:
        # Where the steps divide the channels, an outer loop over taps spares the inner a division.
        tiling, taps = self.tiling, math.prod(self.window[:-1])
        is_nested = self.window[-1] % tiling.depth == 0 and tiling.splits == 1
        outer, inner = (taps, self.steps // taps) if is_nested else (1, self.steps)
        with self.shader.loop(outer) as tap, self.shader.loop(inner) as within_tap:
            step = tap * inner + within_tap
            left = [self._left(row, step) for row in rows]
            sums = self.sums.get()
            for column in range(tiling.columns):
                right = self._right(Index(self.shader, column), self.column_lane, step)
                self._accumulate(sums, column, left, right)
            self.sums.set(sums)

    def _sum_from_shared_memory(self, rows: Sequence[Index]) -> None:
        """Each invocation stages one step of one row and of one column, for all to use."""
        shader, tiling = self.shader, self.tiling
        stages, depth, side = tiling.stages, tiling.depth, self.height
        lefts, rights = (shader.shared(self.factor, stages * depth * side) for _ in range(2))

        def places(stage: Index | int, slot: Index) -> list[Index]:
            return [slot + (stage * depth + term) * side for term in range(depth)]

        with shader.loop(self.steps // stages) as round:
            row, stage = divmod(self.lane, stages)
            lefts.store(places(stage, row), self._left(row, round * stages + stage))
            stage, slot = divmod(self.lane, side)
            column, lane = divmod(slot, tiling.column_lanes)
            rights.store(places(stage, slot), self._right(column, lane, round * stages + stage))
            shader.barrier()
            with shader.loop(stages) as stage:
                left = [lefts.load(places(stage, row)) for row in rows]
                sums = self.sums.get()
                for number in range(tiling.columns):
                    slot = self.column_lane + number * tiling.column_lanes
                    self._accumulate(sums, number, left, rights.load(places(stage, slot)))
                self.sums.set(sums)
            shader.barrier()

    def _left(self, row: Index, step: Index) -> list[Element]:
        """One step's terms of a row's window."""
        row = self.batch * self.rows + (self.top + row).confined(self.rows)
        image, *pixel = unravel(row, self.pixels)
        source, size = self.kernel.source(self.input), math.prod(self.window)
        fill = self.factor.constant(self.shader, self.fill)
        terms = []
        for term in range(self.tiling.depth):
            place = (self.split * self.steps + step) * self.tiling.depth + term
            *tap, channel = unravel(place.confined(size), self.window)
            element = read_tap(source, self.axes, image, pixel, tap, channel, fill)
            # The weights past the window's end are 0, but 0 times an infinity is not.
            terms.append(select(self.factor is Int or place.within(size), element, 0))
        return terms

    def _right(self, column: Index, lane: Index, step: Index) -> list[Element]:
        """One step's weights of a column."""
        run = (self.batch, self.column_block, self.split * self.steps + step, column, lane)
        first = ravel(self.shader, run, self.panels.shape[:-1]) * self.tiling.depth
        terms = range(self.tiling.depth)
        return [self.kernel.read_offset(self.panels, first + term) for term in terms]

    def _accumulate(
        self, sums: list[Element], column: int, left: Sequence[list[Element]], right: list[Element]
    ) -> None:
        for row, terms in enumerate(left):
            slot = row * self.tiling.columns + column
            for a, b in zip(terms, right, strict=True):
                total = sums[slot]
                is_dot = self.tiling.uses_dot_product
                sums[slot] = total + a.dot_bytes(b) if is_dot else total.plus_product(a, b)

    def _store(self, row: Index, sums: Sequence[Element]) -> None:
        """A wide tile is finished in a loop, so that the fused operators are compiled only once."""
        runs = [sums[first : first + self.run] for first in range(0, len(sums), self.run)]
        if len(runs) <= _MOST_RUNS_UNROLLED:
            for number, run in enumerate(runs):
                self._store_run(row, Index(self.shader, number), run)
            return
        with self.shader.loop(len(runs)) as turn:
            chosen = runs[0]
            for number, run in enumerate(runs[1:], 1):
                pairs = zip(run, chosen, strict=True)
                chosen = [select(turn.value.equals(number), new, old) for new, old in pairs]
            self._store_run(row, turn, chosen)

    def _store_run(self, row: Index, number: Index, sums: Sequence[Element]) -> None:
        tile = self.column_block * self.tiling.column_lanes + self.column_lane
        column = tile * self.tiling.columns + number * self.run
        with self.shader.when(column.within(self.columns)):
            row = (self.split * self.batches + self.batch) * self.rows + row.confined(self.rows)
            self.kernel.finish_anchor(row * self.columns + column.confined(self.columns), sums)
