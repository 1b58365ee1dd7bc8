"""Matches the array files that a user names to a model's inputs."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tosaspv.api.arrays import StoredArray, arrays_in
from tosaspv.ir import Array, Graph, InputError, InterfaceTensor
from tosaspv.ir.input_shapes import NameOrPosition
from tosaspv.runtime.arguments import position_finder

Key: TypeAlias = str | int | NameOrPosition


def find_inputs(specifications: Iterable[str]) -> dict[Key, StoredArray]:
    """The arrays that `FILE`, `NAME=FILE` or `FOLDER` stand for, by name or position.

    An array without a name is for the input at its own position among all the arrays.
    """
    found: dict[Key, StoredArray] = {}
    for specification in specifications:
        name, path = name_and_path(specification)
        for own_name, stored in _arrays_at(path, name):
            key: Key = name or own_name or len(found)
            # `np.savez` calls the arrays that it is given without names arr_0, arr_1 and so on.
            if not name and re.fullmatch(r"arr_\d+", own_name):
                key = NameOrPosition(own_name, len(found))
            if key in found:
                raise _given_twice(str(key), found[key], stored)
            found[key] = stored
    return found


def read_inputs(graph: Graph, found: Mapping[Key, StoredArray]) -> dict[str, Array]:
    """The data of `found`, by input name."""
    chosen = stored_by_position(graph.interface.inputs, found).items()
    return {graph.inputs[n].name: stored.read(graph.inputs[n].dtype) for n, stored in chosen}


def case_folder(specifications: Iterable[str], graph: Graph) -> Path | None:
    """The folder whose `input_N.npy` are all the graph's inputs, each at its own position."""
    found = find_inputs(specifications)
    chosen, empty = stored_by_position(graph.interface.inputs, found), _empty_positions(found)
    numbers = [n for n in range(len(graph.inputs) + len(empty)) if n not in empty]
    paths = {position: Path(stored.source) for position, stored in chosen.items()}
    folders = {path.parent for path in paths.values()}
    are_numbered = all(path.name == f"input_{numbers[at]}.npy" for at, path in paths.items())
    needed = {
        position for position, record in enumerate(graph.interface.inputs) if not record.state
    }
    is_whole = len(folders) == 1 and paths.keys() >= needed
    return folders.pop() if is_whole and are_numbered else None


def read_expected(folder: Path, graph: Graph) -> dict[str, Array]:
    """What any `expected_N.npy` in the folder hold, by output name."""
    expected = {}
    state = graph.interface.state
    for number, record in enumerate(x for x in graph.interface.outputs if x.name not in state):
        value = graph.outputs[record.name]
        path = folder / f"expected_{number}.npy"
        for stored in arrays_in(path).values() if path.exists() else ():
            shape = record.caller_shape or value.shape
            array = stored.read(value.dtype)
            if array.shape != shape and max(array.size, value.type.size) > 1:
                problem = f"{path} has shape {list(array.shape)}"
                raise InputError(f"{problem}, but output {record.name!r} has {list(shape)}")
            if array.dtype.kind == "V" and array.dtype != value.dtype.numpy:
                raise InputError(
                    f"{path} holds raw bytes, but output {record.name!r} is {value.type}"
                )
            expected[record.name] = array.reshape(shape)
    return expected


def stored_by_position(
    records: Sequence[InterfaceTensor], found: Mapping[Key, StoredArray]
) -> dict[int, StoredArray]:
    """A graph leaves out its source's empty inputs, so the positions after them move up."""
    position_of = position_finder(records)
    chosen: dict[int, StoredArray] = {}
    empty = _empty_positions(found)
    for key, stored in found.items():
        if not stored.nbytes:
            continue
        positions = (
            position_of(each - sum(n < each for n in empty) if isinstance(each, int) else each)
            for each in _meanings_of(key)
        )
        position = next((position for position in positions if position is not None), None)
        if position is None:
            known = ", ".join(repr(record.name) for record in records) or "none"
            problem = f"the model has no input {_meanings_of(key)[-1]!r} for {stored.source}"
            raise InputError(f"{problem}; its inputs are {known}")
        if position in chosen:
            raise _given_twice(records[position].name, chosen[position], stored)
        chosen[position] = stored
    return chosen


def _empty_positions(found: Mapping[Key, StoredArray]) -> set[int]:
    meanings = (_meanings_of(key)[-1] for key, stored in found.items() if not stored.nbytes)
    return {each for each in meanings if isinstance(each, int)}


def _meanings_of(key: Key) -> tuple[str | int, ...]:
    """A name comes before a position."""
    if isinstance(key, NameOrPosition):
        return key
    return (key, int(key)) if isinstance(key, str) and re.fullmatch(r"\d{1,9}", key) else (key,)


def _arrays_at(path: Path, name: str) -> Iterator[tuple[str, StoredArray]]:
    """With the names that they have in an `.npz`. Of several, `name` picks one."""
    if path.is_dir() and not name:
        files = (path / f"input_{number}.npy" for number in itertools.count())
        present = list(itertools.takewhile(Path.exists, files))
        if not present:
            raise InputError(f"{path}: this folder has no input_0.npy")
        yield from (("", stored) for file in present for stored in arrays_in(file, 0).values())
        return
    arrays = arrays_in(path, least_size=0)
    if not arrays:
        raise InputError(f"{path}: holds no array")
    if name and len(arrays) > 1:
        if name not in arrays:
            raise InputError(f"{path}: has no array {name!r}; it has {', '.join(arrays)}")
        arrays = {name: arrays[name]}
    yield from arrays.items()


def name_and_path(specification: str) -> tuple[str, Path]:
    """A name and a path. Either may hold an equals sign, so the path that exists decides."""
    splits = [("", specification)] + [
        (specification[: sign.start()].strip(), specification[sign.end() :].strip())
        for sign in re.finditer("=", specification)
    ]
    # A shell leaves the tilde of `NAME=~/x.npy` alone.
    paths = [(name, os.path.expanduser(path)) for name, path in splits]  # noqa: PTH111 (no raising)
    name, path = next((pair for pair in paths if os.path.lexists(pair[1])), paths[-1])
    return name, Path(path)


def _given_twice(name: str, first: StoredArray, second: StoredArray) -> InputError:
    return InputError(f"input {name!r} is given twice, by {first.source} and by {second.source}")
