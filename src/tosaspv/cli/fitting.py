"""Fits a model to its data: its unknown dimensions, its layout and its normalization."""

import argparse
import contextlib
from collections.abc import Callable, Mapping

from tosaspv.api.adapting import images_of
from tosaspv.cli import options
from tosaspv.ir import Graph, Ints
from tosaspv.ir.input_shapes import Declared, MissingShape


def loaded(
    arguments: argparse.Namespace, shapes_of: Callable[[Mapping[str, Declared]], Mapping[str, Ints]]
) -> Graph:
    """The model. `shapes_of` is asked only if the options leave an input without a shape."""
    try:
        return options.loaded(arguments)
    except MissingShape as missing:
        shapes = shapes_of(missing.inputs)
    return options.loaded(arguments, {**options.input_shapes(arguments), **shapes})


def add_nhwc(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nhwc",
        action="store_true",
        help="make NHWC each input and output that the model transposes from or to NCHW",
    )
    parser.add_argument(
        "--nhwc-tensor",
        action="append",
        default=[],
        metavar="NAME",
        help="make this NCHW input or output NHWC; once for each",
    )


def images(graph: Graph, arguments: argparse.Namespace) -> list[str]:
    """The inputs and outputs that are to be NHWC."""
    return [*arguments.nhwc_tensor, *images_of(graph, arguments.nhwc)]


def add_normalize(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--normalize",
        type=_named_moments,
        action="append",
        default=[],
        metavar="NAME=MEAN:DEVIATION",
        help=f"{purpose}, as in image=0.485,0.456,0.406:0.229,0.224,0.225; once for each",
    )


def number(text: str) -> float:
    """A decimal, or a quotient such as 1/255."""
    numerator, is_quotient, denominator = text.partition("/")
    return float(numerator) / (float(denominator) if is_quotient else 1)


def _named_moments(text: str) -> tuple[str, tuple[list[float], list[float]]]:
    name, _, moments = text.rpartition("=")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        lists = (part.strip(" ()[]").split(",") for part in moments.split(":"))
        mean, deviation = (list(map(number, each)) for each in lists)
        if name:
            return name.strip(), (mean, deviation)
    raise argparse.ArgumentTypeError(f"{text!r} is not a normalization such as image=0.5:0.25")
