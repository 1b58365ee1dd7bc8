"""The products whose invocations each keep a tile of sums."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import Element, elements_per_word, kind_of
from tosaspv.codegen.problem import Fusing
from tosaspv.codegen.shader import Index, Variables, Vector, grid, select, unravel
from tosaspv.codegen.shader.buffers import SharedArray
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.steps import sum_of_parts
from tosaspv.codegen.strategies.pointwise import with_packing
from tosaspv.codegen.strategies.products.examples import EVERY_KIND
from tosaspv.codegen.strategies.products.factors import (
    Factors,
    Layout,
    Run,
    Terms,
    fastest_terms,
    whole_sum,
)
from tosaspv.codegen.strategies.products.packing import Packing, Panels
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategy import Strategy
from tosaspv.ir import DType, Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_MOST_STRIPS_UNROLLED = 2


@dataclass(frozen=True)
class Tiled(Strategy[Product]):
    """An invocation sums `rows` by `columns` results, `depth` terms a step.

    A workgroup has `row_lanes` by `column_lanes` of them.
    """

    rows: int
    columns: int
    depth: int
    row_lanes: int
    column_lanes: int
    layout: Layout
    splits: int = 1
    """Parts of the sum that other workgroups compute, and another kernel adds."""
    unrolled: int = 1
    """The steps that an invocation takes in a turn of its loop."""
    is_in_lines: bool = False
    """A tile stays in one line of the image, so that one address finds all its rows.

    The last tile of a line starts early, and computes some rows again.
    """
    team: int = 1
    """The lanes that share a tile. They take its steps in turn, and add their sums at the end."""

    solves = Product
    examples = EVERY_KIND

    @property
    def fusing(self) -> Fusing:
        return Fusing(channel_views=(0,), any_views=() if self.layout.is_packed else (1,))

    @property
    def lanes(self) -> int:
        return self.row_lanes * self.column_lanes * self.team

    @property
    def height(self) -> int:
        return self.rows * self.row_lanes

    @property
    def width(self) -> int:
        return self.columns * self.column_lanes

    @property
    def steps_at_once(self) -> int:
        """The steps that a workgroup takes in a turn of its loop."""
        return self.unrolled * self.team

    def steps(self, problem: Product) -> int:
        """The loop steps in each split."""
        at_once = self.steps_at_once
        return ceil_div(self.layout.depth(problem), self.depth * self.splits * at_once) * at_once

    def columns_together(self, problem: Product) -> int:
        """How many of a lane's columns lie side by side in the panels, to fill a vector."""
        return 1

    def weight_layout(self, problem: Product) -> Packing:
        return self.layout.packing or self.own_packing(problem)

    def own_packing(self, problem: Product) -> Packing:
        """The one that this tile reads fastest."""
        layout = self.layout
        panels = Panels(
            columns=self.columns,
            lanes=self.column_lanes,
            depth=self.depth * layout.terms.elements,
            steps=self.steps(problem) * self.splits,
            together=self.columns_together(problem),
        )
        channels = layout.applied(problem).window[-1]
        return Packing(
            channels, panels if layout.is_packed else None, layout.terms is Terms.WIDENED
        )

    @classmethod
    def readers(cls, layout: Hashable, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        if not isinstance(layout, Packing):
            return
        if not layout.has_words_of(fastest_terms(problem, device).elements):
            device = replace(device, fast_dot_product=False, float16=False)
        for tiling in cls.candidates(problem, device):
            given = replace(tiling.layout, is_packed=layout.panels is not None, packing=layout)
            yield from replace(tiling, layout=given).fitted_to(layout, problem, device)

    def fitted_to(
        self, packing: Packing, problem: Product, device: DeviceProfile
    ) -> Iterator[Self]:
        """Tiles like this one that read another's packing in vectors, at steady offsets."""
        yield self

    def blocks(self, problem: Product) -> tuple[int, int, int, int]:
        """The workgroups: for each split and batch, across and down."""
        across = ceil_div(problem.columns, self.width)
        down = ceil_div(self.tiles(problem), self.row_lanes)
        return self.splits, problem.batches, across, down

    def line(self, problem: Product) -> int:
        """The rows whose windows lie at even distances."""
        width = problem.result.shape[-2]
        return problem.rows if problem.is_pointwise and width % self.rows else width

    def tiles(self, problem: Product) -> int:
        """Down the rows."""
        line = self.line(problem) if self.is_in_lines else problem.rows
        return problem.rows // line * ceil_div(line, self.rows)

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        terms = self.layout.terms
        if self.lanes > device.max_workgroup_size:
            yield "its workgroup is too large"
        if not terms.suit(problem):
            yield f"its terms are {terms.value}"
        if not self.weight_layout(problem).has_words_of(terms.elements):
            yield f"the weights are not packed as {terms.value}"
        if problem.weights is Weights.PACKED and self.layout.is_packed:
            yield "it would store the weights unpacked"
        if self.layout.is_bordered and problem.has_gaps:
            yield "a border does not fill the gaps"
        if self.is_in_lines and self.line(problem) < self.rows:
            yield "a line is shorter than its tile"
        words = 2 if problem.result.dtype is DType.INT48 else 1
        if self.splits > 1 and words > 1:
            yield "REDUCE_SUM has no i48"
        sum_bytes = 4 * words * self.lanes * self.rows * self.columns
        if self.team > 1 and sum_bytes > device.max_shared_bytes:
            yield "its teams' sums do not fit in shared memory"
        yield from self.arithmetic_refusals(problem, device)

    def arithmetic_refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        if self.layout.terms is Terms.BYTES and not device.dot_product:
            yield "the device has no dot products"
        if self.layout.terms is Terms.HALVES and not (device.float16 and problem.allows_half_sums):
            yield "sums in f16 need the device's support, and acc_type's leave"

    def notes(self) -> list[str]:
        notes = [f"{self.rows}x{self.columns}x{self.depth}"]
        if self.layout.terms.elements > 1:
            notes.append(self.layout.terms.value)
        if not self.layout.is_packed:
            notes.append("weights in place")
        if self.team > 1:
            notes.append(f"teams of {self.team}")
        if self.splits > 1:
            notes.append(f"{self.splits} splits")
        return notes

    def expand(self, build: Builder, problem: Product, operands: Sequence[Value]) -> Value:
        return self.layout.sums(build, problem, operands, self.weight_layout(problem), self.splits)

    def generate(self, group: Group, problem: Product, device: DeviceProfile) -> list[Stage]:
        tile = Tile(self, group, problem, device)
        tile.sum_from_buffers()
        tile.store()
        return tile.stages()


class Tile:
    """One invocation's sums. Its rows are neighbours, and so are its columns."""

    def __init__(
        self, tiling: Tiled, group: Group, problem: Product, device: DeviceProfile
    ) -> None:
        self.tiling, self.problem = tiling, problem
        self.run = math.gcd(problem.columns, tiling.columns, 4)
        self.kernel = Kernel(group, device, is_loose=self.run < elements_per_word(group.root.dtype))
        self.shader = self.kernel.shader
        blocks = tiling.blocks(problem)
        workgroup, lane = self.shader.launch(math.prod(blocks), tiling.lanes, along=blocks[-1])
        self._number = workgroup * tiling.lanes + lane
        self._number_value = self._number.value
        self._place(self._number)
        zero: Element = kind_of(problem.result.dtype).constant(self.shader, 0)
        if tiling.layout.terms is Terms.HALVES:
            zero = Vector.halves_of(self.shader.integer(0))
        self.sums: Variables[Element] = Variables([zero] * (tiling.rows * tiling.columns))

    def _place(self, number: Index) -> None:
        """Neighbouring workgroups share a block of weights, which then stays in the cache."""
        tiling = self.tiling
        workgroup, self.lane = divmod(number, tiling.lanes)
        self.split, batch, self.panel, self.band = unravel(workgroup, tiling.blocks(self.problem))
        packing = tiling.weight_layout(self.problem)
        self.factors = Factors(self.kernel, self.problem, tiling.layout, packing, batch)
        # Neighbouring lanes read neighbours: columns in panels, and steps in a plain matrix.
        has_panels = packing.panels or self.problem.weights is Weights.PACKED
        self.team_stride = tiling.row_lanes * tiling.column_lanes if has_panels else 1
        if has_panels and tiling.team > 1:
            self.member, others = divmod(self.lane, self.team_stride)
        else:
            others, self.member = divmod(self.lane, tiling.team)
        self.row_lane, self.column_lane = divmod(others, tiling.column_lanes)
        self._tile = self.band * tiling.row_lanes + self.row_lane
        self.top, self._repeated = self._tile * tiling.rows, Index(self.shader, 0)
        if tiling.is_in_lines:
            length, tiles = tiling.line(self.problem), tiling.tiles(self.problem)
            line, place = divmod(self._tile.clamped(tiles), ceil_div(length, tiling.rows))
            start = (place * tiling.rows).clamped(length - tiling.rows + 1)
            self.top, self._repeated = line * length + start, place * tiling.rows - start
        self.first_column = (self.panel * tiling.column_lanes + self.column_lane) * tiling.columns

    def stages(self) -> list[Stage]:
        return with_packing(self.kernel, self.kernel.stage(f"product, {self.tiling}"))

    def sum_from_buffers(self) -> None:
        steps, shader = self.tiling.steps(self.problem), self.shader
        if self.tiling.layout.is_bordered or self.tiling.steps_at_once > 1:
            self._sum_in_one_loop(steps)
            return
        # Where the steps divide the channels, an outer loop over taps tests for the padding.
        inner, is_ragged = divmod(self.factors.window[-1], self.tiling.depth)
        inner = steps if is_ragged else math.gcd(inner, steps)
        with shader.loop(steps // inner) as outer, shader.loop(inner) as turn:
            self.take_step(self.split * steps + outer * inner + turn)

    def _sum_in_one_loop(self, steps: int) -> None:
        tiling, turns = self.tiling, steps // self.tiling.steps_at_once
        is_on_a_cpu = self.shader.device.architecture.is_cpu
        with self.shader.loop(turns, hoists=not is_on_a_cpu) as turn:
            first = self.split * steps + turn * tiling.steps_at_once
            for step in range(tiling.unrolled):
                # A CPU loads its lanes' steps as one vector, and a GPU each lane's own.
                if is_on_a_cpu:
                    self.take_step(first + step * tiling.team + self.member)
                else:
                    self.take_step(first + self.member * tiling.unrolled + step)
        accumulators = self.shader.device.architecture.accumulators
        if tiling.layout.is_bordered and 2 * tiling.rows * tiling.columns > accumulators:
            self._forget_place(turn, turns)

    def _forget_place(self, last_turn: Index, turns: int) -> None:
        """Work the place out again from one number, so that the loop need keep no others.

        A driver sees that it has done that before, unless the loop's counter takes part.
        """
        if turns > 1:
            number = self._number_value + (last_turn - (turns - 1)).value
            self._place(Index.of(number, 0, self._number.high))

    def take_step(self, step: Index) -> None:
        self.accumulate(
            lambda row: self.left(self.top + row, step),
            lambda column: self.right(self.column_lane, Index(self.shader, column), step),
        )

    def left(self, row: Index, step: Index) -> list[Element]:
        return [self.factors.left(row, place) for place in self._places(step)]

    def right(self, lane: Index, column: Index, step: Index) -> list[Element]:
        """One step of a `column` of the tiles in column `lane` of the workgroup."""
        column += self.panel * self.tiling.width + lane * self.tiling.columns
        return [self.factors.right(column, place) for place in self._places(step)]

    def _places(self, step: Index) -> list[Index]:
        return [step * self.tiling.depth + term for term in range(self.tiling.depth)]

    def accumulate(
        self, left: Callable[[int], list[Element]], right: Callable[[int], list[Element]]
    ) -> None:
        """The shorter side is held, and the longer one passes by, which takes fewest registers."""
        rows, columns, sums = self.tiling.rows, self.tiling.columns, self.sums.get()
        if rows <= columns:
            lefts = [left(row) for row in range(rows)]
            for column in range(columns):
                self._add(sums, slice(column, None, columns), lefts, right(column))
        else:
            rights = [right(column) for column in range(columns)]
            for row in range(rows):
                self._add(sums, slice(row * columns, (row + 1) * columns), rights, left(row))
        self.sums.set(sums)

    def _add(
        self, sums: list[Element], line: slice, held: list[list[Element]], passing: list[Element]
    ) -> None:
        for place, term in enumerate(passing):
            sums[line] = [
                self.factors.plus_product(total, terms[place], term)
                for total, terms in zip(sums[line], held, strict=True)
            ]

    def store(self) -> None:
        """Rows go together, which share a column's bias and scale.

        A large tile is finished in a loop, so that its followers are compiled few times. If they
        add another product's splits, it goes row by row, or their loads would spill registers.
        """
        sums = [whole_sum(total) for total in self.sums.get()]
        if self.tiling.team > 1:
            self._store_as_a_team(sums)
            return
        rows, columns, run = self.tiling.rows, self.tiling.columns, self.run
        adds_splits = any(node.op is sum_of_parts for node in self.kernel.group.nodes)
        height = 1 if adds_splits else rows
        strips = [
            [sums[(top + row) * columns + first + place] for row, place in grid((height, run))]
            for top in range(0, rows, height)
            for first in range(0, columns, run)
        ]

        def store_strip(number: Index, strip: Sequence[Element]) -> None:
            top, across = divmod(number, columns // run)
            self._store_strip(self.first_column + across * run, strip, top)

        if len(strips) <= _MOST_STRIPS_UNROLLED:
            for number, strip in enumerate(strips):
                store_strip(Index(self.shader, number), strip)
            return
        with self.shader.loop(len(strips)) as turn:
            chosen = strips[0]
            for number, strip in enumerate(strips[1:], 1):
                pairs = zip(strip, chosen, strict=True)
                chosen = [select(turn.value.equals(number), new, old) for new, old in pairs]
            store_strip(turn, chosen)

    def _store_as_a_team(self, own: Sequence[Element]) -> None:
        """Each member adds up and finishes its share of the tile's runs."""
        tiling, shader, runs = self.tiling, self.shader, len(own) // self.run
        parts = shader.shared(own[0], tiling.lanes * len(own))
        for number, total in enumerate(own):
            parts.store(self.lane + number * tiling.lanes, total)
        shader.barrier()
        leader = self.lane - self.member * self.team_stride
        with shader.loop(ceil_div(runs, tiling.team)) as turn:
            share = turn * tiling.team + self.member
            with shader.when(share.within(runs)):
                first = share.confined(runs) * self.run
                places = [leader + (first + place) * tiling.lanes for place in range(self.run)]
                totals = Variables([own[0].like(0)] * self.run)
                with shader.loop(tiling.team, unrolls=True) as member:
                    terms = (parts.load(place + member * self.team_stride) for place in places)
                    totals.set([a.plus_term(b) for a, b in zip(totals.get(), terms, strict=True)])
                row, column = divmod(first, tiling.columns)
                self._store_strip(self.first_column + column, totals.get(), row)

    def _store_strip(self, column: Index, sums: Sequence[Element], top: Index | int = 0) -> None:
        """A run in each of some rows, from row `top` of the tile."""
        tiling, runs = self.tiling, []
        for first in range(0, len(sums), self.run):
            row = top + first // self.run
            is_new = (row - self._repeated).within(tiling.rows)
            runs.append(Run(self.top + row, sums[first : first + self.run], is_new))
        is_real = not tiling.is_in_lines or self._tile.within(tiling.tiles(self.problem))
        with self.shader.when(is_real):
            self.factors.store(self.split, column, runs)

    def store_block(self, sums: SharedArray[Element]) -> None:
        """The workgroup's sums, which lie in shared memory row by row."""
        tiling = self.tiling
        runs = tiling.height * tiling.width // self.run
        with self.shader.loop(ceil_div(runs, tiling.lanes)) as turn:
            number = turn * tiling.lanes + self.lane
            with self.shader.when(number.within(runs)):
                first = number.confined(runs) * self.run
                row, column = divmod(first, tiling.width)
                elements = [sums.load(first + place) for place in range(self.run)]
                run = Run(self.band * tiling.height + row, elements)
                self.factors.store(self.split, self.panel * tiling.width + column, [run])
