"""`compare MODEL --against OTHER_MODEL`: the error of each output and layer, in real values."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from tosaspv.api.adapting import Normalizations, adapted
from tosaspv.api.inputs import find_inputs, read_inputs, stored_by_position
from tosaspv.api.samples import fitting_shape, in_layout_of
from tosaspv.cli import fitting, options, terminal
from tosaspv.cli.frame import UsageError
from tosaspv.inspect.difference import largest_finite_magnitude
from tosaspv.inspect.divergence import Arrays, Runner
from tosaspv.inspect.layer_errors import LayerError, Model, error_of, layer_errors
from tosaspv.inspect.random_inputs import random_inputs
from tosaspv.ir import Array, Graph, InputError, InterfaceTensor, Ints
from tosaspv.ir.input_shapes import Declared
from tosaspv.ir.printing import quote
from tosaspv.ir.resizable import ResizableGraph, input_patterns
from tosaspv.runtime.arguments import as_the_callers, parameters_of
from tosaspv.runtime.conversion import dequantized
from tosaspv.runtime.executor import on_host

_CUT: dict[str, object] = {"cut_input": None, "cut_output": None, "signature": None, "constant": []}


def execute(arguments: argparse.Namespace, run: Runner, run_other: Runner) -> int:
    if arguments.save:
        raise UsageError("--save keeps an operator that diverges, so it does not go with a model")
    graph, reals = _model_and_inputs(arguments)
    other = _other_model(arguments, reals)
    paired = _paired("input", [*reals], _inputs_of(other))
    other_reals = {theirs: reals[ours] for ours, theirs in paired.items()}
    other = adapted(_resized(other, other_reals), (), _normalizations(arguments, paired))
    inputs, other_inputs = _fed(graph, reals), _fed(other, other_reals)

    found = _real_outputs(graph, run(options.folded(graph, arguments), inputs))
    expected = _real_outputs(other, run_other(other, other_inputs))
    outputs, is_within = [], True
    for name, theirs in _paired("output", [*found], [*expected]).items():
        if found[name].size != expected[theirs].size:
            shapes = f"{list(found[name].shape)}, and the other's {list(expected[theirs].shape)}"
            raise InputError(f"output {name!r} has the shape {shapes}")
        outputs.append(error_of(name, found[name], expected[theirs]))
        if arguments.tolerance is not None:
            allowed = arguments.tolerance * largest_finite_magnitude(expected[theirs])
            is_within = is_within and outputs[-1].likeness.largest_error <= allowed
    print(f"{arguments.model} with {run}, against {arguments.against} with {run_other}")
    print(_table("output", outputs), flush=True)
    _print_layers(Model(graph, other, run, inputs), Model(other, graph, run_other, other_inputs))
    if not is_within:
        terminal.tell(
            f"error: the outputs differ by more than the tolerance, {arguments.tolerance:g}"
        )
    return 0 if is_within else 1


def _for_file(arguments: argparse.Namespace, path: Path, **changes: object) -> argparse.Namespace:
    """A cut is of the source, and the module that was made from it has been cut already."""
    is_module = path.suffix.lower() in (".spv", ".vgf")
    return argparse.Namespace(
        **vars(arguments) | (_CUT if is_module else {}) | changes | {"model": path}
    )


def _model_and_inputs(arguments: argparse.Namespace) -> tuple[Graph, dict[str, Array]]:
    """An input that has a scale may be given as its integers, and is returned in real values."""
    found = find_inputs(arguments.input)

    def shapes_of(inputs: Mapping[str, Declared]) -> dict[str, Ints]:
        names = [*inputs]
        stored = stored_by_position(list(map(InterfaceTensor, names)), found).items()
        return {names[at]: fitting_shape(inputs[names[at]], each.shape) for at, each in stored}

    graph = fitting.loaded(_for_file(arguments, arguments.model), shapes_of)
    given = read_inputs(graph, found)
    graph = _resized(graph, given)
    if missing := [name for name in _inputs_of(graph) if name not in given]:
        seed = arguments.seed or 0
        terminal.note(f"random data with seed {seed} for {', '.join(map(repr, missing))}")
        given = random_inputs(graph, seed) | given
    records = (record for record in graph.interface.inputs if not record.state)
    return graph, {record.name: _real(given[record.name], record) for record in records}


def _other_model(arguments: argparse.Namespace, reals: Arrays) -> Graph:
    def shapes_of(inputs: Mapping[str, Declared]) -> dict[str, Ints]:
        pairs = _paired("input", [*reals], [*inputs]).items()
        return {name: fitting_shape(inputs[name], reals[ours].shape) for ours, name in pairs}

    return fitting.loaded(_for_file(arguments, arguments.against, input_shape=[]), shapes_of)


def _normalizations(arguments: argparse.Namespace, paired: Mapping[str, str]) -> Normalizations:
    return {paired.get(name, name): moments for name, moments in arguments.normalize}


def _inputs_of(graph: Graph) -> list[str]:
    return [record.name for record in graph.interface.inputs if not record.state]


def _paired(side: str, ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """By name if the names are the same, and else in order."""
    if len(ours) != len(theirs):
        raise InputError(f"the models have different {side}s: {list(ours)} and {list(theirs)}")
    return dict(zip(ours, ours if set(ours) == set(theirs) else theirs, strict=True))


def _resized(graph: Graph, arrays: Arrays) -> Graph:
    if not isinstance(graph, ResizableGraph):
        return graph
    shapes = []
    for value, pattern in zip(graph.inputs, input_patterns(graph), strict=True):
        declared = Declared(value.dtype, pattern)
        shape = fitting_shape(declared, arrays.get(value.name, value).shape)
        shapes.append(shape if declared.admits(shape) else value.shape)
    return graph if shapes == [value.shape for value in graph.inputs] else graph.resized(shapes)


def _fed(graph: Graph, reals: Arrays) -> dict[str, Array]:
    """Every input, in the caller's type, with the state as it is at first."""
    inputs = graph.first_state()
    for each in parameters_of(graph, real_values=True):
        if each.name in reals:
            declared = Declared(each.conversion.dtype, each.pattern)
            array, wanted = in_layout_of(declared, reals[each.name]), each.conversion.accepted[0]
            is_alike = (
                array.dtype.kind == wanted.kind and array.dtype not in each.conversion.accepted
            )
            inputs[each.name] = on_host(each.fitted(array.astype(wanted) if is_alike else array))
    return {it.name: as_the_callers(inputs[it.name], it) for it in graph.interface.inputs}


