"""Copies an ELF library, with those beside it that it needs, under names that nothing else has.

A process holds one library of each name, and the first to be loaded wins. So one that needs a newer
libstdc++ than numpy has brought in can load only if it knows its own by another name.
"""

import tempfile
from pathlib import Path

import lief

from tosaspv.ir import FileError

_USUAL, _PRIVATE = "lib", "tsp"


def private_copy(library: Path) -> Path:
    """The copy of a library that seeks what it needs in its own folder. It is made only once."""
    folder = library.parent
    copy = folder / _renamed(library.name)
    if copy.exists():
        return copy
    try:
        with tempfile.TemporaryDirectory(dir=folder) as drafts:
            names = [library.name]
            for name in names:
                needed = _copy(folder / name, Path(drafts, name))
                names += [each for each in needed if each not in names]
            # The library itself goes last, so that another process finds all of them or none.
            for name in reversed(names):
                Path(drafts, name).replace(folder / _renamed(name))
    except OSError as error:
        raise FileError(f"cannot copy {library}: {error.strerror or error}") from None
    return copy


def _renamed(name: str) -> str:
    return _PRIVATE + name.removeprefix(_USUAL)


def _copy(source: Path, draft: Path) -> list[str]:
    """Write the copy, and list the libraries beside it that it names."""
    elf = lief.ELF.parse(source)
    if elf is None:
        raise OSError(f"{source.name} is not an ELF library")
    # A unique symbol is shared even between libraries that are otherwise apart, and two copies of
    # libstdc++ that share their locale's numbering crash.
    for symbol in elf.dynamic_symbols:
        if symbol.binding == lief.ELF.Symbol.BINDING.GNU_UNIQUE:
            symbol.binding = lief.ELF.Symbol.BINDING.WEAK
    named = (lief.ELF.DynamicEntryLibrary, lief.ELF.DynamicSharedObject)
    entries = [entry for entry in elf.dynamic_entries if isinstance(entry, named)]
    beside = []
    for each in (*entries, *elf.symbols_version_requirement):
        name = str(each.name)
        if name.startswith(_USUAL) and source.with_name(name).exists():
            each.name = _renamed(name)
            beside.append(name)
    draft.write_bytes(elf.write_to_bytes())
    return [*dict.fromkeys(beside)]
