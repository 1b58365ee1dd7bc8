"""Finds attention: MATMUL, elementwise steps, a softmax over the last axis, and MATMUL."""

import graphlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.expand.expansions import Match, Users, pattern
from tosaspv.codegen.kernel.tensor_access import buffers_for, immediate
from tosaspv.codegen.step_builder import filled
from tosaspv.codegen.strategies.attention.problem import Adjustment, Attention
from tosaspv.ir import DType, Node, Op, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import operator_of
from tosaspv.program.device_profile import DeviceProfile

_ADJUSTMENTS = (ops.add, ops.sub, ops.mul, ops.select, ops.maximum, ops.minimum, ops.tanh, ops.cast)
_VIEWS = (ops.reshape, ops.transpose, ops.tile)
_LEAST_SCALE = 2**-6
_MOST_STEPS = 12
_WIDEST = 256
"""A wider head would not fit a lane's registers, or a workgroup."""
_MOST_KEYS = 2**15
"""Old CPU drivers end a long loop early."""
_LONG_CACHE = 128
"""With fewer keys, finding the last that is in use costs more than skipping the rest saves."""


class _Mismatch(Exception):
    pass


class _Trail:
    """The nodes passed on the way back from the weights."""

    def __init__(self, keys: int) -> None:
        self.keys = keys
        self.nodes: dict[Node, None] = {}

    def source(self, value: Value, *, past_casts: bool = False) -> Value:
        """The value before the RESHAPEs that keep its rows."""
        while (node := value.producer) and node.inputs[0].shape[-1] == value.shape[-1]:
            is_cast = node.op is ops.cast and node.inputs[0].dtype.is_float
            if node.op is not ops.reshape and not (past_casts and is_cast):
                break
            self.nodes[node] = None
            value = node.inputs[0]
        return value

    def peek(self, value: Value) -> Op | None:
        node = self.source(value).producer
        return node.op if node else None

    def take(self, value: Value, op: Op) -> list[Value]:
        """The operands of the `op` that must have made the value."""
        node = self.source(value).producer
        if node is None or node.op is not op:
            raise _Mismatch
        if "axis" in node.attributes and node.attributes["axis"] != node.output.rank - 1:
            raise _Mismatch
        # A factor with one element a row must meet the rows as they lie.
        if op in (ops.mul, ops.sub) and node.inputs[0].shape[:-1] != node.inputs[1].shape[:-1]:
            raise _Mismatch
        self.nodes[node] = None
        return list(node.inputs)

    def require_same(self, first: Value, second: Value) -> None:
        if self.source(first) is not self.source(second):
            raise _Mismatch


@pattern(ops.matmul)
def _attention(last: Node, users: Users, device: DeviceProfile) -> Match | None:
    weights, values = last.inputs[:2]
    (batches, queries, keys), width = weights.shape, values.shape[2]
    fits = width <= _WIDEST and width // math.gcd(width, 4) <= device.max_workgroup_size
    if not (weights.dtype.is_float and fits and 1 < keys <= _MOST_KEYS):
        return None
    trail = _Trail(keys)
    try:
        is_guarded, logits = _before_softmax(trail, weights)
    except _Mismatch:
        return None
    first, *chain = next(_chains_from_a_product(logits, users), [last])
    if first is last or first.output.shape != weights.shape or first.inputs[0].shape[2] > _WIDEST:
        return None
    nodes = (first, *chain, *_in_order(trail.nodes.keys() - chain), last)
    if not all(users[node.output] <= {*nodes} for node in nodes[:-1]):
        return None
    adjustments, operands = [], [*first.inputs[:2], values]
    absorbed, scale = _scaled_factors(first, users)
    if absorbed:
        adjustments.append(Adjustment(steps.multiply, (("shift", 0),), 0, 1, first.output.type))
        operands.append(filled(scale, DType.FP32, rank=3))
    for before, node in zip(nodes, chain, strict=False):
        if node.op is not ops.reshape:
            adjustment, others = _adjustment(node, before.output)
            adjustments.append(adjustment)
            operands += others
    masking = _masking(values, users)
    if masking:
        absorbed[masking] = masking.inputs[1]
        operands.append(masking.inputs[0])
    is_circular = any(value.producer in nodes for value in operands)
    spare = device.max_bindings - 1 - buffers_for(v for v in operands if immediate(v) is None)
    if is_circular or spare < 0:
        return None
    sizes = batches, queries, keys, first.inputs[0].shape[2], width
    masked_values = masking.output.shape if masking else ()
    problem = Attention(*sizes, last.output.dtype, tuple(adjustments), is_guarded, masked_values)
    if spare and _skips_unused_keys(problem, operands):
        problem = replace(problem, has_extent=True)
    return Match(nodes, problem, tuple(operands), absorbed)


