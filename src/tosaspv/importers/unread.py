"""What a file says of an operator, and its translator does not read, must change nothing."""

import reprlib
from collections.abc import Collection, Mapping

from tosaspv.ir import UnsupportedError


def require_defaults(
    stated: Mapping[str, object], read: Collection[str], defaults: Mapping[str, object], noun: str
) -> None:
    """`noun` is the format's word for one of `stated`. Some may have no default.

    A value of `...` is one that is there, but cannot be decoded.
    """
    for name, value in stated.items():
        if name not in read and (name not in defaults or value != defaults[name]):
            only = f", only with {defaults[name]!r}" if name in defaults else ""
            found = "" if value is ... else f" with the value {reprlib.repr(value)}"
            raise UnsupportedError(f"its {noun} {name!r} is not supported{found}{only}")
