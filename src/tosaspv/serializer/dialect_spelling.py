"""How MLIR's SPIR-V dialect spells TOSA's operators, types and enumerations."""

import re
from collections.abc import Mapping

from tosaspv.ir import DType
from tosaspv.ops.parameters import Kind
from tosaspv.serializer.spelling import ENUMERATIONS
from tosaspv.spirv.tables import TOSA_INSTRUCTIONS

PREFIX = "spirv.Tosa."
STAMP = "tosaspv.stamp"
"""The module's attribute that holds what a `.spv` has in strings."""
ELEMENTS = {
    DType.BOOL: "i1",
    DType.INT8: "i8",
    DType.INT16: "i16",
    DType.INT32: "i32",
    DType.INT48: "i64",
    DType.FP8E4M3: "f8E4M3FN",
    DType.FP8E5M2: "f8E5M2",
    DType.FP16: "f16",
    DType.BF16: "bf16",
    DType.FP32: "f32",
}


def _camel_case(name: str) -> str:
    """`str.title` also gives the capital of Conv2D."""
    words = re.sub(r"^(ARG|MAT|INT)", r"\1_", name).split("_")
    return "".join(word if "FFT" in word else word.title() for word in words)


OPERATIONS = {name: PREFIX + _camel_case(name) for name in TOSA_INSTRUCTIONS}
"""By the operator's name in the specification."""
CASES: Mapping[Kind, Mapping[object, str]] = {
    kind: {
        member: member.name if isinstance(member, DType) else _camel_case(str(member))
        for member in members
    }
    for kind, members in ENUMERATIONS.items()
}
