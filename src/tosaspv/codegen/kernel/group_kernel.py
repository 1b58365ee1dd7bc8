"""One shader for a group: it reads any of the group's values, and writes the root."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.fuse.groups import Group, is_view
from tosaspv.codegen.kernel.elements import INDEXED, OFFSETS, POINTWISE, Source
from tosaspv.codegen.kernel.storage import (
    Element,
    Frame,
    StoredTensor,
    elements_per_word,
    kind_of,
    packed,
    rounded,
)
from tosaspv.codegen.kernel.tensor_access import FRAME_START, immediate, is_table
from tosaspv.codegen.shader import Index, Int, Position, Shader, ravel, unravel
from tosaspv.codegen.shader.buffers import VECTOR_WORDS, Words
from tosaspv.codegen.shader.stretch import Stretch
from tosaspv.ir import DType, Node, UnsupportedError, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.program.device_profile import DeviceProfile, MatrixShape
from tosaspv.program.plan import padded
from tosaspv.support.integers import ceil_div

RESULT, LOOSE, TABLES = -1, -2, -3
"""A kernel's buffers, other than those of `Group.stored`, which go by their position there."""


class Stage(NamedTuple):
    """A dispatch, before its buffers have places."""

    code: bytes
    name: str
    workgroups: tuple[int, int, int]
    buffers: tuple[tuple[int, bool, bool], ...]
    """Which buffer, whether it is written, and whether it is passed by address."""
    pieces: int
    """It is dispatched this many times, so that no dispatch runs for too long."""
    shared_bytes: int
    loop_turns: int
    matrix_shape: MatrixShape | None

    def to_json(self) -> object:
        matrix = self.matrix_shape
        names = matrix and [*matrix[:3], matrix.factors.name, matrix.sums.name]
        return [self.code.hex(), *self[1:-1], names]

    @staticmethod
    def from_json(fields: Any) -> "Stage":
        code, name, workgroups, buffers, pieces, shared_bytes, turns, matrix = fields
        if matrix:
            rows, columns, depth, factors, sums = matrix
            matrix = MatrixShape(rows, columns, depth, DType[factors], DType[sums])
        buffers = tuple(map(tuple, buffers))
        needs = shared_bytes, turns, matrix
        return Stage(bytes.fromhex(code), name, tuple(workgroups), buffers, pieces, *needs)


