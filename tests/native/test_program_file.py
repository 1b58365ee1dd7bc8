"""The tables have one description, and a file of them is trusted only once it is checked."""

import runpy
import struct
import zlib

import pytest
from support import libraries
from support.commands import ROOT
from support.programs import program_for, with_state, write_program_file

from tosaspv.program import program_file, tables
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.program_file import before_the_weights
from tosaspv.program.table_fields import Form, c_name, fields_of, tables_version
from tosaspv.toolchain.cache import HEADERS

DAMAGED = "the program file is damaged: "


def test_the_generated_c_is_current():
    tool = runpy.run_path(ROOT / "tools" / "generate_program_tables.py")
    for path, text in tool["files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run tools/generate_program_tables.py"


def test_the_public_header_declares_its_records_as_they_are_described(tmp_path):
    tool = runpy.run_path(ROOT / "tools" / "generate_program_tables.py")
    lines = ['#include "tosaspv_tables.h"']
    for record in tables.PUBLIC:
        name, fields = c_name(record), fields_of(record)
        body = "".join(f"{member};" for field in fields for member in tool["members"](field))
        same = [f"sizeof(struct own_{name}) == sizeof({name})"]
        members = [f.name for f in fields] + [f.counter for f in fields if f.form is Form.LIST]
        same += [f"offsetof(struct own_{name}, {m}) == offsetof({name}, {m})" for m in members]
        lines += [f"struct own_{name} {{{body}}};", f'_Static_assert({"&&".join(same)}, "{name}");']
    (tmp_path / "check.c").write_text("\n".join(lines), encoding="utf-8")
    folders = HEADERS.find("include"), ROOT / "src/tosaspv/native/c/include"
    libraries.succeed(["cc", "-fsyntax-only", *(f"-I{f}" for f in folders), tmp_path / "check.c"])


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The path, the tables and the weights of a file that has a module and kernels."""
    path, graphs = tmp_path_factory.mktemp("file") / "a.program", [with_state(2)]
    model = write_program_file(
        path, graphs, [program_for(graphs, FAMILIES["cpu"])], with_module=True
    )
    return path, model, path.read_bytes()[-model.weights_bytes :]


def loading(programs, folder, contents):
    """What loading each of these says."""
    paths = [folder / str(number) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    finished = libraries.run(programs, "load", *paths, validated=False)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.splitlines()


def test_another_version_is_refused_by_name(programs, sound, tmp_path, monkeypatch):
    _, model, weights = sound
    monkeypatch.setattr(program_file, "tables_version", lambda: "2.0123abcd")
    assert loading(
        programs, tmp_path, [before_the_weights(model) + weights, b"\x03\x02\x23\x07"]
    ) == [
        f"this runtime reads program files of version {tables_version()}, and the file has "
        "another: 2.0123abcd",
        "this is not a program file: ",
    ]


def test_any_damage_is_refused(programs, sound, tmp_path):
    path, model, _ = sound
    whole, start = path.read_bytes(), len(before_the_weights(model))
    finished = libraries.run(programs, "damage", path, start + 40, validated=False)
    assert finished.returncode == 0, finished.stderr
    spoilt = [whole[:-1], whole + bytes(16), whole[:-1] + bytes([whole[-1] ^ 1])]
    assert loading(programs, tmp_path, spoilt) == [f"{DAMAGED}weights"] * 3


def changed(record, path, value):
    """With another value at a path of fields and positions."""
    if not path:
        return value(record) if callable(value) else value
    step, *rest = path
    if isinstance(step, str):
        return record._replace(**{step: changed(getattr(record, step), rest, value)})
    items = [*record]
    items[step] = changed(items[step], rest, value)
    return items


GRAPH, KERNELS = ("routes", 0, "program"), ("routes", -1, "program")
COMPUTE, FAR = (*KERNELS, "compute"), 2**64 - 16
FALSE_TABLES = [
    (("inputs", 0, "bytes"), 4, "tensors"),
    (("states", 0, "shape"), (2**40, 2**40), "tensors"),
    (("variants", 0, "outputs", 0, "element"), "", "tensors"),
    (("variants", 0, "outputs"), (), "variants"),
    (("variants",), (), "variants"),
    (("inputs", 0, "padded_bytes"), 2**20, "variants"),
    (KERNELS, None, "routes"),
    (COMPUTE, None, "routes"),
    (("routes", 0, "features", 0, "index"), 55, "features"),
    (("routes", 0, "features"), [tables.Feature("", n, 0) for n in range(13)], "features"),
    (("routes", -1, "buffer_usage"), 0, "dispatches"),
    ((*KERNELS, "state_sizes"), [0], "buffers"),
    ((*KERNELS, "uploads", 0, "data", "offset"), FAR, "uploads"),
    ((*KERNELS, "uploads", 0, "offset"), FAR, "uploads"),
    ((*KERNELS, "uploads", 0, "buffer"), 1, "uploads"),
    ((*KERNELS, "states"), (), "states"),
    ((*KERNELS, "states", 0, "region", "size"), 32, "states"),
    ((*KERNELS, "states", 1, "first", "offset"), FAR, "states"),
    ((*KERNELS, "plans"), (), "plans"),
    ((*KERNELS, "plans", 0, "end_dispatch"), 0, "plans"),
    ((*KERNELS, "plans", 0, "end_dispatch"), 99, "plans"),
    ((*GRAPH, "plans", 0, "end_dispatch"), 1, "plans"),
    ((*COMPUTE, "family_rules"), (), "family rules"),
    ((*COMPUTE, "preparation_count"), 1, "arguments"),
    ((*COMPUTE, "needs", "binding_alignment"), 0, "needs"),
    ((*COMPUTE, "kernels", 0, "code", "offset"), FAR, "kernels"),
    ((*KERNELS, "archive_bytes"), lambda size: size - 32, "kernels"),
    ((*KERNELS, "archive_bytes"), 2**31, "archive"),
    (("archive_offset",), FAR, "archive"),
    (("archive_offset",), 0, "states"),
    ((*COMPUTE, "kernels", 0, "binding_count"), 65, "kernels"),
    ((*COMPUTE, "dispatches", 0, "kernel"), 99, "dispatches"),
    ((*COMPUTE, "dispatches", -1, "first_argument"), lambda first: first + 1, "dispatches"),
    ((*COMPUTE, "dispatches", 0, "first_scalar"), 2**32 - 1, "dispatches"),
    ((*COMPUTE, "dispatches", 0, "address_count"), 2**31, "dispatches"),
    ((*COMPUTE, "arguments", 0, "kind"), 5, "arguments"),
    ((*COMPUTE, "arguments", 0, "buffer"), 9, "arguments"),
    ((*COMPUTE, "arguments", 0, "size"), 2**20, "arguments"),
    ((*COMPUTE, "arguments", 0), lambda region: region._replace(offset=4, size=4), "arguments"),
    ((*GRAPH, "plans", 0, "first_copies", 0, "destination", "size"), 4, "copies"),
    ((*GRAPH, "plans", 0, "last_copies", 0, "source", "offset"), FAR, "copies"),
    ((*GRAPH, "graphs", 0, "code", "size"), FAR, "graph"),
    ((*GRAPH, "graphs", 0, "bindings"), lambda all: [all[0], *all[:-1]], "bindings"),
    ((*GRAPH, "graphs", 0, "bindings", 0, "tensor", "shape"), (2**20,), "bindings"),
    ((*GRAPH, "graphs", 0, "constants", 0, "data", "size"), 4, "constants"),
]


def test_tables_that_point_astray_are_refused_whatever_their_checksum(programs, sound, tmp_path):
    _, model, weights = sound
    files = [before_the_weights(changed(model, *each[:2])) + weights for each in FALSE_TABLES]
    assert loading(programs, tmp_path, files) == [DAMAGED + table for *_, table in FALSE_TABLES]


def test_false_counts_under_a_true_checksum_stay_within_memory(programs, sound, tmp_path):
    whole = sound[0].read_bytes()
    [size] = struct.unpack_from("<Q", whole, 48)
    files = []
    for place in range(64, 64 + size - 4, 7):
        data = bytearray(whole)
        struct.pack_into("<I", data, place, [0, 3, 2**32 - 1][place % 3])
        struct.pack_into("<Q", data, 56, zlib.crc32(data[64 : 64 + size]))
        files.append(data)
    said = loading(programs, tmp_path, files)
    assert all(line.startswith((DAMAGED, "loaded")) for line in said)
    assert f"{DAMAGED}tables" in said
