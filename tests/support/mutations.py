"""Seeded damage to valid files, for fuzzing the readers."""

import random
import re
import struct

from tosaspv.ir import TosaError

_WORDS = (0, 1, 2, 4, 255, 256, 65535, 65536, 2**31 - 1, 2**31, 2**32 - 4, 2**32 - 1)
_NUMBERS = (b"0", b"1", b"-1", b"2", b"7", b"65536", b"2147483648", b"9" * 30, b"1e999", b"0x7F")
_TOKEN = re.compile(rb'[%@#!^]?[A-Za-z_][\w.]*|[%#]?\d+|"[^"\n]*"|->|\S')


def mutations(data, count, seed=0, text=False):
    """Yield `count` damaged copies of `data`. With `text`, most change whole tokens or lines."""
    rng = random.Random(seed)
    edits = _TEXT_EDITS if text else _BINARY_EDITS
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(rng.choice((1, 1, 1, 2, 3))):
            if len(mutant) >= 8:
                rng.choice(edits)(mutant, rng)
        yield bytes(mutant)


def fuzz(read, path, data, count, seed=0, text=False):
    """Write each mutant to `path` and `read` it, and return how many were accepted.

    Anything but a `TosaError` is raised, and leaves the mutant that caused it in `path`.
    """
    accepted = 0
    for mutant in mutations(data, count, seed, text):
        path.write_bytes(mutant)
        try:
            read(path)
        except TosaError as error:
            assert str(error)
        else:
            accepted += 1
    return accepted


def _span(data, rng):
    start = rng.randrange(len(data))
    return slice(start, start + rng.choice((1, 2, 4, 4, 8, 16, 64)))


def _word_at(data, rng):
    return 4 * rng.randrange(len(data) // 4)


def _set_byte(data, rng):
    data[rng.randrange(len(data))] = rng.randrange(256)


def _flip_bit(data, rng):
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)


def _set_word(data, rng):
    struct.pack_into("<I", data, _word_at(data, rng), rng.choice(_WORDS))


def _nudge_word(data, rng):
    at = _word_at(data, rng)
    (word,) = struct.unpack_from("<I", data, at)
    struct.pack_into("<I", data, at, (word + rng.choice((-4, -2, -1, 1, 2, 4))) % 2**32)


def _copy_word(data, rng):
    source, target = _word_at(data, rng), _word_at(data, rng)
    data[target : target + 4] = data[source : source + 4]


def _resize(data, rng):
    span = _span(data, rng)
    match rng.randrange(3):
        case 0:
            del data[span.start :]
        case 1:
            del data[span]
        case 2:
            data[span] = data[span] * 2


def _token(data, rng, pattern=_TOKEN):
    found = pattern.search(data, rng.randrange(len(data))) or pattern.search(data)
    return slice(*found.span()) if found else slice(0, 0)


def _drop_token(data, rng):
    del data[_token(data, rng)]


def _copy_token(data, rng):
    data[_token(data, rng)] = data[_token(data, rng)]


def _copy_similar_token(data, rng):
    """Keeps the syntax whole, so that the damage reaches what comes after the parser."""
    kinds = (rb"%\w+", rb"(?<![a-wyz])[if]\d+", rb"tosa\.\w+", rb"tensor<[^<>]*>", rb"\w+(?= =)")
    pattern = re.compile(rng.choice(kinds))
    data[_token(data, rng, pattern)] = data[_token(data, rng, pattern)]


def _set_number(data, rng):
    data[_token(data, rng, re.compile(rb"-?\d+"))] = rng.choice((*_NUMBERS, b"?"))


def _copy_line(data, rng):
    line = re.compile(rb"(?m)^.*\n")
    data[_token(data, rng, line)] = data[_token(data, rng, line)] * rng.randrange(3)


_BINARY_EDITS = (_set_byte, _flip_bit, _set_word, _nudge_word, _copy_word) * 2 + (_resize,)
_TEXT_EDITS = (
    *(_set_byte, _resize, _drop_token, _copy_token, _copy_line),
    *(_copy_similar_token, _set_number) * 3,
)