def _before_softmax(trail: _Trail, weights: Value) -> tuple[bool, Value]:
    """Whether undefined rows become zeros, and what the softmax is of."""
    weights = trail.source(weights, past_casts=True)
    is_guarded = trail.peek(weights) is ops.select
    if is_guarded:
        weights = _before_guard(trail, weights)
    factors = trail.take(trail.source(weights, past_casts=True), ops.mul)[:2]
    share, powers = sorted(factors, key=lambda factor: factor.type.size)
    [total] = trail.take(share, ops.reciprocal)
    trail.require_same(trail.take(total, ops.reduce_sum)[0], powers)
    logits, peak = trail.take(trail.take(powers, ops.exp)[0], ops.sub)
    trail.require_same(trail.take(peak, ops.reduce_max)[0], logits)
    if logits.shape[-1] != trail.keys:
        raise _Mismatch
    return is_guarded, trail.source(logits)


def _before_guard(trail: _Trail, guarded: Value) -> Value:
    """PyTorch's exporter replaces weights that are NaN by zeros."""
    is_number, weights, zero = trail.take(guarded, ops.select)
    for compared in trail.take(is_number, ops.equal):
        trail.require_same(compared, weights)
    data = immediate(zero)
    if data is None or data.item() != 0:
        raise _Mismatch
    return weights


def _chains_from_a_product(logits: Value, users: Users) -> Iterator[list[Node]]:
    """Each way back to a MATMUL by steps that keep the rows, in the order in which they run."""
    pending: list[tuple[Value, list[Node]]] = [(logits, [])]
    while pending:
        value, later = pending.pop()
        node = value.producer
        if node is None or len(later) > _MOST_STEPS or (later and len(users[value]) > 1):
            continue
        if node.op is ops.matmul:
            yield [node, *later]
        elif node.op is ops.reshape or node.op in _ADJUSTMENTS:
            pending += [
                (operand, [node, *later])
                for operand in reversed(node.inputs)
                if operand.dtype.is_float
                and (operand.type.size, operand.shape[-1]) == (value.type.size, value.shape[-1])
            ]


def _scaled_factors(product: Node, users: Users) -> tuple[dict[Node, Value], float]:
    """PyTorch scales the queries and the keys, which for a cache of keys is a pass over it all.

    The scores are scaled instead. A scale near 1, in f32, cannot be there to prevent an overflow.
    """
    absorbed: dict[Node, Value] = {}
    scale = 1.0
    for value in product.inputs[:2]:
        while (node := value.producer) and len(users[value]) == 1 and node.op in _VIEWS:
            value = node.inputs[0]
        if node and node.op is ops.mul and len(users[value]) == 1 and value.dtype is DType.FP32:
            source, factor = node.inputs[0], immediate(node.inputs[1])
            if (
                source.type == value.type
                and factor is not None
                and _LEAST_SCALE <= factor.item() <= 1
            ):
                absorbed[node] = source
                scale *= factor.item()
    return absorbed, scale


def _masking(values: Value, users: Users) -> Node | None:
    """The SELECT that zeros the values of unused keys, which would otherwise copy a whole cache."""
    source = values
    while (node := source.producer) and len(users[source]) == 1 and node.op is ops.reshape:
        source = node.inputs[0]
    if node is None or node.op is not ops.select or len(users[source]) > 1:
        return None
    is_used, kept, zero = node.inputs
    keeps_rows = kept.type == source.type and source.shape[-2:] == values.shape[-2:]
    fill = immediate(zero)
    is_zero = fill is not None and fill.item() == 0
    return node if keeps_rows and is_used.shape[-1] == 1 and is_zero else None


def _skips_unused_keys(problem: Attention, operands: Sequence[Value]) -> bool:
    """A key adds nothing only if both its score and its value are masked, as 0 times NaN is NaN."""
    last = problem.adjustments[-1] if problem.adjustments else None
    if not (problem.masked_values and last and last.op is ops.select and last.place == 1):
        return False
    *_, is_seen, hidden, is_used = operands
    fill = hidden.known
    return (
        fill is not None
        and bool((without_repeats(fill) == -math.inf).all())
        and is_seen.shape[-1] == is_used.shape[-2] == problem.keys >= _LONG_CACHE
        and is_seen.known is None
        and is_used.known is None
    )


def _adjustment(node: Node, scores: Value) -> tuple[Adjustment, list[Value]]:
    op, others, attributes = operator_of(node), list(node.inputs), dict(node.attributes)
    if op is ops.mul:
        op, others, attributes = steps.multiply, others[:2], {"shift": 0}
    place = others.index(scores)
    del others[place]
    return Adjustment(op, tuple(attributes.items()), place, len(others), node.output.type), others


def _in_order(nodes: set[Node]) -> list[Node]:
    """Each after its operands."""
    operands = {node: [v.producer for v in node.inputs if v.producer in nodes] for node in nodes}
    return list(graphlib.TopologicalSorter(operands).static_order())
