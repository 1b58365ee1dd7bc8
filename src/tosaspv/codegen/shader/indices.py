"""Index arithmetic, simplified as it is written.

An `Index` is a constant plus multiples of terms whose ranges are known. That is enough to cancel a
reshape against the next one, to drop a bounds check that cannot fail, and to see that neighbouring
elements lie in one word or vector, which is then loaded once.
"""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tosaspv.codegen.shader.emitter import Emitter
from tosaspv.codegen.shader.scalars import Bool, Int
from tosaspv.ir import Ints
from tosaspv.support.integers import ceil_div


@dataclass(frozen=True, eq=False, slots=True)
class _Term:
    """A value of the shader, or the quotient or remainder of `dividend` by `divisor`.

    Each is made once and compared by identity, since a chain of reshapes nests them deeply.
    """

    order: int
    low: int
    high: int
    varies: bool
    id: int = 0
    dividend: "Index | None" = None
    divisor: int = 1
    is_remainder: bool = False


class Index:
    __slots__ = ("_terms_hash", "code", "constant", "high", "low", "terms")

    def __init__(self, code: Emitter, constant: int, terms: Mapping[_Term, int] = {}) -> None:
        self.code = code
        self.constant = low = high = constant
        self.terms: dict[_Term, int] = {}
        self._terms_hash = 0
        for term, factor in terms.items():
            if factor:
                self.terms[term] = factor
                self._terms_hash += hash(term) * factor
                low += factor * (term.low if factor > 0 else term.high)
                high += factor * (term.high if factor > 0 else term.low)
        self.low, self.high = low, high

    def _moved(self, distance: int) -> "Index":
        """An unrolled kernel makes most of its indices so, and they share their terms."""
        if not distance:
            return self
        moved = Index.__new__(Index)
        moved.code, moved.terms, moved._terms_hash = self.code, self.terms, self._terms_hash
        moved.constant = self.constant + distance
        moved.low, moved.high = self.low + distance, self.high + distance
        return moved

    @staticmethod
    def of(value: Int, low: int, high: int) -> "Index":
        """`value`, which the caller knows to lie from `low` to `high`."""
        if low == high:
            return Index(value.code, low)
        term = _Term(value.id, low, high, value.id in value.code.varying, value.id)
        return Index(
            value.code, 0, {value.code.interned.setdefault((value.id, low, high), term): 1}
        )

    def __hash__(self) -> int:
        return hash((self.constant, self._terms_hash))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return NotImplemented
        return self.constant == other.constant and self.terms == other.terms

    @property
    def known(self) -> int | None:
        return None if self.terms else self.constant

    def varying_part(self) -> "Index":
        """The terms that may differ between lanes."""
        return Index(self.code, 0, {term: f for term, f in self.terms.items() if term.varies})

    def given(self, variable: "Index", number: int) -> int | None:
        """Its value when `variable` is `number`, or None if it depends on more."""
        total = self.constant
        for term, factor in self.terms.items():
            if term in variable.terms:
                value = number
            elif term.dividend and (dividend := term.dividend.given(variable, number)) is not None:
                value = divmod(dividend, term.divisor)[term.is_remainder]
            else:
                return None
            total += factor * value
        return total

    def __add__(self, other: "Index | int") -> "Index":
        if isinstance(other, int):
            return self._moved(other)
        if not other.terms:
            return self._moved(other.constant)._rejoined()
        if not self.terms:
            return other._moved(self.constant)._rejoined()
        terms = dict(self.terms)
        for term, factor in other.terms.items():
            terms[term] = terms.get(term, 0) + factor
        return Index(self.code, self.constant + other.constant, terms)._rejoined()

    __radd__ = __add__

    def __mul__(self, scale: int) -> "Index":
        if scale == 1:
            return self
        terms = {term: factor * scale for term, factor in self.terms.items()}
        return Index(self.code, self.constant * scale, terms)

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __rsub__(self, other: int) -> "Index":
        return self * -1 + other

    def __floordiv__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> "tuple[Index, Index]":
        if divisor == 1:
            return self, Index(self.code, 0)
        # Indices that differ by a multiple of the divisor, as a tile's do, share the work.
        carried, constant = divmod(self.constant, divisor)
        key = (divisor, constant, *self.terms.items())
        if (found := self.code.interned.get(key)) is None:
            found = self.code.interned[key] = self._moved(-carried * divisor)._divided(divisor)
        return found[0]._moved(carried), found[1]

    def _divided(self, divisor: int) -> "tuple[Index, Index]":
        whole, rest = self._split(divisor)
        if rest.high < divisor:
            return whole, rest
        # (4x + 1) / 8 is x / 2: a part below a common factor cannot change the quotient.
        for common in sorted({math.gcd(f, divisor) for f in rest.terms.values()} - {1})[::-1]:
            coarse, fine = rest._split(common)
            if fine.high < common:
                quotient, remainder = divmod(coarse, divisor // common)
                return whole + quotient, remainder * common + fine
        quotient_term, remainder_term = rest._division(divisor)
        terms = {**whole.terms, quotient_term: whole.terms.get(quotient_term, 0) + 1}
        return Index(self.code, whole.constant, terms), Index(self.code, 0, {remainder_term: 1})

    def _split(self, divisor: int) -> "tuple[Index, Index]":
        """`whole` and `rest`, which is never negative, with self = whole * divisor + rest."""
        exact = {term: f // divisor for term, f in self.terms.items() if f % divisor == 0}
        others = {term: f for term, f in self.terms.items() if f % divisor}
        rest = Index(self.code, self.constant, others)
        carried = rest.low // divisor
        return Index(self.code, carried, exact), rest - carried * divisor

    def _division(self, divisor: int) -> tuple[_Term, _Term]:
        terms: tuple[_Term, _Term] | None = self.code.interned.get((self, divisor))
        if terms is None:
            order = max(term.order for term in self.terms)
            varies = any(term.varies for term in self.terms)
            terms = self.code.interned[self, divisor] = (
                _Term(order, self.low // divisor, self.high // divisor, varies, 0, self, divisor),
                _Term(order, 0, divisor - 1, varies, 0, self, divisor, is_remainder=True),
            )
        return terms

    def _rejoined(self) -> "Index":
        """Replace `x // n * n + x % n` by `x`."""
        for term, factor in self.terms.items() if len(self.terms) > 1 else ():
            if term.is_remainder and term.dividend is not None:
                quotient = term.dividend._division(term.divisor)[0]
                if self.terms.get(quotient) == factor * term.divisor:
                    others = {**self.terms, term: 0, quotient: 0}
                    return Index(self.code, self.constant, others) + term.dividend * factor
        return self

    def within(self, size: int) -> Bool | bool:
        """Whether it is a position in a dimension of `size`."""
        if self.high < 0 or self.low >= size:
            return False
        if self.low >= 0 and self.high < size:
            return True
        step = self._step(size)
        return (self // step).value.unsigned_less(size // step)

    def confined(self, size: int) -> "Index":
        """Itself where it is `within(size)`, and elsewhere some position that is safe to read."""
        step = self._step(size)
        coarse, fine = divmod(self, step)
        return coarse.clamped(size // step) * step + fine

    def _step(self, size: int) -> int:
        """Runs of this length lie wholly inside or outside `size`, so neighbours share a check."""
        return math.gcd(size, *self.terms.values())

    def clamped(self, size: int) -> "Index":
        """The nearest position in a dimension of `size`."""
        if self.low >= 0 and self.high < size:
            return self
        low, high = (min(max(end, 0), size - 1) for end in (self.low, self.high))
        value = self.value.max(0) if self.low < 0 else self.value
        return Index.of(value.min(size - 1) if self.high >= size else value, low, high)

    @property
    def value(self) -> Int:
        """Compute it. The oldest terms are summed first, so that loops can hoist their sum."""
        if not self.terms:
            return Int.constant(self.code, self.constant)
        return self.code.once(tuple(self.terms.items()), self._sum_of_terms) + self.constant

    def _sum_of_terms(self) -> Int:
        terms = self._without_remainders() if self.code.is_hoisting else self
        ordered = sorted(terms.terms.items(), key=lambda item: item[0].order)
        parts = [self._value_of(term) * factor for term, factor in ordered]
        steady = [part for part in parts if self.code.is_hoisted(part.id)]
        varying = [part for part in parts if not self.code.is_hoisted(part.id)]
        if not (steady and varying):
            return _sum(parts) + (terms.constant - self.constant)
        # The minimum changes nothing, but keeps Mesa from moving the sum back into the loop.
        base = _sum(steady).min(2**31 - 2) if len(steady) > 1 else steady[0]
        return base + (_sum(varying) + (terms.constant - self.constant))

    def _without_remainders(self) -> "Index":
        """`x % n` as `x - x // n * n`, which saves a product where the quotient is a term too."""
        for term, factor in self.terms.items():
            if term.is_remainder and term.dividend is not None:
                quotient = term.dividend._division(term.divisor)[0]
                if quotient in self.terms:
                    terms = Counter(self.terms)
                    terms.subtract({term: factor, quotient: factor * term.divisor})
                    terms.update((term.dividend * factor).terms)
                    constant = self.constant + term.dividend.constant * factor
                    return Index(self.code, constant, terms)._without_remainders()
        return self

    def _value_of(self, term: _Term) -> Int:
        if term.dividend is None:
            return Int(self.code, term.id)
        if term.is_remainder:
            dividend = term.dividend.value
            if term.divisor.bit_count() == 1:
                return dividend & (term.divisor - 1)
            return dividend - term.dividend._quotient(term.divisor) * term.divisor
        return term.dividend._quotient(term.divisor)

    def _quotient(self, divisor: int) -> Int:
        if divisor.bit_count() == 1:
            return self.value.unsigned_shift_right(divisor.bit_length() - 1)
        (term, factor), *others = self.terms.items()
        is_one_term = not others and factor == 1 and self.constant == 0
        if is_one_term and term.dividend is not None and not term.is_remainder:
            return term.dividend._quotient(term.divisor * divisor)
        # A small dividend needs no high word of a product, which costs Mali a dozen instructions.
        shift = (self.high * divisor).bit_length()
        multiplier = ceil_div(1 << shift, divisor)
        if self.high * multiplier < 2**32:
            return (self.value * multiplier).unsigned_shift_right(shift)
        return self.value.unsigned_divide(divisor)


def _sum(parts: Sequence[Int]) -> Int:
    return sum(parts[1:], parts[0])


Position: TypeAlias = tuple[Index, ...]
"""One index for each dimension of a tensor."""


def ravel(code: Emitter, position: Sequence[Index], shape: Ints) -> Index:
    """The offset of `position` in C order."""
    offset = Index(code, 0)
    for index, size in zip(position, shape, strict=True):
        offset = offset * size + index
    return offset


def unravel(offset: Index, shape: Ints) -> Position:
    """The position at `offset`, which the caller knows to lie in the tensor."""
    position = []
    for size in reversed(shape[1:]):
        offset, index = divmod(offset, size)
        position.append(index)
    if shape:
        position.append(offset if shape[0] > 1 else Index(offset.code, 0))
    return tuple(reversed(position))


def grid(shape: Sequence[int]) -> list[Ints]:
    """Every position of a small `shape`, for unrolling."""
    return list(itertools.product(*map(range, shape)))
