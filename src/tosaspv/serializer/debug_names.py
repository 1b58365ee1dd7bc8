"""`NonSemantic.Graph.DebugInfo`, through which a driver's profiler shows a model's own names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tosaspv.ir import Graph, Node, Value
from tosaspv.serializer.stamp import scale_strings
from tosaspv.spirv import ModuleWriter, Op

_INSTRUCTION_SET = "NonSemantic.Graph.DebugInfo.1"
_ANY_VERSION = "NonSemantic.Graph.DebugInfo."
_GRAPH, _OPERATION, _TENSOR = 1, 2, 3
_MOST_LISTED = 2**15
"""Instructions in one operation: well within the words that an instruction may have."""


class DebugNames:
    """The names that a module gives, by the id of what they describe."""

    def __init__(self) -> None:
        self.layers: dict[int, str] = {}
        self.tensors: dict[int, str] = {}

    def read(self, set_name: str, words: Sequence[int], strings: Mapping[int, str]) -> None:
        """`words` are an extended instruction's number and operands. Others are passed over."""
        if not set_name.startswith(_ANY_VERSION) or len(words) < 3 or words[2] not in strings:
            return
        number, subject, name, *rest = words
        if number == _OPERATION:
            self.layers |= dict.fromkeys(rest, strings[name])
        elif number == _TENSOR and not rest:
            self.tensors[subject] = strings[name]


def write_debug_names(
    module: ModuleWriter,
    graph: Graph,
    graph_id: int,
    instructions: Mapping[Node, int],
    tensors: Mapping[Value, int],
) -> None:
    """An operation for each source layer. A node from no layer goes by its result's name."""
    module.extensions.add("SPV_KHR_non_semantic_info")

    def describe(number: int, subject: int, name: str, *rest: int) -> int:
        instruction = module.instruction_set(_INSTRUCTION_SET), number
        void = module.type(Op.TypeVoid)
        return module.compute(Op.ExtInst, void, *instruction, subject, module.string(name), *rest)

    layers = defaultdict(list)
    for node, id in instructions.items():
        if name := node.location.layer or node.output.name:
            layers[name].append(id)
    debug_graph = describe(_GRAPH, graph_id, graph.name)
    for name, ids in layers.items():
        for start in range(0, len(ids), _MOST_LISTED):
            describe(_OPERATION, debug_graph, name, *ids[start : start + _MOST_LISTED])
    for id, name in {id: value.name for value, id in tensors.items() if value.name}.items():
        describe(_TENSOR, id, name)
    named = {value.name for value in tensors}
    for text in scale_strings(
        {name: it for name, it in graph.origin.scales.items() if name in named}
    ):
        module.string(text)
