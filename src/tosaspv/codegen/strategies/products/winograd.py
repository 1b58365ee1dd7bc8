"""A 3 by 3 convolution by Winograd's algorithm, which trades most multiplications for transforms.

Each square of the input is transformed, multiplied by transformed weights in one product for each
of its positions, and transformed back to a smaller square of results.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.elements.element_functions import Source, indexed
from tosaspv.codegen.kernel.elements.index_maps import read_padded
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.problem import Fusing
from tosaspv.codegen.shader import Float, Index, Position, Shader, grid, ravel, unravel
from tosaspv.codegen.step_builder import Builder, constant
from tosaspv.codegen.strategies.pointwise import one_invocation_each, with_packing
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import Array, DType, Ints, TensorType, Value
from tosaspv.ops.declaration import operator
from tosaspv.ops.windows import Window
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -0.5)}
"""For each side of a square of results, the finite points at which polynomials are evaluated."""
_MOVING = 55
"""What it costs a CPU to write an element of a transform and read it back, in multiply-adds."""
_STREAMING = 3
"""And to fetch a weight from memory, in rows that use it."""
_WORTH_COMPILING = 2**25


def _matrices(side: int) -> tuple[Array, Array, Array]:
    """The transforms of the input, of the weights and of the sums, by Toom and Cook's method."""
    points = _POINTS[side]
    others = [[q for q in points if q != p] for p in points]

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    input = np.array([*(np.append(np.poly(q)[::-1], 0) for q in others), np.poly(points)[::-1]])
    scales = [math.prod(p - q for q in rest) for p, rest in zip(points, others, strict=True)]
    return input, evaluation(3) / np.array([*scales, 1])[:, None], evaluation(side).T


@operator(None)
def mix_taps(filters: Value, matrix: Value) -> TensorType:
    """From [1, columns, 9, channels] to [positions, columns, 1, channels]."""
    return TensorType(filters.dtype, (matrix.shape[0], filters.shape[1], 1, filters.shape[3]))


mix_taps.reference(lambda filters, matrix: np.tensordot(matrix, filters[0], (1, 1))[:, :, None])


@indexed(mix_taps, reads_stored=True)
def _mix_taps(filters: Source, matrix: Source, at: Position, shader: Shader) -> Float:
    position, column, zero, channel = at
    total = shader.real(0)
    for tap in (zero + number for number in range(9)):
        weight = filters.at((zero, column, tap, channel))
        total = total.plus_product(matrix.at((position, tap)), weight)
    return total


def _convolution(draft: Draft) -> list[Value]:
    x, weight = draft.input((2, 7, 9, 16), DType.FP32), draft.weight((6, 3, 3, 16), DType.FP32)
    return [ops.conv2d(x, weight, pad=(1, 0, 1, 1))]


