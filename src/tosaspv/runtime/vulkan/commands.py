"""Recording commands, and running them."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosaspv.runtime.vulkan.api import Handle, check, ffi, vk
from tosaspv.runtime.vulkan.context import Queue, Scope

_PATIENCE = 50_000_000
"""Nanoseconds to wait in the driver at a time. Python sees Ctrl-C only between the waits."""


class Access(NamedTuple):
    stages: int
    mask: int


SHADERS = Access(
    vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
    vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_SHADER_WRITE_BIT,
)
COPIES = Access(
    vk.VK_PIPELINE_STAGE_TRANSFER_BIT,
    vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT,
)
ANYTHING = Access(
    vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
    vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
)
HOST = Access(vk.VK_PIPELINE_STAGE_HOST_BIT, vk.VK_ACCESS_HOST_READ_BIT)


def barrier(commands: Handle, earlier: list[Access], later: list[Access]) -> None:
    """Make the `later` kinds of access wait for the `earlier`, and see their writes."""
    # Different kinds of access have different bits, so adding them is a union.
    before, after = (Access(*map(sum, zip(*side, strict=True))) for side in (earlier, later))
    memory = vk.VkMemoryBarrier(srcAccessMask=before.mask, dstAccessMask=after.mask)
    vk.lib.vkCmdPipelineBarrier(
        commands, before.stages, after.stages, 0, 1, ffi.addressof(memory), 0, ffi.NULL, 0, ffi.NULL
    )


class Runner:
    """Runs command buffers on a queue, one submission at a time."""

    def __init__(self, scope: Scope, queue: Queue) -> None:
        self._context = scope.context
        self._queue = queue
        pool = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queueFamilyIndex=queue.family
        )
        self._pool = scope.create("CommandPool", pool)
        self._fence = scope.create("Fence", vk.VkFenceCreateInfo())
        self._fences = ffi.new("VkFence[]", [self._fence])
        self._submission = vk.VkSubmitInfo()
        self.is_busy = False

    def allocate(self, owner: Scope | None = None) -> Handle:
        """A command buffer, which lasts as long as `owner`, or else as this runner."""
        info = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        [commands] = vk.vkAllocateCommandBuffers(self._context.handle, info)
        if owner:
            owner.callback(vk.vkFreeCommandBuffers, self._context.handle, self._pool, 1, [commands])
        return commands

    @contextlib.contextmanager
    def recording(self, used: Handle | None = None) -> Iterator[Handle]:
        """Record into a new command buffer, or into a `used` one in place of what it held."""
        commands = used or self.allocate()
        vk.vkResetCommandBuffer(commands, 0)
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        yield commands
        vk.vkEndCommandBuffer(commands)

    def run(self, commands: Sequence[Handle]) -> None:
        """Submit and wait. This is the hot path, so it goes around the binding's wrappers."""
        if not commands:
            return
        self._check(vk.lib.vkResetFences(self._context.handle, 1, self._fences))
        handles = ffi.new("VkCommandBuffer[]", commands)
        self._submission.commandBufferCount = len(commands)
        self._submission.pCommandBuffers = handles
        submission = ffi.addressof(self._submission)
        with self._queue.lock:
            self.is_busy = True  # Before the call, since Ctrl-C is raised as a call returns.
            result = vk.lib.vkQueueSubmit(self._queue.handle, 1, submission, self._fence)
        self._check(result)
        self.wait()

    def wait(self) -> None:
        """Wait for the last run, which is still going only if Ctrl-C interrupted it."""
        while self.is_busy:
            result = vk.lib.vkWaitForFences(self._context.handle, 1, self._fences, True, _PATIENCE)
            if result != vk.VK_TIMEOUT:
                self.is_busy = False
                self._check(result)

    def _check(self, result: int) -> None:
        if result != vk.VK_SUCCESS:
            self.is_busy = False
            self._context.is_lost |= result == vk.VK_ERROR_DEVICE_LOST
            check(result)
