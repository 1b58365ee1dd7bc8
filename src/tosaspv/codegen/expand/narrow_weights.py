"""Finds the weights that a graph widens from narrow constants, and keeps them narrow.

It reads only the last steps: a CAST of narrow floats, or integers less a zero point and times a
scale. Those three are evaluated, once for a program, and their data shows the bits and the blocks.
So it does not matter how a reader or a converter wrote the unpacking.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.expand.expansions import expansion
from tosaspv.codegen.packed_format import PackedFormat, pack_codes, pack_floats
from tosaspv.codegen.step_builder import Builder, constant
from tosaspv.ir import Array, DType, Graph, GraphError, Ints, Node, TensorType, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.reference import evaluate

_VIEWS = (ops.reshape, ops.transpose, ops.slice)
_LARGE = 2**16


class _Viewed(NamedTuple):
    """A value, and the views that lead from it to the weights."""

    value: Value
    views: Sequence[Node] = ()

    def source(self) -> "_Viewed":
        """The value before any more views."""
        value, views = self.value, [*self.views]
        while (node := value.producer) and node.op in _VIEWS:
            value = node.inputs[0]
            views.insert(0, node)
        return _Viewed(value, views)

    def operand(self, number: int) -> "_Viewed":
        assert self.value.producer
        return _Viewed(self.value.producer.inputs[number], self.views)

    def is_made_by(self, op: object) -> bool:
        return self.value.producer is not None and self.value.producer.op is op

    def elements(self, shape: Ints) -> Array:
        """One for each weight. The value broadcasts to the first view's operand, or to `shape`."""
        [data] = evaluate(Graph([], [self.value]), [])
        data = np.broadcast_to(data, self.views[0].inputs[0].shape if self.views else shape)
        for view in self.views:
            sizes = [np.asarray(each.known) for each in view.inputs[1:]]
            typed = view.with_inputs([constant(data, self.value.dtype), *view.inputs[1:]])
            [data] = operator_of(view).compute(typed, [data, *sizes])
        return data


@expansion(ops.gather)
def _gather(build: Builder, values: Value, indices: Value) -> Value:
    is_computed = values.shape[0] == 1 and values.known is None
    table = kept_packed(build, 0, values.shape) if is_computed else None
    return build(ops.gather, table or values, indices)


def may_stay_narrow(build: Builder, weights: Value) -> bool:
    """A GPU's tiles store a constant of narrow floats as it is, but a CPU's would widen it."""
    is_large = weights.dtype.bits < 32 and weights.type.size >= _LARGE
    return weights.known is None or (is_large and build.device.architecture.is_cpu)


def kept_packed(
    build: Builder, operand: int, shape: Ints, *, is_transposed: bool = False
) -> Value | None:
    """An operand of the node being expanded, as a step that the node's own kernel computes.

    `shape` is [1, columns, ...]. The operand lies so too, or is transposed to [1, depth, columns].
    """
    weights = build.origin[-1].inputs[operand]
    content = build.contents.of(weights) if weights.dtype.is_float else None
    if content is None:
        return None
    packed = build.contents.entry((steps.unpack, content, shape[1], is_transposed))
    if packed.layout is None:
        words, packed.layout = _packed(weights, shape[1], is_transposed) or (None, False)
        if words is not None:  # A tied embedding gives the same words twice.
            packed.data = build.contents.data_of(constant(words, DType.INT32))
    if packed.data is None:
        return None
    stored, result = constant(packed.data, DType.INT32), TensorType(weights.dtype, shape)
    return build(steps.unpack, stored, format=packed.layout, result=result)


def _packed(weights: Value, columns: int, is_transposed: bool) -> tuple[Array, PackedFormat] | None:
    def matrix(viewed: _Viewed) -> Array:
        data = viewed.elements(weights.shape)
        return data.reshape(-1, columns).T if is_transposed else data.reshape(columns, -1)

    reals = _Viewed(weights).source()
    if reals.is_made_by(ops.cast) and reals.operand(0).value.dtype.is_float:
        reals = reals.operand(0).source()
    try:
        if factors := _factors(reals):
            codes, zeros, scales = factors
            zero_points = matrix(zeros) if zeros else np.broadcast_to(np.float32(0), (columns, 1))
            found = pack_codes(matrix(codes), zero_points, matrix(scales))
        else:
            is_narrow = reals.value.known is not None and reals.value.dtype.bits < 32
            found = pack_floats(matrix(reals)) if is_narrow else None
    except GraphError:  # The device need not report what the reference does.
        return None
    return found if found and found[0].nbytes < 4 * weights.type.size else None


def _factors(reals: _Viewed) -> tuple[_Viewed, _Viewed | None, _Viewed] | None:
    """The integers, their zero points and their scales."""
    for side in (0, 1) if reals.is_made_by(ops.mul) else ():
        levels, zeros = reals.operand(side).source(), None
        is_whole = reals.operand(side).value.shape == reals.value.shape
        if levels.is_made_by(ops.sub):
            is_whole &= levels.operand(0).value.shape == levels.value.shape
            levels, zeros = levels.operand(0).source(), levels.operand(1)
        if is_whole and levels.is_made_by(ops.cast) and levels.operand(0).value.dtype.is_integer:
            return levels.operand(0), zeros, reals.operand(1 - side)
    return None
