"""An ONNX model to a graph."""

import contextlib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, TensorProto, helper

from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.decompose.source_checks import with_source_checks
from tosaspv.importers.onnx import boundary
from tosaspv.importers.onnx.inference import types_of
from tosaspv.importers.onnx.local_functions import Functions, opsets_of
from tosaspv.importers.onnx.node_records import (
    names_of,
    producers_of,
    steps_behind,
    steps_of,
    tensors_in,
)
from tosaspv.importers.onnx.onnx_types import DOUBLE, INT64, Element, is_packed, storage_of
from tosaspv.importers.onnx.protobuf_parsing import parse_model
from tosaspv.importers.onnx.refusals import refusal_of
from tosaspv.importers.onnx.schemas import NEWEST_OPSET
from tosaspv.importers.onnx.tensors import OnnxTensor, Unknown
from tosaspv.importers.onnx.translators import STANDARD
from tosaspv.importers.onnx.walk import Scope, Walk, initializers_of
from tosaspv.importers.onnx.weights import Weights
from tosaspv.ir import (
    Array,
    DType,
    FormatError,
    Graph,
    InputError,
    Interface,
    InterfaceTensor,
    Ints,
    Location,
    Origin,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes
from tosaspv.ops.conditions import Violation
from tosaspv.ops.declaration import located_at
from tosaspv.passes.legalize.sources import within_rank

Names: TypeAlias = Iterable[str] | None
Constants: TypeAlias = Mapping[str, ArrayLike] | None

_NARROWED = {
    INT64: "TOSA 1.0 has no 64-bit integers, so i64 tensors became i32",
    DOUBLE: "TOSA has no f64, so f64 tensors became f32",
}


def read_onnx(
    data: memoryview,
    file: str,
    input_shapes: InputShapes | None = None,
    inputs: Names = None,
    outputs: Names = None,
    constants: Constants = None,
) -> Graph:
    """The last three are as for `tosaspv.load`."""
    weights = Weights(Path(file).absolute(), data)
    part = _Part(parse_model(data, file), file, weights, inputs, outputs, constants)
    return part.graph(input_shapes)


def inner_tensors(
    data: memoryview,
    file: str,
    input_shapes: InputShapes | None = None,
    inputs: Names = None,
    outputs: Names = None,
    constants: Constants = None,
) -> tuple[Graph, dict[str, Array]]:
    """As `read_onnx`, but the outputs are all that its nodes compute from data, in their order.

    With it come the tensors that are fixed or empty, which the source model has to be given.
    """
    weights = Weights(Path(file).absolute(), data)
    part = _Part(parse_model(data, file), file, weights, inputs, outputs, constants)
    return part.inner_tensors(input_shapes)


class _Part:
    """The nodes between some inputs and outputs, ready to be translated for any shapes."""

    def __init__(
        self,
        model: ModelProto,
        file: str,
        weights: Weights,
        inputs: Names = None,
        outputs: Names = None,
        constants: Constants = None,
    ) -> None:
        if not isinstance(constants, Mapping | None):
            raise InputError("constants must map the names of tensors to their values")
        self._model, self._file, self._weights = model, file, weights
        self._notes: list[str] = []
        constants = constants or {}
        with _in_file(file):
            _require_readable(model)
            self._functions = Functions(model)
            supplied = self._choose(inputs, outputs, constants)
            weights.read_external(self._stored_tensors())
        self._declarations = self._declared(supplied)
        self._constants = {
            name: boundary.constant_tensor(name, value, *self._declarations.pop(name))
            for name, value in constants.items()
        }
        with _in_file(file):
            self._unused = boundary.other_inputs(model.graph, self._declarations)

    def _choose(self, inputs: Names, outputs: Names, constants: Iterable[str]) -> list[str]:
        """Finds the steps and the outputs. Gives the tensors that the caller supplies."""
        graph = self._model.graph
        producers, initializers = producers_of(steps_of(graph.node)), initializers_of(graph)
        # An input with an initializer has a default, and is taken as that constant.
        own = [name for name in names_of(graph.input) if name not in initializers]
        known = {*own, *producers, *initializers}
        named = [] if inputs is None else boundary.cut_names(inputs, "inputs", known)
        fixed = boundary.cut_names(constants, "constants", known)
        self._outputs = names_of(graph.output)
        if outputs is not None:
            self._outputs = boundary.cut_names(outputs, "outputs", known)
        self._steps = steps_behind(self._outputs, producers, {*own, *named, *fixed})
        if inputs is not None or outputs is not None:
            read = {*self._outputs, *(name for step in self._steps for name in step.reads)}
            own = [name for name in own if name in read and name not in (*named, *fixed)]
        self._notes += [f"input {name!r} is still needed after the cut" for name in own if named]
        return named + own + fixed

    def _stored_tensors(self) -> Iterator[TensorProto]:
        """Those that the steps may read, whichever branches they take."""
        read = {*self._outputs, *(name for step in self._steps for name in step.reads)}
        parts = [each for name, each in initializers_of(self._model.graph).items() if name in read]
        parts += [step.node for step in self._steps]
        for function in self._model.functions:
            parts += [*function.node, *function.attribute_proto]
        return tensors_in(parts)

    def _declared(self, names: Sequence[str]) -> dict[str, tuple[Element, Declared]]:
        types = types_of(self._model, names, self._file)
        for name in names:
            if name not in types:
                types[name] = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
                self._notes.append(f"the model gives {name!r} no type, so it is taken as float")
        with _in_file(self._file):
            return {name: boundary.declaration(name, types[name]) for name in names}

    def graph(self, input_shapes: InputShapes | None) -> Graph:
        fixed = self._fixed(input_shapes)
        inputs, tensors, elements = self._translated(fixed.shapes)
        results = {name: tensors[name] for name in self._outputs}
        notes = [*self._notes, *fixed.notes]
        notes += [note for element, note in _NARROWED.items() if element in elements]
        notes += _empty_noted("input", {name: tensors[name] for name in fixed.shapes})
        if not all(map(_is_empty, results.values())):
            notes += _empty_noted("output", results)
            results = {name: result for name, result in results.items() if not _is_empty(result)}
        graph = self._assembled(inputs, tensors, results, notes)
        if any(len(shape) > boundary.HIGHEST_RANK for shape in fixed.shapes.values()):
            return graph

        def describe(name: str) -> tuple[InterfaceTensor, DType]:
            return boundary.record_of(name, tensors[name]), storage_of(tensors[name].element).dtype

        return fixed.resizable(graph, self.graph, describe)

    def inner_tensors(self, input_shapes: InputShapes | None) -> tuple[Graph, dict[str, Array]]:
        shapes = self._fixed(input_shapes).shapes
        inputs, tensors, _ = self._translated(shapes)
        names = (name for step in self._steps for name in step.outputs if name not in shapes)
        results = {name: tensors[name] for name in names if _is_computed(tensors.get(name))}
        given = {name: tensors[name].data for name in (*shapes, *self._constants)}
        known = {name: data for name, data in given.items() if data is not None}
        return self._assembled(inputs, tensors, results), known

    def _fixed(self, input_shapes: InputShapes | None) -> FixedInputs:
        declared = [(name, type) for name, (_, type) in self._declarations.items()]
        return FixedInputs(declared, input_shapes, may_be_empty=True, unused=self._unused)

    def _translated(
        self, shapes: Mapping[str, Ints]
    ) -> tuple[list[Value], dict[str, Any], set[Element]]:
        """The graph's inputs, every tensor by name, and the types of those that vary."""
        inputs, tensors = self._given(shapes)
        walk = Walk(self._file, self._weights.afresh(), self._functions)
        scope = Scope(ChainMap(tensors), opsets_of(self._model), attributes={})
        if any(isinstance(each, Unknown) for each in walk.run(self._steps, scope, self._outputs)):
            raise refusal_of(self._file, walk.refusals, self._steps, tensors, self._outputs)
        return inputs, tensors, walk.computed_types | {tensors[name].element for name in shapes}

    def _assembled(
        self,
        inputs: Sequence[Value],
        tensors: Mapping[str, Any],
        results: Mapping[str, Any],
        notes: Sequence[str] = (),
    ) -> Graph:
        with _in_file(self._file):
            outputs = {name: boundary.output_value(name, each) for name, each in results.items()}
            records = Interface(
                tuple(boundary.record_of(given.name, tensors[given.name]) for given in inputs),
                tuple(map(boundary.record_of, results, results.values())),
            )
            graph = Graph(inputs, outputs, origin=Origin(tuple(notes)), interface=records)
        return within_rank(with_source_checks(with_exact_arithmetic(graph)))

    def _given(self, shapes: Mapping[str, Ints]) -> tuple[list[Value], dict[str, Any]]:
        """The graph's inputs, and each tensor that no node computes."""
        inputs, tensors = [], initializers_of(self._model.graph) | self._constants
        with _in_file(self._file):
            for name, (element, _) in self._declarations.items():
                if 0 in shapes[name]:
                    tensors[name] = OnnxTensor.of(np.empty(shapes[name], element))
                else:
                    given, tensors[name] = boundary.input_tensor(name, element, shapes[name])
                    inputs.append(given)
        return inputs, tensors


def _is_computed(tensor: object) -> bool:
    return isinstance(tensor, OnnxTensor) and tensor.data is None and not is_packed(tensor.element)


def _is_empty(tensor: object) -> bool:
    return isinstance(tensor, OnnxTensor) and not tensor.size


def _empty_noted(side: str, tensors: Mapping[str, object]) -> list[str]:
    names = [name for name, tensor in tensors.items() if _is_empty(tensor)]
    if not names:
        return []
    others = f" and {len(names) - 1} more" if len(names) > 1 else ""
    return [f"TOSA has no empty tensors, so the graph leaves out {side} {names[0]!r}{others}"]


def _require_readable(model: ModelProto) -> None:
    if not model.graph.output:
        raise FormatError("truncated or damaged ONNX model: it holds no graph with outputs")
    if not model.opset_import:
        raise FormatError("truncated or damaged ONNX model: it names no opset")
    opset = opsets_of(model).get(STANDARD, NEWEST_OPSET)
    if opset > NEWEST_OPSET:
        raise UnsupportedError(
            f"it uses opset {opset}, and the installed onnx package knows up to {NEWEST_OPSET}",
            remedy="run `pip install --upgrade onnx`",
        )


@contextlib.contextmanager
def _in_file(file: str) -> Iterator[None]:
    """Names the file in the errors of work that belongs to no node."""
    try:
        with located_at(Location(file)):
            yield
    except Violation as broken:
        raise broken.error(location=Location(file)) from None
    except (FormatError, UnsupportedError) as error:
        raise type(error)(f"{file}: {error.problem}", remedy=error.remedy) from None
