"""Every way in which tosaspv refuses, and where in a source a refusal points."""

from collections.abc import Iterable
from typing import NamedTuple


class Requirement(NamedTuple):
    """What the source asks of its data, where a REQUIRE of a TOSA operator stands for that.

    Every backend reports it as `rule` and `statement`, when the operator's `condition` is broken.
    """

    condition: str
    rule: str
    statement: str
    operator: str = ""
    """The operator to name, if it is not the one that has the condition."""


class Location(NamedTuple):
    """A place in a source: `line` and `column` in text, `place` ("operator 3") in a binary.

    `layer` is what the model's author called that part of it. A node's `requirement` is kept here
    because every rewrite hands a node's location on to whatever replaces it.
    """

    file: str = ""
    line: int = 0
    column: int = 0
    place: str = ""
    layer: str = ""
    requirement: Requirement | None = None

    def __str__(self) -> str:
        position = ":".join(str(part) for part in (self.file, self.line, self.column) if part)
        layer = f"layer {self.layer!r}" if self.layer else ""
        return ": ".join(part for part in (position, self.place, layer) if part)


NOWHERE = Location()


class Fault(NamedTuple):
    """One broken rule. `rule` is a stable name for scripts; `message` gives the values found."""

    rule: str
    message: str
    operator: str = ""
    location: Location = NOWHERE

    def __str__(self) -> str:
        parts = (str(self.location), self.operator, f"{self.message} [{self.rule}]")
        return ": ".join(part for part in parts if part)


class TosaError(Exception):
    """The base of every refusal. Its text ends with `remedy`, if it has one."""

    def __init__(self, *problem: object, remedy: str = "") -> None:
        super().__init__(*problem)
        self.remedy = remedy

    @property
    def problem(self) -> str:
        """What is wrong, without the remedy."""
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}" if self.remedy else self.problem


class GraphError(TosaError):
    """A graph breaks the rules of TOSA or of its target. `faults` lists each one."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    @property
    def problem(self) -> str:
        first, *others = self.faults
        return f"{first} (and {len(others)} more)" if others else str(first)


class FormatError(TosaError):
    """A file is damaged, or is not in a format that tosaspv reads."""


class UnsupportedError(TosaError):
    """The source is well formed, but asks for something that cannot be done here."""


class InputError(TosaError):
    """The arrays or options given do not fit the graph."""


class FileError(TosaError):
    """A file cannot be read or written."""


class ToolError(TosaError):
    """An outside tool or optional package is missing, too old, or failed."""


class DeviceError(TosaError):
    """A Vulkan device is missing, lacks something, or failed."""


def raise_if_any(faults: Iterable[Fault]) -> None:
    if found := tuple(faults):
        raise GraphError(*found)
