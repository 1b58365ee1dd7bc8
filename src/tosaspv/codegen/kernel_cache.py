"""Keeps generated kernels and tuning decisions, in memory and in a folder that processes share."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from tosaspv import spirv
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.shared_code import structure
from tosaspv.codegen.fuse.stretching import Rigid
from tosaspv.codegen.kernel.group_kernel import Stage
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.strategy import Strategy
from tosaspv.ir import FileError
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.device_rules import MOST_TURNS_ON_OLD_LAVAPIPE
from tosaspv.support.cache_entries import read_entry, write_entry
from tosaspv.support.integers import ceil_div


class Cache:
    """`lasting` is for stretched kernels, which other variants use. Without it there are none."""

    def __init__(
        self,
        folder: Path | None,
        device: DeviceProfile,
        lasting: dict[Hashable, list[Stage]] | None = None,
    ) -> None:
        self._lasting = lasting
        self._folder = folder
        self._device = device
        self._seen: dict[str, Any] = {}
        self._stages: dict[Hashable, list[Stage]] = {}

    def stages(self, group: Group, problem: Problem, strategy: Strategy[Any]) -> list[Stage]:
        def generated() -> object:
            return [stage.to_json() for stage in strategy.generate(group, problem, self._device)]

        key = (structure(group), strategy)
        known = self._lasting if group.stretched and self._lasting is not None else self._stages
        if (stages := known.get(key)) is None:
            stages = known[key] = [Stage.from_json(each) for each in self.get(key, generated)]
        return stages

    def stretched(
        self, group: Group, problem: Problem, strategy: Strategy[Any]
    ) -> tuple[Stage, Group] | None:
        """Its one stage, if the code can serve any number of rows, and the group at its capacity.

        Only on a CPU is such code known to be as fast.
        """
        device = self._device
        if self._lasting is None or not device.architecture.is_cpu:
            return None
        try:
            stretching, problem = strategy.stretch(group, problem)
            grown = stretching.applied(group, problem, device)
        except Rigid:
            return None
        if grown.work > device.max_submission_work:
            return None
        [stage] = self.stages(grown, problem, strategy)
        width, height, _ = stage.workgroups
        workgroups = ceil_div(width * stretching.length, stretching.capacity), height, 1
        is_cut = device.cuts_long_loops and stage.loop_turns > MOST_TURNS_ON_OLD_LAVAPIPE
        fits = max(workgroups) <= device.max_workgroup_count and not is_cut
        return (stage._replace(workgroups=workgroups), grown) if fits else None

    def get(self, subject: object, make: Callable[[], object]) -> Any:
        """What `make` returned for a subject with this `repr`. It must be fit for JSON."""
        key = repr(subject)
        if key not in self._seen:
            self._seen[key] = self._stored(key, make) if self._folder else make()
        return self._seen[key]

    def _stored(self, key: str, make: Callable[[], object]) -> Any:
        """A damaged entry is made again, and a folder that cannot be written costs only time."""
        assert self._folder
        name = hashlib.sha256(f"{_generators()} {self._device} {key}".encode()).hexdigest()
        path = self._folder / f"{name}.lowered"
        if entry := read_entry(path):
            return json.loads(entry)
        made = make()
        with contextlib.suppress(FileError):
            write_entry(path, json.dumps(made).encode())
        return made


@functools.cache
def _generators() -> str:
    """A digest of the code that writes kernels, since two checkouts can share a version number."""
    packages = Path(__file__).parent, Path(spirv.__file__).parent
    files = sorted(file for package in packages for file in package.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
