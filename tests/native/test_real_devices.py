"""The plan that a library and a session take, on mocks that answer as real devices do."""

from pathlib import Path

import pytest
from support import libraries
from support.kernels import Draft
from support.programs import program_for, write_program_file
from support.real_devices import REAL_DEVICES, SHAPES, Reported

from tosaspv import ops
from tosaspv.codegen.rungs import Rungs
from tosaspv.native.features import BEFORE_PROMOTION, STRUCTURES
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.device_rules import profile_from
from tosaspv.program.ladder import ladder_of

DOTS, HALVES, MATRICES = "dot products", "f16 arithmetic", "cooperative matrices"
LANES = "whole subgroups"
ON_MATRICES = f"{MATRICES}, {HALVES}", MATRICES
EXPECTED = {
    "Radeon R7 200, AMD": ("radeon", "", ""),
    "Radeon RX 580, AMD": ("radeon", "", ""),
    "Radeon RX 5700, AMD": ("radeon", HALVES, ""),
    "Radeon RX 6600, RADV": ("radeon", HALVES, DOTS),
    "Radeon RX 7800 XT, AMD": ("radeon", *ON_MATRICES),
    "Radeon RX 9070 XT, RADV": ("radeon", *ON_MATRICES),
    "Radeon Vega 48, MoltenVK": ("radeon", "", ""),
    "GTX 660": ("nvidia", "", ""),
    "GTX 1060": ("nvidia", "", DOTS),
    "GTX 1650": ("nvidia", HALVES, DOTS),
    "RTX 2060": ("nvidia", *ON_MATRICES),
    "RTX 5080": ("nvidia", *ON_MATRICES),
    "HD 520, Intel": ("intel", HALVES, ""),
    "UHD 620, Mesa": ("intel", HALVES, ""),
    "Iris Xe, Mesa": ("intel", HALVES, DOTS),
    "Arc A770, Intel": ("intel", HALVES, DOTS),
    "M1, MoltenVK 1.2": ("apple", "", ""),
    "M5, MoltenVK 1.4": ("apple", "", ""),
    "M5, KosmicKrisp": ("apple", "", ""),
    "lavapipe 26.1": ("cpu", f"{HALVES}, {LANES}", LANES),
    "Mali, Android 2022": ("mali", "", ""),
    "Mali, Android 2025": ("mali", "", ""),
    "PowerVR, Android 15": ("powervr", "", ""),
    "Adreno, Android 16": ("adreno", "", DOTS),
    "a made-up phone with Vulkan 1.1 and every extension": ("mali", HALVES, DOTS),
}
"""The family, and what its plans for f16 and for i8 use."""
_EXTENSIONS = ("driver_properties", "shader_float_controls", "shader_float16_int8")
_MADE_UP = Reported(
    *(1, 0x13B5, 9, 16, 512, 32, 35, 64, "dDhrpsRPgi"),
    extensions=tuple(f"VK_KHR_{name}" for name in (*_EXTENSIONS, "shader_integer_dot_product")),
)


def layer(dtype):
    """A product, and the sums of its rows."""
    draft = Draft()
    x, weight = draft.input((1, 16, 16, 256), dtype), draft.const((256, 1, 1, 256), dtype)
    y = ops.conv2d(x, weight, acc_type={"i8": "i32"}.get(dtype, "f32"))
    if dtype == "f16":
        y = ops.conv2d(y, draft.const((8, 1, 1, 256), dtype), acc_type="f16")
    return draft.graph(ops.reduce_sum(ops.reshape(y, (2, y.type.size // 2)), 1))


GRAPHS = {dtype: layer(dtype) for dtype in ("f32", "f16", "i8")}


@pytest.fixture(scope="module")
def plans_in_c(pair, build, tmp_path_factory):
    program = build(pair[0], main=Path(__file__).with_name("reported_device.c"))
    files = [tmp_path_factory.mktemp("ladders") / dtype for dtype in GRAPHS]
    for path, graph in zip(files, GRAPHS.values(), strict=True):
        ladders = (map(Rungs([graph]).program_for, ladder_of(family)) for family in FAMILIES)
        write_program_file(path, [graph], [each for ladder in ladders for each in ladder if each])

    def chosen(device):
        facts = device.numbers() | dict.fromkeys(device.extensions, 1)
        for type, members, _ in (STRUCTURES | BEFORE_PROMOTION).values():
            facts |= {f"{type}.{index}": 1 for name, index in members.items() if name in facts}
        if "m" in device.letters:
            facts["VK_KHR_cooperative_matrix"] = 1
        words = (f"{name}={number}" for name, number in facts.items())
        return libraries.run(program, *files, "--", *words, validated=False).stdout.splitlines()

    return chosen


@pytest.mark.parametrize("name", EXPECTED)
def test_each_gets_its_family_and_what_it_has(plans_in_c, name, tmp_path):
    device, (family, *uses) = REAL_DEVICES.get(name, _MADE_UP), EXPECTED[name]
    expected = [f"{family}: {each}" for each in (LANES if family == "cpu" else "", *uses)]
    assert plans_in_c(device) == expected
    profile = profile_from(device.numbers(), SHAPES)
    for graph, wanted in zip(GRAPHS.values(), expected, strict=True):
        in_a_session = program_for([graph], profile)
        route = write_program_file(tmp_path / "own", [graph], [in_a_session]).routes[0]
        assert f"{route.name}: {route.uses}" == wanted


def test_every_report_is_tried():
    assert REAL_DEVICES.keys() <= EXPECTED.keys()
