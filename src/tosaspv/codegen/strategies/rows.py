"""Reductions along rows, with the steps before, between and after them.

A softmax or a layer norm is one such kernel: a pass over the row for each reduction, and a last
pass that stores. A row belongs to one invocation, or on a GPU to a team of them.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.stretching import Rigid, Stretching
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.reducers import REDUCERS, Rows, neutral_element
from tosaspv.codegen.kernel.storage import Element, elements_per_word, kind_of
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.shader import Index, Variables
from tosaspv.codegen.shader.buffers import VECTOR_WORDS
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.pointwise import one_invocation_each, with_packing
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, NanMode, Node, Value
from tosaspv.ops.declaration import Operator
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_TEAM = 64
_MOST_TEAMS = 4
_LONGEST_ROW = 4096
_PART = 1024


def reduce(build: Builder, op: Operator, input: Value, axis: int, **attributes: NanMode) -> Value:
    """A long row is reduced in parts, which keeps every loop short and every lane busy."""
    shape = (*input.shape[:axis], 1, *input.shape[axis + 1 :])
    outer, length, inner = Rows.along(input.shape, axis)
    while length > _LONGEST_ROW:
        parts = ceil_div(length, _PART)
        neutral = neutral_element(op, input.dtype, attributes.get("nan_mode"))
        rows = build.reshape(input, (outer, length, inner))
        rows = build.pad_to(rows, (outer, parts * _PART, inner), neutral)
        input = build(op, build.reshape(rows, (outer, parts, _PART, inner)), axis=2, **attributes)
        length, axis = parts, 1
    if length > 1:
        input = build(op, input, axis=axis, **attributes)
    return build.reshape(input, shape)


@dataclass(frozen=True)
class Reduction(Problem):
    """A group with reductions along `rows`."""

    rows: Rows


def _reductions(draft: Draft) -> list[Value]:
    floats, bytes = draft.input((5, 72), DType.FP32), draft.input((3, 67, 2), DType.INT8)
    return [ops.sub(floats, ops.reduce_sum(floats, 1)), ops.reduce_max(bytes, 1)]


def _across_channels(draft: Draft) -> list[Value]:
    floats, bytes = draft.input((2, 70, 24), DType.FP32), draft.input((3, 9, 32), DType.INT8)
    return [ops.sub(floats, ops.reduce_sum(floats, 1)), ops.reduce_min(bytes, 1)]


@dataclass(frozen=True)
class AlongRows(Strategy[Reduction]):
    team: int
    """The invocations that share a row."""
    width: int = 1
    """The rows that an invocation takes, whose elements lie side by side."""
    teams: int = 1
    """In a workgroup. Neighbouring lanes belong to different teams, and read neighbours."""

    name = "rows"
    reason = "each reduction is a pass over a row"
    solves = Reduction
    examples = (_reductions, _across_channels)

    @classmethod
    def candidates(cls, problem: Reduction, device: DeviceProfile) -> list[Self]:
        if device.architecture.is_cpu:
            return [cls(1), cls(_TEAM)]
        width = math.gcd(problem.rows.inner, VECTOR_WORDS)
        teams = math.gcd(problem.rows.inner // width, _MOST_TEAMS)
        return [cls(1, width), cls(_TEAM // teams, width, teams)]

    def refusals(self, problem: Reduction, device: DeviceProfile) -> Iterator[str]:
        if self.team.bit_count() != 1 or self.team * self.teams > device.max_workgroup_size:
            yield "a team must be a power of two, and fit a workgroup"
        if problem.rows.inner % (self.width * self.teams) or VECTOR_WORDS % self.width:
            yield "a workgroup's rows must lie side by side, and an invocation's in one vector"

    def cost(self, problem: Reduction, device: DeviceProfile) -> float:
        outer, length, inner = problem.rows
        is_idle = outer * inner // self.width < _TEAM * device.architecture.workgroups
        is_long = length >= (_TEAM if inner == 1 else _TEAM // 2) and (inner == 1 or is_idle)
        wants_team = is_long and not device.architecture.is_cpu
        return 0 if (self.team > 1) == wants_team else 1

    def notes(self) -> list[str]:
        notes = [f"teams of {self.team}" if self.team > 1 else "an invocation each"]
        return [*notes, f"{self.width} at once"] if self.width > 1 else notes

    def stretch(self, group: Group, problem: Reduction) -> tuple[Stretching, Reduction]:
        if self.team > 1 or problem.rows.inner > 1:
            raise Rigid
        stretching = Stretching(problem.rows.outer)
        stretching.mark(group.root, 1)
        return stretching, Reduction(problem.rows._replace(outer=stretching.capacity))

    def generate(self, group: Group, problem: Reduction, device: DeviceProfile) -> list[Stage]:
        rows = _RowKernel(group, device, self)
        rows.generate()
        return with_packing(rows.kernel, rows.kernel.stage(self))


class _RowKernel:
    def __init__(self, group: Group, device: DeviceProfile, strategy: AlongRows) -> None:
        assert group.rows
        self.group, self.team, self.teams = group, strategy.team, strategy.teams
        outer, self.length, self.inner = group.rows
        self.stores_rows = group.root.type.size > outer * self.inner
        words = max(elements_per_word(value.dtype) for value in (group.root, *group.stored))
        self.run = math.gcd(self.length, device.architecture.run(words)) if self.inner == 1 else 1
        stored = strategy.width * (self.run if self.stores_rows else 1)
        self.kernel = Kernel(group, device, is_loose=stored < elements_per_word(group.root.dtype))
        self.shader = self.kernel.shader
        bundles = outer * self.inner // strategy.width
        if self.team > 1:
            workgroup, self.lane = self.shader.launch(bundles // self.teams, self.team * self.teams)
            self.member, team = divmod(self.lane, self.teams)
            bundle = workgroup * self.teams + team
        else:
            bundle = one_invocation_each(self.shader, bundles)
            self.lane = self.member = Index(self.shader, 0)
        self.first_row = bundle * strategy.width
        self.found: list[dict[Value, Element]] = [{} for _ in range(strategy.width)]
        """For each of this invocation's rows, the values that have one element a row."""

    def generate(self) -> None:
        kernel, root = self.kernel, self.group.root
        for node in self.group.once_per_row():
            if node.op in REDUCERS:
                elements = self._reduce(node)
            else:
                elements = self._side_by_side(node.output, self.first_row)
            for found, element in zip(self.found, elements, strict=True):
                found[node.output] = element
        if self.stores_rows:
            with self._each_run() as offsets:
                run = [element for at in offsets for element in self._side_by_side(root, at)]
                kernel.write(offsets[0], run)
        else:
            with self.shader.when(self.member.within(1)):
                kernel.write(self.first_row, [found[root] for found in self.found])

    def _side_by_side(self, value: Value, offset: Index) -> list[Element]:
        """An element for each of this invocation's rows, starting from the first's."""
        elements = []
        for place, found in enumerate(self.found):
            self.kernel.given = found
            elements.append(self.kernel.read_offset(value, offset + place))
        return elements

    @contextlib.contextmanager
    def _each_run(self) -> Iterator[list[Index]]:
        """Loop over this invocation's share of its first row, giving a few elements' offsets."""
        runs = self.length // self.run
        outer, inner = divmod(self.first_row, self.inner)
        with self.shader.loop(ceil_div(runs, self.team)) as turn:
            number = turn * self.team + self.member
            with self.shader.when(number.within(runs)):
                first = outer * self.length + number.confined(runs) * self.run
                yield [(first + step) * self.inner + inner for step in range(self.run)]

    def _reduce(self, node: Node) -> list[Element]:
        input = node.inputs[0]
        neutral = neutral_element(node.op, input.dtype, node.attributes.get("nan_mode"))
        running = Variables([kind_of(input.dtype).constant(self.shader, neutral)] * len(self.found))
        with self._each_run() as offsets:
            totals = running.get()
            for offset in offsets:
                totals = _joined(node, totals, self._side_by_side(input, offset))
            running.set(totals)
        totals = running.get()
        if self.team == 1:
            return totals
        is_one_row = self.teams == len(totals) == 1
        if node.op is ops.reduce_sum and is_one_row and self.shader.device.subgroup_arithmetic:
            return [self._sum_by_subgroups(totals[0])]
        return self._join_in_a_tree(node, totals)

    def _join_in_a_tree(self, node: Node, own: list[Element]) -> list[Element]:
        shader, lane = self.shader, self.lane
        parts = [shader.shared(element, self.team * self.teams) for element in own]

        def load(place: Index) -> list[Element]:
            return [part.load(place) for part in parts]

        def store(elements: list[Element]) -> None:
            for part, element in zip(parts, elements, strict=True):
                part.store(lane, element)

        store(own)
        for level in reversed(range(self.team.bit_length() - 1)):
            shader.barrier()
            with shader.when(lane.within(self.teams << level)):
                store(_joined(node, load(lane), load(lane + (self.teams << level))))
        shader.barrier()
        return load(lane % self.teams)

    def _sum_by_subgroups(self, own: Element) -> Element:
        """Right for any size and number of subgroups, which only the running shader knows."""
        shader = self.shader
        parts = shader.shared(own, self.team)
        number, count, leads = shader.subgroup()
        part = shader.subgroup_sum(own)
        with shader.when(leads):
            parts.store(Index.of(number, 0, self.team - 1), part)
        shader.barrier()
        running = Variables([own.like(0)])
        with shader.loop(self.team, until=count) as turn:
            running.set([running.get()[0].plus_term(parts.load(turn))])
        return running.get()[0]


def _joined(node: Node, firsts: list[Element], seconds: list[Element]) -> list[Element]:
    join, nan_mode = REDUCERS[node.op], node.attributes.get("nan_mode", NanMode.PROPAGATE)
    return [join(first, second, nan_mode) for first, second in zip(firsts, seconds, strict=True)]
