"""From a builder's call, with its plain numbers and defaults, to a node's exact arguments."""

from collections.abc import Callable, Mapping, Sequence
from operator import index
from typing import Any, TypeAlias

import numpy as np

from tosaspv.ir import DType, InputError, Value
from tosaspv.ops.conditions import Violation, require
from tosaspv.ops.parameters import ENUMS, REQUIRED, ByName, Kind, Parameter
from tosaspv.ops.signature import Signature
from tosaspv.ops.traits import Trait
from tosaspv.ops.values import constant_of, integers, numbers, own_type

Shorthand: TypeAlias = Callable[[Any, Mapping[str, Any]], dict[str, Any]]

_TYPE_KINDS = (Kind.ACC_TYPE, Kind.RESULT_TYPE)


def complete_arguments(
    op: Signature,
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    shorthands: Mapping[str, Shorthand],
) -> tuple[list[Value], dict[str, Any]]:
    """The operands and attributes of a call of `op`."""
    for name in shorthands.keys() & keywords.keys():
        keywords = dict(keywords)
        known = {each.name: it for each, it in zip(op.parameters, positional, strict=False)}
        keywords |= shorthands[name](keywords.pop(name), known | keywords)
    arguments = _by_name(op, positional, keywords)
    for name, kind, _ in op.parameters:
        if kind in _TYPE_KINDS and arguments[name] is not None:
            arguments[name] = _attribute(name, kind, arguments[name])
    for name, kind, _ in op.operands:
        arguments[name] = _operand_if_typed(name, kind, arguments[name])
    _fill_from_row(op, arguments)
    for name, kind, _ in op.attributes:
        given = arguments[name]
        if isinstance(given, ByName):
            given = given(arguments)
        if kind is Kind.SCALAR:
            arguments[name] = _scalar(name, given, arguments[op.operands[0].name].dtype)
        else:
            arguments[name] = _attribute(name, kind, given)
    inputs: list[Value] = []
    for name, kind, _ in op.operands:
        inputs += arguments[name] if kind is Kind.TENSORS else [arguments[name]]
    return inputs, {name: arguments[name] for name, _, _ in op.attributes}


def _by_name(
    op: Signature, positional: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    arguments = {name: default for name, _, default in op.parameters}
    given = dict(zip(arguments, positional, strict=False))
    if len(given) < len(positional) or keywords.keys() - (arguments.keys() - given.keys()):
        statement = f"the arguments are {', '.join(arguments)}, each once"
        require(False, "argument", statement, positional=len(positional), named=tuple(keywords))
    arguments |= given | dict(keywords)
    for name, argument in arguments.items():
        if argument is REQUIRED:
            raise Violation("argument", f"{name} must be given")
    return arguments


def _operand_if_typed(name: str, kind: Kind, given: Any) -> Any:
    """A value, or an array of plain numbers that still waits for its type."""
    if kind is Kind.TENSORS:
        require(isinstance(given, list | tuple), "argument", f"{name} must be a list of tensors")
        return tuple(item if isinstance(item, Value) else constant_of(item, None) for item in given)
    if isinstance(given, Value):
        return given
    if kind is Kind.SHAPE:
        return constant_of(integers(given, name), DType.SHAPE)
    data = numbers(given)
    return constant_of(data, None) if data.ndim and own_type(data) else data


def _fill_from_row(op: Signature, arguments: dict[str, Any]) -> None:
    types = op.other_types(arguments)
    if op.rows and op.row_types(arguments) and (row := op.find_row(arguments)):
        types = {**row.types, **types}
    values = [argument for argument in arguments.values() if isinstance(argument, Value)]
    rank = max((value.rank for value in values), default=0)
    for parameter in op.operands:
        data = arguments[parameter.name]
        if isinstance(data, np.ndarray):
            shaped = data if data.ndim else data.reshape(_scalar_shape(op, parameter, rank))
            arguments[parameter.name] = _typed(parameter.name, shaped, types.get(parameter.name))
    for name, kind, _ in op.attributes:
        if kind in _TYPE_KINDS and arguments[name] is None:
            row = op.find_row(arguments)
            assert row, "only an operator with rows can leave a type to them"
            arguments[name] = row.types["output" if kind is Kind.RESULT_TYPE else name]


def _scalar_shape(op: Signature, parameter: Parameter, rank: int) -> tuple[int, ...]:
    if not op.is_tosa:
        return ()
    return (1,) * rank if op.has(Trait.BROADCASTS) and parameter.kind is Kind.TENSOR else (1,)


def _typed(name: str, data: np.ndarray[Any, Any], dtype: DType | None) -> Value:
    try:
        return constant_of(data, dtype)
    except Violation as broken:
        raise Violation(broken.condition, f"{name}: {broken.message}") from None


def _scalar(name: str, given: Any, dtype: DType) -> float:
    data = numbers(given)
    require(data.size == 1, "value", f"{name} must be one number", shape=data.shape)
    element = np.asarray(_typed(name, data, dtype).known).item()
    return float(element) if dtype.is_float else int(element)


def _attribute(name: str, kind: Kind, given: Any) -> Any:
    try:
        if kind is Kind.INT:
            return index(given)
        if kind is Kind.INTS:
            return integers(given, name)
        if kind is Kind.BOOL:
            return {False: False, True: True}[given]
        if kind in _TYPE_KINDS:
            return DType.of(given)
        if kind in ENUMS:
            return ENUMS[kind](str(given).strip().upper())
    except (InputError, KeyError, TypeError, ValueError):
        wanted = {Kind.INT: "an integer", Kind.BOOL: "True or False"}.get(kind, "an element type")
        wanted = " or ".join(ENUMS[kind]) if kind in ENUMS else wanted
        raise Violation("argument", f"{name} must be {wanted}; found {given!r}") from None
    return given
