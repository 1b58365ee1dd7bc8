"""Splitting a module into instructions. What they mean is for the caller to say."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

from tosaspv.ir import FormatError, Location
from tosaspv.spirv.tables import MAGIC, Op

HEADER_WORDS = 5


class Instruction(NamedTuple):
    opcode: int
    operands: "array[int]"
    """Every word after the first, with the result type and the result."""
    offset: int
    """In bytes from the start of the module, as `spirv-dis --offsets` shows it."""

    @property
    def name(self) -> str:
        names = (f"Op{name}" for name, opcode in vars(Op).items() if opcode == self.opcode)
        return next(names, f"opcode {self.opcode}")


def read_instructions(data: bytes | memoryview, file: str = "") -> Iterator[Instruction]:
    """The instructions of a module in either byte order. `file` names it in errors."""
    words = _words_of(data, file)
    position, end = HEADER_WORDS, len(words)
    while position < end:
        count, opcode = divmod(words[position], 1 << 16)
        instruction = Instruction(opcode, words[position + 1 : position + count], 4 * position)
        if count == 0:
            raise malformed(file, 4 * position, f"{instruction.name} has a word count of 0")
        if position + count > end:
            problem = f"{instruction.name} needs {count} words, and {end - position} are left"
            raise malformed(file, 4 * position, f"the module is cut short: {problem}")
        yield instruction
        position += count


def little_endian(data: bytes | memoryview) -> bytes:
    """A module in the byte order in which SPIRV-Tools reads strings correctly."""
    if bytes(data[:4]) != MAGIC.to_bytes(4, "big") or len(data) % 4:
        return bytes(data)
    words = array("I", bytes(data))
    words.byteswap()
    return words.tobytes()


def malformed(file: str, offset: int, problem: str) -> FormatError:
    return FormatError(f"{Location(file, place=f'offset {offset:#x}')}: {problem}")


def _words_of(data: bytes | memoryview, file: str) -> "array[int]":
    if bytes(data[:4]) not in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big")):
        raise malformed(file, 0, "this is not SPIR-V: the magic number is wrong")
    if len(data) % 4 or len(data) < 4 * HEADER_WORDS:
        problem = f"{len(data)} bytes are not a header and whole words"
        raise malformed(file, len(data), f"the module is cut short: {problem}")
    words = array("I")
    words.frombytes(data)
    if words[0] != MAGIC:
        words.byteswap()
    return words
