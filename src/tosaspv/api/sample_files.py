"""Samples on disk: which files there are, which input each is for, and which belong together."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.api.inputs import find_inputs, name_and_path
from tosaspv.ir import InputError

_REMEDY = "write NAME=FOLDER or NAME=FILE for each input, or keep each sample in an .npz"


class _File(NamedTuple):
    """An `.npy`, an `.npz` or a case folder."""

    path: Path
    name: str = ""
    """Of the input that it is for, if that has been said."""
    is_listed: bool = True
    """Whether the user named it, and so chose its place in the order, or only its folder."""

    def __str__(self) -> str:
        return f"{self.name}={self.path}" if self.name else str(self.path)


def sample_files(inputs: Sequence[str], specifications: Iterable[str]) -> Iterator[list[str]]:
    """Sets of files, each with an array for every one of `inputs`, as `find_inputs` takes them."""
    series: dict[str, list[_File]] = defaultdict(list)
    unnamed = []
    for specification in specifications:
        for file in _files_at(*name_and_path(specification), inputs):
            keys = [*find_inputs([str(file)])] if len(inputs) > 1 else [0]
            if len(keys) >= len(inputs):
                yield [str(file)]
            elif isinstance(keys[0], str):
                series[keys[0]].append(file)
            else:
                unnamed.append(file)
    for name, files in _by_input(unnamed, [name for name in inputs if name not in series]):
        series[name] += [file._replace(name=name) for file in files]
    _require_matching(series)
    yield from ([*map(str, files)] for files in zip(*series.values(), strict=True))


def _files_at(name: str, path: Path, inputs: Sequence[str]) -> list[_File]:
    if not path.is_dir() or (not name and _is_case(path, inputs)):
        return [_File(path, name)]
    entries = sorted(
        (entry for entry in path.iterdir() if not entry.name.startswith(".")),
        key=lambda entry: (_words(entry.name), entry.name),
    )
    files = []
    for entry in entries:
        if entry.suffix.lower() in (".npy", ".npz") or _is_case(entry, inputs):
            files.append(_File(entry, name, is_listed=False))
        elif entry.is_dir() and entry.name in inputs and not name:
            files += _files_at(entry.name, entry, inputs)
    if not files:
        raise InputError(f"{path}: has no .npy or .npz file, and no folder with input_0.npy")
    return files


def _is_case(folder: Path, inputs: Sequence[str]) -> bool:
    """With more `input_N.npy` than the model has inputs, N numbers the samples."""
    return (folder / "input_0.npy").exists() and not (folder / f"input_{len(inputs)}.npy").exists()


def _by_input(files: Sequence[_File], inputs: Sequence[str]) -> Iterable[tuple[str, list[_File]]]:
    """By the names of their folders or their own, or else by the order in which they were given."""
    series: dict[str, list[_File]] = defaultdict(list)
    folders = [file.path.parent.name for file in files]
    for names in (folders, [_input_in(file.path.stem, inputs) for file in files]):
        if set(names) == set(inputs):
            for name, file in zip(names, files, strict=True):
                series[name].append(file)
            return series.items()
    if len(files) <= len(inputs) and all(file.is_listed for file in files):
        return [(name, [file]) for name, file in zip(inputs, files, strict=False)]
    for file in files:
        origin = re.sub(r"\d+", "", str(file.path)) if file.is_listed else str(file.path.parent)
        series[origin].append(file)
    if len(series) != len(inputs):
        found = f"{', '.join(map(str, files[:3]))}{', ...' * (len(files) > 3)}"
        wanted = ", ".join(map(repr, inputs))
        problem = f"cannot tell which input each of {found} is for"
        raise InputError(f"{problem}, among {wanted}" if inputs else problem, remedy=_REMEDY)
    return zip(inputs, series.values(), strict=True)


def _input_in(stem: str, inputs: Sequence[str]) -> str:
    """The input with the longest name that is a part of `stem`, as `mask` is of `mask_07`."""

    def spaced(name: str) -> str:
        return f" {' '.join(_words(name))} "

    return max((name for name in inputs if spaced(name) in spaced(stem)), key=len, default="")


def _words(name: str) -> list[str]:
    """Its runs of letters, and its numbers padded so that they sort in counting order."""
    words = re.findall(r"\d+|[^\W\d_]+", name.lower())
    return [word.zfill(20) if word.isdecimal() else word for word in words]


def _require_matching(series: dict[str, list[_File]]) -> None:
    """The files of one sample have the same name, but for what all of an input's files share."""
    if len({len(files) for files in series.values()}) > 1:
        counts = ", ".join(f"{len(files)} for {name!r}" for name, files in series.items())
        raise InputError(f"each input needs as many files as the others; found {counts}")
    in_folders = [files for files in series.values() if not any(file.is_listed for file in files)]
    for first, *others in zip(*map(_labelled, in_folders), strict=True):
        for label, path in others:
            if label != first[0]:
                problem = f"{first[1]} and {path} would be one sample, but their names differ"
                raise InputError(problem, remedy="give the files of a sample one name or number")


def _labelled(files: Sequence[_File]) -> list[tuple[set[str], Path]]:
    words = [set(_words(file.path.stem)) for file in files]
    shared = set.intersection(*words)
    return [(own - shared, file.path) for own, file in zip(words, files, strict=True)]