class Kernel:
    """With `is_loose`, the root goes to a buffer with a word for each element, to be packed later.

    That serves a kernel whose invocations cannot each own whole words of a narrow result.
    """

    def __init__(self, group: Group, device: DeviceProfile, *, is_loose: bool = False) -> None:
        self.group = group
        self.shader = Shader(device, pieces=ceil_div(group.work, device.max_submission_work))
        self.is_loose = is_loose and elements_per_word(group.root.dtype) > 1
        self.given: dict[Value, Element] = {}
        """The elements that the generator has computed itself, for the position in hand."""
        if stretched := group.stretched:
            length = self.shader.buffers.scalar(stretched.slot)
            self.shader.stretch = Stretch(length, stretched.capacity)
        self._slots = {value: slot for slot, value in enumerate(group.stored)}
        self._table_starts, self._table_bytes = table_layout(group)
        if group.site.margins and not self.is_loose:
            self.shader.on_launch = self._fill_margins

    def source(self, value: Value) -> Source:
        return Source(value.shape, value.dtype, functools.partial(self.read, value))

    def words_of(self, value: Value) -> Source:
        """A tensor of narrow elements, whose last axis fills whole words, as those words."""
        per_word = elements_per_word(value.dtype)

        def read(at: Position) -> Int:
            return self._word(value, [(*at[:-1], at[-1] * per_word + n) for n in range(per_word)])

        return Source((*value.shape[:-1], value.shape[-1] // per_word), DType.INT32, read)

    def _word(self, value: Value, places: Sequence[Position]) -> Int:
        """One load if the elements are one word of a buffer. Otherwise they are put together."""
        if value in self._slots:
            return self.tensor(value).word(ravel(self.shader, places[0], value.shape))
        found = [self._locate(value, at) for at in places]
        if found[0] and (found[0][1] % len(places)).known == 0:
            stored, first = found[0]
            if found == [(stored, first + n) for n in range(len(places))]:
                return self.tensor(stored).word(first)
        return packed([self.read(value, at) for at in places], value.dtype)

    def _locate(self, value: Value, at: Position) -> tuple[Value, Index] | None:
        """Where in memory an element lies, if it is only seen through views."""
        node = value.producer
        if value in self._slots:
            return value, ravel(self.shader, at, value.shape)
        if node is None or node.op in (ops.pad, steps.unpack) or not is_view(node):
            return None
        source, *_ = operands = [self._indexed_operand(node, n) for n in range(len(node.inputs))]
        operands[0] = source._replace(read=functools.partial(self._locate, node.inputs[0]))
        context = {"at": at, "shader": self.shader, "out_type": value.dtype}
        located: tuple[Value, Index] | None = INDEXED[node.op](_arguments(node, operands, context))
        return located

    def read(self, value: Value, at: Position) -> Element:
        if value in self.given:
            return self.given[value]
        return self.shader.once((value, at), lambda: self._element(value, at))

    def read_offset(self, value: Value, offset: Index) -> Element:
        if value in self._slots:
            return self.tensor(value).load(offset)
        return self.read(value, unravel(offset, value.shape))

    def read_broadcast(self, value: Value, at: Position) -> Element:
        zero = Index(self.shader, 0)
        pairs = zip(at, value.shape, strict=False)  # A zero point has rank 1.
        return self.read(value, tuple(zero if size == 1 else index for index, size in pairs))

    def read_scalar(self, value: Value) -> Element:
        return self.read_offset(value, Index(self.shader, 0))

    def write(self, offset: Index, elements: Sequence[Element]) -> None:
        """Store neighbouring elements of the root."""
        self.root_tensor(self.is_loose, is_written=True).store(offset, elements)

    def finish_anchor(self, offset: Index, results: Sequence[Element]) -> None:
        """Run the anchor's followers on neighbouring results, and store what they give."""
        self.write(offset, [self.follow(offset + step, each) for step, each in enumerate(results)])

    def follow(self, offset: Index, result: Element) -> Element:
        """The root's element for one of the anchor's."""
        assert self.group.anchor
        self.given[self.group.anchor.output] = result
        return self.read_offset(self.group.root, offset)

    def root_tensor(self, is_loose: bool, *, is_written: bool) -> StoredTensor:
        type = self.group.root.type
        if is_loose:
            return StoredTensor(self._open(LOOSE, 4 * type.size, is_written), type.dtype, 1)
        return self._whole(self.group.root, RESULT, is_written)

    def stage(self, name: object) -> Stage:
        """The finished shader. `name` is usually the strategy."""
        shader, device = self.shader, self.shader.device
        assert shader.workgroup_size <= device.max_workgroup_size, f"{name}: too many invocations"
        assert shader.shared_bytes <= device.max_shared_bytes, f"{name}: too much shared memory"
        opened = shader.buffers.opened
        buffers = tuple((key, opened[key].is_written, opened[key].by_address) for key in opened)
        needs = shader.shared_bytes, shader.loop_turns, shader.matrix_shape
        return Stage(shader.finish(), str(name), shader.workgroups, buffers, shader.pieces, *needs)

    def _element(self, value: Value, at: Position) -> Element:
        if value in self._slots:
            return self.tensor(value).load(ravel(self.shader, at, value.shape))
        if (data := immediate(value)) is not None:
            return self._immediate(value, data.item())
        node = value.producer
        assert node is not None
        if node.op is steps.anchor:
            return node.attributes["choice"].strategy.element(self, node, at)
        context = {"at": at, "shader": self.shader, "out_type": value.dtype}
        if node.op in INDEXED:
            operands = [self._indexed_operand(node, number) for number in range(len(node.inputs))]
            return INDEXED[node.op](_arguments(node, operands, context))
        operands = [self.read_broadcast(operand, at) for operand in node.inputs]
        context["in_type"] = node.inputs[0].dtype
        return rounded(POINTWISE[node.op](_arguments(node, operands, context)), value.dtype)

    def _immediate(self, value: Value, number: float) -> Element:
        pushed = self.group.pushed.get((value, 0))
        if pushed is None:
            return kind_of(value.dtype).constant(self.shader, number)
        word = self.shader.buffers.scalar(pushed.slot)
        if value.dtype is DType.BOOL:
            return word > 0
        return word.as_float() if value.dtype.is_float else word

    def _indexed_operand(self, node: Node, number: int) -> Any:
        operand = node.inputs[number]
        if operand.dtype is not DType.SHAPE or operand.known is None:
            return self.source(operand)
        sizes = operand.known.tolist()
        if OFFSETS.get(node.op) != number:
            return tuple(sizes)
        return tuple(self._offset(operand, axis, size) for axis, size in enumerate(sizes))

    def _offset(self, value: Value, element: int, own: int) -> Index:
        if (value, element) not in self.group.pushed:
            return Index(self.shader, own)
        slot, least, most, step, *_ = self.group.pushed[value, element]
        return Index.of(self.shader.buffers.scalar(slot), 0, (most - least) // step) * step + least

    def tensor(self, value: Value) -> StoredTensor:
        """One of `Group.stored`."""
        per_word = elements_per_word(value.dtype)
        if value in self._table_starts:
            words = self._open(TABLES, self._table_bytes, False)
            return StoredTensor(words, value.dtype, per_word, self._table_starts[value] // 4)
        return self._whole(value, self._slots[value], False)

    def _whole(self, value: Value, key: int, is_written: bool) -> StoredTensor:
        stretched, stretch = self.group.stretched, self.shader.stretch
        if stretched and stretch and value in stretched.extents:
            place = functools.partial(stretch.placed, extents=stretched.extents[value])
            words = self._open(key, 0, is_written)  # Only what fits a binding is stretched.
            return StoredTensor(words, value.dtype, elements_per_word(value.dtype), stretch=place)
        words = self._open(key, self.group.site.bytes_of(value), is_written)
        frame = self.group.site.frames.get(value)
        first = self._offset(value, FRAME_START, frame.first) if frame else 0
        per_word = elements_per_word(value.dtype)
        return StoredTensor(words, value.dtype, per_word, frame=frame, frame_start=first)

    def _fill_margins(self, invocation: Index, invocations: int) -> None:
        """Every invocation writes its share of the padding around the root."""
        root = self.root_tensor(False, is_written=True)
        assert self.group.site.margins
        frame, word = self.group.site.margins
        shader, length = self.shader, root.per_word * VECTOR_WORDS
        for start, shape in frame.margins():
            margin, count = Frame(shape, frame.whole, start), math.prod(shape) // length
            with shader.loop(ceil_div(count, invocations)) as turn:
                vector = turn * invocations + invocation
                with shader.when(vector.within(count)):
                    offset = margin.distance(vector.confined(count) * length) + margin.first
                    root.words.store(offset // root.per_word, [shader.integer(word)] * VECTOR_WORDS)

    def _open(self, key: int, size: int, is_written: bool) -> Words:
        device = self.shader.device
        is_too_large = padded(size) > device.max_binding_bytes
        if is_too_large and not device.buffer_addresses:
            raise UnsupportedError(
                f"a tensor of {size:,} bytes exceeds the {device.max_binding_bytes:,} that this "
                "device can bind, and it lacks the feature bufferDeviceAddress"
            )
        # A CPU driver checks the bounds of each load from a binding, which costs more than the
        # load. It scatters every store to an address, and gathers each load whose lanes differ
        # unless `Lanes` takes it apart.
        is_faster = device.architecture.is_cpu and device.buffer_addresses and not is_written
        is_faster = is_faster and (device.has_lanes_in_order or self._is_weights(key))
        by_address = is_too_large or is_faster
        return self.shader.buffers.open(key, is_written=is_written, by_address=by_address)

    def _is_weights(self, key: int) -> bool:
        if key < 0:
            return key == TABLES
        value, anchor = self.group.stored[key], self.group.anchor
        factors = anchor.inputs[1:] if anchor else ()
        return value.known is not None or value in map(self._behind_views, factors)

    def _behind_views(self, value: Value) -> Value:
        while value not in self._slots and value.producer and value.producer.inputs:
            value = value.producer.inputs[0]
        return value


def table_layout(group: Group) -> tuple[dict[Value, int], int]:
    """The byte at which each small constant starts in their common buffer, and its size."""
    starts, size = {}, 0
    for value in filter(is_table, group.stored):
        starts[value] = size
        size += padded(value.type.nbytes)
    return starts, size


def _arguments(node: Node, operands: Sequence[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    return {**operator_of(node).bind(operands, node.attributes), **context}
