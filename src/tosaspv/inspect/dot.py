"""A graph in Graphviz's DOT language."""

from tosaspv.ir import Constant, DType, Graph, Node, Value
from tosaspv.ir.printing import format_attribute, format_constant, quote

_MOST_LABEL_CHARACTERS = 200


def to_dot(graph: Graph) -> str:
    """Operators are boxes that list their layer, weights and windows. Edges bear the types."""
    lines = [
        "digraph {",
        '  node [shape=box, fontname="Helvetica"]',
        '  edge [fontname="Helvetica"]',
    ]
    makers: dict[Value, str] = {}

    def add(label: list[str], operands: tuple[Value, ...], style: str) -> str:
        identifier = f"n{len(lines)}"
        lines.append(f"  {identifier} [label={_label(label)}, {style}]")
        for value in operands:
            if value in makers:
                lines.append(
                    f"  {makers[value]} -> {identifier} [label={_label([f' {value.type}'])}]"
                )
        return identifier

    for value in graph.inputs:
        makers[value] = add([quote(value.name)], (), "shape=ellipse")
    for node in graph.nodes:
        makers |= dict.fromkeys(node.outputs, add(_describe(node), node.inputs, "style=rounded"))
    for name, value in graph.outputs.items():
        known = [format_constant(value)] if isinstance(value, Constant) else []
        add([quote(name), *known], (value,), "shape=ellipse, peripheries=2")
    return "\n".join([*lines, "}"])


def _describe(node: Node) -> list[str]:
    constants = [
        format_constant(value) if value.dtype is DType.SHAPE else str(value.type)
        for value in node.inputs
        if isinstance(value, Constant) and value.type.size > 1
    ]
    attributes = [
        f"{name} {format_attribute(value)}"
        for name, value in node.attributes.items()
        if type(value) in (int, float, tuple)
    ]
    layer = [quote(node.location.layer)] if node.location.layer else []
    return [node.op.name, *layer, *constants, *attributes]


def _label(lines: list[str]) -> str:
    """A quoted string in which no character has a meaning to Graphviz."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return (
        '"' + "\\n".join(line[:_MOST_LABEL_CHARACTERS].translate(escapes) for line in lines) + '"'
    )
