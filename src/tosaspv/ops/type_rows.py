"""The type rows of an operator, and the profile or extensions that each row needs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tosaspv.ir import DType


class Needs(NamedTuple):
    """Any one of `profiles`, and all of `extensions`."""

    profiles: tuple[str, ...]
    extensions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " and ".join(self.extensions) or " or ".join(self.profiles)


INT = Needs(("PRO-INT",))
FP = Needs(("PRO-FP",))
EITHER = Needs(INT.profiles + FP.profiles)
INT16 = Needs(INT.profiles, ("EXT-INT16",))
INT4 = Needs(INT.profiles, ("EXT-INT4",))
DOUBLE_ROUND = Needs(INT.profiles, ("EXT-DOUBLEROUND",))
INEXACT_ROUND = Needs(INT.profiles, ("EXT-INEXACTROUND",))
BF16 = Needs(FP.profiles, ("EXT-BF16",))
E4M3 = Needs(FP.profiles, ("EXT-FP8E4M3",))
E5M2 = Needs(FP.profiles, ("EXT-FP8E5M2",))
FFT = Needs(FP.profiles, ("EXT-FFT",))
BF16_E4M3 = Needs(FP.profiles, BF16.extensions + E4M3.extensions)
BF16_E5M2 = Needs(FP.profiles, BF16.extensions + E5M2.extensions)

FLOATS = {FP: "f16, f32", BF16: "bf16"}
FP8 = {E4M3: "fp8e4m3", E5M2: "fp8e5m2"}
INTEGERS = {INT: "i8, i16, i32"}


class Row(NamedTuple):
    types: Mapping[str, DType]
    """By the name of an operand, of `acc_type`, or `output` for the results."""
    needs: Needs


class Rows:
    """A table of legal types.

    `columns` is like "input input_zp | output": the names in one column share a type. In `rows`,
    commas part the rows and spaces the columns. A builder takes what its caller left open from the
    first row that fits.
    """

    def __init__(self, columns: str, rows: Mapping[Needs, str]) -> None:
        self.columns = tuple(tuple(column.split()) for column in columns.split("|"))
        self._rows = tuple(
            Row(self._by_name(row), needs)
            for needs, text in rows.items()
            for row in text.split(",")
        )
        self.names = frozenset(name for column in self.columns for name in column)

    def _by_name(self, row: str) -> dict[str, DType]:
        labelled = zip(self.columns, row.split(), strict=True)
        return {name: DType.of(label) for column, label in labelled for name in column}

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    def find(self, types: Mapping[str, DType]) -> Row | None:
        """The first row that agrees with `types`, which may leave out some names."""
        return next((row for row in self._rows if types.items() <= row.types.items()), None)

    def __str__(self) -> str:
        heading = "/".join(column[0] for column in self.columns)
        rows = ("/".join(str(row.types[column[0]]) for column in self.columns) for row in self)
        return f"{heading} may be {', '.join(rows)}"
