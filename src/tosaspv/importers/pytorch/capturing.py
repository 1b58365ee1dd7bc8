"""A module to the program that `torch.export` makes of it, with the module left as it was."""

import contextlib
import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx.experimental import _config as shape_config
from torch.utils import _pytree as pytree

from tosaspv.importers.pytorch.argument_names import by_name, leaf_names, output_names
from tosaspv.importers.pytorch.compositions import decompositions
from tosaspv.importers.pytorch.recurrence_tracing import whole_recurrences
from tosaspv.importers.pytorch.size_conditions import Conditions, conditions_of
from tosaspv.importers.pytorch.strict_tracing import strictly_exported
from tosaspv.importers.pytorch.torch_tensors import tensor_of
from tosaspv.importers.pytorch.traced_call import ROOT, TracedCall, Wrapper
from tosaspv.ir import InputError, TosaError, UnsupportedError
from tosaspv.support.wording import first_line


class Captured(NamedTuple):
    name: str
    """What messages call the module."""
    exported: Any
    """The `ExportedProgram`, as `torch.export` gave it."""
    program: Any
    """The same, decomposed, and with nothing written in place."""
    conditions: Conditions
    inputs: list[str]
    """A name for each of the program's user inputs, be it a tensor or not."""
    outputs: list[str]
    examples: list[Any] | None
    """The tensors among them, in the order of the inputs."""
    root: str = ""
    """What the program puts before the paths of the module's parts."""
    buffers: Mapping[str, str] = {}
    """Our names for the buffers that stand for tensors inside the arguments."""


def captured_module(module: Any, name: str, example_inputs: Any, dynamic_shapes: Any) -> Captured:
    given = _given(example_inputs)
    bound = _bound(module, name, *given)
    with _exporting(name), _evaluating(module):
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # A `ShapesCollection`, or the like.
            dynamic_shapes = dynamic_shapes.dynamic_shapes(module, *given)
        call = TracedCall(module, bound)
        wrapper, arguments = Wrapper(call), call.plain_arguments(call.leaves)
        sizes = _by_argument(dynamic_shapes, bound)
        try:
            with whole_recurrences(module):
                program = _exported(wrapper, arguments, sizes)
        except TosaError:
            raise
        except Exception:
            if program := strictly_exported(module, bound, sizes):
                return _with_decompositions(program, name, call.inputs, _tensors_among(arguments))
            raise
        call.require_no_other_memory()
        decomposed = program.run_decompositions(decompositions())
        conditions = conditions_of(decomposed, pytree.tree_leaves(arguments), wrapper.eagerly)
    names, examples = (call.inputs, call.outputs), _tensors_among(arguments)
    return Captured(name, program, decomposed, conditions, *names, examples, ROOT, wrapper.names)


def captured_program(program: Any, name: str, example_inputs: Any) -> Captured:
    """Of an `ExportedProgram`. The examples, if there are any, choose among its shapes."""
    specs = program.call_spec
    args, kwargs = pytree.tree_unflatten([0] * specs.in_spec.num_leaves, specs.in_spec)
    names = program.module_call_graph[0].signature.forward_arg_names or ()
    names = [*names, *(f"input_{n}" for n in range(len(names), len(args)))][: len(args)]
    arguments = dict(zip(names, args, strict=True)) | kwargs
    examples = None
    if found := program.example_inputs if example_inputs is None else _given(example_inputs):
        positional, keywords = found
        given = dict(zip(arguments, positional, strict=False)) | keywords
        if len(positional) > len(arguments) or given.keys() != arguments.keys():
            raise InputError(f"the examples do not fit {name}, which takes {', '.join(arguments)}")
        examples = _tensors_among([given[each] for each in arguments])
    with _exporting(name):
        return _with_decompositions(program, name, leaf_names(arguments), examples)


def _with_decompositions(
    program: Any, name: str, inputs: list[str], examples: list[Any] | None
) -> Captured:
    results = program.call_spec.out_spec
    outputs = output_names(pytree.tree_unflatten([0] * results.num_leaves, results))
    decomposed = program.run_decompositions(decompositions())
    return Captured(name, program, decomposed, conditions_of(decomposed), inputs, outputs, examples)


