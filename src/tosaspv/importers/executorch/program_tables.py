"""The structure of a `.pte`. Every index in it is checked."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from tosaspv.ir import FormatError, InputError, Ints
from tosaspv.support.flatbuffer_tables import Buffer, Damage, Table
from tosaspv.support.limits import MAX_RANK

T = TypeVar("T")

_EXTENDED_HEADER = struct.Struct("<8x4s12xQ")
"""Its magic, and where the segments that follow the flatbuffer start."""
_VGF_BACKEND = "VgfBackend"

# Field numbers, by table.
_PLANS, _INLINE_DATA, _SEGMENTS = 1, 3, 4
_NAME, _VALUES, _INPUTS, _OUTPUTS, _CHAINS, _OPERATORS, _DELEGATES = 0, 2, 3, 4, 5, 6, 7
_SCALAR_TYPE, _SIZES, _DIM_ORDER, _DYNAMISM = 0, 2, 3, 8
_KIND, _CONTENT = 0, 1
_INSTRUCTIONS = 2
_CALLEE, _ARGUMENTS = 0, 1
_BACKEND, _PROCESSED = 0, 1

_TENSOR = 5
_KERNEL_CALL, _DELEGATE_CALL, _MOVE, _JUMP, _FREE = range(1, 6)


class ProgramTensor(NamedTuple):
    scalar_type: int
    shape: Ints
    order: Ints
    """Its axes as they lie in memory."""
    is_bound: bool
    """Its shape is only the greatest that it may have."""


class DelegateCall(NamedTuple):
    name: str
    vgf: memoryview
    arguments: Ints
    """The values that it reads, and then those that it writes."""


class Method(NamedTuple):
    name: str
    values: list[ProgramTensor | None]
    inputs: Ints
    outputs: Ints
    calls: list[DelegateCall]
    others: list[str]
    """What it does outside its VGF delegates."""


def read_methods(data: memoryview, file: str) -> list[Method]:
    """With "forward" first. Those that only give a constant, such as a scale, are left out."""
    try:
        root = Buffer(data).table(0)
        blobs = list(root.tables(_INLINE_DATA)), list(root.tables(_SEGMENTS))
        methods = [_method(plan, blobs, file) for plan in root.tables(_PLANS)]
        if not methods:
            raise Damage("it holds no method")
    except Damage as damage:
        raise damaged(file, str(damage)) from None
    methods = [each for each in methods if each.calls or each.others] or methods
    return sorted(methods, key=lambda method: method.name != "forward")


def method_named(methods: Sequence[Method], name: str | None, file: str) -> Method:
    for method in methods:
        if name in (None, method.name):
            return method
    known = ", ".join(repr(method.name) for method in methods)
    raise InputError(f"{file}: the program has no method {name!r}; it has {known}")


def damaged(file: str, problem: str) -> FormatError:
    return FormatError(f"{file}: truncated or damaged ExecuTorch program: {problem}")


def _method(plan: Table, blobs: tuple[list[Table], list[Table]], file: str) -> Method:
    name, values = plan.string(_NAME), list(map(_tensor, plan.tables(_VALUES)))
    operators, delegates = list(plan.tables(_OPERATORS)), list(plan.tables(_DELEGATES))

    def indices(owner: Table, field: int) -> Ints:
        found = owner.int32s(field)
        for index in found:
            _at(values, index, "value")
        return found

    calls, others = [], []
    for step in (step for chain in plan.tables(_CHAINS) for step in chain.tables(_INSTRUCTIONS)):
        kind, call = step.byte(_KIND), step.table(_CONTENT)
        if call is None or not _KERNEL_CALL <= kind <= _FREE:
            raise Damage("an instruction is of no known kind")
        callee = call.int32(_CALLEE)
        if kind == _KERNEL_CALL:
            operator = _at(operators, callee, "operator")
            others.append(".".join(filter(None, map(operator.string, range(2)))))
        elif kind in (_MOVE, _JUMP):
            others.append("control flow")
        elif kind == _DELEGATE_CALL:
            delegate = _at(delegates, callee, "delegate")
            if (backend := delegate.string(_BACKEND)) != _VGF_BACKEND:
                others.append(f"a delegate of {backend}")
                continue
            place = f"{file}: delegate {callee} of {name!r}"
            calls.append(DelegateCall(place, _blob(delegate, *blobs), indices(call, _ARGUMENTS)))
    inputs, outputs = indices(plan, _INPUTS), indices(plan, _OUTPUTS)
    return Method(name, values, inputs, outputs, calls, list(dict.fromkeys(others)))


def _tensor(value: Table) -> ProgramTensor | None:
    if value.byte(_KIND) != _TENSOR or (table := value.table(_CONTENT)) is None:
        return None
    shape, order = table.int32s(_SIZES), tuple(table.bytes(_DIM_ORDER))
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or sorted(order) != [*range(len(shape))]:
        raise Damage("a tensor has an impossible shape, or order of axes")
    return ProgramTensor(table.byte(_SCALAR_TYPE), shape, order, bool(table.byte(_DYNAMISM)))


def _blob(delegate: Table, inline: Sequence[Table], segments: Sequence[Table]) -> memoryview:
    if (reference := delegate.table(_PROCESSED)) is None:
        raise Damage("a delegate has no data")
    is_in_a_segment, index = reference.byte(0), reference.int32(1)
    if not is_in_a_segment:
        return _at(inline, index, "delegate's data").bytes(0)
    segment, buffer = _at(segments, index, "segment"), delegate.buffer
    magic, base = _EXTENDED_HEADER.unpack(buffer.span(0, _EXTENDED_HEADER.size))
    if not magic.startswith(b"eh"):
        raise Damage("it has segments, but no header that says where")
    return buffer.span(base + segment.uint64(0), segment.uint64(1))


def _at(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise Damage(f"it refers to {noun} {index}, and has {len(items)}")
    return items[index]
