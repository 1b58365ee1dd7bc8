"""Calling an operator's translator, with the arguments that its parameters ask for."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosaspv.decompose.math import int64
from tosaspv.decompose.quantized.forms import Scaled, Tabulated
from tosaspv.decompose.source_checks import computing_in
from tosaspv.importers.onnx.integer_forms import (
    dequantized,
    tabulated_operands,
    with_integers_moved,
)
from tosaspv.importers.onnx.onnx_types import BOOL, DOUBLE, is_float, is_integer
from tosaspv.importers.onnx.schemas import schema_of
from tosaspv.importers.onnx.tensors import (
    MOST_EVALUATED_ELEMENTS,
    DependsOnDataError,
    OnnxTensor,
    Tensors,
    are_evaluated,
)
from tosaspv.importers.onnx.translators import (
    CONSTANT_KINDS,
    INTEGER_FORMS,
    STANDARD,
    Floats,
    Function,
    Nature,
    Parameter,
    Translator,
    translator_for,
)
from tosaspv.ir import Array, DType, Ints, Value
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.conditions import require

Operand: TypeAlias = OnnxTensor | Tensors | None

_APPLIED_OPSET = 22
"""The opset that translators are written in. Every supported release of `onnx` has it."""


class Call(NamedTuple):
    operator: str
    translator: Translator
    operands: Sequence[Operand]
    attributes: Mapping[str, Any]
    result_count: int = 1

    def results(self) -> list[Any]:
        """Tensors or sequences. Whatever is small and comes from constants is evaluated."""
        first = self.operands[0] if self.operands else None
        elements = [each.element for each in self.operands if isinstance(each, OnnxTensor)]
        with computing_in(DOUBLE if DOUBLE in elements else next(iter(elements), None)):
            results = self._on_integers() or self._translated()
        if self.translator.nature is Nature.MOVES and isinstance(first, OnnxTensor):
            results[0].quantizations = first.quantizations
        if self.translator.nature is Nature.ELEMENTWISE and results[0].form is None:
            results[0].form = self._tabulated(results[0])
        if self._has_small_constant_operands():
            return [_evaluated(each) if isinstance(each, OnnxTensor) else each for each in results]
        return results

    def _has_small_constant_operands(self) -> bool:
        return self.translator.nature is not Nature.RUNS_SUBGRAPHS and all(
            operand is None
            or (isinstance(operand, OnnxTensor) and are_evaluated(operand.shape, operand))
            for operand in self.operands
        )

    def _translated(self) -> list[Any]:
        returned = self._called(self.translator.function)
        results = list(returned) if isinstance(returned, tuple) else [returned]
        return [self._as_tensor(each) if isinstance(each, Value) else each for each in results]

    def _as_tensor(self, value: Value) -> OnnxTensor:
        first = self.operands[0]
        assert isinstance(first, OnnxTensor)
        return OnnxTensor.holding(value, BOOL if value.dtype is DType.BOOL else first.element)

    def _on_integers(self) -> list[OnnxTensor] | None:
        """The results, if the operands are dequantized and the work can stay with integers."""
        forms = [operand.form for operand in self.operands if isinstance(operand, OnnxTensor)]
        if not any(isinstance(form, Scaled) for form in forms):
            return None
        first, *others = self.operands
        assert isinstance(first, OnnxTensor)
        function = INTEGER_FORMS.get(self.operator)
        if function and self._has_forms_for(function) and (scaled := self._called(function)):
            return [dequantized(scaled, first.element)]
        if self.translator.nature is Nature.MOVES:
            return with_integers_moved(
                first, lambda integers: self._replace(operands=[integers, *others]).results()
            )
        return None

    def _has_forms_for(self, function: Function) -> bool:
        return all(
            isinstance(operand, OnnxTensor) and isinstance(operand.form, Scaled)
            for position, operand in enumerate(self.operands)
            if (parameter := function.parameter_at(position)) and parameter.kind is Scaled
        )

    def _tabulated(self, result: OnnxTensor) -> Tabulated | None:
        found = tabulated_operands(self.operands) if is_float(result.element) else None
        if found is None or found[0].shape != result.shape:
            return None
        integers, tables = found
        reals = self._replace(operands=tables).results()[0].data
        return None if reals is None else Tabulated(integers, reals.reshape(-1))

    def _called(self, function: Function) -> Any:
        supplied = {**self.attributes, "result_count": self.result_count}
        given = dict(enumerate(self.operands))
        arguments = []
        for position, parameter in enumerate(function.positional):
            operand = given.pop(position, None)
            found = supplied.get(parameter.name) if operand is None else operand
            arguments.append(_argument(parameter, found))
        if function.variadic:
            optional = function.variadic._replace(default=None)
            arguments += [_argument(optional, operand) for operand in given.values()]
        keywords = {each.name: _argument(each, supplied.get(each.name)) for each in function.named}
        if function.takes_keywords:
            taken = {*self.translator.passes, *self.translator.function.names} - function.names
            keywords |= {name: value for name, value in self.attributes.items() if name in taken}
        return function.call(*arguments, **keywords)


def applied(operator: str, *operands: Operand, **attributes: Any) -> OnnxTensor:
    """The first result of a standard operator, for translators that are written with others."""
    translator = translator_for(STANDARD, operator, _APPLIED_OPSET)
    schema = schema_of(STANDARD, operator, _APPLIED_OPSET)
    assert translator is not None
    given = {
        name: tuple(each) if isinstance(each, list) else each for name, each in attributes.items()
    }
    attributes = (schema.defaults if schema else {}) | given
    result: OnnxTensor = Call(operator, translator, operands, attributes).results()[0]
    return result


def _argument(parameter: Parameter, given: Any) -> Any:
    name, kind, default = parameter
    if given is None:
        require(default is not inspect.Parameter.empty, "argument", f"{name} must be given")
        return default
    if kind == Tensors or isinstance(given, list):
        statement = f"{name} must be a {'sequence' if kind == Tensors else 'tensor'}"
        require(isinstance(given, list) and kind in (Tensors, object), "type", statement)
        return given
    if kind in (OnnxTensor, Value, Scaled, *CONSTANT_KINDS) and not isinstance(given, OnnxTensor):
        is_numeric = np.asarray(given).dtype.kind in "biuf"
        require(is_numeric, "argument", f"{name} must be made of numbers")
        given = OnnxTensor.of(given)
    require(kind is not str or isinstance(given, str), "argument", f"{name} must be a string")
    if kind is Value:
        return given.value
    if kind is Scaled:
        return given.form
    return _constant(name, kind, given) if kind in CONSTANT_KINDS else given


def _constant(name: str, kind: Any, tensor: OnnxTensor) -> Any:
    data = tensor.data
    if data is None:
        raise DependsOnDataError.about(name, tensor)
    if kind == Array:
        return data
    if kind in (Ints, Floats):
        require(tensor.size <= MOST_EVALUATED_ELEMENTS, "length", f"{name} is too long")
        is_whole = kind == Floats or is_integer(tensor.element) or not tensor.size
        require(is_whole, "type", f"{name} must be integers", **{name: str(tensor)})
        return tuple(map(int if kind == Ints else float, data.reshape(-1).tolist()))
    require(tensor.size == 1, "operand-shape", f"{name} must be one number", **{name: str(tensor)})
    number = data.item()
    require(kind is not int or math.isfinite(number), "value", f"{name} must be finite")
    return kind(number)


def _evaluated(tensor: OnnxTensor) -> OnnxTensor:
    if tensor.data is not None or tensor.size > MOST_EVALUATED_ELEMENTS:
        return tensor
    nodes = nodes_behind([tensor.stored])
    if any(node.output.type.size > 16 * MOST_EVALUATED_ELEMENTS for node in nodes):
        return tensor
    elements = int64.worked_out(tensor.stored)
    return tensor if elements is None else tensor.with_stored_elements(elements)
