"""A kernel that is written for many rows, and is told when it runs how many there are."""

import math
from typing import NamedTuple

from tosaspv.codegen.shader.indices import Index, unravel
from tosaspv.codegen.shader.scalars import Int
from tosaspv.ir import Ints


class Stretch(NamedTuple):
    """The code's shapes have `capacity` where the tensors have `length`.

    Index arithmetic is thus simplified as for fixed shapes, and only addresses use the length.
    """

    length: Int
    capacity: int

    def share(self, count: int) -> Int:
        """The real part of a count that is in proportion to the capacity, rounded up."""
        if count % self.capacity == 0:
            return self.length * (count // self.capacity)
        each = self.capacity // count
        assert each * count == self.capacity
        return (self.length + (each - 1)).unsigned_shift_right(each.bit_length() - 1)

    def limited(self, index: Index, count: int) -> Index:
        """Past the real part of `count` it is the last, so that spare lanes repeat real work."""
        return Index.of(index.value.min(self.share(count) - 1), 0, count - 1)

    def placed(self, offset: Index, extents: Ints) -> Index:
        """Where an element lies, in a tensor whose stretched axes lie between these extents."""
        *outer, inner = extents
        if outer == [1]:
            return offset
        shape = [size for extent in outer for size in (extent, self.capacity)]
        *position, last = unravel(offset, (*shape, inner))
        place = Index(offset.code, 0)
        for axis, index in enumerate(position):
            if axis % 2 == 0:
                place = place * shape[axis] + index
            elif place.known == 0:
                place = index
            else:
                most = math.prod(shape[: axis + 1]) - self.capacity
                place = Index.of(place.value * self.length, 0, most) + index
        return place * inner + last
