"""One node that is not a call of the model's own function: checked, and given to its translator."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from onnx import FunctionProto

from tosaspv.importers.onnx.calls import Call
from tosaspv.importers.onnx.node_records import Step
from tosaspv.importers.onnx.refusals import reason_for_lacking, waiting_for
from tosaspv.importers.onnx.schemas import Schema, schema_of
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import Nature, Translator, translator_for
from tosaspv.importers.unread import require_defaults
from tosaspv.ir import UnsupportedError
from tosaspv.ops.conditions import Violation, require

_NODES_A_STEP = 16


class Body(NamedTuple):
    """A function to inline, and the attributes that it is called with."""

    function: FunctionProto
    attributes: Mapping[str, Any]


def translate(
    step: Step,
    opsets: Mapping[str, int],
    operands: Sequence[Any],
    attributes: Mapping[str, Any],
    count_added: Callable[[int], None],
    used: Collection[str],
) -> list[Any] | Body:
    """The node's results or, if it has no translator, the body by which ONNX defines it.

    `count_added` hears of the nodes that unrolling stands for, before they are made. `used` has
    the names that are read, and a result that is not among them need not be supported.
    """
    statement = "the model must import an opset of ONNX's own domain"
    require(step.domain or step.domain in opsets, "argument", statement)
    opset = opsets.get(step.domain, 1)
    schema = schema_of(step.domain, step.operator, opset)
    translator = translator_for(step.domain, step.operator, opset)
    if translator is None and not (schema and schema.has_body):
        raise reason_for_lacking(step, opset)
    if schema:
        schema.check(step, operands, attributes)
    if unknown := waiting_for(translator, operands):
        return [unknown] * len(step.outputs)
    complete = {**schema.defaults, **attributes} if schema else attributes
    if translator is None:
        assert schema
        return Body(schema.body(step, opset, operands, attributes), complete)
    _require_all_read(translator, schema, operands, attributes)
    if translator.nature is Nature.UNROLLS:
        count_added(_NODES_A_STEP * _step_count(operands, attributes))
    call = Call(step.operator, translator, operands, complete, len(step.outputs))
    return _results(call, [name if name in used else "" for name in step.outputs])


def _step_count(operands: Sequence[object], attributes: Mapping[str, Any]) -> int:
    x = operands[0] if operands else None
    if not (isinstance(x, OnnxTensor) and x.rank == 3):
        return 0  # Its translator refuses it.
    return x.shape[1 if attributes.get("layout") else 0]


def _require_all_read(
    translator: Translator,
    schema: Schema | None,
    operands: Sequence[object],
    attributes: Mapping[str, Any],
) -> None:
    """Refuse an input that the translator does not read, and an attribute not at its default."""
    function = translator.function
    for position, operand in enumerate(operands):
        if operand is not None and function.parameter_at(position) is None:
            raise UnsupportedError(f"its input {position} is not supported")
    known = {*function.names, *translator.ignores, *translator.passes}
    require_defaults(
        attributes, known, schema.defaults if schema else translator.assumes, "attribute"
    )


def _results(call: Call, outputs: Sequence[str]) -> list[Any]:
    try:
        results = call.results()
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        # Numpy is the judge of what does not broadcast, reshape or index.
        found = ", ".join(str(each) for each in call.operands if isinstance(each, OnnxTensor))
        message = f"its inputs ({found}) and attributes do not fit together: {error}"
        raise Violation("operand-shape", message) from None
    for position, name in enumerate(outputs):
        if name and (position >= len(results) or results[position] is None):
            raise UnsupportedError(f"its output {position} is not supported")
    return results
