"""A depthwise convolution and the 1 by 1 convolution after it, as one kernel.

A workgroup computes the depthwise results for its rows into shared memory, where its tiles read
them. They are never stored.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import Stage
from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.problem import Fusing
from tosaspv.codegen.shader import Index, grid
from tosaspv.codegen.strategies.products.costs import depthwise_apart, depthwise_element, estimate
from tosaspv.codegen.strategies.products.factors import Layout, fastest_terms
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.products.tiles import Tile, Tiled
from tosaspv.codegen.strategy import Draft
from tosaspv.ir import DType, Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_SHAPES = [(4, 8), (4, 4), (2, 4)]
_MOST_LANES_ACROSS = 32
_STEP = 4
_MOST_SHARED_BYTES = 2**14
"""More would leave a core too few workgroups at once."""
_BINDINGS = 6
"""For the image, both weights, the small constants, a residual and the result."""


def _of_floats(draft: Draft) -> list[Value]:
    x, taps = draft.input((2, 5, 6, 10), DType.FP32), draft.weight((3, 3, 10, 1), DType.FP32)
    middle = ops.clamp(ops.depthwise_conv2d(x, taps, pad=(1, 1, 1, 1)), 0, 6)
    return [ops.conv2d(middle, draft.weight((20, 1, 1, 10), DType.FP32))]


def _of_bytes(draft: Draft) -> list[Value]:
    x, taps = draft.input((1, 9, 7, 32), DType.INT8), draft.weight((3, 3, 32, 2), DType.INT8)
    sums = ops.depthwise_conv2d(x, taps, input_zp=9, pad=(1, 1, 1, 1), stride=(2, 2))
    middle = ops.rescale(sums, 2**30, 38, out_type=DType.INT8)
    sums = ops.conv2d(middle, draft.weight((24, 1, 1, 64), DType.INT8), input_zp=-3)
    return [ops.rescale(sums, 2**30, 39, out_type=DType.INT8)]


@dataclass(frozen=True)
class Separable(Tiled):
    name = "separable"
    reason = "computing the depthwise convolution here saves storing it, and its kernel"
    examples = (_of_floats, _of_bytes)

    @property
    def fusing(self) -> Fusing:
        return super().fusing._replace(computed=(0,))

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> Iterator[Self]:
        architecture = device.architecture
        is_fixed = problem.weights is Weights.FIXED
        if not (problem.taps_before and is_fixed) or architecture.is_cpu:
            return
        layout = Layout(fastest_terms(problem, device))
        for (rows, columns), team in itertools.product(_SHAPES, (1, 2, 4)):
            across = min(ceil_div(problem.columns, columns), _MOST_LANES_ACROSS)
            down = architecture.lanes // (across * team)
            if down and layout.depth(problem) >= team * team * _STEP:
                yield cls(rows, columns, _STEP, down, across, layout, team=team)

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        yield from super().refusals(problem, device)
        if self.splits > 1 or self.is_in_lines or problem.result.dtype is DType.INT48:
            yield "a workgroup must have whole sums of consecutive rows, in 32 bits"
        if device.max_bindings < _BINDINGS:
            yield "the device binds too few buffers"
        sums = self.lanes * self.rows * self.columns if self.team > 1 else 0
        words = self.height * self.line_length(problem) + sums
        if 4 * words > min(device.max_shared_bytes, _MOST_SHARED_BYTES):
            yield "its rows do not fit in shared memory"

    def line_length(self, problem: Product) -> int:
        """The words of a row. The spare step spreads the rows over the banks of shared memory."""
        return (self.steps(problem) + 1) * self.depth

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        terms = self.layout.terms.elements
        arithmetic = 1 + terms * depthwise_element(problem) / self.width
        together = estimate(self, problem, device, 1 / self.rows + 1 / self.columns, arithmetic)
        idle_lanes = device.architecture.lanes / self.lanes
        return together * idle_lanes - depthwise_apart(problem, device)

    def generate(self, group: Group, problem: Product, device: DeviceProfile) -> list[Stage]:
        tile = _StagedRows(self, group, problem, device)
        tile.sum_from_buffers()
        tile.store()
        return tile.stages()


class _StagedRows(Tile):
    def __init__(
        self, tiling: Separable, group: Group, problem: Product, device: DeviceProfile
    ) -> None:
        super().__init__(tiling, group, problem, device)
        shader, self._length = self.shader, tiling.line_length(problem)
        self._rows = shader.shared(self.factors.zero, tiling.height * self._length)
        # A lane takes four channels, if it can of two neighbouring pixels, whose windows overlap.
        most = 2 if device.architecture.has_spare_registers else 1
        pixels = math.gcd(most, tiling.height, problem.result.shape[-2])
        terms = _STEP // tiling.layout.terms.elements
        runs = tiling.steps(problem) * tiling.depth // terms
        shares = tiling.height // pixels * runs
        with shader.loop(ceil_div(shares, tiling.lanes)) as turn:
            share = turn * tiling.lanes + self.lane
            with shader.when(share.within(shares)):
                pair, run = divmod(share.confined(shares), runs)
                for pixel, term in grid((pixels, terms)):
                    row, place = pair * pixels + pixel, run * terms + term
                    element = self.factors.left(self.band * tiling.height + row, place)
                    self._rows.store(row * self._length + place, element)
        shader.barrier()

    def left(self, row: Index, step: Index) -> list[Element]:
        first = (row - self.band * self.tiling.height) * self._length
        return [self._rows.load(first + place) for place in self._places(step)]
