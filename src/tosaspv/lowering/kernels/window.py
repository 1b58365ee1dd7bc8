"""Depthwise convolution and pooling, whose windows keep the channels apart.

An invocation computes a small block of pixels and channels. Where their windows overlap, or
channels share a word or a vector, the builder makes the load once.
"""

import math

from tosaspv import ops
from tosaspv.ir import Ints, Node
from tosaspv.lowering import steps
from tosaspv.lowering.elements.arithmetic import maximum
from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels.kernel import Kernel, Stage
from tosaspv.lowering.kernels.pointwise import one_invocation_each, with_packing
from tosaspv.lowering.kernels.taps import read_tap
from tosaspv.lowering.plan import DeviceProfile
from tosaspv.lowering.reducers import neutral_element
from tosaspv.lowering.shader import Index, Position, Shader, Variables, grid, ravel, unravel
from tosaspv.lowering.storage import Element, elements_per_word, kind_of

_MOST_TAPS_UNROLLED = 9
_LONGEST_LINE_UNROLLED = 32
"""Neighbouring pixels share loads only among taps that are unrolled together."""
_WORTH_A_BLOCK = 2**14
"""Results below which a CPU driver spends longer compiling a block of pixels than it saves."""


def window_stages(group: Group, device: DeviceProfile) -> list[Stage]:
    node = group.anchor
    assert node
    shape = node.output.shape
    block = _block(node, group, device)
    kernel = Kernel(group, device, is_loose=block[3] < elements_per_word(group.root.dtype))
    corner = _corner(kernel.shader, shape, block)
    places = [
        tuple(index + offset for index, offset in zip(corner, offsets, strict=True))
        for offsets in grid(block)
    ]
    results = _reduce_windows(kernel, node, places)
    for first in range(0, len(places), block[3]):
        batch, y, x, channel = places[first]
        with kernel.shader.when(y.within(shape[1])), kernel.shader.when(x.within(shape[2])):
            place = batch, y.confined(shape[1]), x.confined(shape[2]), channel
            offset = ravel(kernel.shader, place, shape)
            kernel.finish_anchor(offset, results[first : first + block[3]])
    name = f"window ({'x'.join(map(str, block[1:]))})"
    return with_packing(kernel, kernel.stage(name, "each channel has its own window"))


def _block(node: Node, group: Group, device: DeviceProfile) -> Ints:
    """The sizes of an invocation's block, whose pixels may overhang the result."""
    _, height, width, channels = node.output.shape
    words = max(elements_per_word(node.inputs[0].dtype), elements_per_word(group.root.dtype))
    depth = math.gcd(channels, words if device.is_cpu else 4)
    if device.is_cpu and node.output.type.size < _WORTH_A_BLOCK:
        return 1, 1, 1, depth
    pixels = 4 if depth == 1 else 2
    down, across = (axis.taps for axis in node.attributes["axes"])
    columns = 1 if across == 1 else min(width, pixels if down == 1 else 2)
    return 1, min(height, pixels // columns), columns, depth


def _corner(shader: Shader, shape: Ints, block: Ints) -> Position:
    """Where this invocation's block starts.

    A GPU's lanes take neighbouring channels, so that their loads coalesce. A CPU's take pixels, so
    that weights and scales are the same in every lane, and are loaded once.
    """
    counts = tuple(-(-size // step) for size, step in zip(shape, block, strict=True))
    pixels, lanes = math.prod(counts[:3]), shader.device.subgroup_size
    if shader.device.is_cpu and pixels >= lanes:
        workgroup, lane = shader.launch(-(-pixels // lanes) * counts[3], lanes)
        bunch, channel = divmod(workgroup, counts[3])
        position = (*unravel(shader.only_below(bunch * lanes + lane, pixels), counts[:3]), channel)
    else:
        position = unravel(one_invocation_each(shader, math.prod(counts)), counts)
    return tuple(index * step for index, step in zip(position, block, strict=True))


def _reduce_windows(kernel: Kernel, node: Node, places: list[Position]) -> list[Element]:
    shader, image, axes = kernel.shader, node.inputs[0], node.attributes["axes"]
    if node.op is steps.window_max:
        start = fill = neutral_element(ops.reduce_max, image.dtype, node.attributes["nan_mode"])
    else:
        start, fill = 0, node.attributes["fill"]
    outside = kind_of(image.dtype).constant(shader, fill)
    totals = Variables([kind_of(node.output.dtype).constant(shader, start)] * len(places))
    copies = node.output.shape[3] // image.shape[3]
    height, width = axes[0].taps, axes[1].taps
    across = width if width <= _LONGEST_LINE_UNROLLED else 1
    most = _LONGEST_LINE_UNROLLED if width == 1 else _MOST_TAPS_UNROLLED
    down = height if height * width <= most else 1
    with shader.loop(height // down) as top, shader.loop(width // across) as left:
        results = totals.get()
        for y, x in grid((down, across)):
            tap = (top + y, left + x)
            for number, (batch, *pixel, channel) in enumerate(places):
                source = kernel.source(image)
                element = read_tap(source, axes, batch, pixel, tap, channel // copies, outside)
                results[number] = _joined(kernel, node, results[number], element, (*tap, channel))
        totals.set(results)
    return totals.get()


def _joined(
    kernel: Kernel, node: Node, total: Element, element: Element, weight: tuple[Index, ...]
) -> Element:
    if node.op is steps.depthwise_sum:
        return total.plus_product(element, kernel.read(node.inputs[1], weight))
    if node.op is steps.window_sum:
        return total + element
    return maximum(total, element, node.attributes["nan_mode"])
