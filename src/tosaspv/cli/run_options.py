"""What the commands that run a model share: its inputs, its session and the tolerance."""

import argparse
import math
from collections.abc import Mapping

import tosaspv
from tosaspv.api.inputs import find_inputs, read_inputs
from tosaspv.cli import options, terminal
from tosaspv.inspect.random_inputs import random_inputs
from tosaspv.inspect.summary import input_types
from tosaspv.ir import Array, Graph, InputError
from tosaspv.runtime.arguments import as_the_callers, parameters_of
from tosaspv.runtime.backends import WITH_KERNELS
from tosaspv.runtime.conversion import dequantized
from tosaspv.runtime.executor import on_host


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an .npy for the next or the named input, an .npz, or a folder with input_N.npy",
    )
    parser.add_argument(
        "--seed", type=options.natural, metavar="N", help="the seed of random inputs (default 0)"
    )
    parser.add_argument(
        "--real-values",
        action="store_true",
        help="take and give floats for the tensors that have a scale and a zero point",
    )


def add_gpu(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gpu",
        type=options.keyword,
        metavar="FAMILY",
        help="run the kernels written for mali, adreno, radeon, nvidia or apple on this device",
    )


def model_and_inputs(
    arguments: argparse.Namespace, *, random: bool = True
) -> tuple[Graph, dict[str, Array]]:
    """The model with the shapes of the inputs given, and an array for each input but the state."""
    found = find_inputs(arguments.input)
    shapes = {key: stored.shape for key, stored in found.items()}
    for key, shape in options.input_shapes(arguments).items():
        if shapes.setdefault(key, shape) != shape:
            source, own = found[key].source, list(shapes[key])
            raise InputError(f"{source} has shape {own}, but --input-shape says {list(shape)}")
    graph = options.loaded(arguments, shapes)
    inputs = read_inputs(graph, found)
    if arguments.real_values:
        inputs = _quantized(graph, inputs)
    known = {*inputs, *graph.interface.state.values()}
    missing = {name: type for name, type in input_types(graph).items() if name not in known}
    if not missing:
        return graph, inputs
    listing = ", ".join(f"{name!r} ({type})" for name, type in missing.items())
    if not random:
        raise InputError(f"no data for input {listing}; give -i FILE.npy for each, or --random")
    seed = arguments.seed or 0
    terminal.note(f"random data with seed {seed} for {listing}")
    drawn = random_inputs(graph, seed)
    return graph, {name: drawn[name] for name in missing} | inputs


def run_once(session: "tosaspv.Session", inputs: Mapping[str, Array]) -> dict[str, Array]:
    """`inputs` may give state too. The outputs include what the state becomes."""
    pairs = session.graph.interface.state
    fed = set(pairs.values())
    session.set_state({name: array for name, array in inputs.items() if name in fed})
    outputs = session.run({name: array for name, array in inputs.items() if name not in fed})
    state = session.read_state()
    outputs |= {output: state[input] for output, input in pairs.items()}
    return {name: outputs[name] for name in session.graph.outputs}


def _quantized(graph: Graph, inputs: dict[str, Array]) -> dict[str, Array]:
    """Floats become integers here, once, so that what is compared afterwards is exact."""
    if not any(record.quantization for record in graph.interface.tensors):
        terminal.note("--real-values changes nothing, as no input or output has a scale")
    return {
        each.name: as_the_callers(on_host(each.fitted(inputs[each.name])), each.record)
        for each in parameters_of(graph, real_values=True)
        if each.name in inputs
    }


def as_asked(
    graph: Graph, outputs: dict[str, Array], arguments: argparse.Namespace
) -> dict[str, Array]:
    """The outputs as the user is to get them, which with --real-values is as floats."""
    if not arguments.real_values:
        return outputs
    scaled = {record.name: record.quantization for record in graph.interface.outputs}
    return {
        name: dequantized(array, quantization) if (quantization := scaled[name]) else array
        for name, array in outputs.items()
    }


def opened(
    graph: Graph, arguments: argparse.Namespace, backend: str | None = None, *, tune: bool = False
) -> "tosaspv.Session":
    """A session for a graph that `options.folded` has prepared."""
    backend = backend or arguments.backend
    device = None if backend == "numpy" else arguments.device
    # --gpu is for the side that has kernels. If none has, the session refuses it.
    sides = (arguments.backend, vars(arguments).get("against"))
    is_for_another = backend not in WITH_KERNELS and any(side in WITH_KERNELS for side in sides)
    gpu = None if is_for_another else vars(arguments).get("gpu")
    with terminal.working("tuning the kernels" if tune else "preparing the model"):
        return tosaspv.Session(
            graph, backend, fold=False, device=device, level=arguments.level, tune=tune, gpu=gpu
        )


def describe(session: "tosaspv.Session") -> str:
    return f"{session.backend} on {session.device}" if session.device else session.backend


def add_tolerance(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        type=_share,
        metavar="SHARE",
        help="how far floats may differ, as a share of an output's largest magnitude; by default "
        "half of the fraction bits must agree (3.5e-4 for f32), as in TOSA's bound for SIN and COS",
    )


def _share(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of 0 or more, such as 1e-5")
