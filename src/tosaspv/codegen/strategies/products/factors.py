"""The two sides of a product as its kernels read them: their terms, padding and panels."""

import enum
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.group_kernel import Kernel
from tosaspv.codegen.kernel.storage import Element, kind_of
from tosaspv.codegen.shader import Bool, Float, Index, Vector, select, unravel
from tosaspv.codegen.step_builder import Builder, filled, number
from tosaspv.codegen.strategies.products.packing import Packing
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.rows import reduce
from tosaspv.codegen.strategies.sums import without_zero_point
from tosaspv.codegen.strategies.taps import read_tap
from tosaspv.ir import DType, TensorType, Value
from tosaspv.program.device_profile import DeviceProfile

_MOST_PARTS_UNROLLED = 16


class Terms(enum.Enum):
    """What one multiply-add takes from each side."""

    ELEMENTS = "elements"
    WIDENED = "widened weights"
    """Elements too, but weights are stored as whole words, which saves unpacking them."""
    BYTES = "four i8"
    HALVES = "two f16"

    @property
    def elements(self) -> int:
        return {Terms.BYTES: 4, Terms.HALVES: 2}.get(self, 1)

    def suit(self, problem: Product) -> bool:
        if self is Terms.BYTES:
            return problem.input.dtype is DType.INT8 and not problem.weight_zp
        return self is not Terms.HALVES or problem.input.dtype is DType.FP16


def fastest_terms(problem: Product, device: DeviceProfile) -> Terms:
    if problem.weights is Weights.PACKED:  # They are unpacked to f32.
        return Terms.ELEMENTS
    if device.fast_dot_product and Terms.BYTES.suit(problem):
        return Terms.BYTES
    if device.float16 and problem.allows_half_sums and Terms.HALVES.suit(problem):
        return Terms.HALVES
    return Terms.ELEMENTS


def is_best_in_place(problem: Product, terms: Terms) -> bool:
    """Packing would store the weights twice, or would cost a kernel and save a GPU no load."""
    is_matrix = len(problem.geometry.kernel) == 1 and terms is Terms.ELEMENTS
    is_stored = problem.weights in (Weights.TIED, Weights.PACKED)
    return is_stored or (problem.weights is Weights.VARYING and is_matrix)


@dataclass(frozen=True)
class Layout:
    terms: Terms
    alignment: int = 1
    """The channels are padded to a multiple of this many terms."""
    is_bordered: bool = False
    """The input's padding is stored around it, so that a kernel tests for none."""
    is_packed: bool = True
    """The weights are in panels. Otherwise they are read where they lie."""
    packing: Packing | None = None
    """How the weights lie, if the program has decided that. Otherwise the tile does."""

    def applied(self, problem: Product) -> Product:
        """The problem as the kernel finds it."""
        batch, *sizes, channels = problem.input.shape
        channels += -channels % (self.alignment * self.terms.elements)
        window = problem.geometry
        if self.is_bordered:
            sizes = [size + sum(pair) for size, pair in zip(sizes, problem.padding, strict=True)]
            pairs = zip(window.pads, problem.padding, strict=True)
            window = window._replace(
                pads=tuple((b - more_b, a - more_a) for (b, a), (more_b, more_a) in pairs)
            )
        return replace(
            problem,
            input=TensorType(problem.input.dtype, (batch, *sizes, channels)),
            filters=TensorType(problem.filters.dtype, (*problem.filters.shape[:3], channels)),
            geometry=window,
        )

    def depth(self, problem: Product) -> int:
        """The terms of one sum."""
        return self.applied(problem).depth // self.terms.elements

    def sums(
        self,
        build: Builder,
        problem: Product,
        operands: Sequence[Value],
        packing: Packing,
        splits: int,
    ) -> Value:
        """The steps around an anchor whose result is [splits, N, ..., columns]."""
        input, filters, fill = operands
        pack, zero_point, applied = build.packing, number(fill), self.applied(problem)
        before = map(operator.sub, problem.geometry.before, applied.geometry.before)
        # Packing makes this once for all the convolutions that pad the input alike.
        input = pack.pad_to(input, applied.input.shape, zero_point, before=(0, *before, 0))
        weights = packing.arranged(pack, filters, problem.weight_zp)
        if self.terms.elements > 1:
            fill = filled(int(zero_point) % 256 * 0x1010101, DType.INT32)
        dtype, shape = problem.result
        parts = build.anchor(input, weights, fill, result=TensorType(dtype, (splits, *shape)))
        if 1 < splits <= _MOST_PARTS_UNROLLED:
            sums = build(steps.sum_of_parts, parts)
        else:
            sums = build.reshape(reduce(build, ops.reduce_sum, parts, 0), shape)
        return without_zero_point(build, sums, filters, zero_point, problem.weight_zp)


