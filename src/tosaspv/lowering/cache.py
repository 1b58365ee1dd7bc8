"""Keeps generated kernels and tuning decisions, in memory and in a folder that processes share."""

import base64
import contextlib
import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tosaspv.ir import FileError, Value
from tosaspv.ir.atomic import write_files
from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels import generate
from tosaspv.lowering.kernels.kernel import Stage
from tosaspv.lowering.operands import immediate
from tosaspv.lowering.plan import DeviceProfile

_DIGEST_BYTES = 32


class Cache:
    def __init__(self, folder: Path | None, device: DeviceProfile) -> None:
        self._folder = folder
        self._device = device
        self._seen: dict[str, Any] = {}

    def stages(self, group: Group) -> list[Stage]:
        def generated() -> object:
            stages = generate(group, self._device)
            return [stage._replace(code=base64.b64encode(stage.code).decode()) for stage in stages]  # type: ignore[arg-type]

        return [
            Stage(
                name, reason, base64.b64decode(code), tuple(workgroups), tuple(map(tuple, buffers))
            )
            for name, reason, code, workgroups, buffers in self.get(_structure(group), generated)
        ]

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
        with contextlib.suppress(OSError):
            entry = path.read_bytes()
            if _sealed(name, entry[_DIGEST_BYTES:]) == entry:
                return json.loads(entry[_DIGEST_BYTES:])
        made = make()
        with contextlib.suppress(FileError):
            write_files({path: _sealed(name, json.dumps(made).encode())})
        return made


def _sealed(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest() + content


@functools.cache
def _generators() -> str:
    """A digest of the code that writes kernels, since two checkouts can share a version number."""
    package = Path(__file__).parents[1]
    files = sorted([*package.glob("lowering/**/*.py"), *package.glob("spirv/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _structure(group: Group) -> object:
    """All that a kernel's code depends on."""
    numbers: dict[Value, int] = {value: slot for slot, value in enumerate(group.stored)}
    description: list[object] = [(value.type, value.known is None) for value in group.stored]
    for node in reversed(group.nodes):
        operands = [
            numbers[value] if (data := immediate(value)) is None else (value.type, data.tobytes())
            for value in node.inputs
        ]
        description.append((node.op.name, operands, node.attributes, node.output.type))
        numbers[node.output] = len(numbers)
    return description
