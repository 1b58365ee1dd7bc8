"""Run a model two ways, and name the first operator at which the results diverge."""

import argparse
from pathlib import Path

from tosaspv.api.case_folder import save_case
from tosaspv.api.inputs import find_inputs, read_inputs
from tosaspv.api.loading import Cut
from tosaspv.cli import compare_models, fitting, options, run_options, terminal
from tosaspv.cli.frame import UsageError
from tosaspv.inspect.divergence import Arrays, Comparison, Trial
from tosaspv.inspect.sources.comparison import Source, SourceComparison, giving_only
from tosaspv.inspect.sources.eager_torch import PyTorch, is_script
from tosaspv.inspect.sources.opening import open_source
from tosaspv.ir import Graph
from tosaspv.ir.printing import quote
from tosaspv.ops.declaration import operator_of
from tosaspv.runtime.arguments import as_the_callers, data_for, parameters_of
from tosaspv.runtime.backends import BACKENDS
from tosaspv.runtime.executor import on_host

_UNFOLDED, _SOURCE = "unfolded", "source"
_SIDES = (*BACKENDS, _UNFOLDED, _SOURCE)


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    run_options.add_inputs(parser)
    options.add_backend(parser)
    run_options.add_gpu(parser)
    parser.add_argument(
        "--against",
        type=_other_side,
        metavar="|".join([*_SIDES, "MODEL"]),
        default="numpy",
        help="another backend (default numpy), the unfolded graph on the same backend, the "
        "source on ONNX Runtime, LiteRT or PyTorch, or another model, such as the float source",
    )
    fitting.add_normalize(parser, "normalize an input of the other model, as quantize was told")
    run_options.add_tolerance(parser)
    parser.add_argument(
        "--save",
        type=Path,
        metavar="DIR",
        help="write the diverging operator as model.spv, input_N.npy and expected_N.npy",
    )
    options.add_folding(parser)


