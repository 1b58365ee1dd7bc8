"""One shader for a group: it reads any of the group's values, and writes the root."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tosaspv.ir import DType, Node, UnsupportedError, Value
from tosaspv.lowering.elements import INDEXED, POINTWISE, Source
from tosaspv.lowering.fusion import Group
from tosaspv.lowering.operands import immediate, is_table
from tosaspv.lowering.plan import DeviceProfile
from tosaspv.lowering.shader import Index, Int, Position, Shader, ravel, unravel
from tosaspv.lowering.shader.memory import Words
from tosaspv.lowering.storage import Element, Tensor, elements_per_word, kind_of, padded, rounded
from tosaspv.ops.declaration import operator_of

RESULT, LOOSE, TABLES = -1, -2, -3
"""A kernel's buffers, other than those of `Group.stored`, which go by their position there."""


class Stage(NamedTuple):
    """A dispatch, before its buffers have places."""

    code: bytes
    name: str
    reason: str
    workgroups: tuple[int, int, int]
    buffers: tuple[tuple[int, bool, bool], ...]
    """Which buffer, whether it is written, and whether it is passed by address."""


class Kernel:
    """With `is_loose`, the root goes to a buffer with a word for each element, to be packed later.

    That serves a kernel whose invocations cannot each own whole words of a narrow result.
    """

    def __init__(self, group: Group, device: DeviceProfile, *, is_loose: bool = False) -> None:
        self.group = group
        self.shader = Shader(device)
        self.is_loose = is_loose and elements_per_word(group.root.dtype) > 1
        self.given: dict[Value, Element] = {}
        """The elements that the generator has computed itself, for the position in hand."""
        self._slots = {value: slot for slot, value in enumerate(group.stored)}
        self._table_starts, self._table_bytes = table_layout(group)

    def source(self, value: Value) -> Source:
        read, word_at = functools.partial(self.read, value), functools.partial(self._word, value)
        return Source(value.shape, value.dtype, read, word_at)

    def read(self, value: Value, at: Position) -> Element:
        if value in self.given:
            return self.given[value]
        return self.shader.once((value, at), lambda: self._element(value, at))

    def read_offset(self, value: Value, offset: Index) -> Element:
        if value in self._slots:
            return self._tensor(value).load(offset)
        return self.read(value, unravel(offset, value.shape))

    def write(self, offset: Index, elements: Sequence[Element]) -> None:
        """Store neighbouring elements of the root."""
        self.root_tensor(self.is_loose, is_written=True).store(offset, elements)

    def finish_anchor(self, offset: Index, results: Sequence[Element]) -> None:
        """Run the anchor's followers on neighbouring results, and store what they give."""
        assert self.group.anchor
        elements = []
        for step, result in enumerate(results):
            self.given[self.group.anchor.output] = result
            elements.append(self.read_offset(self.group.root, offset + step))
        self.write(offset, elements)

    def root_tensor(self, is_loose: bool, *, is_written: bool) -> Tensor:
        type = self.group.root.type
        if is_loose:
            return Tensor(self._open(LOOSE, 4 * type.size, is_written), type.dtype, 1)
        words = self._open(RESULT, type.nbytes, is_written)
        return Tensor(words, type.dtype, elements_per_word(type.dtype))

    def stage(self, name: str, reason: str) -> Stage:
        opened = self.shader.buffers.opened
        buffers = tuple((key, opened[key].is_written, opened[key].by_address) for key in opened)
        return Stage(self.shader.finish(), name, reason, self.shader.workgroups, buffers)

    def _element(self, value: Value, at: Position) -> Element:
        if value in self._slots:
            return self._tensor(value).load(ravel(self.shader, at, value.shape))
        if (data := immediate(value)) is not None:
            return kind_of(value.dtype).constant(self.shader, data.item())
        node = value.producer
        assert node is not None
        context = {"at": at, "shader": self.shader, "out_type": value.dtype}
        if node.op in INDEXED:
            operands = [self._indexed_operand(operand) for operand in node.inputs]
            return INDEXED[node.op](_arguments(node, operands, context))
        operands = [self.read(operand, self._broadcast(at, operand)) for operand in node.inputs]
        context["in_type"] = node.inputs[0].dtype
        return rounded(POINTWISE[node.op](_arguments(node, operands, context)), value.dtype)

    def _broadcast(self, at: Position, operand: Value) -> Position:
        zero = Index(self.shader, 0)
        return tuple(zero if size == 1 else at[axis] for axis, size in enumerate(operand.shape))

    def _indexed_operand(self, operand: Value) -> object:
        if operand.dtype is DType.SHAPE and operand.known is not None:
            return tuple(operand.known.tolist())
        return self.source(operand)

    def _word(self, value: Value, at: Position) -> Int:
        if (data := immediate(value)) is not None:
            return self.shader.integer(int.from_bytes(data.tobytes() * 4, "little"))
        words = self._tensor(value)._replace(dtype=DType.INT32, per_word=1)
        word: Int = words.load(ravel(self.shader, at, value.shape) // 4)
        return word

    def _tensor(self, value: Value) -> Tensor:
        per_word = elements_per_word(value.dtype)
        if value in self._table_starts:
            words = self._open(TABLES, self._table_bytes, False)
            return Tensor(words, value.dtype, per_word, self._table_starts[value] // 4)
        return Tensor(
            self._open(self._slots[value], value.type.nbytes, False), value.dtype, per_word
        )

    def _open(self, key: int, size: int, is_written: bool) -> Words:
        device = self.shader.device
        is_too_large = padded(size) > device.max_binding_bytes
        if is_too_large and not device.buffer_addresses:
            raise UnsupportedError(
                f"a tensor of {size:,} bytes exceeds the {device.max_binding_bytes:,} that this "
                "device can bind, and it lacks the feature bufferDeviceAddress"
            )
        # A CPU driver checks the bounds of each load from a binding, which costs more than the
        # load. Only weights need that speed, and bindings let the validation layer see hazards.
        is_weights = key == TABLES or (key >= 0 and self._is_weights(list(self._slots)[key]))
        by_address = is_too_large or (device.is_cpu and device.buffer_addresses and is_weights)
        return self.shader.buffers.open(key, is_written=is_written, by_address=by_address)

    def _is_weights(self, value: Value) -> bool:
        anchor = self.group.anchor
        return value.known is not None or (anchor is not None and value in anchor.inputs[1:])


def table_layout(group: Group) -> tuple[dict[Value, int], int]:
    """The byte at which each small constant starts in their common buffer, and its size."""
    starts, size = {}, 0
    for value in filter(is_table, group.stored):
        starts[value] = size
        size += padded(value.type.nbytes)
    return starts, size


def _arguments(node: Node, operands: Sequence[Any], context: Mapping[str, Any]) -> dict[str, Any]:
    return {**operator_of(node).bind(operands, node.attributes), **context}