class Run(NamedTuple):
    """Neighbouring sums of a row."""

    row: Index
    sums: Sequence[Element]
    is_wanted: Bool | bool = True


class Factors:
    """Reads the terms of one of a product's batches, and stores its sums."""

    def __init__(
        self, kernel: Kernel, problem: Product, layout: Layout, packing: Packing, batch: Index
    ) -> None:
        assert kernel.group.anchor
        self.packing = packing
        self.kernel, self.layout, self.batch = kernel, layout, batch
        self.problem = layout.applied(problem)
        input, weights, self._fill = kernel.group.anchor.inputs
        source = kernel.words_of if layout.terms.elements > 1 else kernel.source
        self._input, self._weights = source(input), source(weights)
        self.zero = kind_of(self._input.dtype).constant(kernel.shader, 0)
        self.window = (*problem.window[:-1], self._input.shape[-1])
        self.depth = math.prod(self.window)

    def left(self, row: Index, place: Index) -> Element:
        """Term number `place` of a row's window. Past the last row it is one that is safe."""
        problem = self.problem
        row = self.batch * problem.rows + self._real(row)
        image, *pixel = unravel(row, problem.result.shape[:-1])
        *tap, channel = unravel(place.confined(self.depth), self.window)
        fill = self.kernel.read_scalar(self._fill)
        term = read_tap(self._input, problem.geometry, image, pixel, tap, channel, fill)
        # The weights past the window's end are 0, but 0 times an infinity is not.
        return select(problem.input.dtype.is_integer or place.within(self.depth), term, 0)

    def _real(self, row: Index) -> Index:
        return self.kernel.shader.limited(row.confined(self.problem.rows), self.problem.rows)

    def right(self, column: Index, place: Index) -> Element:
        """Term number `place` of a column's weights, which is 0 past their end."""
        taps, channels = self.problem.filters.shape[2], self.window[-1]
        stored_channels = self.packing.channels // self.layout.terms.elements
        is_real: Bool | bool = True
        if taps > 1 and channels != stored_channels:
            tap, channel = divmod(place.confined(self.depth), channels)
            is_real = place.within(self.depth) & channel.within(stored_channels)
            place = tap * stored_channels + channel.confined(stored_channels)
        if panels := self.packing.panels:
            _, blocks, steps, *_, depth = self._weights.shape
            length = steps * depth
            block, column = divmod(column.confined(blocks * panels.width), panels.width)
            lane, column = divmod(column, panels.columns)
            run, column = divmod(column, panels.together)
            step, term = divmod(place.confined(length), depth)
            position = (block, step, run, lane, column, term)
            weight = self._weights.at((self.batch, *position))
        else:
            length = taps * stored_channels
            tap, channel = divmod(place.confined(length), stored_channels)
            column = column.confined(self.problem.columns)
            weight = self._weights.at((self.batch, column, tap, channel))
        return select(is_real & place.within(length), weight, 0)

    def plus_product(self, total: Element, a: Element, b: Element) -> Element:
        if self.layout.terms is Terms.BYTES:
            return total + a.dot_bytes(b)
        if self.layout.terms is Terms.HALVES:
            return total.plus_product(Vector.halves_of(a), Vector.halves_of(b))
        return total.plus_product(a, b)

    def store(self, split: Index, column: Index, runs: Sequence[Run]) -> None:
        """Nothing happens past the last row or column.

        Followers take a column at a time, so that few of its scales are in registers at once.
        """
        problem, kernel, when = self.problem, self.kernel, self.kernel.shader.when
        top = (split * problem.batches + self.batch) * problem.rows
        with when(column.within(problem.columns)):
            first = column.confined(problem.columns)
            rows = (top + self._real(run.row) for run in runs)
            starts = [row * problem.columns + first for row in rows]
            results: list[list[Element]] = [[] for _ in runs]
            for place in range(len(runs[0].sums)):
                for start, run, elements in zip(starts, runs, results, strict=True):
                    elements.append(kernel.follow(start + place, run.sums[place]))
            for start, run, elements in zip(starts, runs, results, strict=True):
                # A CPU's lanes store faster together. A spare one repeats a row that is real.
                repeats = kernel.shader.buffers.lanes and run.row.varying_part().terms
                with when(run.is_wanted), when(bool(repeats) or run.row.within(problem.rows)):
                    kernel.write(start, elements)


def whole_sum(total: Element) -> Element:
    """Pairs of f16 keep the even and the odd terms apart until the end."""
    if not isinstance(total, Vector):
        return total
    even: Float = total[0].to_float()
    return even.plus_term(total[1].to_float())
