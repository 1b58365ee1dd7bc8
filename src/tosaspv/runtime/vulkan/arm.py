"""Calls Arm's extensions, as `arm.h` declares them."""

import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cffi

from tosaspv.ir import DeviceError
from tosaspv.runtime.vulkan.api import Handle, check, vk

DECLARATIONS = Path(__file__).with_name("arm.h").read_text(encoding="utf-8")
_DEFINES = re.findall(r"^#define (\w+) (\w+)", DECLARATIONS, re.MULTILINE)

ffi: Any = cffi.FFI()
ffi.cdef(DECLARATIONS)
constants = SimpleNamespace(**{name: int(value, 0) for name, value in _DEFINES})
_STRUCTURE_TYPES = {
    name.removeprefix("VK_STRUCTURE_TYPE_").replace("_", ""): value
    for name, value in vars(constants).items()
    if name.startswith("VK_STRUCTURE_TYPE_")
}


class Structure:
    """A Vulkan structure with its `sType` set, which keeps alive all that it points at.

    A field may be given another `Structure`, a list (of them, too), bytes, or anything cffi takes.
    """

    def __init__(self, name: str, **fields: Any) -> None:
        self.pointer = ffi.new(f"Vk{name}*")
        self.pointer.sType = _STRUCTURE_TYPES[name.upper()]
        self._kept: list[object] = [fields]
        for key, value in fields.items():
            setattr(self.pointer, key, self._converted(key, value))

    def _converted(self, key: str, value: Any) -> Any:
        if isinstance(value, Structure):
            return value.pointer
        if isinstance(value, list):
            value = [item.pointer[0] if isinstance(item, Structure) else item for item in value]
        elif not isinstance(value, bytes):
            return value
        element = ffi.typeof(getattr(self.pointer, key)).item
        array = ffi.new(ffi.getctype(element, "[]"), value) if value != [] else ffi.NULL
        self._kept.append(array)
        return array


class Functions:
    """The extensions' functions of an instance or a device, by name. They raise on failure."""

    def __init__(self, get_address: Callable[[Handle, bytes], Handle], owner: Handle) -> None:
        self._get_address = get_address
        self._owner = owner

    def __getattr__(self, name: str) -> Callable[..., None]:
        address = self._get_address(self._owner, name.encode())
        if not address:
            raise DeviceError(f"the driver has no {name}")
        function: Any = ffi.cast(f"PFN_{name}", address)

        def call(*arguments: Any) -> None:
            values = (item.pointer if isinstance(item, Structure) else item for item in arguments)
            check(function(*values) or vk.VK_SUCCESS)

        return call


def list_of(name: str, query: Callable[..., None], *arguments: Any) -> Handle:
    """The answers to a query that is called once for their number, and again for themselves."""
    count = ffi.new("uint32_t*")
    query(*arguments, count, ffi.NULL)
    answers = ffi.new(f"Vk{name}[]", [{"sType": _STRUCTURE_TYPES[name.upper()]}] * count[0])
    query(*arguments, count, answers)
    return answers
