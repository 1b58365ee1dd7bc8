"""Writes a graph as generic MLIR, so that Arm's tools can be given what we build."""

import numpy as np

from tosaspv.ir import DType
from tosaspv.ops.parameters import Kind

_ENUM_NAMES = {
    Kind.NAN_MODE: "nan_mode",
    Kind.ROUNDING_MODE: "rounding_mode",
    Kind.RESIZE_MODE: "resize_mode",
}


def of_graph(graph):
    """For the element types of the workloads: bool, i8, i32 and f32."""
    names = {value: f"%arg{number}" for number, value in enumerate(graph.inputs)}
    arguments = ", ".join(f"{name}: {_type(value)}" for value, name in names.items())
    outputs = list(graph.outputs.values())
    lines = [f"func.func @main({arguments}) -> ({_types(outputs)}) {{"]

    def add(result, operation, operands, attributes):
        names[result] = f"%{len(names)}"
        call = f'"tosa.{operation}"({", ".join(names[value] for value in operands)})'
        signature = f"({_types(operands)}) -> {_type(result)}"
        lines.append(f"{names[result]} = {call} {{{', '.join(attributes)}}} : {signature}")

    for constant in graph.constants:
        operation = "const_shape" if constant.dtype is DType.SHAPE else "const"
        add(constant, operation, [], [f"values = {_elements(constant)}"])
    for node in graph.nodes:
        attributes = [
            f"{name} = {_attribute(name, kind, node.attributes[name])}"
            for name, kind, _ in node.op.attributes
            if kind is not Kind.RESULT_TYPE
        ]
        add(node.output, node.op.name.lower(), node.inputs, attributes)
    lines.append(f"return {', '.join(names[value] for value in outputs)} : {_types(outputs)}")
    return "\n".join([*lines, "}"])


def _type(value):
    if value.dtype is DType.SHAPE:
        return f"!tosa.shape<{value.shape[0]}>"
    element = "i1" if value.dtype is DType.BOOL else str(value.dtype)
    return f"tensor<{'x'.join([*map(str, value.shape), element])}>"


def _types(values):
    return ", ".join(map(_type, values))


def _elements(constant):
    if constant.dtype is DType.SHAPE:
        return f"dense<{constant.known.tolist()}> : tensor<{constant.shape[0]}xindex>"
    return f'dense<"0x{constant.known.tobytes().hex()}"> : {_type(constant)}'


def _attribute(name, kind, value):
    if kind is Kind.INTS:
        return f"array<{'i32' if name == 'perms' else 'i64'}: {', '.join(map(str, value))}>"
    if kind is Kind.SCALAR:
        return f"0x{np.float32(value).view(np.uint32):08X} : f32"
    if kind in _ENUM_NAMES:
        return f"#tosa.{_ENUM_NAMES[kind]}<{value}>"
    return f"{value} : i32" if kind is Kind.INT else str(value).lower()
