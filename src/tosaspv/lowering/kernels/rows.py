"""Reductions along rows, with the steps before, between and after them.

A softmax or a layer norm is one such kernel: a pass over the row for each reduction, and a last
pass that stores. A row belongs to one invocation, or on a GPU to a team, the whole workgroup.
"""

import contextlib
import math
from collections.abc import Iterator

from tosaspv import ops
from tosaspv.ir import NanMode, Node
from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels.kernel import Kernel, Stage
from tosaspv.lowering.kernels.pointwise import one_invocation_each, with_packing
from tosaspv.lowering.plan import DeviceProfile
from tosaspv.lowering.reducers import REDUCERS, neutral_element
from tosaspv.lowering.shader import Index, Variables
from tosaspv.lowering.storage import Element, elements_per_word, kind_of

_TEAM = 64


def row_stages(group: Group, device: DeviceProfile) -> list[Stage]:
    rows = _RowKernel(group, device)
    rows.generate()
    if rows.team > 1:
        name, reason = "rows (a workgroup each)", "long rows, which a workgroup reads together"
    else:
        name, reason = "rows (an invocation each)", "neighbouring lanes take neighbouring rows"
    return with_packing(rows.kernel, rows.kernel.stage(name, reason))


class _RowKernel:
    def __init__(self, group: Group, device: DeviceProfile) -> None:
        assert group.rows
        self.group = group
        outer, self.length, self.inner = group.rows
        self.stores_rows = group.root.type.size > outer * self.inner
        words = max(elements_per_word(value.dtype) for value in (group.root, *group.stored))
        self.run = math.gcd(self.length, words if device.is_cpu else 4) if self.inner == 1 else 1
        stored = self.run if self.stores_rows else 1
        self.kernel = Kernel(group, device, is_loose=stored < elements_per_word(group.root.dtype))
        self.shader = self.kernel.shader
        is_long = self.length >= _TEAM and (self.inner == 1 or outer * self.inner < _TEAM)
        self.team = _TEAM if is_long and not device.is_cpu else 1
        if self.team > 1:
            self.row, self.lane = self.shader.launch(outer * self.inner, self.team)
        else:
            self.row = one_invocation_each(self.shader, outer * self.inner)
            self.lane = Index(self.shader, 0)

    def generate(self) -> None:
        kernel, root = self.kernel, self.group.root
        for node in self.group.once_per_row():
            is_reduction = node.op in REDUCERS
            element = (
                self._reduce(node) if is_reduction else kernel.read_offset(node.output, self.row)
            )
            kernel.given[node.output] = element
        if self.stores_rows:
            with self._each_run() as offsets:
                kernel.write(offsets[0], [kernel.read_offset(root, offset) for offset in offsets])
        else:
            with self.shader.when(self.lane.within(1)):
                kernel.write(self.row, [kernel.given[root]])

    @contextlib.contextmanager
    def _each_run(self) -> Iterator[list[Index]]:
        """Loop over this invocation's share of the row, giving the offsets of a few elements."""
        runs = self.length // self.run
        outer, inner = divmod(self.row, self.inner)
        with self.shader.loop(-(-runs // self.team)) as turn:
            number = turn * self.team + self.lane
            with self.shader.when(number.within(runs)):
                first = outer * self.length + number.confined(runs) * self.run
                yield [(first + step) * self.inner + inner for step in range(self.run)]

    def _reduce(self, node: Node) -> Element:
        input = node.inputs[0]
        neutral = neutral_element(node.op, input.dtype, node.attributes.get("nan_mode"))
        running = Variables([kind_of(input.dtype).constant(self.shader, neutral)])
        with self._each_run() as offsets:
            (total,) = running.get()
            for offset in offsets:
                total = _joined(node, total, self.kernel.read_offset(input, offset))
            running.set([total])
        (total,) = running.get()
        if self.team == 1:
            return total
        if node.op is ops.reduce_sum and self.shader.device.subgroup_arithmetic:
            return self._sum_by_subgroups(total)
        return self._join_in_a_tree(node, total)

    def _join_in_a_tree(self, node: Node, own: Element) -> Element:
        shader, lane = self.shader, self.lane
        parts = shader.shared(type(own), self.team)
        parts.store([lane], [own])
        for level in reversed(range(self.team.bit_length() - 1)):
            shader.barrier()
            with shader.when(lane.within(1 << level)):
                parts.store([lane], [_joined(node, *parts.load([lane, lane + (1 << level)]))])
        shader.barrier()
        return parts.load([Index(shader, 0)])[0]

    def _sum_by_subgroups(self, own: Element) -> Element:
        """Right for any size and number of subgroups, which only the running shader knows."""
        shader = self.shader
        parts = shader.shared(type(own), self.team)
        number, count, leads = shader.subgroup()
        part = shader.subgroup_sum(own)
        with shader.when(leads):
            parts.store([Index.of(number, 0, self.team - 1)], [part])
        shader.barrier()
        running = Variables([own.like(0)])
        with shader.loop(self.team, until=count) as turn:
            running.set([running.get()[0] + parts.load([turn])[0]])
        return running.get()[0]


def _joined(node: Node, first: Element, second: Element) -> Element:
    return REDUCERS[node.op](first, second, node.attributes.get("nan_mode", NanMode.PROPAGATE))
