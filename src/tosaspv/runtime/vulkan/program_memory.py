"""The buffers of a program on a device. Its plans share constants, state and one scratch arena."""

import itertools
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tosaspv.codegen.schedule.placement import side_by_side
from tosaspv.program.plan import Constants, Kind, Plan, Port, Region, largest
from tosaspv.runtime.vulkan import staging
from tosaspv.runtime.vulkan.api import vk
from tosaspv.runtime.vulkan.context import Scope
from tosaspv.runtime.vulkan.memory import ON_DEVICE, UNIFIED, Buffer, is_unified
from tosaspv.runtime.vulkan.staging import BufferSlot


class Addresses(NamedTuple):
    """For one plan: the buffer and the offset at which each of its numbered buffers starts."""

    starts: Mapping[tuple[Kind, int], tuple[Buffer, int]]

    def of(self, region: Region) -> tuple[Buffer, int]:
        buffer, start = self.starts[region.kind, region.buffer]
        return buffer, start + region.offset

    def slots(self, ports: Iterable[Port]) -> list[BufferSlot]:
        return [
            BufferSlot(*self.of(region), type.shape, type.dtype.numpy) for type, region in ports
        ]


class _Held(NamedTuple):
    scope: Scope
    buffers: Mapping[int, Buffer]


class _Arena(NamedTuple):
    """The sizes of the buffers that a run may overwrite. Inputs and outputs are in these too."""

    scratch: tuple[int, ...]
    ports: tuple[int, ...]


class ProgramMemory:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._placement = UNIFIED if is_unified(scope.context) else ON_DEVICE
        self._usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | staging.IN_COPIES
        if scope.context.device.profile.buffer_addresses:
            self._usage |= vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        self._held: dict[Hashable, _Held] = {}
        """By `Constants`, by a plan's `state`, or by `_Arena`."""
        self._arena = _Arena((), ())

    @property
    def is_mapped(self) -> bool:
        return self._placement.is_mapped

    def holds(self, constants: Constants) -> bool:
        return constants in self._held

    def upload(self, constants: Constants) -> None:
        """Their preparations are still to be run."""
        buffers = self._hold(constants, constants.buffer_sizes)
        arrays = [array for _, array in constants.uploads]
        slots = [
            BufferSlot(buffers[region.buffer], region.offset, array.shape, array.dtype)
            for region, array in constants.uploads
        ]
        if not self.is_mapped:
            staging.upload(self._scope.context, slots, arrays)
            return
        for slot, array in zip(slots, arrays, strict=True):
            np.copyto(slot.view(), array)

    def keep_only(self, plans: Collection[Plan]) -> None:
        """Free the constants and the state that none of these uses."""
        wanted = {self._arena, *(key for plan in plans for key in (plan.state, *plan.constants))}
        for key in self._held.keys() - wanted:
            self._held.pop(key).scope.close()

    def fit_arena(self, plans: Collection[Plan]) -> bool:
        """Make it as large as the largest needs. If it changes, earlier `addresses` are void."""
        wanted = _Arena(
            largest(plan.scratch_sizes for plan in plans),
            largest(self._port_layout(plan)[1] for plan in plans),
        )
        if wanted == self._arena:
            return False
        if old := self._held.pop(self._arena, None):
            old.scope.close()
        self._arena = wanted
        return True

    def constant_addresses(self, sets: Iterable[Constants]) -> Addresses:
        held = (self._held[constants].buffers.items() for constants in sets)
        return Addresses({(Kind.CONSTANT, n): (buffer, 0) for n, buffer in itertools.chain(*held)})

    def addresses(self, plan: Plan) -> Addresses:
        """For a plan that the arena fits. The arena and the state are allocated on first use."""
        scratch, ports = self._arena
        arena = self._hold(self._arena, dict(enumerate([*scratch, *ports])))
        state = self._hold(plan.state, dict(enumerate(plan.state_sizes)))
        starts = {
            **self.constant_addresses(plan.constants).starts,
            **{(Kind.STATE, number): (buffer, 0) for number, buffer in state.items()},
            **{(Kind.SCRATCH, number): (arena[number], 0) for number in range(len(scratch))},
        }
        for key, region in self._port_layout(plan)[0].items():
            starts[key] = arena[len(scratch) + region.buffer], region.offset
        return Addresses(starts)

    def _port_layout(self, plan: Plan) -> tuple[dict[tuple[Kind, int], Region], list[int]]:
        """An output that lies elsewhere is read from there, and needs no room."""
        sizes = {
            (region.kind, region.buffer): region.size
            for _, region in (*plan.inputs, *plan.outputs)
            if region.kind in (Kind.INPUT, Kind.OUTPUT)
        }
        regions, totals = side_by_side([*sizes.values()], self._scope.context.device.profile)
        return dict(zip(sizes, regions, strict=True)), totals

    def _hold(self, key: Hashable, sizes: Mapping[int, int]) -> Mapping[int, Buffer]:
        if key not in self._held:
            with self._scope.inner() as scope:
                made = {
                    n: Buffer(scope, size, self._usage, self._placement)
                    for n, size in sizes.items()
                }
            self._held[key] = _Held(scope, made)
        return self._held[key].buffers
