"""Reading one element of a sliding window."""

from collections.abc import Sequence

from tosaspv.codegen.kernel.elements import Source
from tosaspv.codegen.kernel.elements.index_maps import read_padded
from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.shader import Bool, Index
from tosaspv.ops.windows import Window


def read_tap(
    source: Source,
    window: Window,
    image: Index,
    pixel: Sequence[Index],
    tap: Sequence[Index | int],
    channel: Index,
    fill: Element,
) -> Element:
    """What output `pixel` sees at `tap`: `fill` in the padding, and in a transposed one's gaps."""
    position = []
    is_real: Bool | bool = True
    for axis, (place, number) in enumerate(zip(pixel, tap, strict=True)):
        spread = place * window.stride[axis] + number * window.dilation[axis]
        index, between = divmod(spread - window.before[axis], window.gaps[axis])
        position.append(index)
        is_real &= between.within(1)
    return read_padded(source, (image, *position, channel), fill, is_real)
