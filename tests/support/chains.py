"""Seeded chains of a framework's operators, and their judgement against the framework.

Every tensor between two steps is f32 and has one shape. IEEE 754 fixes each bit of an *exact* step,
so a chain of them that ends in a *decision* must give the framework's result. A *loose* step is
approximate, so it can only end a chain, and is held to a tolerance.
"""

import numpy as np

import tosaspv

f32 = np.float32
SHAPE = (1, 4, 6, 2)
_LIMITS = np.finfo(f32)
_DIVISORS = (3, 7, 10, 41, 49, 255, 1000, -7, 0.1, 0.5, 2, 1, -1)
_EXTREMES = (3e38, 2e-38, 1e30, 1e-30, 2**24, 2**31, 2**23 + 1, 65504, 1)
_SPECIALS = (np.nan, np.inf, -np.inf, 0, -0.0)
_RUNS = 5


class Chain:
    """A framework's chain gives its `steps`, `finish`, and `tensor` for an input or a constant."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.divisor = self.one_of(*_DIVISORS)
        self.names = []
        self.has_loose_end = self.rng.random() < 0.3
        self.inputs = [self.tensor(np.zeros(SHAPE, f32), is_input=True) for _ in range(2)]
        self.earlier = [*self.inputs]
        kinds = ["exact"] * self.one_of(1, 1, 2, 3) + ["decision"]
        if self.has_loose_end:
            kinds = [*self.one_of(kinds, [], []), "loose"]
        for kind in kinds:
            self.names.append(self.one_of(*self.steps[kind]))
            self.earlier.append(self.steps[kind][self.names[-1]](self, self.latest))
        self.finish(self.latest)

    @property
    def latest(self):
        return self.earlier[-1] if len(self.earlier) > len(self.inputs) else self.inputs[0]

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def constant(self, values, dtype=f32):
        return self.tensor(np.asarray(values, dtype), is_input=False)

    def partner(self):
        """A second operand: often the number of which the first input holds multiples."""
        if self.rng.random() < 0.4:
            return self.one_of(self.inputs[1], *self.earlier)
        by_channel = self.rng.choice(_DIVISORS, SHAPE[-1])
        return self.constant(self.one_of(self.divisor, self.divisor, by_channel))

    def data(self):
        """For both inputs, of one kind that is drawn."""
        rng, whole = self.rng, self.rng.integers(-60, 61, SHAPE).astype(f32)
        second = self.one_of(np.full(SHAPE, self.divisor), rng.choice(_DIVISORS, SHAPE)).astype(f32)
        extremes = f32(rng.choice(_EXTREMES, (2, *SHAPE)) * rng.choice((-1, 1), (2, *SHAPE)))
        beside = np.nextafter(whole + (whole == 0), f32(rng.choice((-np.inf, np.inf), SHAPE)))
        first = self.one_of(
            whole, whole * second, (whole + 0.5) * second, whole**2, whole / 2, whole % 3, beside
        )
        pair = f32([first, second])
        for odd in (extremes, f32(rng.choice(_SPECIALS, pair.shape))):
            pair = np.where(rng.random(pair.shape) < self.one_of(0, 0, 0.03, 0.3), odd, pair)
        return list(pair)


def _is_subnormal(array):
    return array.dtype == f32 and np.any((array != 0) & (abs(array) < _LIMITS.smallest_normal))


def judge(chain, backend):
    """Runs one session on several inputs, and then on the first again. Gives the runs judged."""
    runs = [chain.data() for _ in range(_RUNS - 1)]
    judged = 0
    with tosaspv.Session(chain.graph, backend) as session:
        for arrays in [*runs, runs[0]]:
            [found] = session.run(arrays).values()
            wanted, *inner = chain.expected(arrays)
            if any(map(_is_subnormal, [wanted, *inner])):
                continue  # A device may take such a number for zero.
            judged += 1
            if chain.has_loose_end:
                agree = np.isclose(found, wanted, rtol=1e-4, atol=1e-4, equal_nan=True)
            else:
                agree = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
            first, second = (np.broadcast_to(each, SHAPE)[~agree][:4] for each in arrays)
            assert agree.all(), (
                f"{' '.join(chain.names)}, with {chain.divisor}: {found[~agree][:4]} is not "
                f"{wanted[~agree][:4]}, where the inputs are {first} and {second}"
            )
    return judged
