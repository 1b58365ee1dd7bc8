"""A TRANSPOSE that changes the last axis, in squares that are turned in registers.

An invocation loads vectors along the old last axis, and stores vectors along the new one. Lanes
form a square too, so that both sides are coalesced with no shared memory.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.shader import grid, ravel, unravel
from tosaspv.codegen.shader.buffers import VECTOR_WORDS
from tosaspv.codegen.strategies.pointwise import Elementwise
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Ints, Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_LANES = 64
_MOST_LANES_ACROSS = 8
_MOST_NODES = 8
"""Each is written out for every element of a square."""


def turn_of(group: Group) -> Ints:
    """`Elementwise.turn`. Axes that stay neighbours count as one."""
    turns = [node for node in group.nodes if node.op is ops.transpose and not group.paths[node]]
    if not turns or len(group.nodes) > _MOST_NODES:
        return ()
    shape, perms = turns[0].output.shape, turns[0].attributes["perms"]
    axes = [(axis, size) for axis, size in zip(perms, shape, strict=True) if size > 1]
    order = sorted(axis for axis, _ in axes)
    sizes: list[int] = []
    old_last, previous = 0, -2
    for axis, size in axes:
        place = order.index(axis)
        sizes.append(size * sizes.pop() if place == previous + 1 else size)
        old_last, previous = len(sizes) - 1 if axis == order[-1] else old_last, place
    if old_last >= len(sizes) - 1:
        return ()
    outer, between = math.prod(sizes[:old_last]), math.prod(sizes[old_last + 1 : -1])
    return outer, sizes[old_last], between, sizes[-1]


def _layouts(draft: Draft) -> list[Value]:
    planes, pixels = draft.input((2, 3, 6, 10), DType.INT8), draft.input((1, 5, 8, 44), DType.FP32)
    features = ops.abs(ops.transpose(pixels, (0, 3, 1, 2)))
    reversed_axes = ops.transpose(draft.input((6, 5, 7), DType.FP16), (2, 1, 0))
    return [ops.transpose(planes, (0, 2, 3, 1)), features, reversed_axes]


@dataclass(frozen=True)
class Turning(Strategy[Elementwise]):
    name = "turning"
    reason = "the last axis changes, so squares keep both loads and stores wide"
    solves = Elementwise
    examples = (_layouts,)

    def refusals(self, problem: Elementwise, device: DeviceProfile) -> Iterator[str]:
        if not problem.turn:
            yield "the last axis stays"
        elif _stored_at_once(problem.turn) % problem.per_word:
            yield "a square's rows do not fill whole words"

    def cost(self, problem: Elementwise, device: DeviceProfile) -> float:
        return 1 if device.architecture.is_cpu else -1

    def generate(self, group: Group, problem: Elementwise, device: DeviceProfile) -> list[Stage]:
        kernel = Kernel(group, device)
        shader, (outer, height, between, width) = kernel.shader, problem.turn
        tall, wide = _side(height), _side(width)
        rows, columns = height // tall, width // wide
        across = min(_MOST_LANES_ACROSS, columns)
        down = min(_LANES // across, rows)
        across = min(_LANES // down, columns)
        blocks = outer, ceil_div(rows, down), between, ceil_div(columns, across)
        workgroup, lane = shader.launch(math.prod(blocks), down * across)
        first, band, middle, panel = unravel(workgroup, blocks)
        row = shader.only_below(band * down + lane // across, rows)
        column = shader.only_below(panel * across + lane % across, columns)
        corner = ravel(shader, (first, row * tall, middle, column * wide), problem.turn)
        offsets = [corner + (y * between * width + x) for y, x in grid((tall, wide))]
        elements = [kernel.read_offset(group.root, offset) for offset in offsets]
        run = _stored_at_once(problem.turn)
        for start in range(0, len(offsets), run):
            kernel.write(offsets[start], elements[start : start + run])
        return [kernel.stage(self)]


def _side(size: int) -> int:
    """An axis shorter than a vector, such as one of three colours, is taken whole."""
    return size if size < VECTOR_WORDS else math.gcd(size, VECTOR_WORDS)


def _stored_at_once(turn: Ints) -> int:
    _, height, between, width = turn
    lies_together = between == 1 and _side(width) == width
    return math.gcd(_side(width) * (_side(height) if lies_together else 1), VECTOR_WORDS)
