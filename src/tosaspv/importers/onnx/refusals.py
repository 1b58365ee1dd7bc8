"""Nodes that cannot be translated. The reader goes on past each, to list them all at once."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tosaspv.importers.onnx.node_records import Step, producers_of, steps_behind
from tosaspv.importers.onnx.tensors import DependsOnDataError, OnnxTensor, Unknown
from tosaspv.importers.onnx.translators import CONSTANT_KINDS, Nature, Translator
from tosaspv.ir import Input, Location, UnsupportedError
from tosaspv.ir.nodes import nodes_behind
from tosaspv.support.wording import counted

_SIZED_BY_DATA = ("NonMaxSuppression", "Unique")
_RANDOM = ("Bernoulli", "Multinomial", "Random")
_MOST_LISTED = 200
_MOST_CUT_TENSORS = 16
_MOST_SETTING_ELEMENTS = 8
"""An input this small is likely to be a setting, such as a flag, a rate or a shape."""


class Refusal(NamedTuple):
    location: Location
    reason: UnsupportedError
    step: int
    """The number of the main graph's node that it is, or is within."""


def reason_for_lacking(step: Step, opset: int) -> UnsupportedError:
    if step.domain == "com.microsoft.nchwc":
        return UnsupportedError(
            "ONNX Runtime laid it out in blocks for one processor, and the file does not say of "
            "what size; save the model at the level ORT_ENABLE_EXTENDED, or use its source"
        )
    if step.domain:
        return UnsupportedError("this custom operator is not supported")
    if step.operator in _SIZED_BY_DATA:
        return UnsupportedError("the shape of its result depends on data")
    if step.operator.startswith(_RANDOM):
        return UnsupportedError("it draws random numbers, which a TOSA graph must be given")
    return UnsupportedError(f"this operator of opset {opset} is not supported")


def waiting_for(translator: Translator | None, operands: Sequence[Any]) -> Unknown | None:
    """What the results are if an operand comes from a refused node.

    Raises if the node would be refused even with that operand's shape known.
    """
    if not any(isinstance(operand, Unknown) for operand in operands):
        return None
    for position, operand in enumerate(operands):
        parameter = translator and translator.function.parameter_at(position)
        if parameter and parameter.kind in CONSTANT_KINDS and _depends_on_data(operand):
            raise DependsOnDataError.about(parameter.name, operand)
    measures = translator is not None and translator.nature is Nature.MEASURES
    return Unknown(not measures and any(map(_depends_on_data, operands)))


def _depends_on_data(operand: object) -> bool:
    if isinstance(operand, Unknown):
        return operand.depends_on_data
    return isinstance(operand, OnnxTensor) and operand.data is None


def refusal_of(
    file: str,
    refusals: Sequence[Refusal],
    steps: Sequence[Step],
    tensors: Mapping[str, Any],
    outputs: Sequence[str],
) -> UnsupportedError:
    """One error that lists the nodes, and says how to compile the model, or the rest of it."""
    after = _cut_after(steps, {refusal.step for refusal in refusals}, tensors, outputs)
    after = after if len(after) <= _MOST_CUT_TENSORS else []
    before = _cut_before(steps, tensors, after or outputs)
    advice = []
    if settings := _settings_behind(refusals):
        entries = ", ".join(f"{name!r}: ..." for name in settings)
        options = _options("--constant", (f"{name}=VALUE" for name in settings))
        advice.append(f"fix what it depends on, with constants={{{entries}}} ({options})")
    for side, keyword, names in [("before", "output", before), ("after", "input", after)]:
        if 0 < len(names) <= _MOST_CUT_TENSORS:
            options = _options(f"--cut-{keyword}", names)
            advice.append(f"for the part {side}, cut with {keyword}s={names!r} ({options})")
    remedy = "; ".join(advice) or "inputs= and outputs= cut a model at named tensors"
    return UnsupportedError(f"{file}: {_listing(refusals)}", remedy=remedy)


def _listing(refusals: Sequence[Refusal]) -> str:
    in_order = sorted(refusals, key=lambda refusal: refusal.step)
    lines = [
        *dict.fromkeys(f"{each.location._replace(file='')}: {each.reason}" for each in in_order)
    ]
    if len(lines) == 1:
        return lines[0]
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    heading = f"{counted(len(lines), 'node')} cannot be part of a static TOSA graph:"
    return "\n  ".join([heading, *lines[:_MOST_LISTED], *more]) + "\nso it cannot be read as it is"


def _options(option: str, values: Iterable[str]) -> str:
    return " ".join(f"{option} {shlex.quote(value)}" for value in values)


def _settings_behind(refusals: Sequence[Refusal]) -> list[str]:
    """The inputs that decide what had to be known, if they are all small."""
    reasons = (each.reason for each in refusals if isinstance(each.reason, DependsOnDataError))
    values = [reason.value for reason in reasons if reason.value is not None]
    values += [value for node in nodes_behind(values) for value in node.inputs]
    inputs = dict.fromkeys(value for value in values if isinstance(value, Input))
    are_small = all(value.type.size <= _MOST_SETTING_ELEMENTS for value in inputs)
    return [value.name for value in inputs] if are_small else []


def _cut_before(
    steps: Sequence[Step], tensors: Mapping[str, Any], wanted: Sequence[str]
) -> list[str]:
    """What the model can compute for the part that is left out, which gives `wanted`."""
    producers = producers_of(steps)
    known = {name for name, tensor in tensors.items() if not isinstance(tensor, Unknown)}
    names = [
        name
        for step in steps_behind(wanted, producers, known)
        for name in step.reads
        if name in producers
        and isinstance(tensors[name], OnnxTensor)
        and tensors[name].data is None
    ]
    return list(dict.fromkeys(names))


def _cut_after(
    steps: Sequence[Step], refused: set[int], tensors: Mapping[str, Any], outputs: Sequence[str]
) -> list[str]:
    """The fewest tensors that give the outputs with no refused node, and the earliest such."""

    def unknown_among(names: Sequence[str]) -> dict[str, None]:
        return {name: None for name in names if isinstance(tensors.get(name), Unknown)}

    needed = unknown_among(outputs)
    best: list[str] = []
    for step in reversed(steps):
        if step.number in refused or not any(name in needed for name in step.outputs):
            continue
        for name in step.outputs:
            needed.pop(name, None)
        needed |= unknown_among(step.reads)
        if not best or len(needed) <= len(best):
            best = list(needed)[: _MOST_CUT_TENSORS + 1]
    return best