@dataclass(frozen=True)
class Winograd(Strategy[Product]):
    side: int
    """Of a square of results."""

    name = "Winograd"
    reason = "local_bound is off, and transforms save most of the multiplications"
    solves = Product
    examples = (_convolution,)
    only_transforms = True
    fusing = Fusing(channel_views=(0,))

    @classmethod
    def candidates(cls, problem: Product, device: DeviceProfile) -> list[Self]:
        return [cls(side) for side in _POINTS]

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        if problem.has_local_bound:
            yield "local_bound is on"
        if problem.input.dtype is not DType.FP32 or problem.weights is not Weights.FIXED:
            yield "it needs f32, and weights that are transformed once"
        if problem.batches > 1:
            yield "all the images must have the same weights"
        window = problem.geometry
        is_dense = {*window.stride, *window.dilation, *window.gaps} == {1}
        if problem.window[:-1] != (3, 3) or not is_dense:
            yield "the window must be 3 by 3, with no stride or dilation"
        if self.side not in _POINTS or problem.window[-1] < 4 * self.side:
            yield "the bound on so short a sum leaves no room for the transforms' errors"

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        """On a GPU, where it has not been timed, only the tuner chooses it."""
        if not device.architecture.is_cpu or problem.work < _WORTH_COMPILING:
            return math.inf
        squares, channels = math.prod(self._squares(problem)), problem.window[-1]
        rows = squares + -squares % device.subgroup_size + _STREAMING
        products = rows * channels * problem.columns
        return (self.side + 2) ** 2 * (products + _MOVING * squares * (channels + problem.columns))

    def notes(self) -> list[str]:
        return [f"{self.side}x{self.side}"]

    def _squares(self, problem: Product) -> Ints:
        batch, height, width, _ = problem.result.shape
        return batch, ceil_div(height, self.side), ceil_div(width, self.side)

    def expand(self, build: Builder, problem: Product, operands: Sequence[Value]) -> Value:
        input, filters, zero = operands
        matrix, squares = _matrices(self.side)[1], math.prod(self._squares(problem))
        filters = build.packing(mix_taps, filters, constant(np.kron(matrix, matrix), DType.FP32))
        positions, columns, _, channels = filters.shape
        input = build.anchor(input, result=TensorType(DType.FP32, (positions, squares, channels)))
        sums = TensorType(DType.FP32, (positions, squares, columns))
        product = Product(input.type, filters.type, Window.of([1]), sums, Weights.FIXED)
        return build.anchor(build.solve(product, input, filters, zero), result=problem.result)

    def generate(self, group: Group, problem: Product, device: DeviceProfile) -> list[Stage]:
        assert group.anchor
        [source], result = group.anchor.inputs, group.anchor.output
        channels, squares = result.shape[-1], self._squares(problem)
        run = math.gcd(channels, device.architecture.run(elements_per_word(group.root.dtype)))
        kernel = Kernel(group, device, is_loose=run < elements_per_word(group.root.dtype))
        number = one_invocation_each(kernel.shader, math.prod(squares) * channels // run)
        square, first = divmod(number * run, channels)
        is_input = result.rank == 3
        transform = self._transform_input if is_input else self._transform_sums
        transform(kernel, problem, kernel.source(source), square, [first + n for n in range(run)])
        return with_packing(kernel, kernel.stage(f"{self}, {'input' if is_input else 'sums'}"))

    def _transform_input(
        self, kernel: Kernel, problem: Product, input: Source, square: Index, run: list[Index]
    ) -> None:
        shader, squares, size = kernel.shader, self._squares(problem), self.side + 2
        batch, *corner = unravel(square, squares)
        top, left = (
            at * self.side - before
            for at, before in zip(corner, problem.geometry.before, strict=True)
        )
        pixels = [(batch, top + y, left + x) for y, x in grid((size, size))]
        results = [
            _transformed(
                _matrices(self.side)[0],
                [read_padded(input, (*pixel, channel), shader.real(0)) for pixel in pixels],
            )
            for channel in run
        ]
        for position, values in enumerate(zip(*results, strict=True)):
            row = square + position * math.prod(squares)
            kernel.finish_anchor(row * input.shape[-1] + run[0], values)

    def _transform_sums(
        self, kernel: Kernel, problem: Product, sums: Source, square: Index, run: list[Index]
    ) -> None:
        shader, shape = kernel.shader, problem.result.shape
        batch, top, left = unravel(square, self._squares(problem))
        positions = [Index(shader, number) for number in range(sums.shape[0])]
        results = [
            _transformed(
                _matrices(self.side)[2], [sums.at((at, square, channel)) for at in positions]
            )
            for channel in run
        ]
        pixels = grid((self.side, self.side))
        for (down, across), values in zip(pixels, zip(*results, strict=True), strict=True):
            y, x = top * self.side + down, left * self.side + across
            with shader.when(y.within(shape[1])), shader.when(x.within(shape[2])):
                place = batch, y.confined(shape[1]), x.confined(shape[2]), run[0]
                kernel.finish_anchor(ravel(shader, place, shape), values)


def _transformed(matrix: Array, square: list[Float]) -> list[Float]:
    """`matrix @ square @ matrix.T`, for a square that is given row by row."""
    size = matrix.shape[1]
    for _ in range(2):  # Each pass multiplies along the rows, and transposes.
        lines = [square[first : first + size] for first in range(0, len(square), size)]
        square = [_combined(factors, line) for factors in matrix.tolist() for line in lines]
    return square


def _combined(factors: Sequence[float], values: Sequence[Float]) -> Float:
    terms = [(value, factor) for value, factor in zip(values, factors, strict=True) if factor]
    total = terms[0][0].times(terms[0][1])
    for value, factor in terms[1:]:
        total = total.plus_product(value, factor)
    return total
