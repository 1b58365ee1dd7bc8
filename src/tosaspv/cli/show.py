"""Print a summary of a model, or one view of it: after folding, or before it with --no-fold."""

import argparse
from collections.abc import Callable

import tosaspv
from tosaspv.api.format_detection import format_at
from tosaspv.api.loading import MODULES, Cut, checked, read
from tosaspv.cli import options, show_kernels, terminal
from tosaspv.cli.frame import UsageError
from tosaspv.cli.interface_table import interface_table
from tosaspv.inspect.dot import to_dot
from tosaspv.inspect.summary import summarize
from tosaspv.ir import Graph
from tosaspv.ops.checker import require_valid


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    views = parser.add_argument_group("views").add_mutually_exclusive_group()
    for flag, (view, description) in _VIEWS.items():
        views.add_argument(flag, dest="view", action="store_const", const=view, help=description)
    show_kernels.configure(parser)
    options.add_device(parser)
    options.add_folding(parser)
    options.add_target(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.view is not show_kernels.show and (arguments.gpu, arguments.save) != (None, None):
        raise UsageError("--gpu and --save go with --kernels")
    (arguments.view or _summary)(arguments)
    return 0


def _summary(arguments: argparse.Namespace) -> None:
    source, graph = _before_and_after(arguments)
    print(interface_table(graph))
    print(f"needs   {require_valid(graph, options.target(arguments))}\n")

    stages = {"as written": source} | ({} if graph is source else {"folded": graph})
    summaries = [summarize(stage) for stage in stages.values()]
    names = dict.fromkeys(name for each in summaries for name, _ in each.operators.most_common())
    figures = [
        ["", *stages],
        ["weights", *(terminal.size(each.weight_bytes) for each in summaries)],
        ["multiply-adds", *(f"{each.multiply_adds:,}" for each in summaries)],
        ["operators", *(f"{each.operators.total():,}" for each in summaries)],
        *([f"  {name}", *(f"{each.operators[name]:,}" for each in summaries)] for name in names),
    ]
    print(terminal.table(figures, align="<" + ">" * len(stages)))


def _graph(arguments: argparse.Namespace) -> None:
    print(_before_and_after(arguments)[1])


def _dot(arguments: argparse.Namespace) -> None:
    print(to_dot(_before_and_after(arguments)[1]))


def _decisions(arguments: argparse.Namespace) -> None:
    if arguments.no_fold:
        raise UsageError("--decisions are those of folding, so it cannot go with --no-fold")
    source, log = options.loaded(arguments), tosaspv.FoldLog()
    try:
        options.folded(source, arguments, log)
    finally:  # The reasons matter most when folding refuses the graph.
        for decision in log.decisions:
            print(decision)
        print("\n" * bool(log.decisions) + options.rules_fired(log))


def _spirv(arguments: argparse.Namespace) -> None:
    from tosaspv.api.listing import listings

    for text in listings(arguments.model, lambda: _before_and_after(arguments)[1]):
        print(text, end="")


def _spirv_dialect(arguments: argparse.Namespace) -> None:
    from tosaspv.serializer.dialect_printing import spirv_dialect

    graph = _before_and_after(arguments)[1]
    require_valid(graph, options.target(arguments))
    print(spirv_dialect(graph))


def _before_and_after(arguments: argparse.Namespace) -> tuple[Graph, Graph]:
    path = arguments.model
    if format_at(path) in MODULES:
        cut = Cut(specialize=options.specialization(arguments))
        source = read(path, options.input_shapes(arguments), cut)
        if any(constant.data is None for constant in source.constants):
            terminal.note("the module's constants are not beside it, so it is shown unfolded")
            return source, source
        source = checked(source, path, arguments.level, arguments.legalize)
    else:
        source = options.loaded(arguments)
    return source, options.folded(source, arguments)


_VIEWS: dict[str, tuple[Callable[[argparse.Namespace], None], str]] = {
    "--graph": (_graph, "the graph as text, one operator a line"),
    "--decisions": (
        _decisions,
        "each decision of folding with its reason, and the rules that fired",
    ),
    "--kernels": (show_kernels.show, "each kernel of the compute backend, and why it was chosen"),
    "--spirv": (_spirv, "the disassembly of the module; a .spv or .vgf is shown as it is"),
    "--spirv-dialect": (_spirv_dialect, "the graph as MLIR's spirv.ARM.Graph and spirv.Tosa.*"),
    "--dot": (_dot, "a picture in Graphviz's language, for `dot -Tsvg`"),
}