def _real(array: Array, record: InterfaceTensor) -> Array:
    is_integer = array.dtype.kind in "iu"
    return dequantized(array, record.quantization) if record.quantization and is_integer else array


def _real_outputs(graph: Graph, outputs: Arrays) -> dict[str, Array]:
    records = (it for it in graph.interface.outputs if it.name not in graph.interface.state)
    return {record.name: _real(outputs[record.name], record) for record in records}


def _print_layers(subject: Model, reference: Model) -> None:
    layers = layer_errors(subject, reference)
    if not layers:
        terminal.note("the models share no layer's name; write modules with --debug-names")
        return
    print(f"\n{_table('layer', layers)}")
    least, most = min(layers, key=lambda it: it.likeness.snr), max(layers, key=lambda it: it.added)
    if most.added > 0:
        print(f"\nleast accurate: {quote(least.name)}, at {least.likeness.snr:.1f} dB")
        print(f"adds most noise: {quote(most.name)}")


def _table(kind: str, errors: Sequence[LayerError]) -> str:
    rows = [
        (
            f"{snr:.1f} dB",
            f"{cosine:.6f}",
            f"{largest:.3g}",
            quote(name),
            "scale fitted" * is_fitted,
        )
        for name, (snr, cosine, largest), is_fitted, _ in errors
    ]
    heading = "signal to noise", "cosine", "largest error", kind, ""
    return terminal.table([heading, *rows], ">>>")
