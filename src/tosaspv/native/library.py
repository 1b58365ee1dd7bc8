"""The files of an exported library. Only the tables and three names differ from model to model."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import BinaryIO

from tosaspv.ir import InputError
from tosaspv.native.c_source import Initializer, Tables, initializer
from tosaspv.native.library_folder import with_settings
from tosaspv.native.ports import Ports
from tosaspv.native.weights_file import Weights
from tosaspv.support.atomic import Content

_TABLES_VERSION = 2
_MOST_NAME_LETTERS = 64
_NOTICE = "Written by `tosaspv export`."


class Library:
    """Tables and weights, which routes add to. `spool` is an empty temporary file."""

    def __init__(self, name: str, ports: Ports, spool: BinaryIO) -> None:
        self._name = name
        self._ports = ports
        self._spool = spool
        self.tables = Tables()
        self.weights = Weights(spool)

    def files(self, routes: Sequence[Initializer], folder: Path) -> Mapping[Path, Content | None]:
        """For `write_files`. `routes` come best first."""
        name = self._name
        header = f'/* {_NOTICE} */\n\n#include "{name}_model.h"\n\n'
        texts = {
            f"{name}_model.c": self._tables_source(header, routes),
            f"{name}_model.h": _declaration(name),
            "program/model.h": f"{header}#define MODEL {name}_model\n"
            f'#define WEIGHTS_FILE "{name}.weights"\n',
        }
        sources = dict(_fixed_sources()) | {path: text.encode() for path, text in texts.items()}
        return with_settings(
            folder,
            sources,
            f'# {_NOTICE}\nset(TOSASPV_NAME "{name}")\n',
            {f"{name}.weights": self._copy_weights},
        )

    def _tables_source(self, header: str, routes: Sequence[Initializer]) -> str:
        tables, ports = self.tables, self._ports
        sides = {
            "inputs": ports.inputs,
            "outputs": ports.outputs,
            "state_tensors": [input for input, _ in ports.states],
        }
        members: list[Initializer] = []
        for side, tensors in sides.items():
            members += tables.counted("tosaspv_tensor", side, [t.row(tables) for t in tensors])
        members += tables.counted("tosaspv_route", "routes", routes)
        model = initializer((*members, self.weights.size, self.weights.checksum))
        return (
            f'{header}#include "tosaspv_tables.h"\n\n'
            f"#if TOSASPV_TABLES_VERSION != {_TABLES_VERSION}\n"
            '#error "export all the models of one program with one release of tosaspv"\n'
            f"#endif\n\n{tables}\nconst tosaspv_model {self._name}_model = {model};\n"
        )

    def _copy_weights(self, file: BinaryIO) -> None:
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)


def checked_name(name: str) -> str:
    """A name that is safe as an identifier, a CMake target and a file."""
    is_identifier = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)
    if not is_identifier or len(name) > _MOST_NAME_LETTERS or name.lower() == "tosaspv":
        raise InputError(
            f"{name!r} cannot name a C library",
            remedy=f"use up to {_MOST_NAME_LETTERS} ASCII letters, digits and underscores, "
            "starting with a letter",
        )
    return name


def name_after(model: Path) -> str:
    """The file's name, or its folder's if the file is only called "model"."""
    stem = model.name.partition(".")[0]
    label = model.absolute().parent.name if stem.lower() == "model" else stem
    name = re.sub(r"[^A-Za-z0-9]+", "_", label).strip("_")
    if not name[:1].isalpha() or name.lower() == "tosaspv":
        name = f"network_{name}".rstrip("_")
    return name[:_MOST_NAME_LETTERS]


def _declaration(name: str) -> str:
    return (
        f"/* {_NOTICE} Its weights are in {name}.weights. */\n\n"
        f"#ifndef TOSASPV_MODEL_{name}_H\n#define TOSASPV_MODEL_{name}_H\n\n"
        '#include "tosaspv.h"\n\n'
        '#ifdef __cplusplus\nextern "C" {\n#endif\n\n'
        f"extern const tosaspv_model {name}_model;\n\n"
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
    )


def _fixed_sources() -> Iterator[tuple[str, bytes]]:
    root = resources.files("tosaspv.native") / "c"
    yield "CMakeLists.txt", (root / "CMakeLists.txt").read_bytes()
    for folder in ("include", "runtime", "program"):
        for file in (root / folder).iterdir():
            yield f"{folder}/{file.name}", file.read_bytes()
