"""The library as an application uses it. guest.c holds the expectations."""

import graphlib
import re
from pathlib import Path

import pytest
from support import libraries
from support.commands import ROOT

from tosaspv.native.features import BEFORE_PROMOTION, STRUCTURES
from tosaspv.toolchain.cache import C_LINTER, HEADERS

GUEST = Path(__file__).with_name("guest.c")


def run_guest(program, pair, route):
    weights = (folder / f"{folder.name}.weights" for folder in pair)
    result = libraries.run(program, route, *weights, emulated=route == "graph")
    assert result.returncode == 0, result.stdout + result.stderr
    counts = re.findall(r"(\d+) calls failed in turn", result.stdout)
    assert len(counts) == 2 and min(map(int, counts)) >= 7


@pytest.fixture(scope="module")
def guest(pair, build):
    return build(*pair, main=GUEST)


@pytest.mark.parametrize("route", ["graph", "cpu", "generic"])
def test_failures_leak_nothing_and_two_models_share_frames(guest, pair, route):
    run_guest(guest, pair, route)


def test_as_cplusplus_with_headers_that_predate_the_extensions(pair, tmp_path):
    headers = HEADERS.find("include")
    core = (headers / "vulkan/vulkan_core.h").read_text(encoding="utf-8")
    newer = r"VK_ARM_tensors|VK_ARM_data_graph\w*|VK_QCOM_data_graph\w*|VK_\w+_cooperative_\w+"
    older, count = re.subn(rf"// ({newer}) is a preprocessor guard.*?\n\n\n", "", core, flags=re.S)
    assert count >= 3
    # Later extensions name types of those that are now gone.
    older = re.sub(r"typedef struct VkTensor\w+ \{[^}]*\} \w+;", "", older)
    older = re.sub(r"VKAPI_ATTR [^;]*VkTensor[^;]*;", "", older)
    older = re.sub(r".*(VkTensor|VK_FORMAT_FEATURE_2_TENSOR).*", "", older)
    (tmp_path / "vulkan").mkdir()
    (tmp_path / "vulkan/vulkan_core.h").write_text(older, encoding="utf-8")
    (tmp_path / "vulkan/vulkan.h").write_text('#include "vulkan_core.h"\n', encoding="utf-8")
    flags = [*libraries.LANGUAGES["c++"], *libraries.STRICT, f"-idirafter{headers}"]
    flags.append(f"-idirafter{headers / 'vulkan'}")
    objects = libraries.compile_runtime(pair[0], tmp_path / "objects", flags, tmp_path)
    run_guest(
        libraries.link(tmp_path / "guest", GUEST, pair, objects, flags, tmp_path), pair, "graph"
    )
    libraries.link(tmp_path / "run", pair[0] / "program/run.c", pair, objects, flags, tmp_path)


def test_features_are_where_the_headers_have_them(tmp_path):
    lines = ["#include <stddef.h>", "#include <vulkan/vulkan_core.h>"]
    for structure, (number, members, _) in (STRUCTURES | BEFORE_PROMOTION).items():
        words = re.findall(r"[A-Z]{3}$|[A-Z][a-z]+(?:8|16)?|\d", structure.removeprefix("Vk"))
        is_basic = structure == "VkPhysicalDeviceFeatures"
        constant = "_".join(words).upper() + ("_2" if is_basic else "")
        lines.append(f'_Static_assert(VK_STRUCTURE_TYPE_{constant} == {number}, "{structure}");')
        start = "0" if is_basic else "sizeof(VkBaseOutStructure)"
        for name, index in members.items():
            place = f"offsetof({structure}, {name}) == {start} + 4 * {index}"
            lines.append(f'_Static_assert({place}, "{name}");')
    (tmp_path / "check.c").write_text("\n".join(lines), encoding="utf-8")
    libraries.succeed(["cc", "-fsyntax-only", f"-I{HEADERS.find('include')}", tmp_path / "check.c"])


@pytest.fixture(scope="module")
def ours(pair, tmp_path_factory):
    """The runtime's own objects, with no sanitizer."""
    folder = tmp_path_factory.mktemp("plain") / "objects"
    libraries.compile_runtime(pair[0], folder, ["cc", "-O1"])
    return [folder / f"{path.stem}.o" for path in pair[0].glob("runtime/*.c")]


def test_the_runtimes_files_do_not_depend_on_each_other_in_a_circle(pair, ours):
    """By what each calls, and by the headers that it includes. A header counts as its source."""
    symbols = {path.stem: libraries.succeed(["nm", path]) for path in ours}
    homes = {name: file for file in symbols for name in re.findall(r" T (\S+)", symbols[file])}
    order = graphlib.TopologicalSorter()
    for path in pair[0].glob("runtime/*"):
        included = re.findall(r'#include "(\w+)\.h"', path.read_text(encoding="utf-8"))
        called = map(homes.get, re.findall(r" U (tosaspv_\w+)", symbols.get(path.stem, "")))
        order.add(path.stem, *{*included, *called} - {path.stem})
    assert {"session", "memory"} <= {*order.static_order()}


def test_the_runtime_has_no_global_state_and_neither_prints_nor_exits(ours):
    symbols = re.findall(r" (\w) (\S+)", libraries.succeed(["nm", *ours]))
    assert [name for kind, name in symbols if kind in "bBdDC"] == []
    foreign = {name for kind, name in symbols if kind in "TU" and not name.startswith("tosaspv_")}
    allowed = {"calloc", "free", "memcmp", "memcpy", "memmove", "memset", "strcmp", "toupper"}
    allowed.add("__ctype_toupper_loc")
    assert foreign <= allowed | {"__stack_chk_fail", "_GLOBAL_OFFSET_TABLE_"}


def test_clang_tidy(pair, tmp_path):
    (tmp_path / "upscaler_model.h").write_text(
        '#include "tosaspv.h"\nextern const tosaspv_model upscaler_model;\n', encoding="utf-8"
    )
    sources = [*pair[0].rglob("*.c"), *GUEST.parent.glob("*.c"), *ROOT.glob("examples/*/*.c")]
    builtin = libraries.succeed(["cc", "-print-file-name=include"]).strip()
    flags = ["-std=c99", f"-isystem{builtin}", f"-I{tmp_path}", *libraries.includes(*pair)]
    linter = C_LINTER.find("bin/clang-tidy")
    libraries.succeed(
        [linter, "--quiet", f"--config-file={ROOT}/.clang-tidy", *sources, "--", *flags]
    )
