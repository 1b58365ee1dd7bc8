"""A session and the library choose alike, on devices that are mocks."""

from pathlib import Path

import pytest
from support import libraries
from support.programs import program_for, write_program_file

from tosaspv import DeviceError, Graph, ops
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.device_rules import rule_for
from tosaspv.runtime.vulkan import graph_queries
from tosaspv.runtime.vulkan.devices import choose_device

INTEGRATED, CPU, MESA, HONEYKRISP = 1, 4, 0x10005, 26
FAST, EXACT, GOOD = 1, 2, 3


def graph_that_needs(part):
    x = ops.input("x", (4,), "f32" if part == "PRO-FP" else "i32")
    if part in ("either", "PRO-FP"):
        return Graph([x], ops.add(x, x))
    rounding = "DOUBLE_ROUND" if part == "EXT-DOUBLEROUND" else "SINGLE_ROUND"
    return Graph([x], ops.rescale(x, 2**30, 40, rounding_mode=rounding, out_type="i8"))


@pytest.fixture(scope="module")
def route_on(pair, build, tmp_path_factory):
    program = build(pair[0], main=Path(__file__).with_name("mock_device.c"))
    folder = tmp_path_factory.mktemp("rules")

    def chosen(part, *device):
        if not (folder / part).exists():
            graphs = [graph_that_needs(part)]
            programs = [program_for(graphs, profile) for profile in FAMILIES.values()]
            write_program_file(folder / part, graphs, programs, with_module=True)
        finished = libraries.run(program, folder / part, *device, validated=False)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.strip()

    return chosen


@pytest.mark.parametrize(
    ("device", "family"),
    [
        ((INTEGRATED, 9, 0x13B5), "mali"),
        ((INTEGRATED, 21, 0x144D), "radeon"),
        ((INTEGRATED, HONEYKRISP, MESA), "apple"),
        ((CPU, 13, MESA), "cpu"),
        ((CPU, 1, 0x1002), "cpu"),
        ((INTEGRATED, 99, 0x1234), "generic"),
    ],
)
def test_the_family(route_on, device, family):
    assert rule_for(*device).family == route_on("either", *device) == family


def session_takes_the_graph(monkeypatch, part, names):
    profiles = {name: flags for name, flags in names.items() if "pro" in name.lower()}
    extensions = {name: flags for name, flags in names.items() if name not in profiles}
    offered = graph_queries._TosaNames(profiles, extensions, "8K")
    monkeypatch.setattr(graph_queries, "_tosa_of", lambda device, family: offered)
    support = graph_queries.query_support(choose_device(emulated=True))
    try:
        support.without_doubts().require_runnable(graph_that_needs(part))
    except DeviceError:
        return False
    return True


@pytest.mark.parametrize(
    ("part", "names", "is_taken"),
    [
        ("PRO-INT", {"PRO-INT": GOOD}, True),
        ("PRO-INT", {"tosa_pro_int": GOOD}, True),
        ("PRO-INT", {"PRO-INT": FAST, "PRO-FP": GOOD}, False),
        ("PRO-INT", {"PRO-INT": EXACT, "PRO-FP": GOOD}, False),
        ("PRO-INT", {"PRO-FP": GOOD}, False),
        ("PRO-INT", {}, True),
        ("PRO-INT", {"a later profile": GOOD}, True),
        ("PRO-INT", None, True),
        ("PRO-FP", {}, False),
        ("PRO-FP", None, False),
        ("either", {"PRO-FP": GOOD}, True),
        ("either", {"PRO-INT": FAST}, False),
        ("EXT-DOUBLEROUND", {"PRO-INT": GOOD, "EXT-DOUBLEROUND": GOOD}, True),
        ("EXT-DOUBLEROUND", {"PRO-INT": GOOD, "EXT-DOUBLEROUND": EXACT}, False),
        ("EXT-DOUBLEROUND", {"PRO-INT": GOOD}, False),
    ],
    ids=str,
)
def test_the_native_graph(route_on, monkeypatch, part, names, is_taken):
    """Where `names` is None, the device cannot be asked."""
    answers = [] if names is None else ["asked", *(word for each in names.items() for word in each)]
    route = route_on(part, INTEGRATED, 9, 0x13B5, "graphs", *answers)
    assert route == ("graph" if is_taken else "mali")
    assert session_takes_the_graph(monkeypatch, part, names or {}) == is_taken
