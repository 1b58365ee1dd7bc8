"""`quantize`'s `interface=`: the types, scales and zero points that a caller fixes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from tosaspv.ir import DType, Graph, InputError, Quantization
from tosaspv.passes.quantize.request import Chosen

_TYPES = {
    **dict.fromkeys(["uint8", "ui8", "u8"], (DType.INT8, True)),
    **dict.fromkeys(["int8", "i8"], (DType.INT8, False)),
    **dict.fromkeys(["int16", "i16"], (DType.INT16, False)),
}
_LEAST_SCALE, _GREATEST_SCALE = 1e-30, 1e30


def chosen_interface(
    graph: Graph, interface: Mapping[str, Any] | None, state: Mapping[str, str]
) -> dict[str, Chosen]:
    """A choice for one end of a state holds for both."""
    if not isinstance(interface, Mapping | None):
        raise InputError(f"interface must map names to types, and not be {interface!r}")
    tensors = [*((value.name, value) for value in graph.inputs), *graph.outputs.items()]
    floats = [name for name, value in tensors if value.dtype.is_float]
    chosen = {}
    for name, choice in (interface or {}).items():
        if name not in floats:
            known = ", ".join(map(repr, floats)) or "none"
            raise InputError(f"there is no float input or output {name!r}; there are {known}")
        chosen[name] = _chosen(name, choice)
    for ends in state.items():
        choices = {chosen[name] for name in ends if name in chosen}
        if len(choices) > 1:
            raise InputError(f"{ends[0]!r} is fed back as {ends[1]!r}, so they need one interface")
        chosen |= {name: choice for name in ends for choice in choices}
    return chosen


def _chosen(name: str, choice: Any) -> Chosen:
    parts = list(choice) if isinstance(choice, tuple | list) else [choice]
    type, *numbers = parts or [None]
    spelled = str(getattr(type, "__name__", type)).strip().lower()
    subject = f"the interface of {name!r}"
    if spelled not in _TYPES or len(numbers) not in (0, 2):
        wanted = "uint8, int8 or int16, alone or with a scale and a zero point"
        raise InputError(f"{subject} must be {wanted}, not {choice!r}")
    chosen = Chosen(*_TYPES[spelled], None)
    if not numbers:
        return chosen
    scale, zero_point = numbers
    if not (isinstance(scale, Real) and _LEAST_SCALE < float(scale) < _GREATEST_SCALE):
        raise InputError(f"{subject} needs a positive scale, not {scale!r}")
    ends = np.iinfo(chosen.caller_dtype)
    low, high = (ends.min, ends.max) if chosen.dtype is DType.INT8 else (0, 0)
    if not isinstance(zero_point, Real) or float(zero_point) not in range(low, high + 1):
        allowed = f"a whole zero point from {low} to {high}" if high else "a zero point of 0"
        raise InputError(f"{subject} needs {allowed}, not {zero_point!r}")
    return chosen._replace(quantization=Quantization(float(scale), int(float(zero_point))))
