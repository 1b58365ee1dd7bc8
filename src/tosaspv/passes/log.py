"""What folding did, for `compile -v` and `show`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tosaspv.ir import Location


class Decision(NamedTuple):
    """Why a rule did, or did not, rewrite a node."""

    rule: str
    operator: str
    location: Location
    applied: bool
    reason: str

    def __str__(self) -> str:
        verdict = f"{self.rule} {'applied' if self.applied else 'declined'}"
        parts = (str(self.location), self.operator, verdict, self.reason)
        return ": ".join(part for part in parts if part)


@dataclass
class FoldLog:
    """Give one to `fold`, which fills it."""

    fired: Counter[str] = field(default_factory=Counter)
    """How often each rule fired, by name."""
    decisions: list[Decision] = field(default_factory=list)
    """Each distinct decision that came with a reason, in order."""

    def __str__(self) -> str:
        lines = [f"{count:6}  {name}" for name, count in self.fired.most_common()]
        return "\n".join(lines) or "no rule fired"
