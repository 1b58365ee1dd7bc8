"""What a graph needs of a device, and what a device offers."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

from tosaspv.ir import InputError
from tosaspv.ops.type_rows import Needs

PROFILES = ("PRO-INT", "PRO-FP")
EXTENSIONS = (
    "EXT-INT16",
    "EXT-INT4",
    "EXT-BF16",
    "EXT-FP8E4M3",
    "EXT-FP8E5M2",
    "EXT-FFT",
    "EXT-DOUBLEROUND",
    "EXT-INEXACTROUND",
)


class Level(NamedTuple):
    name: str
    max_rank: int
    max_kernel: int
    max_stride: int
    max_scale: int
    max_log2_size: int
    max_tensor_list_size: int

    @property
    def max_bytes(self) -> int:
        return (1 << self.max_log2_size) - 1


LEVELS = {
    "8K": Level("8K", 6, 8192, 8192, 256, 31, 64),
    "none": Level("none", 32, 2**31 - 1, 2**31 - 1, 2048, 63, 256),
}


@dataclass(frozen=True, init=False)
class Target:
    """The subset of TOSA that a device supports. By default, all of it at level 8K.

    Names may be in any letter case, with or without `PRO-` and `EXT-`, as a list or one string
    with commas. `extensions="none"` is the empty list.
    """

    profiles: tuple[str, ...]
    extensions: tuple[str, ...]
    level: str
    max_rank: int

    def __init__(
        self,
        profiles: Iterable[str] = PROFILES,
        extensions: Iterable[str] = EXTENSIONS,
        level: str = "8K",
        max_rank: int | None = None,
    ) -> None:
        level = _spelled(level, "level", LEVELS)
        highest = LEVELS[level].max_rank
        if not isinstance(max_rank, Integral | None):
            raise InputError(f"the highest rank must be an integer, not {max_rank!r}")
        if max_rank is not None and max_rank < 1:
            raise InputError(f"the highest rank must be at least 1, not {max_rank}")
        profiles = _chosen(profiles, "profile", PROFILES)
        if not profiles:
            raise InputError(f"a target needs at least one profile: {' or '.join(PROFILES)}")
        # The class is frozen, so this is how `dataclasses` itself sets the fields.
        object.__setattr__(self, "profiles", profiles)
        object.__setattr__(self, "extensions", _chosen(extensions, "extension", EXTENSIONS))
        object.__setattr__(self, "level", level)
        object.__setattr__(self, "max_rank", min(max_rank or highest, highest))

    @staticmethod
    def named(name: str) -> "Target":
        """A common target: one of `NAMED_TARGETS`, such as "plain-int", in any letter case."""
        wanted = "-".join(str(name).lower().replace("_", " ").split())
        if wanted not in NAMED_TARGETS:
            raise InputError(f"{name!r} is not a known target; use {', '.join(NAMED_TARGETS)}")
        return NAMED_TARGETS[wanted]

    def lacks(self, needs: Needs) -> str:
        """What this target would need besides, in words, or "" if nothing."""
        return " and ".join(self.missing(needs))

    def missing(self, needs: Needs) -> list[str]:
        """The profile, or choice of profiles, and then the extensions that this target lacks."""
        extensions = [name for name in needs.extensions if name not in self.extensions]
        has_profile = any(profile in self.profiles for profile in needs.profiles)
        return extensions if has_profile else [" or ".join(needs.profiles), *extensions]

    def limit(self, field: str) -> int:
        """The value of a field of `Level` on this target."""
        return self.max_rank if field == "max_rank" else int(getattr(LEVELS[self.level], field))


class Requirements(NamedTuple):
    """The least that runs a graph. With no `profiles`, either one will do."""

    profiles: tuple[str, ...]
    extensions: tuple[str, ...]
    level: str
    max_rank: int

    def __str__(self) -> str:
        names = ", ".join((*(self.profiles or [" or ".join(PROFILES)]), *self.extensions))
        return f"{names}; level {self.level}; rank {self.max_rank}"


def _chosen(names: Iterable[str], what: str, known: tuple[str, ...]) -> tuple[str, ...]:
    if isinstance(names, str):
        names = [] if names.strip().lower() == "none" else names.replace(",", " ").split()
    if not isinstance(names, Iterable):
        raise InputError(f"{what}s must be a list of names, not {names!r}")
    spelled = {_spelled(name, what, known) for name in names}
    return tuple(name for name in known if name in spelled)


def _spelled(name: str, what: str, known: Iterable[str]) -> str:
    wanted = str(name).strip().upper().replace("_", "-")
    for candidate in known:
        if wanted in (candidate.upper(), candidate.upper().rpartition("-")[2]):
            return candidate
    raise InputError(f"{name!r} is not a TOSA {what}; use {', '.join(known)}")


_PLAIN_INT = Target("PRO-INT", "none", max_rank=4)
NAMED_TARGETS = {
    "plain-int": _PLAIN_INT,
    "mali-nx": _PLAIN_INT,
    "int": Target("PRO-INT", "INT16, INT4, DOUBLEROUND, INEXACTROUND"),
    "fp": Target("PRO-FP", "BF16, FP8E4M3, FP8E5M2, FFT"),
    "base": Target(extensions="none"),
    "all": Target(),
}
