"""Gives each tensor that depends on no input an identity that lasts from one graph to the next.

A constant is known by its elements, and anything computed from constants, packed weights included,
by the step that computes it and the identities of its operands. Large constants are not hashed: the
same memory is recognized at once, and other memory is compared only if its ends match.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from tosaspv.codegen.device_packing import DevicePacking
from tosaspv.ir import Array, Constant, Node, Value
from tosaspv.passes.fold.duplicates import digest_of, ends_of, same_bits
from tosaspv.program.plan import Constants, Region

_COMPARED_BYTES = 256
"""A constant of this size or less is its own key."""


@dataclass(eq=False)
class Content:
    """One such tensor, and what the program has decided about it."""

    data: Array | None = None
    """Its elements, unless the device computes them."""
    layout: Hashable = None
    """If it is an operator's weights: the `Strategy.weight_layout` of the first to use it."""
    place: tuple[Constants, Region] | None = None
    """Where it is on the device, once a plan has put it there."""


class Catalog:
    """A program's contents. Each lasts while one of its variants holds it.

    With `packs_on_device`, plans upload weights as the graph has them, and preparations pack them.
    """

    def __init__(self, *, packs_on_device: bool = False) -> None:
        self.packs_on_device = packs_on_device
        self.entries: WeakValueDictionary[Hashable, Content] = WeakValueDictionary()
        self.buffer_numbers = itertools.count()

    def forget_places(self) -> None:
        """Later plans get buffers of their own, with the same contents in the same layouts."""
        for content in self.entries.values():
            content.place = None


class Contents:
    """Finds the values of one variant in a program's catalog, and adds those that are new."""

    def __init__(self, catalog: Catalog | None = None) -> None:
        self.catalog = catalog or Catalog()
        self._of_value: dict[Value, Content | None] = {}
        self.used: set[Content] = set()
        self.device_packing = DevicePacking()

    def of(self, value: Value) -> Content | None:
        """None if an input affects it."""
        pending = [value]
        while pending:
            last = pending[-1]
            if last in self._of_value:
                pending.pop()
            elif last.producer is None:
                self._of_value[last] = None if last.known is None else self._of_constant(last)
            elif unknown := [x for x in last.producer.inputs if x not in self._of_value]:
                pending += unknown
            else:
                self._of_value[last] = self._of_result(last.producer, last)
        return self._of_value[value]

    def data_of(self, constant: Value) -> Array:
        """The array that the program first saw with these elements."""
        content = self.of(constant)
        assert content and content.data is not None
        return content.data

    def computed(self, node: Node, compute: Callable[[Sequence[Array]], Array]) -> Constant:
        """The result of a step on constants, which is computed once for the program."""
        content = self.of(node.output)
        assert content
        if content.data is None:
            content.data = compute([self.data_of(value) for value in node.inputs])
        result = Constant(node.output.type, content.data)
        self._of_value[result] = content
        if self.catalog.packs_on_device:
            self.device_packing.note(result, node)
        return result

    def as_stored(self, constant: Value) -> Content:
        """Views of one array, such as a tied embedding's two uses, may hold the same bytes."""
        content, data = self.of(constant), self.data_of(constant)
        assert content
        is_plain = data.flags.c_contiguous
        return self.entry((data.ctypes.data, data.nbytes), data) if is_plain else content

    def entry(self, key: Hashable, data: Array | None = None) -> Content:
        """The content under `key`, which is given `data` if it is new."""
        content = self.catalog.entries.setdefault(key, Content(data))
        self.used.add(content)
        return content

    def _of_result(self, node: Node, result: Value) -> Content | None:
        operands = [self._of_value[value] for value in node.inputs]
        if None in operands:
            return None
        position = node.outputs.index(result)
        return self.entry((node.op, repr(node.attributes), result.type, position, *operands))

    def _of_constant(self, constant: Value) -> Content:
        data = constant.known
        assert data is not None
        if data.nbytes <= _COMPARED_BYTES:
            return self.entry((constant.type, data.tobytes()), data)
        # The address stays in use while the entry lasts, since the content holds the array.
        in_memory = constant.type, data.ctypes.data, data.strides
        if content := self.catalog.entries.get(in_memory):
            self.used.add(content)
            return content
        content = self.entry((constant.type, ends_of(data)), data)
        assert content.data is not None
        if content.data is not data and not same_bits(content.data, data):
            content = self.entry((constant.type, digest_of(data)), data)
        if content.data is data:
            self.catalog.entries[in_memory] = content
        return content
