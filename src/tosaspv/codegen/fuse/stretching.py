"""Lets kernels that differ only in a number of rows share their code.

The group is written again with a fixed capacity in place of that number, so that its structure is
the same in every variant. Its dispatches then launch only the workgroups that have real rows.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.elements import POINTWISE
from tosaspv.codegen.kernel.reducers import REDUCERS
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.kernel.tensor_access import Stretched, immediate, is_table
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.shader.buffers import MAX_ADDRESSES, MAX_SCALARS
from tosaspv.codegen.step_builder import constant
from tosaspv.ir import Constant, DType, Input, Ints, Node, TensorType, Value
from tosaspv.program.device_profile import DeviceProfile

_CAPACITIES = (2**12, 2**16, 2**20)
"""A larger one would leave a tensor with two such axes too large for 32-bit indices."""
_MOST_ELEMENTS = 2**31 - 1


class Rigid(Exception):
    """The group's code depends on the number of rows."""


class Stretching:
    """Finds which axes of a group's tensors have `length`, from those that a strategy marks.

    An axis is known by its *outer* size, the product of the sizes before it, which a RESHAPE keeps.
    It may be several axes of a shape, as a batch and its tokens are the rows of one product.
    """

    def __init__(self, length: int) -> None:
        if not 1 < length <= _CAPACITIES[-1]:
            raise Rigid
        self.length = length
        self.capacity = next(each for each in _CAPACITIES if each >= length)
        self._outers: dict[Value, Ints] = {}

    def mark(self, value: Value, *outers: int) -> None:
        if self._outers.setdefault(value, outers) != outers:
            raise Rigid

    def mark_broadcast(self, operand: Value, shape: Ints, outers: Ints) -> None:
        """For an operand of a result of this shape."""
        spans = self._spans(shape, outers) if operand.type.size > 1 else []
        kept = [span for span in spans if math.prod(operand.shape[span]) > 1]
        if any(operand.shape[span] != shape[span] for span in kept):
            raise Rigid
        self.mark(operand, *(math.prod(operand.shape[: span.start]) for span in kept))

    def grown(self, type: TensorType, outers: Ints) -> TensorType:
        shape = [*type.shape]
        for span in self._spans(type.shape, outers):
            shape[span] = [*[1] * (span.stop - span.start - 1), self.capacity]
        if math.prod(shape) > _MOST_ELEMENTS:
            raise Rigid
        return TensorType(type.dtype, tuple(shape))

    def applied(self, group: Group, problem: Problem, device: DeviceProfile) -> Group:
        """The group at its capacity. `problem` is for its anchor."""
        if sum(node.op is steps.anchor for node in group.nodes) > 1:
            raise Rigid
        for node in group.nodes:
            self._mark_operands(node)
        values = {value: self._stored(value) for value in group.stored}
        nodes: dict[Node, Node] = {}
        for node in reversed(group.nodes):
            nodes[node] = self._node(node, values, problem)
            values[node.output] = nodes[node].output
        in_memory = [value for value in (group.root, *group.stored) if self._outers[value]]
        extents = {values[value]: self._extents(value) for value in in_memory}
        if not self._suits(group, in_memory, device):
            raise Rigid
        rows = group.rows and group.rows._replace(outer=self.capacity)
        stretched = Stretched(self.length, self.capacity, len(group.pushed) + 1, extents)
        pushed = {(values.get(x, x), place): each for (x, place), each in group.pushed.items()}
        return replace(group.renamed(nodes, values, rows), pushed=pushed, stretched=stretched)

    def _suits(self, group: Group, in_memory: list[Value], device: DeviceProfile) -> bool:
        site, buffers = group.site, len(group.stored) + 1
        return (
            not (site.overwrites or site.margins or site.frames)
            and len(group.pushed) + 1 < MAX_SCALARS
            and self._extents(group.root)[-1] % elements_per_word(group.root.dtype) == 0
            and all(value.type.nbytes < device.max_binding_bytes for value in in_memory)
            and (
                not any(map(is_table, in_memory))  # Each then needs a buffer of its own.
                or buffers <= min(device.max_bindings, MAX_ADDRESSES)
            )
        )

    def _spans(self, shape: Ints, outers: Ints) -> list[slice]:
        products = [*itertools.accumulate(shape, int.__mul__, initial=1)]
        firsts = {product: axis for axis, product in enumerate(products)}
        if not all(outer in firsts and outer * self.length in firsts for outer in outers):
            raise Rigid
        return [slice(firsts[outer], products.index(outer * self.length)) for outer in outers]

    def _extents(self, value: Value) -> Ints:
        """The sizes before, between and after its stretched axes."""
        outers = self._outers[value]
        ends = zip((1, *(x * self.length for x in outers)), (*outers, value.type.size), strict=True)
        return tuple(stop // start for start, stop in ends)

    def _mark_operands(self, node: Node) -> None:
        """A strategy has marked all of its anchor's."""
        outers, shape = self._outers[node.output], node.output.shape
        spans, source = self._spans(shape, outers), node.inputs[0]
        if node.op is steps.anchor:
            if not outers:
                raise Rigid
        elif node.op in POINTWISE:
            axis = node.attributes.get("axis", -1)  # ARGMAX gives positions along it.
            if any(span.start <= axis < span.stop for span in spans):
                raise Rigid
            for operand in node.inputs:
                self.mark_broadcast(operand, shape, outers)
        elif node.op is ops.reshape:
            self.mark(source, *outers)
        elif node.op is ops.transpose:
            moved = [node.attributes["perms"][span] for span in spans]
            if any([*axes] != [*range(axes[0], axes[-1] + 1)] for axes in moved):
                raise Rigid
            self.mark(source, *sorted(math.prod(source.shape[: axes[0]]) for axes in moved))
        elif node.op in (ops.slice, ops.concat, ops.tile, *REDUCERS):
            for operand in node.inputs if node.op is ops.concat else [source]:
                is_cut = any(operand.shape[span] != shape[span] for span in spans)
                if is_cut and node.op is not ops.tile:
                    raise Rigid
                self.mark_broadcast(operand, shape, outers)
        elif node.op is ops.gather and spans == [slice(1, 2)]:
            self.mark(node.inputs[1], *outers)
        elif outers:
            raise Rigid
        if node.op not in (steps.anchor, ops.concat, *POINTWISE):
            data = node.inputs[1] if node.op is ops.gather else source
            for operand in (each for each in node.inputs if each is not data or not outers):
                self.mark(operand)

    def _stored(self, value: Value) -> Value:
        outers = self._outers[value]
        return Input(self.grown(value.type, outers)) if outers else value

    def _node(self, node: Node, values: dict[Value, Value], problem: Problem) -> Node:
        outers, attributes = self._outers[node.output], node.attributes
        type = self.grown(node.output.type, outers)
        values |= {value: self._immediate(value) for value in node.inputs if value not in values}
        operands = [values[value] for value in node.inputs]
        if node.op is steps.anchor:
            attributes = {**attributes, "problem": problem, "result": type}
        elif outers and node.op in (ops.reshape, ops.slice):
            operands[-1] = constant(type.shape, DType.SHAPE)
        elif outers and node.op is ops.tile:
            operands[-1] = constant(np.floor_divide(type.shape, operands[0].shape), DType.SHAPE)
        return Node(node.op, operands, attributes, [type], node.location)

    def _immediate(self, value: Value) -> Value:
        if not (outers := self._outers[value]):
            return value
        type, element = self.grown(value.type, outers), immediate(value)
        assert element is not None
        return Constant(type, np.broadcast_to(element, type.shape))
