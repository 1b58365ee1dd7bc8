"""Run a model once, print what it gives, and write the outputs as DIR/output_N.npy."""

import argparse
from pathlib import Path

import numpy as np

from tosaspv.api.arrays import numbered_files
from tosaspv.api.inputs import case_folder, read_expected
from tosaspv.cli import options, run_options, terminal
from tosaspv.inspect.difference import Difference, differences
from tosaspv.inspect.summary import output_types
from tosaspv.ir import Array, Graph
from tosaspv.ir.printing import quote
from tosaspv.runtime.arguments import parameters_of
from tosaspv.runtime.executor import on_host
from tosaspv.support.atomic import write_files

_MOST_ELEMENTS_SHOWN = 12


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    run_options.add_inputs(parser)
    parser.add_argument(
        "--random", action="store_true", help="use random data for the inputs that -i does not give"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="the outputs' folder")
    parser.add_argument(
        "--save-inputs",
        type=Path,
        metavar="DIR",
        help="write the inputs as the module takes them, as DIR/input_N.npy for a scenario",
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="compare the outputs with numpy's, and with any expected_N.npy beside the inputs",
    )
    run_options.add_tolerance(parser)
    options.add_backend(parser)
    run_options.add_gpu(parser)
    options.add_folding(parser)


def execute(arguments: argparse.Namespace) -> int:
    is_random = arguments.random or arguments.seed is not None
    source, inputs = run_options.model_and_inputs(arguments, random=is_random)
    graph = options.folded(source, arguments)
    if not arguments.check and arguments.tolerance is None:
        _run(graph, inputs, arguments)
        return 0
    folder = case_folder(arguments.input, source)
    stored = read_expected(folder, source) if folder else {}
    # This comes first, as only numpy refuses data that breaks a rule.
    reference = source if _is_a_reference(source, arguments) else graph
    with run_options.opened(reference, arguments, "numpy") as session, terminal.working("checking"):
        expected = run_options.run_once(session, inputs)
    outputs = _run(graph, inputs, arguments)
    judged = graph if arguments.precision else source  # Its types decide the tolerance.
    agrees = _report("numpy", differences(judged, outputs, expected, arguments.tolerance))
    remedy = "" if agrees else "`tosaspv compare` finds the operator"
    if folder and stored:
        real = run_options.as_asked(graph, outputs, arguments)
        found = {n: (real if a.dtype.kind == "f" else outputs)[n] for n, a in stored.items()}
        if not _report(
            folder / "expected_N.npy", differences(judged, found, stored, arguments.tolerance)
        ):
            remedy = (
                remedy or "for ONNX or TFLite, `tosaspv compare --against source` finds the layer"
            )
    if remedy:
        terminal.tell(f"error: the results differ; {remedy}")
    return 1 if remedy else 0


def _run(graph: Graph, inputs: dict[str, Array], arguments: argparse.Namespace) -> dict[str, Array]:
    """The outputs in the model's own types, once they are printed and written as asked."""
    with run_options.opened(graph, arguments) as session, terminal.working("running"):
        outputs = run_options.run_once(session, inputs)
    state = graph.interface.state
    given = {name: array for name, array in outputs.items() if name not in state}
    asked = run_options.as_asked(graph, given, arguments)
    files = (
        numbered_files(arguments.output, "output", [*asked.values()]) if arguments.output else {}
    )
    if arguments.save_inputs:
        files |= numbered_files(arguments.save_inputs, "input", _as_bound(graph, inputs))
    write_files(files)

    print(f"ran with {run_options.describe(session)}")
    reals = {name: f"f32{list(x.shape)}" for name, x in asked.items() if x is not outputs[name]}
    types = output_types(graph) | reals
    rows = [(quote(name), types[name], _glance(array)) for name, array in asked.items()]
    print(terminal.table(rows, indent=2))
    if files:
        print(f"wrote {', '.join(str(file) for file in files)}")
    return outputs


def _as_bound(graph: Graph, inputs: dict[str, Array]) -> list[Array]:
    """Every input, state too, in the module's shape and width. Only a sign is the caller's."""
    arrays, first = [], graph.first_state()
    for each in parameters_of(graph):
        array = on_host(each.fitted(inputs[each.name])) if each.name in inputs else first[each.name]
        is_unsigned = each.record.is_unsigned or each.record.has_unsigned_format
        arrays.append(array.view(f"u{array.itemsize}") if is_unsigned else array)
    return arrays


def _is_a_reference(source: Graph, arguments: argparse.Namespace) -> bool:
    """--single-round is meant to change results, and a large linalg operation takes minutes."""
    has_windows = any(node.op.name == "window_reduction" for node in source.nodes)
    return not (arguments.single_round or has_windows)


def _glance(array: Array) -> str:
    style = ".0f" if array.dtype.kind in "biu" else ".4g"
    if array.size <= _MOST_ELEMENTS_SHOWN:
        return " ".join(format(float(value), style) for value in array.flat)
    least, greatest = (float(array.flat[index]) for index in (array.argmin(), array.argmax()))
    place = [int(index) for index in np.unravel_index(array.argmax(), array.shape)]
    return f"least {least:{style}}, greatest {greatest:{style}} at {place}"


def _report(reference: object, found: dict[str, Difference]) -> bool:
    agrees = not any(difference.wrong for difference in found.values())
    print(f"agrees with {reference}" if agrees else f"DIFFERS from {reference}")
    print(terminal.table([(quote(name), found[name]) for name in found], indent=2), flush=True)
    return agrees
