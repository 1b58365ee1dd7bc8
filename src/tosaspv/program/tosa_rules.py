"""How to read what a device says of TOSA. Sessions use these rules, and libraries carry them."""

from tosaspv.ops.target import PROFILES
from tosaspv.program.tables import TosaName, TosaRules

QUALITIES = {"accelerated": 0x1, "conformant": 0x2}
"""The `VkDataGraphTOSAQualityFlagsARM` that make a part of TOSA worth preferring to kernels."""
UNNAMED_EXTENSION = "EXT-INT4"
"""A module holds int4 as int8, so the instruction set has no such name for a device to give."""


def tosa_name(spelling: str) -> TosaName:
    return TosaName(spelling, spelling.upper().replace("_", "-").rpartition("-")[2])


RULES = TosaRules(
    instruction_set="TOSA.001000.1",
    query_extension="VK_ARM_data_graph_instruction_set_tosa",
    profiles=[*map(tosa_name, PROFILES)],
    assumed_profile="PRO-INT",
    emulation_profile="Emulation Layer",
    quality=sum(QUALITIES.values()),
)
