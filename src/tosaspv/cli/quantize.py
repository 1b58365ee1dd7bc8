"""Turn a float model into one of integers, or of f16, and report the error that this adds."""

import argparse
from pathlib import Path

import tosaspv
from tosaspv.api.quantizing import DEFAULT_GOAL, PROFILE_OF_FORM, form
from tosaspv.api.samples import stored_samples
from tosaspv.cli import options, terminal
from tosaspv.ir import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--calibrate",
        action="extend",
        nargs="+",
        required=True,
        metavar="[NAME=]DATA",
        help="samples: an .npy or .npz with one or many along its first axis, or a folder of them",
    )
    parser.add_argument(
        "--test",
        action="extend",
        nargs="+",
        default=[],
        metavar="[NAME=]DATA",
        help="samples to measure the error on; by default, a few of the others are held back",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="OUT.vgf, or OUT.spv with its large constants in OUT.constants.npz",
    )
    parser.add_argument(
        "--to", type=_form, default="int8", metavar="|".join(PROFILE_OF_FORM), help="default int8"
    )
    parser.add_argument(
        "--precise",
        action="append",
        default=[],
        metavar="LAYER",
        help="keep a layer at 16 bits, or in f32; * and ? match as in file names",
    )
    parser.add_argument(
        "--goal",
        type=float,
        default=DEFAULT_GOAL,
        metavar="DB",
        help="layers get 16-bit activations until each output has this signal-to-noise ratio "
        f"(default {DEFAULT_GOAL:g})",
    )
    options.add_state(parser, "give one scale to an output and the input that it is fed back as")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every layer")
    options.add_target(parser)
    options.add_device(parser)


def _form(text: str) -> str:
    try:
        return form(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None


def execute(arguments: argparse.Namespace) -> int:
    target = options.target(arguments)
    source = options.loaded(arguments)
    graph = tosaspv.quantize(
        source,
        stored_samples(source, arguments.calibrate),
        target,
        to=arguments.to,
        precise=arguments.precise,
        goal=arguments.goal,
        test_samples=stored_samples(source, arguments.test),
        state=options.state(source, arguments),
    )
    with terminal.working(f"writing {arguments.output.name}"):
        saved = tosaspv.save(graph, arguments.output, fold=False, target=target)
    rows = [("wrote", f"{file} ({terminal.size(file.stat().st_size)})") for file in saved.files]
    rows.append(("operators", f"{len(graph.nodes):,}"))
    rows.append(("needs", str(saved.requirements)))
    print(graph.report, "", terminal.table(rows), saved.spirv_val.summary, sep="\n")
    if arguments.verbose and graph.report.layers:
        layers = [(f"{it.share:.1%}", it.bits, it.kind, it.name) for it in graph.report.layers]
        print("", terminal.table([("cost", "bits", "kind", "layer"), *layers], ">>"), sep="\n")
    return 0
