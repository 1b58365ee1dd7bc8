"""Translating a graph node by node, into its functions and subgraphs."""

import contextlib
import functools
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, GraphProto, SparseTensorProto, TensorProto

from tosaspv.importers.onnx.local_functions import Functions, opsets_of
from tosaspv.importers.onnx.node_records import Step, names_of, producers_of, steps_behind, steps_of
from tosaspv.importers.onnx.protobuf_parsing import text
from tosaspv.importers.onnx.refusals import Refusal
from tosaspv.importers.onnx.schemas import plain_attribute
from tosaspv.importers.onnx.subgraphs import Subgraph
from tosaspv.importers.onnx.tensors import OnnxTensor, Unknown
from tosaspv.importers.onnx.translating import Body, translate
from tosaspv.importers.onnx.weights import Weights
from tosaspv.ir import FormatError, GraphError, Location, Result, UnsupportedError
from tosaspv.ops.conditions import Violation, require, without_repeats
from tosaspv.ops.declaration import located_at
from tosaspv.support.limits import MAX_INLINED_OPERATIONS, MAX_NESTING


class Scope(NamedTuple):
    """What the nodes of one graph or function can name."""

    tensors: ChainMap[str, Any]
    """Each a tensor, a sequence, an `Unknown`, or an initializer that has not been read yet."""
    opsets: Mapping[str, int]
    attributes: Mapping[str, Any]
    """Those that a function was called with."""
    caller: Location | None = None
    depth: int = 0
    used: Collection[str] = ()
    """The tensors that its nodes read, and its outputs."""


