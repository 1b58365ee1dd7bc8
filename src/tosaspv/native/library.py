"""The files of an exported library. Only the tables and three names differ from model to model."""

import re
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path

from tosaspv.ir import InputError
from tosaspv.native.c_source import Definitions
from tosaspv.native.library_folder import with_settings
from tosaspv.native.model_tables import ModelTables
from tosaspv.program.table_fields import tables_version
from tosaspv.support.atomic import Content

_MOST_NAME_LETTERS = 64
_NOTICE = "Written by `tosaspv export`."


def library_files(name: str, tables: ModelTables, folder: Path) -> Mapping[Path, Content | None]:
    """For `write_files`."""
    header = f'/* {_NOTICE} */\n\n#include "{name}_model.h"\n\n'
    texts = {
        f"{name}_model.c": header + _tables_source(name, tables),
        f"{name}_model.h": _declaration(name),
        "program/model.h": f"{header}#define MODEL {name}_model\n"
        f'#define WEIGHTS_FILE "{name}.weights"\n',
    }
    sources = dict(_fixed_sources()) | {path: text.encode() for path, text in texts.items()}
    settings = f'# {_NOTICE}\nset(TOSASPV_NAME "{name}")\n'
    return with_settings(folder, sources, settings, {f"{name}.weights": tables.weights.write})


def _tables_source(name: str, tables: ModelTables) -> str:
    definitions = Definitions()
    model = definitions.initializer(tables.model())
    return (
        '#include "tosaspv_tables.h"\n\n'
        f"#if TOSASPV_TABLES_VERSION != 0x{tables_version().replace('.', '')}\n"
        '#error "export all the models of one program with one release of tosaspv"\n'
        f"#endif\n\n{definitions}\nconst tosaspv_model {name}_model = {model};\n"
    )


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
