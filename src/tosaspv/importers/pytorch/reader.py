"""A module to a graph, with the names of its arguments and results."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import onnx_ir
import torch
from onnx_ir.passes.common import NameFixPass
from torch.utils import _pytree as pytree

from tosaspv.importers.onnx import read_model
from tosaspv.importers.pytorch.exporting import exported
from tosaspv.ir import Array, Graph, InputError, UnsupportedError
from tosaspv.ir.input_shapes import unique

_MOST_INLINE_ELEMENTS = 1024
"""Larger weights go to the reader as arrays: a protobuf would copy them, and holds only 2 GB."""


def read_module(module: Any, name: str, example_inputs: Any, dynamic_shapes: Any) -> Graph:
    """Messages call it `name`."""
    call = _call_of(module, name, example_inputs)
    tensors = _tensors_by_name(call)
    program = exported(module, name, call, dynamic_shapes)
    _rename(program.model, [*tensors], _output_names(program))
    weights = _taken_weights(program.model)
    shapes = {position: tuple(tensor.shape) for position, tensor in enumerate(tensors.values())}
    try:
        return read_model(program.model_proto, name, shapes, weights=weights)
    except UnsupportedError as error:  # Its own remedy is to cut a file, and there is none.
        remedy = "give from_torch a part of the module that leaves this out"
        raise UnsupportedError(error.problem, remedy=remedy) from None


def _call_of(module: Any, name: str, example_inputs: Any) -> inspect.BoundArguments:
    given: tuple[Sequence[Any], dict[str, Any]] = (example_inputs,), {}
    if isinstance(example_inputs, Mapping):
        given = (), dict(example_inputs)
    elif isinstance(example_inputs, tuple | list):
        given = example_inputs, {}
    tensors = pytree.tree_map_only(np.ndarray, lambda x: torch.from_numpy(x.copy()), given)
    # Copies, as the exporter takes a tensor that is given twice for one input.
    positional, keywords = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), tensors)
    try:
        return inspect.signature(module.forward).bind(*positional, **keywords)
    except TypeError as error:
        raise InputError(f"the examples do not fit {name}.forward: {error}") from None


def _tensors_by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    """In the order in which the exporter takes them."""
    positional = call.signature.bind_partial(*call.args).arguments
    leaves = pytree.tree_leaves_with_path({**positional, **call.kwargs})
    tensors = [(path, leaf) for path, leaf in leaves if isinstance(leaf, torch.Tensor)]
    names = unique(_name_of(path) for path, _ in tensors)
    return {name: tensor for name, (_, tensor) in zip(names, tensors, strict=True)}


def _name_of(path: Sequence[Any]) -> str:
    """The keys, fields and positions that lead to a tensor inside others, as `past_0_key`."""
    return "_".join(str(getattr(step, field.name)) for step in path for field in fields(step))


def _output_names(program: Any) -> list[str]:
    """By the keys or fields of what the module returns, and otherwise `output_0` and so on."""
    traced = program.exported_program
    returned = pytree.tree_unflatten(traced.graph_signature.user_outputs, traced.call_spec.out_spec)
    paths = [path for path, leaf in pytree.tree_leaves_with_path(returned) if leaf is not None]
    names = [_name_of(path) or "0" for path in paths]
    return [f"output_{name}" if name[0].isdigit() else name for name in names]


def _rename(model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """The exporter's own names are in lower case, and those of results are its operators'."""
    graph = model.graph
    for position, value in enumerate(graph.outputs):  # It may be an input, or be returned twice.
        copy = onnx_ir.node("Identity", [value])
        graph.append(copy)
        graph.outputs[position] = copy.outputs[0]
    names = unique([*inputs, *outputs])
    for value, name in zip([*graph.inputs, *graph.outputs], names, strict=True):
        value.name = name
    NameFixPass()(model)


def _taken_weights(model: Any) -> dict[str, Array]:
    """Copies of the large weights, of which the model keeps only the names."""
    weights = {}
    for name, value in model.graph.initializers.items():
        if value.const_value.size > _MOST_INLINE_ELEMENTS:
            weights[name] = np.array(value.const_value.numpy())
            value.const_value = onnx_ir.tensor(np.zeros(0, np.float32), name=name)
    return weights