class Walk:
    def __init__(self, file: str, weights: Weights, functions: Functions) -> None:
        self._file = file
        self._weights = weights
        self._functions = functions
        self._added = 0
        self._outermost = -1
        self.refusals: list[Refusal] = []
        self.computed_types: set[np.dtype[Any]] = set()

    def run(self, steps: Sequence[Step], scope: Scope, outputs: Sequence[str]) -> list[Any]:
        """`steps` come in order."""
        scope = scope._replace(used={*outputs, *(name for step in steps for name in step.reads)})
        for step in steps:
            if scope.caller is None:
                self._outermost = step.number
            self._take(step, scope)
        return [self.operand(name, scope, scope.caller or Location(self._file)) for name in outputs]

    def operand(self, name: str, scope: Scope, location: Location) -> Any:
        holder = next((level for level in scope.tensors.maps if name in level), None)
        if holder is None:
            raise FormatError(f"{location}: tensor {name!r} is not defined")
        if isinstance(holder[name], TensorProto | SparseTensorProto):
            with _placed(Location(self._file, place=f"initializer {name!r}")):
                holder[name] = self._weights.tensor(holder[name])
            holder[name].name = name
        return holder[name]

    def _take(self, step: Step, scope: Scope) -> None:
        location = step.location(self._file, scope.caller)
        operands = [self.operand(name, scope, location) if name else None for name in step.inputs]
        try:
            with located_at(location), np.errstate(all="ignore"):
                results = self._results(step, operands, scope, location)
        except Violation as broken:
            raise broken.error(location=location) from None
        except GraphError as error:
            faults = (f if f.location.file else f._replace(location=location) for f in error.faults)
            raise GraphError(*faults) from None
        except UnsupportedError as error:
            self.refusals.append(Refusal(location, error.with_traceback(None), self._outermost))
            results = [Unknown(depends_on_data=True)] * len(step.outputs)
        for name, result in zip(step.outputs, results, strict=False):
            if name:
                scope.tensors.maps[0].setdefault(name, result)  # A cut may have made it an input.
            if isinstance(result, OnnxTensor):
                self._record(result, name if scope.caller is None else "", location)

    def _results(self, step: Step, operands: list[Any], scope: Scope, location: Location) -> Any:
        function = self._functions.called_by(step)
        with _placed(location):
            defaults = function.attribute_proto if function else []
            attributes = self._attributes([*defaults, *step.node.attribute], scope, location)
        if function:
            return self._call(Body(function, attributes), operands, scope, location)
        count_added = functools.partial(self._count_added, location)
        found = translate(step, scope.opsets, operands, attributes, count_added, scope.used)
        return self._call(found, operands, scope, location) if isinstance(found, Body) else found

    def _attributes(
        self, stated: Iterable[AttributeProto], scope: Scope, location: Location
    ) -> dict[str, Any]:
        attributes = {}
        for attribute in stated:
            if not attribute.ref_attr_name:
                attributes[text(attribute.name)] = self._value(attribute, scope, location)
            elif attribute.ref_attr_name in scope.attributes:
                attributes[text(attribute.name)] = scope.attributes[attribute.ref_attr_name]
        return attributes

    def _value(self, attribute: AttributeProto, scope: Scope, location: Location) -> Any:
        value = plain_attribute(attribute)
        if isinstance(value, TensorProto | SparseTensorProto):
            return self._weights.tensor(value)
        if isinstance(value, GraphProto):
            return self._subgraph(value, scope, location)
        return value

    def _subgraph(self, graph: GraphProto, scope: Scope, location: Location) -> Subgraph:
        inputs, outputs = names_of(graph.input), names_of(graph.output)
        steps = steps_behind(outputs, producers_of(steps_of(graph.node)))
        enclosing = scope.tensors.new_child(initializers_of(graph))

        def run(operands: Sequence[Any]) -> list[Any]:
            statement = f"its subgraph must take {len(operands)} inputs"
            require(len(inputs) == len(operands), "operand-count", statement, inputs=len(inputs))
            tensors = enclosing.new_child(dict(zip(inputs, operands, strict=True)))
            return self._inline(steps, scope._replace(tensors=tensors), outputs, location)

        return Subgraph(run, len(outputs))

    def _call(self, body: Body, operands: Sequence[Any], scope: Scope, location: Location) -> Any:
        function, attributes = body
        inputs, outputs = [*map(text, function.input)], [*map(text, function.output)]
        statement = f"its function takes {len(inputs)} inputs"
        require(len(operands) <= len(inputs), "operand-count", statement, inputs=len(operands))
        tensors = dict.fromkeys(inputs) | dict(zip(inputs, operands, strict=False))
        with _placed(location):
            producers = producers_of(steps_of(function.node))
            # A body that ONNX writes for one node leaves out the outputs that the node does.
            outputs = [name if name in producers or name in tensors else "" for name in outputs]
            steps = steps_behind(outputs, producers)
        opsets = {**scope.opsets, **opsets_of(function)}
        inner = Scope(ChainMap({"": None, **tensors}), opsets, attributes, depth=scope.depth)
        return self._inline(steps, inner, outputs, location)

    def _inline(
        self, steps: Sequence[Step], scope: Scope, outputs: Sequence[str], caller: Location
    ) -> list[Any]:
        self._count_added(caller, 1 + len(steps))
        if scope.depth >= MAX_NESTING:
            limit = f"{MAX_NESTING} deep"
            raise FormatError(f"{caller}: functions and subgraphs are nested more than {limit}")
        return self.run(steps, scope._replace(caller=caller, depth=scope.depth + 1), outputs)

    def _count_added(self, location: Location, nodes: int) -> None:
        self._added += nodes
        if self._added > MAX_INLINED_OPERATIONS:
            limit = f"{MAX_INLINED_OPERATIONS:,} nodes"
            raise FormatError(f"{location}: the model's functions and loops expand to over {limit}")

    def _record(self, tensor: OnnxTensor, name: str, location: Location) -> None:
        if tensor.data is not None:
            if tensor.data.flags.owndata and not tensor.name:
                with _placed(location):
                    self._weights.spend(without_repeats(tensor.data).nbytes)
            tensor.name = tensor.name or name
            return
        self.computed_types.add(tensor.element)
        stored = tensor.stored
        if isinstance(stored, Result) and tensor.element.kind != "u":
            stored.name = stored.name or name


def initializers_of(graph: GraphProto) -> dict[str, Any]:
    initializers = [*graph.initializer, *graph.sparse_initializer]
    return dict(zip(names_of(initializers), initializers, strict=True))


@contextlib.contextmanager
def _placed(location: Location) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{location}: {error.problem}", remedy=error.remedy) from None
