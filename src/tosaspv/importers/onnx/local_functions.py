"""A model's own functions."""

import graphlib
from collections.abc import Iterator
from typing import TypeAlias

from onnx import FunctionProto, ModelProto, NodeProto

from tosaspv.importers.onnx.node_records import Step, domain_named, subgraphs_of
from tosaspv.importers.onnx.protobuf_parsing import text
from tosaspv.ir import FormatError
from tosaspv.support.limits import MAX_INLINED_OPERATIONS

_Key: TypeAlias = tuple[str, str, str]


class Functions:
    def __init__(self, model: ModelProto) -> None:
        self._by_key = {
            (domain_named(each.domain), text(each.name), text(each.overload)): each
            for each in model.functions
        }
        self._require_finite()

    def called_by(self, step: Step) -> FunctionProto | None:
        return self._by_key.get(_callee(step.node)) if self._by_key else None

    def _require_finite(self) -> None:
        """A few functions that each call the next twice would take long to find out otherwise."""
        callees = {key: list(_callees(function)) for key, function in self._by_key.items()}
        try:
            order = list(graphlib.TopologicalSorter(callees).static_order())
        except graphlib.CycleError as cycle:
            raise FormatError(f"function {cycle.args[1][0][1]!r} calls itself") from None
        sizes: dict[_Key, int] = {}
        for key in order:
            sizes[key] = 1 + sum(sizes[callee] for callee in callees.get(key, ()))
            if sizes[key] > MAX_INLINED_OPERATIONS:
                limit = f"{MAX_INLINED_OPERATIONS:,} nodes"
                raise FormatError(f"function {key[1]!r} expands to over {limit}")


def opsets_of(holder: ModelProto | FunctionProto) -> dict[str, int]:
    return {domain_named(each.domain): each.version for each in holder.opset_import}


def _callee(node: NodeProto) -> _Key:
    return domain_named(node.domain), text(node.op_type), text(node.overload)


def _callees(function: FunctionProto) -> Iterator[_Key]:
    waiting = list(function.node)
    while waiting:
        node = waiting.pop()
        yield _callee(node)
        waiting += [inner for graph in subgraphs_of(node) for inner in graph.node]
