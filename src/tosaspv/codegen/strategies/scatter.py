"""SCATTER: copy the tensor, and then overwrite the rows that the indices name."""

from dataclasses import dataclass

import numpy as np

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.shader import Index, ravel, unravel
from tosaspv.codegen.strategies.pointwise import fill_root, one_invocation_each, with_packing
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Value
from tosaspv.program.device_profile import DeviceProfile


@dataclass(frozen=True)
class Scattering(Problem):
    """A group whose one node is SCATTER."""


def _rows_of_bytes(draft: Draft) -> list[Value]:
    indices = draft.given(np.array([[4, 0], [1, 2]], np.int32))
    values, updates = (draft.input((2, rows, 3), DType.INT8) for rows in (5, 2))
    return [ops.scatter(values, indices, updates)]


@dataclass(frozen=True)
class Scatter(Strategy[Scattering]):
    name = "scatter"
    reason = "the indices decide where results go"
    solves = Scattering
    examples = (_rows_of_bytes,)

    def cost(self, problem: Scattering, device: DeviceProfile) -> float:
        return 0

    def generate(self, group: Group, problem: Scattering, device: DeviceProfile) -> list[Stage]:
        values, indices, updates = group.nodes[0].inputs
        _, rows, channels = values.shape
        per_word = elements_per_word(values.dtype)
        run = 1 if channels % per_word else per_word

        kernel = Kernel(group, device, is_loose=run < per_word)
        first = one_invocation_each(kernel.shader, updates.type.size // run) * run
        batch, slot, channel = unravel(first, updates.shape)
        # An index out of range is the caller's fault, but must not write outside the tensor.
        row = Index.of(kernel.read(indices, (batch, slot)).clamp(0, rows - 1), 0, rows - 1)
        elements = [kernel.read(updates, (batch, slot, channel + step)) for step in range(run)]
        kernel.write(ravel(kernel.shader, (batch, row, channel), values.shape), elements)
        if group.site.overwrites:
            return [kernel.stage("scatter in place")]

        copy = Kernel(group, device, is_loose=run < per_word)
        fill_root(copy, lambda offset: copy.read_offset(values, offset))
        return with_packing(kernel, copy.stage("copy"), kernel.stage(self))
