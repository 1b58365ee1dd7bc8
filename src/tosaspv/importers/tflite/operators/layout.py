"""Reshaping, joining, slicing and padding."""

import itertools
from collections.abc import Sequence

from tosaspv.decompose.layout import blocks, indexing, padding, shapes
from tosaspv.decompose.litert.binary_kernels import recoded_for_joining
from tosaspv.decompose.math.arithmetic import add
from tosaspv.decompose.operands import axis_within, positions
from tosaspv.decompose.quantized.combining import requantize
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.fused_activation import activated
from tosaspv.importers.tflite.tensors import empty, is_quantized, zero_of
from tosaspv.ir import Value
from tosaspv.support.flatbuffer_tables import Damage


@translates("RESHAPE", moves=True)
def _reshape(call: Call) -> Value:
    if call.has(1) and call.tensor(1).value.rank == 1:
        return shapes.reshape(call.value(), call.result_shape(1, "shape"))
    shape = call.options(options.Reshape).new_shape
    return shapes.reshape(call.value(), () if shape == (0,) else shape)  # An old way to say scalar.


@translates("SQUEEZE", moves=True)
def _squeeze(call: Call) -> Value:
    x = call.value()
    axes = {axis_within(axis, x.rank) for axis in call.options(options.Squeeze).squeeze_dims}
    return shapes.squeeze(x, sorted(axes) or None)


@translates("EXPAND_DIMS", moves=True)
def _expand_dims(call: Call) -> Value:
    return shapes.unsqueeze(call.value(), call.integer(1, "axis"))


@translates("TRANSPOSE", moves=True)
def _transpose(call: Call) -> Value:
    return shapes.transpose(call.value(), call.integers(1, "order"))


@translates("REVERSE_V2", moves=True)
def _reverse(call: Call) -> Value:
    return shapes.flip(call.value(), call.integers(1, "axes"))


@translates("TILE", moves=True)
def _tile(call: Call) -> Value:
    return shapes.tile(call.value(), call.integers(1, "multiples"))


@translates("BROADCAST_TO", moves=True)
def _broadcast_to(call: Call) -> Value:
    return shapes.broadcast_to(call.value(), call.integers(1, "shape"))


@translates("CONCATENATION", moves=True)
def _concatenation(call: Call) -> Value:
    def recoded(position: int) -> Value:
        is_scaled = is_quantized(call.result) and call.is_quantized(position)
        if not is_scaled or call.quantized(position).encoding == call.encoding:
            return call.value(position)
        recode = recoded_for_joining if call.result.type.name == "uint8" else requantize
        return recode(call.quantized(position), call.encoding)

    axis, activation = call.options(options.Concatenation)
    parts = [recoded(position) for position in call.positions if call.value(position).type.size]
    return activated(call, shapes.concatenate(parts, axis), activation) if parts else call.value()


@translates("PACK", moves=True)
def _pack(call: Call) -> Value:
    return shapes.stack(list(map(call.value, call.positions)), call.options(options.Pack).axis)


@translates("UNPACK", moves=True)
def _unpack(call: Call) -> Sequence[Value]:
    x, count = call.value(), len(call.operator.results)
    axis = axis_within(call.options(options.Pack).axis, x.rank)
    return [shapes.squeeze(part, axis) for part in shapes.split(x, [1] * count, axis)]


