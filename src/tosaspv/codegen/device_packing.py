"""Has the device pack weights, so that one plain copy of them serves every family in a library."""

import numpy as np

from tosaspv import ops
from tosaspv.codegen.kernel.elements import INDEXED, POINTWISE
from tosaspv.codegen.kernel.tensor_access import is_table
from tosaspv.ir import Node, Value


class DevicePacking:
    """Remembers how the host packed each constant, and says the same in steps.

    Those depend on no input, so they run once, as preparations.
    """

    def __init__(self) -> None:
        self._steps: dict[Value, Node] = {}
        self._replayed: dict[Value, Value] = {}

    def note(self, result: Value, step: Node) -> None:
        if step.op is ops.concat:  # Siblings' weights, of which a small one may be repeated.
            if sum(part.type.size for part in step.inputs) == result.type.size:
                axis = {"axis": step.attributes["axis"]}
                self._steps[result] = Node(step.op, step.inputs, axis, [result.type])
        elif step.op in INDEXED or step.op in POINTWISE:
            self._steps[result] = step

    def replayed(self, packed: Value) -> Value:
        """It stays as it is if it is small, or has the bytes of its source."""
        chain: list[Node] = []
        source = packed
        while step := self._steps.get(source):
            chain.append(step)
            source = step.inputs[0]
        if not chain or is_table(packed) or _has_same_bytes(source, packed, chain):
            return packed
        if packed not in self._replayed:
            # The first IDENTITY tells these from the host's results, and the last has one stored.
            value = _identity(source)
            for step in reversed(chain):
                value = step.with_inputs([value, *step.inputs[1:]]).output
            self._replayed[packed] = _identity(value)
        return self._replayed[packed]


def _has_same_bytes(source: Value, packed: Value, chain: list[Node]) -> bool:
    before, after = source.known, packed.known
    assert before is not None and after is not None
    is_whole = before.flags.c_contiguous and after.flags.c_contiguous
    is_in_place = is_whole and before.nbytes == after.nbytes and np.may_share_memory(before, after)
    return is_in_place or all(step.op is ops.reshape for step in chain)


def _identity(value: Value) -> Value:
    return Node(ops.identity, [value], {}, [value.type]).output
