"""Fold a model, check it, and write it as a SPIR-V graph module, a VGF or a TOSA flatbuffer."""

import argparse
import functools

import tosaspv
from tosaspv.cli import options, writing
from tosaspv.ir import Graph


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    writing.add_file(parser, has_names=False)
    parser.add_argument(
        "--keep-unknown",
        action="store_true",
        help="leave unknown dimensions for the application to fix; --input-shape is an example",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="count the rules that fired")
    options.add_state(parser, "record that an output is fed back as an input")
    options.add_folding(parser)
    options.add_target(parser)
    options.add_device(parser)


def _loaded(arguments: argparse.Namespace) -> Graph:
    if not arguments.keep_unknown:
        return options.loaded(arguments)
    load = functools.partial(options.loaded, arguments)
    return options.at_any_size(load, options.input_shapes(arguments))


def execute(arguments: argparse.Namespace) -> int:
    writing.require_writable(arguments)
    source = options.with_state(_loaded(arguments), arguments)
    log = tosaspv.FoldLog() if arguments.verbose and not arguments.no_fold else None
    graph = options.folded(source, arguments, log)
    before = "" if arguments.no_fold else f" ({len(source.nodes):,} before folding)"
    print(writing.write(graph, arguments, before))
    if log:
        print(f"\n{options.rules_fired(log)}")
    return 0
