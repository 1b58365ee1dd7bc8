"""The memory of one plan: a block for each tensor, and in the end a region for each block."""

import math
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from tosaspv.codegen.contents import Content, Contents
from tosaspv.codegen.schedule import placement
from tosaspv.ir import Array, UnsupportedError
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Constants, Dispatch, Kind, Region, padded


@dataclass(eq=False)
class Block:
    size: int
    kind: Kind
    first: float = -1
    last: float = math.inf
    """Scratch memory is needed from step `first` to step `last`."""
    port: int = 0
    """The number of an input or an output."""
    content: Content | None = None
    upload: Array | None = None


class Blocks:
    def __init__(self, device: DeviceProfile, contents: Contents) -> None:
        self._device, self._contents = device, contents
        self._all: list[Block] = []
        self._constants: dict[Content, Block] = {}
        self.regions: dict[Block, Region] = {}

    def add(self, block: Block) -> Block:
        if padded(block.size) > self._device.max_buffer_bytes:
            raise UnsupportedError(
                f"a tensor of {block.size:,} bytes exceeds this device's largest buffer, "
                f"of {self._device.max_buffer_bytes:,}"
            )
        self._all.append(block)
        return block

    def has(self, content: Content) -> bool:
        """Whether this plan or an earlier one has put it on the device."""
        return content in self._constants or content.place is not None

    def constant(self, content: Content, size: int) -> Block:
        """It is uploaded if the content has data, and otherwise a preparation writes it."""
        if content not in self._constants:
            block = Block(size, Kind.CONSTANT, content=content, upload=content.data)
            self._constants[content] = self.add(block)
        return self._constants[content]

    def place_scratch(self) -> tuple[int, ...]:
        """The sizes of its buffers. Inputs and outputs are placed too, each in its own."""
        for block in self._of_kind(Kind.INPUT, Kind.OUTPUT):
            self.regions[block] = Region(block.port, 0, padded(block.size), block.kind)
        blocks = self._of_kind(Kind.SCRATCH)
        lifetimes = [placement.Lifetime(padded(b.size), b.first, b.last) for b in blocks]
        regions, sizes = placement.place_on(self._device, lifetimes)
        self.regions |= zip(blocks, regions, strict=True)
        return tuple(sizes)

    def place_state(self, blocks: Sequence[Block]) -> tuple[int, ...]:
        """The places depend on nothing but the sizes, so every variant has the same."""
        regions, sizes = placement.side_by_side([padded(b.size) for b in blocks], self._device)
        for block, region in zip(blocks, regions, strict=True):
            self.regions[block] = region._replace(kind=Kind.STATE)
        return tuple(sizes)

    def place_constants(
        self, prepare: Callable[[], Iterable[Dispatch]], in_runs: Set[Block]
    ) -> tuple[Constants, ...]:
        """The sets that the plan uses, oldest first. Those that are new go into one more.

        `prepare` gives its preparations, once every constant has its region. Those that are not
        `in_runs` get buffers of their own, which a runtime may free after the preparations.
        """
        earlier: dict[Constants, None] = {}
        new = []
        for block in self._of_kind(Kind.CONSTANT):
            if block.content and block.content.place:
                holder, self.regions[block] = block.content.place
                earlier |= dict.fromkeys([*holder.sources, holder])
            else:
                new.append(block)
        if not new:
            return tuple(earlier)
        sizes = self._place_new([block for block in new if block in in_runs])
        sizes |= self._place_new([block for block in new if block not in in_runs])
        uploads = tuple((self.regions[b], b.upload) for b in new if b.upload is not None)
        preparations = tuple(prepare())
        made = Constants(sizes, uploads, preparations, _read_by(preparations, earlier))
        for block in new:
            if block.content:
                block.content.place = made, self.regions[block]
        return *earlier, made

    def _place_new(self, blocks: Sequence[Block]) -> dict[int, int]:
        regions, sizes = placement.side_by_side([padded(b.size) for b in blocks], self._device)
        numbers = [next(self._contents.catalog.buffer_numbers) for _ in sizes]
        for block, region in zip(blocks, regions, strict=True):
            self.regions[block] = region._replace(buffer=numbers[region.buffer], kind=Kind.CONSTANT)
        return dict(zip(numbers, sizes, strict=True))

    def _of_kind(self, *kinds: Kind) -> list[Block]:
        return [block for block in self._all if block.kind in kinds]


def _read_by(preparations: Iterable[Dispatch], sets: Iterable[Constants]) -> tuple[Constants, ...]:
    """Each with its own sources before it."""
    buffers = {each.region.buffer for dispatch in preparations for each in dispatch.arguments}
    read = (each for each in sets if not buffers.isdisjoint(each.buffer_sizes))
    return tuple(dict.fromkeys(source for each in read for source in (*each.sources, each)))
