import pytest

from tosaspv.ir import DeviceError
from tosaspv.runtime.vulkan import devices, memory
from tosaspv.runtime.vulkan.memory import CACHED, COHERENT, LOCAL, VISIBLE


@pytest.fixture
def machine(device, monkeypatch):
    """The devices of a laptop with two GPUs and two lavapipes, as the loader might order them."""
    found = [
        device.masked(name="llvmpipe (LLVM 15)", kind="CPU", driver_version=22),
        device.masked(name="Small 630", kind="integrated GPU"),
        device.masked(name="llvmpipe (LLVM 23)", kind="CPU", driver_version=26),
        device.masked(name="Large 4090", kind="discrete GPU"),
    ]
    monkeypatch.setattr(devices, "devices", lambda emulated: sorted(found, key=devices._preference))


@pytest.mark.parametrize(
    ("wanted", "name"),
    [
        (None, "Large 4090"),
        (1, "Small 630"),
        (" 3 ", "llvmpipe (LLVM 15)"),
        ("SMALL", "Small 630"),
        ("4090", "Large 4090"),
        ("integrated", "Small 630"),
        ("cpu", "llvmpipe (LLVM 23)"),
        ("lavapipe", "llvmpipe (LLVM 23)"),
    ],
)
def test_choosing(machine, wanted, name):
    assert devices.choose_device(wanted).name == name


@pytest.mark.parametrize("wanted", [4, "4", "15", -1, "abacus"])
def test_an_unknown_device_gets_the_list(machine, wanted):
    with pytest.raises(DeviceError, match="the devices are 0: Large 4090; 1: Small 630"):
        devices.choose_device(wanted)


def test_masking_reaches_the_profile(device):
    lesser = device.masked(max_bindings=4, shares_memory=False)
    assert (lesser.profile.max_bindings, lesser.shares_memory) == (4, False)
    assert lesser.profile.subgroup_size == device.profile.subgroup_size


DISCRETE = [0, LOCAL, VISIBLE | COHERENT, VISIBLE | COHERENT | CACHED, LOCAL | VISIBLE | COHERENT]
PROTECTED = 0x20
MOBILE = [LOCAL | PROTECTED, LOCAL | VISIBLE | COHERENT, LOCAL | VISIBLE | CACHED]


@pytest.mark.parametrize(
    ("types", "allowed", "placement", "index"),
    [
        (DISCRETE, ~0, memory.ON_DEVICE, 1),
        (DISCRETE, 0b00101, memory.ON_DEVICE, 0),
        (DISCRETE, ~0, memory.FOR_WRITING, 2),
        (DISCRETE, ~0, memory.FOR_READING, 3),
        (DISCRETE, ~0, memory.UNIFIED, None),
        (MOBILE, ~0, memory.ON_DEVICE, 1),
        (MOBILE, ~0, memory.FOR_READING, 2),
        (MOBILE, ~0, memory.UNIFIED, None),
    ],
)
def test_memory_types(types, allowed, placement, index):
    assert memory.choose_type(types, allowed, placement) == index
