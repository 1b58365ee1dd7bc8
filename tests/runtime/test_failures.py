"""What the executor does when the device, the cache or the user gets in its way."""

import dataclasses
import errno
import gc
import os
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.plans import COUNT, WEIGHTS, add_weights_twice

from tosaspv.ir import DeviceError
from tosaspv.runtime.vulkan import pipelines
from tosaspv.runtime.vulkan.api import ffi, vk
from tosaspv.runtime.vulkan.compute import ComputeExecutor
from tosaspv.toolchain import cache

X = np.arange(COUNT, dtype=np.int32)


@pytest.fixture
def own_device(device):
    """A description that no other test uses, so the logical device is opened and destroyed here.

    The validation layer reports whatever is still on a device when it is destroyed.
    """
    return device.masked(name="the device")


@pytest.fixture
def driver(monkeypatch):
    """The driver's functions, any of which a test may replace."""

    class Driver:
        real = vk.lib

        def __getattr__(self, name):
            return getattr(self.real, name)

    monkeypatch.setattr(vk, "lib", Driver())
    return vk.lib


def runs_correctly(executor):
    return np.array_equal(executor.run([X])[0], X + 2 * WEIGHTS)


@pytest.mark.parametrize("ending", ["closed", "collected"])
def test_everything_is_freed(own_device, ending):
    executor = ComputeExecutor(add_weights_twice(), own_device.masked(shares_memory=False))
    executor.dispatch_seconds([X])
    context = weakref.ref(executor._scope.context)
    if ending == "closed":
        executor.close()
        with pytest.raises(DeviceError, match="closed"):
            executor.run([X])
    else:
        del executor
    assert context() is None


def test_the_validation_layer_catches_a_leak(own_device, validation_messages):
    with ComputeExecutor(add_weights_twice(), own_device) as executor:
        vk.vkCreateFence(executor._scope.context.handle, vk.VkFenceCreateInfo(), None)
    assert any(
        "has not been destroyed" in message or "leaked" in message
        for message in validation_messages
    )
    validation_messages.clear()


@pytest.mark.parametrize("allocations", range(5))
def test_running_out_of_device_memory_leaks_nothing(own_device, monkeypatch, allocations):
    allocate, left = vk.vkAllocateMemory, iter(range(allocations))

    def allocate_a_few(*arguments):
        if next(left, None) is None:
            raise vk.VkErrorOutOfDeviceMemory
        return allocate(*arguments)

    monkeypatch.setattr(vk, "vkAllocateMemory", allocate_a_few)
    with pytest.raises(DeviceError, match=r"allocate \d+ bytes on the device: .* out of memory"):
        ComputeExecutor(add_weights_twice(), own_device.masked(shares_memory=False))
    gc.collect()


def test_a_buffer_beyond_the_device_is_refused(device):
    plan = dataclasses.replace(add_weights_twice(), scratch_sizes=(2**50,))
    with pytest.raises(DeviceError, match="out of memory"):
        ComputeExecutor(plan, device)


@pytest.mark.parametrize("function", ["vkQueueSubmit", "vkWaitForFences"])
def test_a_lost_device_is_reported_and_replaced(own_device, driver, function):
    def lose(*arguments):
        if function == "vkWaitForFences":
            driver.real.vkWaitForFences(*arguments[:-1], 2**63)
        return vk.VK_ERROR_DEVICE_LOST

    with ComputeExecutor(add_weights_twice(), own_device) as first:
        setattr(driver, function, lose)
        with pytest.raises(DeviceError, match=r"was lost.*VK_ERROR_DEVICE_LOST"):
            first.run([X])
        delattr(driver, function)
        with ComputeExecutor(add_weights_twice(), own_device) as second:
            assert second._scope.context is not first._scope.context
            assert runs_correctly(second)


@pytest.mark.parametrize("afterwards", ["run", "close"])
def test_ctrl_c_while_waiting(own_device, driver, afterwards):
    answers = iter([vk.VK_TIMEOUT, vk.VK_TIMEOUT])

    def wait(*arguments):
        if answer := next(answers, None):
            return answer
        del driver.vkWaitForFences
        raise KeyboardInterrupt

    with ComputeExecutor(add_weights_twice(), own_device) as executor:
        context = weakref.ref(executor._scope.context)
        driver.vkWaitForFences = wait
        with pytest.raises(KeyboardInterrupt):
            executor.run([X * 7])
        others = set(threading.enumerate())
        assert afterwards == "close" or runs_correctly(executor)
    for thread in set(threading.enumerate()) - others:
        thread.join()
    gc.collect()
    assert context() is None


def test_a_fork_is_refused_and_does_not_hang(device, monkeypatch):
    with ComputeExecutor(add_weights_twice(), device) as executor, monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        with pytest.raises(DeviceError, match="spawn"):
            executor.run([X])
        with pytest.raises(DeviceError, match="spawn"):
            ComputeExecutor(add_weights_twice(), device)


@pytest.fixture
def caching_driver(driver, monkeypatch):
    """lavapipe keeps nothing in a pipeline cache, so pad it. Lists the sizes it is started with."""
    create, sizes = vk.vkCreatePipelineCache, []

    def create_empty(device, info, allocator):
        sizes.append(info.initialDataSize)
        return create(device, vk.VkPipelineCacheCreateInfo(), allocator)

    def get_data(device, cache, size, data):
        size[0] = 100
        if data:
            ffi.memmove(data, b"k" * 100, 100)
        return vk.VK_SUCCESS

    monkeypatch.setattr(vk, "vkCreatePipelineCache", create_empty)
    driver.vkGetPipelineCacheData = get_data
    return sizes


@pytest.mark.parametrize("damage", [lambda data: data[:50], lambda data: data[:-1] + b"?"])
def test_the_pipeline_cache_is_kept_and_a_damaged_one_rebuilt(
    device, caching_driver, tmp_path, damage
):
    def start():
        with ComputeExecutor(add_weights_twice(), device, tmp_path) as executor:
            assert runs_correctly(executor)

    start()
    start()
    [entry] = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    start()
    start()
    assert caching_driver == [0, 100, 0, 100]


def test_a_full_disk_leaves_no_partial_entry(device, caching_driver, tmp_path, monkeypatch, caplog):
    def fail(path, *_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "replace", fail)
    with ComputeExecutor(add_weights_twice(), device, tmp_path) as executor:
        assert runs_correctly(executor)
    assert not list(tmp_path.iterdir())
    assert "No space left" in caplog.text


def test_an_unwritable_cache_is_noted(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "kernels_root", lambda: tmp_path / "file")
    assert cache.kernel_folder("device") is None
    assert f"cannot write the cache {tmp_path}" in caplog.text


def test_equal_kernels_share_a_pipeline(device, monkeypatch):
    create, made = pipelines._create_pipeline, []
    monkeypatch.setattr(pipelines, "_create_pipeline", lambda *a: made.append(a) or create(*a))
    with ComputeExecutor(add_weights_twice(), device) as executor:
        assert runs_correctly(executor)
    assert len(made) == 1
