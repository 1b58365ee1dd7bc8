"""SPIR-V in a form that compresses well. `runtime/compact_code.c` restores it exactly.

Kernels for other sizes and families repeat most of each other, but with other ids, as one constant
more shifts every id after it. So the constants and the other ids are ranked apart, and a rank is
written as a difference. The form is these numbers, in seven bits to a byte, low bits first:

1. the module's count of words, and its header;
2. the count of its `OpConstant`s, and the gaps between their ids;
3. the bytes that the uses of constants take, and for each use its difference from the last one in
   the same *place*, which is an opcode and an operand's position;
4. for each instruction its first word, and for each operand four times a number plus a `_Tag`.

A difference `d` is written as `2 * d`, or as `-2 * d - 1` if it is negative. Any word can be taken
for an id or for a literal, so a wrong guess costs only bytes.
"""

import enum

import numpy as np

from tosaspv.ir import Array
from tosaspv.spirv import HEADER_WORDS, Op

_BOUND_WORD = 3
_RESULT_POSITION = 2
_SMALL = 16
"""A word below it is taken for a literal, and a difference below it is near."""


class _Tag(enum.IntEnum):
    LITERAL = 0
    NEAR = 1
    """The difference from the last result."""
    CONSTANT = 2
    FAR = 3
    """The difference from the last id in the same place."""


def compacted(code: bytes) -> bytes:
    header, words = np.split(np.frombuffer(code, "<u4").astype(np.int64), [HEADER_WORDS])
    opcodes, positions = _opcodes_and_positions(words)
    places = (opcodes % 256 * 8 + np.minimum(positions, 7)).astype(np.int16)
    declares = opcodes == Op.Constant
    is_constant = np.zeros(header[_BOUND_WORD], bool)
    is_constant[words[declares & (positions == _RESULT_POSITION)]] = True
    ranks = np.where(is_constant, np.cumsum(is_constant), np.cumsum(~is_constant)) - 1

    is_operand = (positions > 0) & ~(declares & (positions > _RESULT_POSITION))
    ids = np.flatnonzero(is_operand & (words >= _SMALL) & (words < len(ranks)))
    constants, others = ids[is_constant[words[ids]]], ids[~is_constant[words[ids]]]
    numbers = np.where(positions > 0, 4 * words + _Tag.LITERAL, words)
    numbers[constants] = _Tag.CONSTANT
    numbers[others] = _tagged(ranks[words[others]], places[others], positions[others])

    uses = _as_bytes(_unsigned(_differences(ranks[words[constants]], places[constants])))
    gaps = np.diff(np.flatnonzero(is_constant), prepend=0)
    start = np.concatenate([[HEADER_WORDS + len(words)], header, [len(gaps)], gaps, [len(uses)]])
    return _as_bytes(start) + uses + _as_bytes(numbers)


def _opcodes_and_positions(words: Array) -> tuple[Array, Array]:
    """For each word, of its instruction and within it."""
    lengths, starts, start = (words >> 16).tolist(), [], 0
    while start < len(lengths):  # `read_instructions` takes ten times as long.
        starts.append(start)
        start += lengths[start]
    firsts = np.repeat(starts, words[starts] >> 16)
    return words[firsts] & 0xFFFF, np.arange(len(words)) - firsts


def _tagged(ranks: Array, places: Array, positions: Array) -> Array:
    """The numbers for the ids that are not of constants."""
    results = np.where(positions == _RESULT_POSITION, np.arange(1, len(ranks) + 1), 0)
    last_results = np.append(0, ranks)[np.maximum.accumulate(np.append(0, results))[:-1]]
    near, far = ranks - last_results, _differences(ranks, places)
    return np.where(
        abs(near) < _SMALL, 4 * _unsigned(near) + _Tag.NEAR, 4 * _unsigned(far) + _Tag.FAR
    )


def _differences(ranks: Array, places: Array) -> Array:
    order = np.argsort(places, kind="stable")
    follows = places[order[1:]] == places[order[:-1]]
    differences = ranks.copy()
    differences[order[1:][follows]] -= ranks[order[:-1][follows]]
    return differences


def _unsigned(differences: Array) -> Array:
    return np.where(differences < 0, -2 * differences - 1, 2 * differences)


def _as_bytes(numbers: Array) -> bytes:
    """The high bit of a byte says that another follows."""
    rests = numbers[:, None] >> np.arange(0, 35, 7)
    is_written = rests > 0
    is_written[:, 0] = True
    rests = rests[is_written]
    return np.where(rests > 0x7F, rests | 0x80, rests).astype(np.uint8).tobytes()
