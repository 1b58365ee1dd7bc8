"""Operators that read at computed positions: look-ups, RESIZE, and the passes of an FFT."""

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements.element_functions import Source, indexed
from tosaspv.codegen.kernel.storage import Element, rounded
from tosaspv.codegen.shader import Float, Index, Int, Long, Position, Shader
from tosaspv.ir import DType, Ints, ResizeMode


@indexed(ops.gather)
def _gather(values: Source, indices: Source, at: Position) -> Element:
    """An index out of range is the caller's fault, but must not read outside the tensor."""
    batch, slot, channel = at
    last = values.shape[1] - 1
    row = Index.of(indices.at((batch, slot)).clamp(0, last), 0, last)
    return values.at((batch, row, channel))


@indexed(ops.table)
def _table(input1: Source, table: Source, at: Position) -> Element:
    value = input1.at(at)
    if input1.dtype is DType.INT8:
        return table.at([Index.of(value + 128, 0, 255)])
    entry = Index.of((value >> 7) + 256, 0, 511)
    base = table.at([entry])
    return (base << 7) + (table.at([entry + 1]) - base) * (value & 127)


@indexed(ops.resize)
def _resize(
    input: Source, scale: Ints, offset: Ints, mode: ResizeMode, out_type: DType, at: Position
) -> Element:
    batch, y, x, channel = at
    y_unit, x_unit = scale[::2]
    y, x = y * scale[1] + offset[0], x * scale[3] + offset[1]

    def pixel(row: Index, column: Index) -> Element:
        return input.at(
            (batch, row.clamped(input.shape[1]), column.clamped(input.shape[2]), channel)
        )

    if mode is ResizeMode.NEAREST_NEIGHBOR:
        return pixel((y + y_unit // 2) // y_unit, (x + x_unit // 2) // x_unit)
    (top, down), (left, across) = divmod(y, y_unit), divmod(x, x_unit)
    upper, lower = (
        _blend(pixel(row, left), pixel(row, left + 1), across.value, x_unit)
        for row in (top, top + 1)
    )
    if out_type is DType.INT48:
        return Long.product(upper, y_unit - down.value) + Long.product(lower, down.value)
    return rounded(_blend(upper, lower, down.value, y_unit), out_type)


def _blend(near: Element, far: Element, part: Int, unit: int) -> Element:
    if isinstance(near, Float):
        share = part.to_float() * (1 / unit)
        return near * (1 - share) + far * share
    return near * (unit - part) + far * part


@indexed(steps.sum_of_parts)
def _sum_of_parts(parts: Source, at: Position, shader: Shader) -> Element:
    total, *others = (parts.at((Index(shader, part), *at)) for part in range(parts.shape[0]))
    for other in others:
        total = total.plus_term(other)
    return total


@indexed(steps.fourier_pass, reads_stored=True)
def _fourier_pass(
    signal: Source, twiddles: Source, axis: int, done: int, radix: int, at: Position
) -> Float:
    """A Stockham pass, which merges `radix` transforms of length `done` without reordering."""
    part, length = at[0], signal.shape[axis]
    group, frequency = divmod(at[axis], done * radix)

    def sample(which_part: Index, term: int) -> Float:
        index = group * done + frequency % done + term * (length // radix)
        element: Float = signal.at((which_part, *at[1:axis], index, *at[axis + 1 :]))
        return element

    total = sample(part, 0)
    for term in range(1, radix):
        angle = frequency * (term * length // (done * radix)) % length
        total = total.plus_product(sample(part, term), twiddles.at((part * 0, angle)))
        total = total.plus_product(sample(1 - part, term), twiddles.at((part + 1, angle)))
    return total
