"""A team of lanes takes a few queries, and works through the keys a block at a time.

Each lane first scores four keys of the block. The team swaps their weights through shared memory,
and each lane then sums its own columns of the whole block's values.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.problem import Fusing
from tosaspv.codegen.shader import Float, Index, Shader, Variables, Vector
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.attention.examples import EXAMPLES
from tosaspv.codegen.strategies.attention.extent import turns_needed, with_extent
from tosaspv.codegen.strategies.attention.problem import Attention
from tosaspv.codegen.strategies.attention.softmax import Progress, Query, greatest_of, values_at
from tosaspv.codegen.strategies.pointwise import with_packing
from tosaspv.codegen.strategy import Strategy
from tosaspv.ir import Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_KEYS = 4
"""Those of one lane in a block."""
_RUN = 8
"""The terms, or the keys, in one turn of an inner loop."""
_FEW_QUERIES = 16
"""Below this, laying the keys out for coalesced loads costs more than it saves."""
_LOAD_COST = 4


@dataclass(frozen=True)
class Teams(Strategy[Attention]):
    """A lane sums `rows` queries by `columns`, and a workgroup has several `teams`."""

    rows: int
    columns: int
    teams: int

    name = "teams"
    reason = "the scores stay in registers and shared memory"
    solves = Attention
    examples = EXAMPLES
    fusing = Fusing(channel_views=(1, 2), any_views=(0,))
    reads_in_place: ClassVar[bool] = False

    @classmethod
    def candidates(cls, problem: Attention, device: DeviceProfile) -> Iterator[Self]:
        architecture = device.architecture
        has_few = problem.queries < _FEW_QUERIES
        if architecture.is_cpu or has_few != cls.reads_in_place:
            return
        tallest = min(architecture.accumulators // (2 * _KEYS), problem.queries)
        for rows, columns in itertools.product({tallest, min(tallest, 4)}, (4, 2, 1)):
            if columns == math.gcd(problem.width, 4) or has_few:
                fitting = architecture.lanes * columns // problem.width
                most = min(fitting, ceil_div(problem.queries, rows))
                yield from (cls(rows, columns, max(teams, 1)) for teams in (most, most // 2, 1))

    def refusals(self, problem: Attention, device: DeviceProfile) -> Iterator[str]:
        lanes = self.teams * problem.width // self.columns
        if problem.width % self.columns:
            yield "its columns must divide the values' width"
        if self.rows > problem.queries:
            yield "a tile must lie within the queries"
        if lanes > device.max_workgroup_size:
            yield "its workgroup is too large"
        places = self.teams * problem.depth + lanes * (_KEYS + 3)
        if 16 * places * ceil_div(self.rows, 4) > device.max_shared_bytes:
            yield "the queries and a block's weights do not fit shared memory"

    def cost(self, problem: Attention, device: DeviceProfile) -> float:
        architecture, height = device.architecture, self.rows * self.teams
        workgroups = problem.batches * ceil_div(problem.queries, height)
        lanes = self.teams * problem.width // self.columns
        loads = 1 / (4 * self.rows) + 1 / (4 * self.columns)
        idle = (
            max(architecture.workgroups / workgroups, 1) * max(architecture.lanes / lanes, 1) ** 0.5
        )
        work = workgroups * height * problem.keys * (problem.depth + problem.width)
        return float(work * (1 + _LOAD_COST * loads) * idle)

    def notes(self) -> list[str]:
        return [f"{self.teams} of {self.rows}x{self.columns}"]

    def expand(self, build: Builder, problem: Attention, operands: Sequence[Value]) -> Value:
        queries, keys, *others = with_extent(build, problem, operands)
        if not self.reads_in_place:
            keys = build.pad_to(keys, (*keys.shape[:2], problem.keys + -problem.keys % _KEYS))
        return build.cast(build.anchor(queries, keys, *others, result=problem.sums), problem.dtype)

    def generate(self, group: Group, problem: Attention, device: DeviceProfile) -> list[Stage]:
        lane = _Lane(self, group, problem, device)
        lane.generate()
        return with_packing(lane.kernel, lane.kernel.stage(f"attention, {self}"))


@dataclass(frozen=True)
class TeamsInPlace(Teams):
    name = "teams, keys in place"
    reason = "so few queries read the keys that they are read where they lie"
    fusing = Fusing(any_views=(0, 1, 2))
    reads_in_place = True


class _Rows:
    """Shared memory with a number for each of a team's queries, at each of `length` places."""

    def __init__(self, shader: Shader, tile: Teams, team: Index, length: int) -> None:
        four = Vector.of([shader.real(0)] * 4)
        self._arrays = [shader.shared(four, length * tile.teams) for _ in range(0, tile.rows, 4)]
        self._tile, self._team = tile, team

    def store(self, place: Index, numbers: Sequence[Float]) -> None:
        filled = [*numbers, *[numbers[-1]] * 3]
        for number, array in enumerate(self._arrays):
            array.store(self._index(place), Vector.of(filled[4 * number : 4 * number + 4]))

    def load(self, place: Index) -> list[Float]:
        vectors = (array.load(self._index(place)) for array in self._arrays)
        return [part for vector in vectors for part in vector.parts()][: self._tile.rows]

    def _index(self, place: Index) -> Index:
        return place * self._tile.teams + self._team


