"""Two small libraries, and their runtime compiled once under the sanitizers."""

import functools
from pathlib import Path

import pytest
from support import libraries

import tosaspv
from tosaspv import Graph, ops


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """The models that guest.c describes."""
    folder = tmp_path_factory.mktemp("pair")
    x, total = ops.input("x", (2, 3), "i32"), ops.input("total", (2, 3), "i32")
    ones = ops.cast(ops.const([[1] * 3] * 2, "i8"), "i32")
    tosaspv.save(Graph([x], ops.add(ops.add(x, x), ones)), folder / "first.spv", fold=False)
    more = ops.add(total, x)
    tosaspv.save(Graph([total, x], {"more": more, "less": ops.negate(more)}), folder / "second.spv")
    options = ("--gpu", "cpu", "--no-fold")
    return (
        libraries.export(folder / "first.spv", folder / "first", *options),
        libraries.export(folder / "second.spv", folder / "second", *options, "--state=more=total"),
    )


@pytest.fixture(scope="session")
def build(pair, tmp_path_factory):
    """Links a program for some libraries: by default `run`, for the first of them."""

    @functools.cache
    def runtime(language):
        flags = [*libraries.LANGUAGES[language], *libraries.STRICT, *libraries.SANITIZED]
        objects = tmp_path_factory.mktemp("runtime") / "objects"
        return libraries.compile_runtime(pair[0], objects, flags), flags

    def linked(*folders, main=None, language="c", wrapped=()):
        source = main or folders[0] / "program" / "run.c"
        objects, flags = runtime(language)
        flags = [*flags, *(f"-Wl,--wrap={name}" for name in wrapped)]
        return libraries.link(folders[0] / source.stem, source, folders, objects, flags)

    return linked


@pytest.fixture(scope="session")
def programs(pair, build):
    """The one build that runs every program file."""
    return build(pair[0], main=Path(__file__).with_name("programs.c"))
