"""Which drivers the Vulkan loader dropped, and why. It says so only in its log."""

import itertools
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

_UNLOADED = re.compile(r"Failed loading library associated with ICD JSON (.+)\. Ignoring")
_DROPPED = [
    re.compile(pattern)
    for pattern in (
        r"loader_get_json: .*JSON file (.+?\.json)",
        r"ICD JSON (?:file )?(.+?\.json)\b.*Skipping ICD JSON",
        r"loader_scanned_icd_add: (?:Could not get|Failed|Attempt).* ICD (.+?)(?: failed\.)?$",
        r"loader_scanned_icd_add: ICD (.+?) (?:doesn't|reports)",
        r" in ICD (.+)\. Skipping this driver",
    )
]
_FUNCTION = re.compile(r"^\w+: +")


class DriverFailure(NamedTuple):
    driver: str
    """Its library or its manifest."""
    reason: str
    is_unloadable: bool = False
    """Its library did not load. A driver that loads and then declines may only lack hardware."""

    @property
    def is_of_nvidia(self) -> bool:
        return "nvidia" in PurePath(self.driver).name.lower()

    @property
    def may_hide_a_gpu(self) -> bool:
        """Mesa installs drivers for GPUs that are absent, and those fail to make an instance."""
        return self.is_unloadable or self.is_of_nvidia or "Skipping this driver" not in self.reason

    @property
    def verdict(self) -> str:
        return "failed to load" if self.is_unloadable else "is not in use"

    @property
    def remedy(self) -> str:
        if self.is_of_nvidia:
            return (
                "in a container, add `graphics` to NVIDIA_DRIVER_CAPABILITIES before it starts, "
                "and install libXext and libEGL"
            )
        return "if it is for a GPU of this machine, install or update it"


def failures_in(log: Sequence[str]) -> list[DriverFailure]:
    """From the warnings and errors of `vkCreateInstance`, in order."""
    found: dict[str, DriverFailure] = {}
    for previous, message in itertools.pairwise(["", *log]):
        if unloaded := _UNLOADED.search(message):  # The system's own words come just before.
            failure = DriverFailure(unloaded[1], previous, is_unloadable=True)
        elif dropped := next(filter(None, (each.search(message) for each in _DROPPED)), None):
            failure = DriverFailure(dropped[1], _FUNCTION.sub("", message))
        else:
            continue
        found.setdefault(failure.driver, failure)
    return [*found.values()]
