"""Turn a float model into one of integers, or of f16, and report the error that this adds."""

import argparse
import contextlib
import functools
import re
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tosaspv
from tosaspv.api.quantizing import PROFILE_OF_FORM, form
from tosaspv.api.samples import SampleFiles
from tosaspv.cli import fitting, options, terminal, writing
from tosaspv.cli.interface_table import interface_table
from tosaspv.ir import InputError
from tosaspv.passes.quantize.request import DEFAULT_GOAL, Metric
from tosaspv.support.atomic import note_input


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
    writing.add_file(parser, has_names=True)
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
        metavar="DB",
        help="layers get 16 bits until each output has this signal-to-noise ratio, or the metric "
        f"this value (default {DEFAULT_GOAL:g}); if it is given and missed, the command fails",
    )
    parser.add_argument(
        "--metric",
        metavar="FILE.py:FUNCTION",
        help="scores a sample from its float outputs, its quantized outputs and its inputs",
    )
    parser.add_argument(
        "--budget",
        type=float,
        metavar="TIMES",
        help="the most multiply-adds, as a multiple of the float model's; 1 adds none",
    )
    parser.add_argument(
        "--interface",
        type=_named_type,
        action="append",
        default=[],
        metavar="NAME=TYPE[,SCALE,ZERO_POINT]",
        help="uint8, int8 or int16 for an input or output, as in image=uint8,1/255,0",
    )
    fitting.add_nhwc(parser)
    fitting.add_normalize(parser, "normalize an input inside the result")
    options.add_state(parser, "give one scale to an output and the input that it is fed back as")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every layer")
    options.add_target(parser)
    options.add_device(parser)


def _form(text: str) -> str:
    try:
        return form(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None


def _named_type(text: str) -> tuple[str, tuple[Any, ...]]:
    name, _, choice = text.rpartition("=")
    type, *numbers = re.split(r"\s*[,:]\s*", choice.strip(" ()"))
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if name:
            return name.strip(), (type, *map(fitting.number, numbers))
    raise argparse.ArgumentTypeError(f"{text!r} is not an interface such as image=uint8,1/255,0")


def _metric(text: str) -> Metric:
    """The function of the user's file. What goes wrong in it is told as theirs."""
    file, _, name = text.strip().rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--metric takes FILE.py:FUNCTION, and there is no file {file or name!r}")

    def guarded(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise InputError(f"{text}: {type(error).__name__}: {error}") from error

    note_input(Path(file))
    function = guarded(runpy.run_path, file).get(name)
    if not callable(function):
        raise InputError(f"{file} has no function {name!r}")
    return functools.partial(guarded, function)


def execute(arguments: argparse.Namespace) -> int:
    writing.require_writable(arguments)
    samples = SampleFiles(arguments.calibrate)
    metric = _metric(arguments.metric) if arguments.metric else None
    source = fitting.loaded(arguments, samples.shapes)
    graph = tosaspv.quantize(
        source,
        samples,
        options.target(arguments),
        to=arguments.to,
        precise=arguments.precise,
        goal=arguments.goal,
        metric=metric,
        budget=arguments.budget,
        interface=dict(arguments.interface),
        nhwc=fitting.images(source, arguments),
        normalize=dict(arguments.normalize),
        test_samples=SampleFiles(arguments.test),
        state=options.state(source, arguments),
    )
    print(graph.report, interface_table(graph), writing.write(graph, arguments), sep="\n\n")
    if arguments.verbose and graph.report.layers:
        layers = [(f"{it.share:.1%}", it.bits, it.kind, it.name) for it in graph.report.layers]
        print("", terminal.table([("noise", "bits", "kind", "layer"), *layers], ">>"), sep="\n")
    if arguments.goal is None or graph.report.meets_goal:
        return 0
    terminal.tell(f"error: {arguments.output} is written, but misses the goal {arguments.goal:g}")
    return 1
