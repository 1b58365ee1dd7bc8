"""Where tensors lie, and which dispatches must wait. Both are pure functions of plain data."""

import bisect
import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Argument, Region

_PREFERRED_BUFFER_BYTES = 2**28
_MOST_UNORDERED = 64
"""Dispatches between barriers. It keeps the search for hazards linear."""


class Lifetime(NamedTuple):
    """`size` bytes that are needed from step `first` to step `last`, both included."""

    size: int
    first: float
    last: float


class _Arena:
    """Buffers that grow as needed, with their free ranges in order of address."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.sizes: list[int] = []
        self.free: list[Region] = []

    def take(self, size: int) -> Region:
        fitting = [gap for gap in self.free if gap.size >= size]
        if fitting:
            gap = min(fitting, key=lambda gap: gap.size)
            self.free.remove(gap)
            if gap.size > size:
                self.give_back(Region(gap.buffer, gap.offset + size, gap.size - size))
            return Region(gap.buffer, gap.offset, size)
        last = len(self.sizes) - 1
        tail = self.free[-1] if self.free else None
        reuses_tail = tail and (tail.buffer, tail.offset + tail.size) == (last, self.sizes[last])
        start = tail.offset if tail and reuses_tail else self.sizes[last] if self.sizes else 0
        if not self.sizes or start + size > self.capacity:
            self.sizes.append(size)
            return Region(last + 1, 0, size)
        if reuses_tail:
            self.free.pop()
        self.sizes[last] = start + size
        return Region(last, start, size)

    def give_back(self, region: Region) -> None:
        place = bisect.bisect(self.free, region)
        self.free.insert(place, region)
        for left in (place, place - 1):
            if 0 <= left < len(self.free) - 1:
                before, after = self.free[left : left + 2]
                if (before.buffer, before.offset + before.size) == (after.buffer, after.offset):
                    self.free[left : left + 2] = [before._replace(size=before.size + after.size)]


def place(
    lifetimes: Sequence[Lifetime], alignment: int, capacity: int
) -> tuple[list[Region], list[int]]:
    """A region for each lifetime, and the sizes of the buffers. Those alive together never overlap.

    A buffer exceeds `capacity` only to hold one tensor that does.
    """
    arena = _Arena(capacity)
    regions: dict[int, Region] = {}
    alive: list[tuple[float, Region]] = []
    for number, (size, first, last) in sorted(enumerate(lifetimes), key=lambda item: item[1].first):
        while alive and alive[0][0] < first:
            arena.give_back(heapq.heappop(alive)[1])
        region = arena.take(size + -size % alignment)
        heapq.heappush(alive, (last, region))
        regions[number] = region._replace(size=size)
    return [regions[number] for number in range(len(lifetimes))], arena.sizes


def place_on(
    device: DeviceProfile, lifetimes: Sequence[Lifetime]
) -> tuple[list[Region], list[int]]:
    capacity = min(device.max_buffer_bytes, _PREFERRED_BUFFER_BYTES)
    return place(lifetimes, max(32, device.binding_alignment), capacity)


def side_by_side(sizes: Sequence[int], device: DeviceProfile) -> tuple[list[Region], list[int]]:
    """As `place`, for tensors that are always needed."""
    return place_on(device, [Lifetime(size, 0, math.inf) for size in sizes])


def barriers(dispatches: Iterable[Sequence[Argument]]) -> Iterator[bool]:
    """Whether each dispatch must wait. Overwriting what an earlier one reads is a hazard too."""
    unordered: list[Sequence[Argument]] = []
    for arguments in dispatches:
        waits = len(unordered) >= _MOST_UNORDERED or any(
            _conflict(earlier, argument)
            for others in unordered
            for earlier in others
            for argument in arguments
        )
        if waits:
            unordered.clear()
        unordered.append(arguments)
        yield waits


def _conflict(first: Argument, second: Argument) -> bool:
    a, b = first.region, second.region
    is_one_buffer = (a.kind, a.buffer) == (b.kind, b.buffer)
    overlap = is_one_buffer and a.offset < b.offset + b.size and b.offset < a.offset + a.size
    return overlap and (first.is_written or second.is_written)