def _other_side(text: str) -> str | Path:
    if (keyword := options.keyword(text)) in _SIDES:
        return keyword
    if not (Path(text).suffix or Path(text).exists()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a file, or one of {', '.join(_SIDES)}")
    return Path(text)


class _Side:
    """One of the two ways to run a graph. Once it has run, it prints as where it did."""

    def __init__(self, arguments: argparse.Namespace, backend: str, *, fold: bool = False) -> None:
        self._arguments, self._backend, self._fold = arguments, backend, fold
        self._where = backend

    def __call__(self, graph: Graph, inputs: Arrays) -> Arrays:
        graph = options.folded(graph, self._arguments) if self._fold else graph
        with run_options.opened(graph, self._arguments, self._backend) as session:
            # The parts of a graph must run where the whole did, even if "auto" would choose anew.
            self._backend, self._where = session.backend, run_options.describe(session)
            with terminal.working("running"):
                return run_options.run_once(session, inputs)

    def __str__(self) -> str:
        return self._where


def execute(arguments: argparse.Namespace) -> int:
    if isinstance(arguments.against, Path):
        ours, theirs = _Side(arguments, arguments.backend), _Side(arguments, "numpy")
        return compare_models.execute(arguments, ours, theirs)
    if arguments.normalize:
        raise UsageError("--normalize goes with --against MODEL")
    is_of_folding = arguments.against == _UNFOLDED
    if arguments.against == arguments.backend or (is_of_folding and arguments.no_fold):
        raise UsageError("both sides are the same; change --backend or --against")
    if is_script(arguments.model):
        return _against_pytorch(arguments)
    graph, inputs = run_options.model_and_inputs(arguments)
    if arguments.against == _SOURCE:
        return _against_source(graph, inputs, arguments)
    # The parts of a graph lack the outputs that feed its state, so they take it as inputs.
    first = graph.first_state()
    inputs = {
        x.name: as_the_callers(first[x.name], x) for x in graph.interface.inputs if x.state
    } | inputs
    if not is_of_folding:
        graph = options.folded(graph, arguments)
    subject = _Side(arguments, arguments.backend, fold=is_of_folding)
    reference = _Side(arguments, _reference_backend(graph, arguments))
    comparison = Comparison(subject, reference, arguments.tolerance)
    whole = comparison.trial(graph, inputs)
    sides = f"{subject} against {reference}"
    if is_of_folding:
        elsewhere = "" if str(reference) == str(subject) else f" on {reference}"
        sides = f"{subject}, folded against unfolded{elsewhere}"
    print(f"{sides}: the outputs {'DIFFER' if whole.diverges else 'agree'}")
    rows = [(quote(name), difference) for name, difference in whole.differences.items()]
    print(terminal.table(rows, indent=2), flush=True)
    if whole.diverges:
        _explain(comparison, whole, arguments.save)
    elif arguments.save:
        terminal.note("no operator diverges, so no case is saved")
    return 1 if whole.diverges else 0


def _reference_backend(graph: Graph, arguments: argparse.Namespace) -> str:
    """Only numpy runs operations that are wider than TOSA as they are."""
    if arguments.against != _UNFOLDED:
        return str(arguments.against)
    is_tosa = all(operator_of(node).is_tosa for node in graph.nodes)
    return arguments.backend if is_tosa else "numpy"


def _explain(comparison: Comparison, whole: Trial, folder: Path | None) -> None:
    divergence = comparison.first_divergence(whole)
    if divergence is None:
        print("no operator is to blame: the difference lies in how the outputs are returned")
        return
    position, node, difference = divergence
    print(f"first to diverge: {node.op.name}, step {position + 1} of {len(whole.graph.nodes)}")
    operands = ", ".join(str(value.type) for value in node.inputs)
    details = [node.location, f"({operands}) -> {node.output.type}", difference]
    print("\n".join(f"  {detail}" for detail in details if str(detail)), flush=True)
    if folder:
        case = comparison.isolate(whole, position)
        save_case(folder, case.graph, [*case.inputs.values()], [*case.expected.values()])
        names = " ".join(node.op.name for node in case.graph.nodes)
        verdict = "diverges" if case.diverges else "does not diverge"
        print(f"saved {names} in {folder}; on its own it {verdict}")


def _callers_inputs(graph: Graph, given: Arrays) -> Arrays:
    parameters = [each for each in parameters_of(graph) if not each.record.state]
    return {
        each.name: each.conversion.to_caller(on_host(data))
        for each, data in zip(parameters, data_for(parameters, given), strict=True)
    }


def _against_pytorch(arguments: argparse.Namespace) -> int:
    if arguments.against != _SOURCE:
        raise UsageError("a script's module is compared with PyTorch; give --against source")
    with terminal.working(f"reading {arguments.model.name}"):
        source = PyTorch.built_by(arguments.model, arguments.level)
    given = source.examples | read_inputs(source.graph, find_inputs(arguments.input))
    return _against(source, source.graph, _callers_inputs(source.graph, given), arguments)


def _against_source(graph: Graph, given: Arrays, arguments: argparse.Namespace) -> int:
    inputs = _callers_inputs(graph, given)
    shapes = options.input_shapes(arguments) | {name: x.shape for name, x in inputs.items()}
    cut = Cut(
        arguments.cut_input, arguments.cut_output, arguments.signature, dict(arguments.constant)
    )
    with terminal.working("reading the layers"):
        source = open_source(arguments.model, shapes, cut)
    return _against(source, graph, inputs, arguments)


def _against(source: Source, graph: Graph, inputs: Arrays, arguments: argparse.Namespace) -> int:
    subject = _Side(arguments, arguments.backend, fold=True)
    comparison = SourceComparison(subject, source, inputs, arguments.tolerance)
    verdicts = comparison.of_outputs(graph)
    diverges = any(verdict.diverges for verdict in verdicts.values())
    print(f"{subject} against {source.framework}: the outputs {'DIFFER' if diverges else 'agree'}")
    rows = [(quote(name), verdict.measures) for name, verdict in verdicts.items()]
    print(terminal.table(rows, indent=2), flush=True)
    if diverges:
        _explain_by_layer(comparison, arguments)
    elif arguments.save:
        terminal.note("no layer diverges, so no case is saved")
    return 1 if diverges else 0


def _explain_by_layer(comparison: SourceComparison, arguments: argparse.Namespace) -> None:
    source, layer = comparison.source, comparison.first_divergence()
    if layer is None:
        print("no layer diverges once each is an output, so folding or fusion is to blame")
        terminal.note("--against unfolded and --against numpy find the operator")
        return
    name, verdict, expected = layer
    tensors = [*source.inner.outputs]
    print(f"first to diverge: {quote(name)}, tensor {tensors.index(name) + 1} of {len(tensors)}")
    details = [source.location_of(name), verdict.difference, verdict.measures]
    print("\n".join(f"  {detail}" for detail in details if detail), flush=True)
    if verdict.is_by_one_step:
        terminal.note("rounding near a half can cause one step; --tolerance 0.02 looks past that")
    if arguments.save:
        case = options.folded(giving_only(source.inner, [name]), arguments)
        save_case(arguments.save, case, [*comparison.inputs.values()], [expected])
        print(f"saved the model up to that tensor in {arguments.save}")
