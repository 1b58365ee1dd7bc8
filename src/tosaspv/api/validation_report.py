"""The report that `validate` gives, as text and as JSON."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tosaspv.api.spirv_verdict import SpirvVal
from tosaspv.ir import Fault
from tosaspv.ops.target import EXTENSIONS, PROFILES, Requirements
from tosaspv.support.wording import counted


class EntryPoint(NamedTuple):
    name: str
    faults: tuple[Fault, ...]
    requirements: Requirements


@dataclass(frozen=True)
class Validation:
    """What `validate` found. It is true only if `ok`."""

    faults: tuple[Fault, ...]
    """Those of every entry point, and `spirv-val`'s complaint."""
    entry_points: tuple[EntryPoint, ...]
    spirv_val: SpirvVal
    notes: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    """The parts of which tosaspv cannot say whether they are legal. Faults only if strict."""

    @property
    def ok(self) -> bool:
        """There is no fault, and `spirv-val` ran and passed."""
        return not self.faults and self.spirv_val.passed

    @property
    def requirements(self) -> Requirements | None:
        """What a device needs for all the entry points. None if no graph could be read."""
        each = [entry.requirements for entry in self.entry_points]
        if not each:
            return None
        return Requirements(
            tuple(name for name in PROFILES if any(name in one.profiles for one in each)),
            tuple(name for name in EXTENSIONS if any(name in one.extensions for one in each)),
            "8K" if all(one.level == "8K" for one in each) else "none",
            max(one.max_rank for one in each),
        )

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "spirv_val": self.spirv_val._asdict(),
            "faults": [_fault_json(fault) for fault in self.faults],
            "requirements": _requirements_json(self.requirements) if self.requirements else None,
            "entry_points": [
                {
                    "name": entry.name,
                    "fault_count": len(entry.faults),
                    "requirements": _requirements_json(entry.requirements),
                }
                for entry in self.entry_points
            ],
            "notes": list(self.notes),
            "unchecked": list(self.unchecked),
        }

    def __str__(self) -> str:
        lines = [*map(str, self.faults), *(f"note: {note}" for note in self.notes)]
        if not any(fault.rule == "unchecked" for fault in self.faults):
            lines += [f"unchecked: {part}" for part in self.unchecked]
        for entry in self.entry_points:
            subject = f"{entry.name!r} " if len(self.entry_points) > 1 else ""
            # What an illegal graph needs is known only in part.
            if all(fault.rule in ("target", "level") for fault in entry.faults):
                lines.append(f"{subject}needs {entry.requirements}")
        if self.spirv_val.status != "failed":
            lines.append(self.spirv_val.summary)
        if count := len(self.faults):
            lines.append(f"invalid: {counted(count, 'fault')}")
        elif not self.ok:
            lines.append("not validated, though the checker finds no fault")
        else:
            lines.append("valid, as far as it is checked" if self.unchecked else "valid")
        return "\n".join(lines)


def _fault_json(fault: Fault) -> dict[str, Any]:
    location = fault.location._asdict()
    del location["requirement"]
    return fault._asdict() | {"location": location}


def _requirements_json(requirements: Requirements) -> dict[str, Any]:
    profiles, extensions = list(requirements.profiles), list(requirements.extensions)
    return requirements._asdict() | {"profiles": profiles, "extensions": extensions}
