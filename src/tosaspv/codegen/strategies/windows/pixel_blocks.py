"""Depthwise convolution and pooling, whose windows keep the channels apart.

An invocation computes a small block of pixels and channels. Where their windows overlap, or
channels share a word or a vector, the builder makes the load once.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.elements.one_to_one import maximum
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.reducers import neutral_element
from tosaspv.codegen.kernel.storage import Element, elements_per_word, kind_of
from tosaspv.codegen.problem import Fusing
from tosaspv.codegen.shader import Position, Shader, Variables, grid, ravel, unravel
from tosaspv.codegen.shader.buffers import VECTOR_WORDS
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.pointwise import one_invocation_each, with_packing
from tosaspv.codegen.strategies.taps import read_tap
from tosaspv.codegen.strategies.windows.problem import Join, WindowProblem
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Ints, Node, Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_MOST_TAPS_UNROLLED = 9
_LONGEST_LINE_UNROLLED = 32
"""Neighbouring pixels share loads only among taps that are unrolled together."""
_WORTH_A_BLOCK = 2**11
"""Results below which a CPU driver spends longer compiling a block of pixels than it saves."""


def _depthwise(draft: Draft) -> list[Value]:
    x, weight = draft.input((2, 7, 6, 3), DType.FP32), draft.weight((3, 2, 3, 2), DType.FP32)
    return [ops.depthwise_conv2d(x, weight, pad=(1, 1, 1, 1))]


def _poolings(draft: Draft) -> list[Value]:
    x = draft.input((1, 7, 9, 8), DType.INT8)
    pad, stride = (1, 1, 1, 1), (2, 2)
    return [
        ops.max_pool2d(x, (3, 3), stride=stride, pad=pad),
        ops.avg_pool2d(x, 9, -2, kernel=(3, 3), stride=stride, pad=pad),
    ]


@dataclass(frozen=True)
class Blocks(Strategy[WindowProblem]):
    name = "window"
    reason = "each channel has its own window"
    solves = WindowProblem
    examples = (_depthwise, _poolings)
    fusing = Fusing(channel_views=(0,), has_elements=True)

    def cost(self, problem: WindowProblem, device: DeviceProfile) -> float:
        return problem.work

    def expand(self, build: Builder, problem: WindowProblem, operands: Sequence[Value]) -> Value:
        return build.anchor(*operands, result=problem.result)

    def element(self, kernel: Kernel, anchor: Node, at: Position) -> Element:
        """Its neighbours along the channels are computed with it, since they share its loads."""
        *pixel, channel = at
        length = math.gcd(anchor.output.shape[3], VECTOR_WORDS, *channel.terms.values())
        first = channel - (place := channel.constant % length)
        places = [(*pixel, first + step) for step in range(length)]
        run = functools.partial(_reduce_windows, kernel, anchor, places)
        return kernel.shader.once((anchor, places[0]), run)[place]

    def generate(self, group: Group, problem: WindowProblem, device: DeviceProfile) -> list[Stage]:
        shape, block = problem.result.shape, _block(problem, group, device)
        kernel = Kernel(group, device, is_loose=block[3] < elements_per_word(group.root.dtype))
        corner = _corner(kernel.shader, shape, block)
        places = [
            tuple(index + offset for index, offset in zip(corner, offsets, strict=True))
            for offsets in grid(block)
        ]
        assert group.anchor
        results = _reduce_windows(kernel, group.anchor, places)
        for first in range(0, len(places), block[3]):
            batch, y, x, channel = places[first]
            with kernel.shader.when(y.within(shape[1])), kernel.shader.when(x.within(shape[2])):
                place = batch, y.confined(shape[1]), x.confined(shape[2]), channel
                offset = ravel(kernel.shader, place, shape)
                kernel.finish_anchor(offset, results[first : first + block[3]])
        return with_packing(kernel, kernel.stage(f"window ({'x'.join(map(str, block[1:]))})"))


def _block(problem: WindowProblem, group: Group, device: DeviceProfile) -> Ints:
    """The sizes of an invocation's block, whose pixels may overhang the result."""
    _, height, width, channels = problem.result.shape
    words = max(elements_per_word(problem.image.dtype), elements_per_word(group.root.dtype))
    depth = math.gcd(channels, device.architecture.run(words))
    if device.architecture.is_cpu and problem.result.size < _WORTH_A_BLOCK:
        return 1, 1, 1, depth
    pixels = 4 if depth == 1 or device.architecture.is_cpu else 2
    down, across = problem.geometry.kernel
    columns = 1 if across == 1 else min(width, pixels if down == 1 else 2)
    return 1, min(height, pixels // columns), columns, depth


def _corner(shader: Shader, shape: Ints, block: Ints) -> Position:
    """Where this invocation's block starts.

    Lanes take neighbouring channels, so that their loads coalesce. Where those do not fill a CPU's
    vector they take pixels, so that weights and scales are the same in every lane.
    """
    counts = tuple(ceil_div(size, step) for size, step in zip(shape, block, strict=True))
    pixels, lanes = math.prod(counts[:3]), shader.device.subgroup_size
    if shader.device.architecture.is_cpu and pixels >= lanes and counts[3] % lanes:
        workgroup, lane = shader.launch(ceil_div(pixels, lanes) * counts[3], lanes)
        bunch, channel = divmod(workgroup, counts[3])
        pixel = bunch * lanes + lane
        # Lanes that stay together load and store faster. A spare one repeats the last pixel.
        pixel = pixel.clamped(pixels) if shader.buffers.lanes else shader.only_below(pixel, pixels)
        position = (*unravel(pixel, counts[:3]), channel)
    else:
        position = unravel(one_invocation_each(shader, math.prod(counts)), counts)
    return tuple(index * step for index, step in zip(position, block, strict=True))


def _reduce_windows(kernel: Kernel, anchor: Node, places: list[Position]) -> list[Element]:
    problem: WindowProblem = anchor.attributes["problem"]
    shader, window, (image, *others) = kernel.shader, problem.geometry, anchor.inputs
    if problem.join is Join.MAXIMUM:
        least = neutral_element(ops.reduce_max, image.dtype, problem.nan_mode)
        start = outside = kind_of(image.dtype).constant(shader, least)
    else:
        start = kind_of(problem.result.dtype).constant(shader, 0)
        outside = kernel.read_scalar(others[0])
    totals: Variables[Element] = Variables([start] * len(places))
    copies = problem.result.shape[3] // image.shape[3]
    height, width = window.kernel
    across = width if width <= _LONGEST_LINE_UNROLLED else 1
    most = _LONGEST_LINE_UNROLLED if width == 1 else _MOST_TAPS_UNROLLED
    if problem.join is Join.WEIGHTED_SUM and not shader.device.architecture.has_spare_registers:
        most = width  # A driver would load all the taps and their weights at once, and spill.
    down = height if height * width <= most else 1
    with shader.loop(height // down) as top, shader.loop(width // across) as left:
        results = totals.get()
        for y, x in grid((down, across)):
            tap = (top + y, left + x)
            for number, (batch, *pixel, channel) in enumerate(places):
                source = kernel.source(image)
                element = read_tap(source, window, batch, pixel, tap, channel // copies, outside)
                total = results[number]
                if problem.join is Join.WEIGHTED_SUM:
                    total = total.plus_product(element, kernel.read(others[1], (*tap, channel)))
                elif problem.join is Join.SUM:
                    total = total.plus_term(element)
                else:
                    total = maximum(total, element, problem.nan_mode)
                results[number] = total
        totals.set(results)
    return totals.get()
