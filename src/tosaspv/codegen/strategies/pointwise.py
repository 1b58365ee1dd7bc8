"""The kernel for any composition of element functions."""

from collections.abc import Callable
from dataclasses import dataclass

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.stretching import Stretching
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import Element, elements_per_word
from tosaspv.codegen.kernel.tensor_access import is_table
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.shader import Index, Shader
from tosaspv.codegen.shader.buffers import VECTOR_WORDS
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Ints, Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_WORKGROUP = 64
_FILLS_A_GPU = 2**16
_FEW_NODES = 8


@dataclass(frozen=True)
class Elementwise(Problem):
    """A group with no anchor and no reduction."""

    turn: Ints = ()
    """If a TRANSPOSE changes the last axis: the root as [outer, old last, between, new last]."""
    per_word: int = 1
    """Of the root's elements."""


def _views_and_arithmetic(draft: Draft) -> list[Value]:
    x, y = draft.input((5, 7, 3), DType.FP32), draft.input((3, 1, 7), DType.FP32)
    return [ops.mul(ops.pad(ops.transpose(x, (2, 0, 1)), (0, 0, 1, 1, 0, 0)), y)]


def _many_bytes(draft: Draft) -> list[Value]:
    x = draft.input((257, 257), DType.INT8)
    return [ops.bitwise_xor(x, ops.reverse(x, 0))]


@dataclass(frozen=True)
class Pointwise(Strategy[Elementwise]):
    name = "pointwise"
    reason = "each result is a function of a few elements"
    solves = Elementwise
    examples = (_views_and_arithmetic, _many_bytes)

    def cost(self, problem: Elementwise, device: DeviceProfile) -> float:
        return 0

    def stretch(self, group: Group, problem: Elementwise) -> tuple[Stretching, Elementwise]:
        size, row = group.root.type.size, group.root.shape[-1]
        stretching = Stretching(size // row if size > row else size)
        stretching.mark(group.root, 1)
        return stretching, problem

    def generate(self, group: Group, problem: Elementwise, device: DeviceProfile) -> list[Stage]:
        kernel = Kernel(group, device)
        fill_root(kernel, lambda offset: kernel.read_offset(group.root, offset))
        return [kernel.stage(self)]


def one_invocation_each(shader: Shader, count: int) -> Index:
    """Launch `count` invocations, and give each its number."""
    size, device = min(_WORKGROUP, count), shader.device
    if device.has_lanes_in_order and count % device.subgroup_size == 0:
        size = device.subgroup_size
    workgroup, lane = shader.launch(ceil_div(count, size), size)
    if shader.stretch and count // shader.stretch.capacity % size:
        return shader.limited(workgroup * size + lane, count)
    return shader.only_below(workgroup * size + lane, count)


def fill_root(kernel: Kernel, element_at: Callable[[Index], Element]) -> None:
    type, shader = kernel.group.root.type, kernel.shader
    run = _run(kernel.group, shader.device)
    first = one_invocation_each(shader, ceil_div(type.size, run)) * run
    kernel.write(first, [element_at((first + step).confined(type.size)) for step in range(run)])


def _run(group: Group, device: DeviceProfile) -> int:
    """On a GPU, a short kernel on a large tensor moves a whole vector of its widest elements."""
    root = group.root
    is_worth_it = root.type.size >= _FILLS_A_GPU and len(group.nodes) <= _FEW_NODES
    if device.architecture.is_cpu or not is_worth_it or group.anchor or group.rows:
        return device.architecture.run(elements_per_word(root.dtype))
    tensors = (root, *(value for value in group.stored if not is_table(value)))
    return VECTOR_WORDS * min(elements_per_word(value.dtype) for value in tensors)


def with_packing(kernel: Kernel, *stages: Stage) -> list[Stage]:
    """The stages, and one more that packs the root if they left it loose."""
    if not kernel.is_loose:
        return list(stages)
    packer = Kernel(kernel.group, kernel.shader.device)
    fill_root(packer, packer.root_tensor(is_loose=True, is_written=False).load)
    return [*stages, packer.stage("pack")]