class _Lane:
    def __init__(
        self, tile: Teams, group: Group, problem: Attention, device: DeviceProfile
    ) -> None:
        assert group.anchor
        self.tile, self.problem = tile, problem
        is_loose = tile.columns < elements_per_word(group.root.dtype)
        self.kernel = kernel = Kernel(group, device, is_loose=is_loose)
        self.shader = shader = kernel.shader
        self.operands = [kernel.source(operand) for operand in group.anchor.inputs[:2]]
        self.size = problem.width // tile.columns
        blocks = ceil_div(problem.queries, tile.rows * tile.teams)
        workgroup, lane = shader.launch(problem.batches * blocks, tile.teams * self.size)
        self.batch, block = divmod(workgroup, blocks)
        team, self.member = divmod(lane, self.size)
        # A tile that would pass the last query moves back, and stores only the rows that are new.
        self.first = (block * tile.teams + team) * tile.rows
        top = self.first.clamped(problem.queries - tile.rows + 1)
        self.queries = [
            Query(kernel, problem, self.batch, top + row, tile.columns) for row in range(tile.rows)
        ]
        self.terms = _Rows(shader, tile, team, problem.depth)
        self.weights = _Rows(shader, tile, team, self.size * _KEYS)
        self.parts = _Rows(shader, tile, team, self.size)
        # These are the lane's own. They wait here, and leave the registers to the inner loops.
        self.progress = [_Rows(shader, tile, team, self.size) for _ in Progress._fields]

    def generate(self) -> None:
        shader, block_size = self.shader, self.size * _KEYS
        self._stage_queries()
        self._keep([Progress.at_first(shader)] * self.tile.rows)
        until = turns_needed(self.kernel, self.problem, block_size)
        with shader.loop(ceil_div(self.problem.keys, block_size), until) as block:
            scores = self._scores(block * block_size + self.member * _KEYS)
            peaks = self._over_the_team([greatest_of(row) for row in scores], is_sum=False)
            weighed = [*map(Query.weigh, self.queries, scores, peaks, self._kept())]
            self._keep([progress for _, progress in weighed])
            for key in range(_KEYS):
                self.weights.store(self.member * _KEYS + key, [row[key] for row, _ in weighed])
            shader.barrier()
            self._add_whole_runs(block * block_size)
        self._add_last_keys()
        totals = self._over_the_team([progress.total for progress in self._kept()], is_sum=True)
        for query, total in zip(self.queries, totals, strict=True):
            with shader.when((query.number - self.first).within(self.tile.rows)):
                query.store(self.member * self.tile.columns, total, self.tile.columns)

    def _keep(self, rows: Sequence[Progress]) -> None:
        for field, numbers in zip(self.progress, zip(*rows, strict=True), strict=True):
            field.store(self.member, numbers)

    def _kept(self) -> list[Progress]:
        return [*map(Progress, *(field.load(self.member) for field in self.progress))]

    def _stage_queries(self) -> None:
        shader, depth = self.shader, self.problem.depth
        with shader.loop(ceil_div(depth, self.size)) as turn:
            term = turn * self.size + self.member
            with shader.when(term.within(depth)):
                places = ((self.batch, each.number, term.confined(depth)) for each in self.queries)
                self.terms.store(term, [self.operands[0].at(place) for place in places])
        shader.barrier()

    def _scores(self, first_key: Index) -> list[list[Float]]:
        shader, keys = self.shader, self.operands[1]
        numbers = [first_key + n for n in range(_KEYS)]
        safe = [number.confined(keys.shape[2]) for number in numbers]
        sums = [Variables([shader.real(0)] * _KEYS) for _ in self.queries]
        run = math.gcd(self.problem.depth, _RUN)
        with shader.loop(self.problem.depth // run, hoists=True) as turn:
            for term in (turn * run + n for n in range(run)):
                right = [keys.at((self.batch, term, key)) for key in safe]
                for row, left in zip(sums, self.terms.load(term), strict=True):
                    row.set(
                        [s.plus_product(left, x) for s, x in zip(row.get(), right, strict=True)]
                    )
        return [
            [query.adjusted(*pair) for pair in zip(row.get(), numbers, strict=True)]
            for query, row in zip(self.queries, sums, strict=True)
        ]

    def _over_the_team(self, own: list[Float], *, is_sum: bool) -> list[Float]:
        """For each row, the sum or the greatest of what the team's lanes hold."""
        shader = self.shader
        self.parts.store(self.member, own)
        shader.barrier()
        joined = Variables([shader.real(0)] * len(own) if is_sum else own)
        join = Float.plus_term if is_sum else Float.any_max
        with shader.loop(self.size, hoists=True) as member:
            joined.set([*map(join, joined.get(), self.parts.load(member))])
        return joined.get()

    def _add_whole_runs(self, first_key: Index) -> None:
        shader, run = self.shader, self._run
        left, most = self.problem.keys // run - first_key // run, self.size * _KEYS // run
        until = None if left.low >= most else left.value.min(most)
        if self.problem.keys >= run:
            has_any = left.low > 0 or left.value > 0
            with shader.when(has_any), shader.loop(most, until, hoists=True) as turn:
                for place in (turn * run + n for n in range(run)):
                    self._add(place, first_key + place)

    def _add_last_keys(self) -> None:
        """Those that fill no run. Their weights are still those of the last block.

        If the loop ended early they are an earlier block's, but then these values are zeros.
        """
        keys, zero = self.problem.keys, Index(self.shader, 0)
        for key in range(keys - keys % self._run, keys):
            self._add(zero + key % (self.size * _KEYS), zero + key)

    @property
    def _run(self) -> int:
        return math.gcd(self.size * _KEYS, _RUN)

    def _add(self, place: Index, key: Index) -> None:
        columns = (self.member * self.tile.columns + n for n in range(self.tile.columns))
        values = values_at(self.kernel, self.problem, self.batch, key, columns)
        for query, weight in zip(self.queries, self.weights.load(place), strict=True):
            query.add(weight, values)
