"""Finds equal constants and equal nodes, so that each is kept once."""

from collections.abc import Hashable

import numpy as np

from tosaspv.ir import Array, Constant, Node
from tosaspv.ops.conditions import without_repeats

_SAMPLE = 32
"""How many elements at each end tell large constants apart, so that weights stay unread."""


class Twins:
    """The first of each kind of constant and node. Elements are compared as bits."""

    def __init__(self) -> None:
        self._constants: dict[Hashable, Constant] = {}
        self._nodes: dict[Hashable, Node] = {}
        self._keys: dict[Constant | Node, Hashable] = {}

    def constant(self, constant: Constant) -> Constant:
        """The first constant that equals this one."""
        if constant.data is None or constant in self._keys:
            return constant
        key: Hashable = constant.type, ends_of(constant.data)
        first = self._constants.setdefault(key, constant)
        if first is not constant and constant.data.size > 2 * _SAMPLE:
            assert first.data is not None
            if not same_bits(first.data, constant.data):
                key = key, digest_of(constant.data)
                first = self._constants.setdefault(key, constant)
        if first is constant:
            self._keys[constant] = key
        return first

    def node(self, node: Node) -> Node | None:
        """An earlier node that computes the same. Its operands must be shared already."""
        return self._nodes.get(_key(node))

    def add(self, node: Node) -> None:
        key = self._keys[node] = _key(node)
        self._nodes[key] = node

    def forget(self, dead: Constant | Node) -> None:
        if (key := self._keys.pop(dead, None)) is not None:
            del (self._nodes if isinstance(dead, Node) else self._constants)[key]


def _key(node: Node) -> Hashable:
    # A float goes by its digits, since -0.0 == 0.0.
    attributes = [a.hex() if isinstance(a, float) else a for a in node.attributes.values()]
    return node.op, node.inputs, node.output.type, node.location.requirement, *attributes


def ends_of(data: Array) -> bytes:
    if data.size <= 2 * _SAMPLE:
        return data.tobytes()
    return data.flat[:_SAMPLE].tobytes() + data.flat[-_SAMPLE:].tobytes()


def same_bits(left: Array, right: Array) -> bool:
    bits = f"u{left.itemsize}"
    return bool(np.all(without_repeats(left).view(bits) == without_repeats(right).view(bits)))


def digest_of(data: Array) -> Hashable:
    import hashlib  # Slow to import, and rarely needed.

    distinct = np.ascontiguousarray(without_repeats(data))
    return distinct.shape, hashlib.sha256(distinct.view(np.uint8).data).digest()