@translates("SPLIT", moves=True)
def _split(call: Call) -> Sequence[Value]:
    x, count = call.value(1), len(call.operator.results)
    axis = axis_within(call.integer(0, "axis"), x.rank)
    return shapes.split(x, [x.shape[axis] // count] * count, axis)


@translates("SPLIT_V", moves=True)
def _split_v(call: Call) -> Sequence[Value]:
    x, sizes = call.value(), call.integers(1, "sizes", len(call.operator.results))
    axis = axis_within(call.integer(2, "axis"), x.rank)
    rest = x.shape[axis] - sum(sizes) - 1
    ends = list(itertools.accumulate((rest if size == -1 else size for size in sizes), initial=0))
    if ends != sorted(ends) or ends[-1] != x.shape[axis]:
        raise Damage(f"the sizes {list(sizes)} do not add up to {x.shape[axis]}")
    before = [slice(None)] * axis
    return [_sliced(x, [*before, slice(*bounds)]) for bounds in itertools.pairwise(ends)]


@translates("SLICE", moves=True)
def _slice(call: Call) -> Value:
    """The start may depend on the data."""
    x = call.value()
    sizes = call.integers(2, "sizes", x.rank)
    if call.value(1).known is None and min(sizes, default=1) > 0:
        for axis, first in enumerate(shapes.split(call.value(1, rank=1), [1] * x.rank, 0)):
            if sizes[axis] != x.shape[axis]:
                x = indexing.take(x, add(positions(sizes[axis], 0, 1), first), axis, from_end=False)
        return x
    slices = []
    for start, size, whole in zip(call.integers(1, "start", x.rank), sizes, x.shape, strict=True):
        stop = whole if size == -1 else start + size
        if not 0 <= start <= stop <= whole:
            raise Damage(f"{size} elements from {start} do not lie within {whole}")
        slices.append(slice(start, stop))
    return _sliced(x, slices)


@translates("STRIDED_SLICE", moves=True)
def _strided_slice(call: Call) -> Value:
    given, x = call.options(options.StridedSlice), call.value()
    starts = call.integers(1, "starts")
    stops, steps = call.integers(2, "ends", len(starts)), call.integers(3, "strides", len(starts))
    ellipsis, new = given.ellipsis_mask, given.new_axis_mask & ~given.ellipsis_mask
    named_axes = sum(not (ellipsis | new) >> entry & 1 for entry in range(len(starts)))
    slices: list[slice] = []
    shrunk: list[int] = []
    inserted: list[int] = []
    for entry, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        bit = 1 << entry
        first = None if given.begin_mask & bit else start
        if ellipsis & bit:
            slices += [slice(None)] * (x.rank - named_axes)
        elif new & bit:
            inserted.append(len(slices) - len(shrunk) + len(inserted))
        elif given.shrink_axis_mask & bit:
            shrunk.append(len(slices))
            slices.append(slice(first, (first or 0) + 1 or None))
        else:
            if given.offset:  # The end counts from the start, once that is within the axis.
                stop += slice(first, None, step).indices(x.shape[len(slices)])[0]
            slices.append(slice(first, None if given.end_mask & bit else stop, step))
    x = _sliced(x, slices)
    return shapes.unsqueeze(shapes.squeeze(x, shrunk), inserted) if shrunk or inserted else x


@translates("PAD", "PADV2")
def _pad(call: Call) -> Value:
    x, fill = call.value(), call.value(2) if call.has(2) else zero_of(call.result)
    return padding.pad(x, call.pairs(1, "paddings", x.rank), fill=fill)


@translates("MIRROR_PAD")
def _mirror_pad(call: Call) -> Value:
    x, mode = (
        call.value(),
        "symmetric" if call.options(options.MirrorPad).mode else "reflect",
    )
    return padding.pad(x, call.pairs(1, "paddings", x.rank), mode)


@translates("DILATE")
def _dilate(call: Call) -> Value:
    x = call.value()
    for axis, step in enumerate(call.integers(1, "dilations", x.rank)):
        x = padding.spread(x, axis, step, call.value(2))
    return x


@translates("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _move_depth(call: Call) -> Value:
    block = call.options(options.SpaceToDepth).block_size
    if call.name == "DEPTH_TO_SPACE":
        return blocks.depth_to_space(call.value(), block)
    return blocks.space_to_depth(call.value(), block)


@translates("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND")
def _move_batch(call: Call) -> Value:
    sizes = call.integers(1, "block shape")
    amounts = call.pairs(2, "paddings", len(sizes))
    if call.name == "BATCH_TO_SPACE_ND":
        return blocks.batch_to_space(call.value(), sizes, amounts)
    return blocks.space_to_batch(call.value(), sizes, amounts, zero_of(call.result))


def _sliced(x: Value, slices: Sequence[slice]) -> Value:
    sizes = [len(range(size)[each]) for size, each in zip(x.shape, slices, strict=False)]
    shape = (*sizes, *x.shape[len(sizes) :])
    return empty(x.dtype, shape) if 0 in shape else shapes.sliced(x, slices)