def _tensors_among(arguments: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(arguments) if torch.is_tensor(leaf)]


def _given(example_inputs: Any) -> tuple[Sequence[Any], dict[str, Any]]:
    given: tuple[Sequence[Any], dict[str, Any]] = (example_inputs,), {}
    if example_inputs is None:
        given = (), {}
    elif isinstance(example_inputs, Mapping):
        given = (), dict(example_inputs)
    elif isinstance(example_inputs, tuple | list):
        given = tuple(example_inputs), {}
    positional, keywords = pytree.tree_map_only(np.ndarray, tensor_of, given)
    return positional, keywords


def _bound(module: Any, name: str, args: Any, kwargs: Any) -> inspect.BoundArguments:
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError(
            f"{name}: torch.export cannot trace TorchScript",
            remedy="give the module that it was made from",
        )
    try:
        return inspect.signature(module.forward).bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"the examples do not fit {name}.forward: {error}") from None


def _by_argument(dynamic_shapes: Any, call: inspect.BoundArguments) -> dict[str, Any] | None:
    """With an entry for each parameter of `forward`. A plain name stands for any size."""
    if dynamic_shapes is None:
        return None
    if not isinstance(dynamic_shapes, Mapping | list | tuple):
        raise InputError(f"dynamic_shapes must be a mapping or a list, not {dynamic_shapes!r}")
    entries = pytree.tree_map_only(str, lambda _: torch.export.Dim.DYNAMIC, dynamic_shapes)
    given = by_name(call)
    if not isinstance(entries, Mapping):
        names = call.arguments if len(entries) == len(call.arguments) else given
        if len(entries) != len(names):
            raise InputError(f"dynamic_shapes must have an entry for each of {', '.join(given)}")
        entries = dict(zip(names, entries, strict=True))
    if unknown := entries.keys() - given.keys() - call.arguments.keys():
        raise InputError(f"dynamic_shapes names {min(unknown)!r}, which is not among the examples")

    def entry(name: str, argument: Any) -> Any:
        if entries.get(name) is not None:
            return entries[name]
        if name not in given:  # It is `**keywords`.
            return {key: entry(key, each) for key, each in argument.items()}
        return pytree.tree_map(lambda _: None, argument)

    return {name: entry(name, argument) for name, argument in call.arguments.items()}


def _exported(wrapper: Wrapper, arguments: Any, dynamic_shapes: dict[str, Any] | None) -> Any:
    if dynamic_shapes is None:
        return torch.export.export(wrapper, (arguments,))

    def export(shapes: Any) -> Any:
        return torch.export.export(
            wrapper,
            (arguments,),
            dynamic_shapes=shapes,
            prefer_deferred_runtime_asserts_over_guards=True,
        )

    shapes = {"arguments": dynamic_shapes}
    try:
        return export(shapes)
    except torch._dynamo.exc.UserError as error:  # It may say which sizes the module does take.
        if "Suggested fixes" not in str(error):
            raise
        refine = torch.export.dynamic_shapes.refine_dynamic_shapes_from_suggested_fixes
        return export(refine(str(error), shapes))


@contextlib.contextmanager
def _exporting(name: str) -> Iterator[None]:
    """Quiets PyTorch, which warns of its own workings, and makes its failure one error."""
    log = logging.getLogger("torch")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        # Without this setting, PyTorch assumes that no dynamic dimension is ever 1.
        with (
            warnings.catch_warnings(action="ignore"),
            shape_config.patch(backed_size_oblivious=True),
        ):
            yield
    except TosaError as error:
        raise type(error)(f"{name}: {error.problem}", remedy=error.remedy) from None
    except Exception as error:  # It runs the module's own code, which may raise anything.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = f"{type(cause).__name__}: {first_line(cause)}"
        raise UnsupportedError(f"{name}: PyTorch could not export it: {reason}") from error
    finally:
        log.setLevel(level)


@contextlib.contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    with contextlib.suppress(NotImplementedError):  # One from `torch.export` has no modes.
        module.eval()
    try:
        yield
    finally:
        for part, was_training in modes.items():  # Each comes before its own parts.
            if part.training != was_training:
                part.train(was_training)
