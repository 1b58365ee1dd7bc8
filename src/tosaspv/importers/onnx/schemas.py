"""What ONNX's own definition of an operator says: its operands, attributes and function body."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, defs, helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from tosaspv.importers.onnx.node_records import Step
from tosaspv.importers.onnx.onnx_types import code_of, name_of
from tosaspv.importers.onnx.protobuf_parsing import text
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ir import UnsupportedError
from tosaspv.ops.conditions import Violation, require

OLDEST_OPSET = 7
"""Before it, operators did not broadcast as numpy does."""
NEWEST_OPSET: int = defs.onnx_opset_version()

_EARLY_IN_RUNTIME = ("LayerNormalization",)
"""ONNX Runtime defines these for the opsets before ONNX does, and its optimizer writes them."""

_Option = defs.OpSchema.FormalParameterOption


class Schema:
    """The parts of an `OpSchema` that each node needs, fetched from C++ once."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self.inputs = [(each.name, each.type_str, each.option) for each in schema.inputs]
        self._is_mixed = any(not each.is_homogeneous for each in schema.inputs)
        self._types = {
            each.type_param_str: each.allowed_type_strs for each in schema.type_constraints
        }
        self._input_counts = range(schema.min_input, schema.max_input + 1)
        self._output_counts = range(schema.min_output, schema.max_output + 1)
        self._attribute_types = {name: int(each.type) for name, each in schema.attributes.items()}
        self._required = [name for name, each in schema.attributes.items() if each.required]
        self.defaults = {
            name: plain_attribute(each.default_value)
            for name, each in schema.attributes.items()
            if each.default_value.type
        }

    @property
    def has_body(self) -> bool:
        return bool(self._schema.has_function or self._schema.has_context_dependent_function)

    def check(self, step: Step, operands: Sequence[object], attributes: Mapping[str, Any]) -> None:
        statement = f"it takes {_counts(self._input_counts)} inputs"
        require(
            len(operands) in self._input_counts, "operand-count", statement, inputs=len(operands)
        )
        count = len(step.outputs)
        statement = f"it has {_counts(self._output_counts)} outputs"
        require(count in self._output_counts, "result-count", statement, outputs=count)
        for attribute in step.node.attribute:
            name = text(attribute.name)
            require(name in self._attribute_types, "argument", f"it has no attribute {name!r}")
            if attribute.type != self._attribute_types[name]:
                wanted = AttributeProto.AttributeType.Name(self._attribute_types[name]).lower()
                require(False, "argument", f"attribute {name!r} must have the type {wanted}")
        for name in self._required:
            require(name in attributes, "argument", f"attribute {name!r} must be given")
        self._check_types(operands)

    def _check_types(self, operands: Sequence[object]) -> None:
        first_with: dict[str, tuple[str, OnnxTensor]] = {}
        for position, operand in enumerate(operands):
            name, variable, option = self.inputs[min(position, len(self.inputs) - 1)]
            is_given = operand is not None or option == _Option.Optional
            require(is_given, "operand-count", f"input {name} must be given")
            if not isinstance(operand, OnnxTensor):
                continue
            if f"tensor({name_of(operand.element)})" not in self._types.get(variable, [variable]):
                require(False, "type", f"ONNX does not allow {name} to be {operand}")
            other_name, other = first_with.setdefault(variable, (name, operand))
            if other.element != operand.element and not self._is_mixed:
                found = f"{other_name} is {other} and {name} is {operand}"
                require(False, "type", f"its inputs must have one element type, but {found}")

    def body(
        self, step: Step, opset: int, operands: Sequence[object], attributes: Mapping[str, Any]
    ) -> FunctionProto:
        """The operator in terms of others."""
        schema, body = self._schema, FunctionProto()
        if schema.has_function:
            version = _nearest(schema.function_opset_versions, opset)
            body.ParseFromString(schema.get_function_with_opset_version(version))
            return body
        node = helper.make_node(step.operator, step.inputs, step.outputs)
        for name, value in attributes.items():
            kind: Any = self._attribute_types[name]
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        types = [
            helper.make_tensor_type_proto(code_of(each.element), each.shape).SerializeToString()
            if isinstance(each, OnnxTensor)
            else b""
            for each in operands
        ]
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        build = schema.get_context_dependent_function_with_opset_version
        try:
            body.ParseFromString(build(version, node.SerializeToString(), types))
        except (InferenceError, ValidationError, RuntimeError, ValueError) as error:
            raise Violation("value", str(error)) from None
        require(body.node, "value", "ONNX does not define it for these inputs and attributes")
        return body


@functools.lru_cache(maxsize=1024)
def schema_of(domain: str, operator: str, opset: int) -> Schema | None:
    require(0 < opset < 2**31, "value", "an opset must be a positive number", opset=opset)
    try:
        schema = defs.get_schema(operator, opset, domain)
    except defs.SchemaError:
        statement = f"this operator is newer than the model's opset, {opset}"
        is_newer = defs.has(operator, domain) and operator not in _EARLY_IN_RUNTIME
        require(not is_newer, "unsupported", statement)
        return None
    is_old = not domain and opset < OLDEST_OPSET
    if is_old and defs.get_schema(operator, OLDEST_OPSET).since_version > opset:
        raise UnsupportedError(
            f"its form in opset {opset} is too old",
            remedy=f"convert it to opset {OLDEST_OPSET} or later with onnx.version_converter",
        )
    return Schema(schema)


def plain_attribute(attribute: AttributeProto) -> Any:
    """Its value, with strings as text and lists as tuples."""
    value = helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return tuple(text(each) if isinstance(each, bytes) else each for each in value)
    return text(value) if isinstance(value, bytes) else value


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _counts(counts: range) -> str:
    if len(counts) > 2**16:
        return f"{counts[0]} or more"
    return str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
