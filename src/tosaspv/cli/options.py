"""Options that several commands share, and what they mean."""

import argparse
import contextlib
import functools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tosaspv
from tosaspv.cli import terminal
from tosaspv.cli.frame import UsageError
from tosaspv.ir import Graph, GraphError, InputError, Ints
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.target import EXTENSIONS, LEVELS, NAMED_TARGETS, PROFILES, Target
from tosaspv.support.atomic import note_input, require_unread


def keyword(text: str) -> str:
    return text.strip().lower()


def positive(text: str) -> int:
    return _at_least(1, text)


def natural(text: str) -> int:
    return _at_least(0, text)


def _at_least(least: int, text: str) -> int:
    if not text.strip().isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
    return int(text)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a TOSA flatbuffer, MLIR, TFLite, ONNX, .spv, .spvasm, .vgf or .pte",
    )
    parser.add_argument(
        "--input-shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="[NAME=]SHAPE",
        help="fix an input's unknown dimensions, as in image=1x32x32x3, or a named one, as in "
        "batch=4; once for each",
    )
    for side in ("input", "output"):
        parser.add_argument(
            f"--cut-{side}",
            action="append",
            metavar="TENSOR",
            help=f"take this tensor of an ONNX or TFLite model as an {side}; once for each",
        )
    parser.add_argument(
        "--signature",
        metavar="KEY",
        help="which of a TFLite model's signatures, or of a .pte's methods",
    )
    parser.add_argument(
        "--constant",
        type=_named_numbers,
        action="append",
        default=[],
        metavar="TENSOR=VALUE",
        help="fix a tensor of an ONNX model, as in flag=true or size=4,4; once for each",
    )
    parser.add_argument(
        "--specialize",
        type=_numbered_value,
        action="append",
        default=[],
        metavar="ID=VALUE",
        help="give a value to a module's specialization constant, as in 0=3; once for each",
    )
    parser.add_argument(
        "--level",
        type=_level,
        default="8K",
        metavar="|".join(LEVELS),
        help="TOSA's limits on ranks and sizes; none lifts those of 8K, the default",
    )
    parser.add_argument(
        "--legalize",
        action="store_true",
        help="accept what producers write and TOSA 1.0 lacks, where 1.0 can express it",
    )


def _level(text: str) -> str:
    try:
        return Target(level=text).level
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None


def _named_shape(text: str) -> tuple[str, Ints]:
    name, _, shape = text.rpartition("=")
    sizes = re.split(r"\s*[x,]\s*|\s+", shape.lower().strip(" \t[]()").rstrip(","))
    if not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as image=1x32x32x3")
    return name.strip(), tuple(int(size) for size in sizes)


def variant(text: str) -> list[tuple[str, Ints]]:
    """Shapes as for --input-shape, between commas or spaces. Those of `1,3,8,8` stay in one."""
    text = re.sub(r"(?<=\d)\s*[xX]\s*(?=\d)", "x", re.sub(r"\s*=\s*", "=", text.strip()))
    starts_a_shape = r"(?=[^,;\s\d][^,;\s]*=|\d+=|\d+x\d)"
    return [*map(_named_shape, re.split(rf"\s*;\s*|[,\s]+{starts_a_shape}", text))]


def _named_numbers(text: str) -> tuple[str, Any]:
    name, _, value = text.rpartition("=")
    with contextlib.suppress(ValueError, RecursionError):
        if name and (numbers := json.loads(f"[{value.lower()}]")):
            return name.strip(), numbers[0] if len(numbers) == 1 else numbers
    raise argparse.ArgumentTypeError(f"{text!r} is not a value such as rate=16000 or size=4,4")


def _numbered_value(text: str) -> tuple[int, float]:
    with contextlib.suppress(argparse.ArgumentTypeError, ValueError):
        number, value = _named_numbers(text)
        if isinstance(value, int | float):
            return int(number), value
    raise argparse.ArgumentTypeError(f"{text!r} is not a SpecId and a value, such as 0=3")


def specialization(arguments: argparse.Namespace) -> dict[int, float] | None:
    values: dict[int, float] = {}
    for number, value in arguments.specialize:
        if values.setdefault(number, value) is not value and values[number] != value:
            raise UsageError(f"--specialize gives two values for {number}")
    return values or None


def input_shapes(
    arguments: argparse.Namespace, variant: Sequence[tuple[str, Ints]] = ()
) -> dict[str | int, Ints]:
    """A shape without a name is for the input at its own position among its option's shapes."""
    shapes: dict[str | int, Ints] = {}
    for option, given in (("--input-shape", arguments.input_shape), ("--variant", variant)):
        for position, (name, shape) in enumerate(given):
            if shapes.setdefault(name or position, shape) != shape:
                raise UsageError(f"{option} gives two shapes for {name or position!r}")
    return shapes


def loaded(arguments: argparse.Namespace, shapes: dict[Any, Ints] | None = None) -> Graph:
    """The source may be above the level if it is then folded for a target."""
    will_legalize = target(arguments) and not vars(arguments).get("no_fold")
    level = "none" if will_legalize else arguments.level
    note_input(arguments.model)
    if output := vars(arguments).get("output"):
        require_unread(output)
    with terminal.working(f"reading {arguments.model.name}"):
        return tosaspv.load(
            arguments.model,
            shapes or input_shapes(arguments),
            arguments.legalize,
            arguments.cut_input,
            arguments.cut_output,
            level=level,
            signature=arguments.signature,
            constants=dict(arguments.constant) or None,
            specialize=specialization(arguments),
        )


def at_any_size(load: Callable[[dict[Any, Any]], Graph], shapes: dict[Any, Ints]) -> Graph:
    """The model with an example's size for each unknown dimension that `shapes` leaves.

    TOSA's strides must divide exactly, which most networks allow at one of these sizes.
    """
    try:
        return load({**shapes, ...: 64})
    except GraphError:
        for size in (63, 65):
            with contextlib.suppress(GraphError):
                return load({**shapes, ...: size})
        raise


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("target", "The part of TOSA allowed. By default, all of it.")
    group.add_argument(
        "--target",
        type=keyword,
        metavar="NAME",
        help=f"one of {', '.join(NAMED_TARGETS)}, or device; the options below change it",
    )
    group.add_argument("--profiles", metavar="LIST", help=f"of {', '.join(PROFILES)}")
    group.add_argument("--extensions", metavar="LIST", help=f"none, or of {', '.join(EXTENSIONS)}")
    group.add_argument("--max-rank", type=positive, metavar="N", help="the highest tensor rank")


def target(arguments: argparse.Namespace) -> Target | None:
    """None unless the options ask for something other than the default."""
    options = {name: vars(arguments).get(name) for name in Target.__dataclass_fields__}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if given.get("level") == Target().level:
        del given["level"]
    name = vars(arguments).get("target")
    if name == "device":
        given = asdict(_device_target(vars(arguments).get("device"))) | given
    try:
        if name not in (None, "device"):
            given = asdict(Target.named(name)) | given
        return Target(**given) if given else None
    except InputError as error:
        raise UsageError(error) from None


@functools.cache
def _device_target(device: str | None) -> Target:
    from tosaspv.runtime.backends import device_target

    return device_target(device)


def add_folding(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("folding")
    group.add_argument("--no-fold", action="store_true", help="take the graph as it is written")
    group.add_argument(
        "--exact", action="store_true", help="skip the rewrites that change float rounding"
    )
    group.add_argument(
        "--single-round",
        action="store_true",
        help="turn every DOUBLE_ROUND into SINGLE_ROUND; results may change",
    )
    group.add_argument(
        "--precision",
        type=_precision,
        metavar="f16",
        help="store a float model's weights and its layers' operands in f16; sums stay f32",
    )


def _precision(text: str) -> str:
    from tosaspv.passes.half_storage import is_half

    try:
        is_half(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(error) from None
    return text


def folded(
    graph: Graph,
    arguments: argparse.Namespace,
    log: "tosaspv.FoldLog | None" = None,
    *,
    for_target: bool = True,
) -> Graph:
    if arguments.no_fold:
        if arguments.single_round:
            raise UsageError("--single-round is a rewrite, so it cannot go with --no-fold")
        return _in_precision(graph, arguments)
    with terminal.working("folding"):
        result = tosaspv.fold(
            graph,
            target=target(arguments) if for_target else None,
            exact=arguments.exact,
            single_round=arguments.single_round,
            keep_unknown=vars(arguments).get("keep_unknown", False)
            and isinstance(graph, ResizableGraph),
            log=log,
        )
    for note in result.origin.notes[len(graph.origin.notes) :]:
        terminal.note(note)
    return _in_precision(result, arguments)


def _in_precision(graph: Graph, arguments: argparse.Namespace) -> Graph:
    if not arguments.precision:
        return graph
    from tosaspv.passes.half_storage import HalfStorage

    return HalfStorage()(graph)


def rules_fired(log: "tosaspv.FoldLog") -> str:
    return f"rules fired\n{log}" if log.fired else str(log)


def add_state(parser: argparse.ArgumentParser, purpose: str) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--state",
        action="append",
        default=[],
        metavar="OUTPUT=INPUT",
        help=f"{purpose}; once for each",
    )
    choice.add_argument(
        "--no-state",
        action="store_true",
        help="make the model's own state ordinary inputs and outputs",
    )


def with_state(graph: Graph, arguments: argparse.Namespace) -> Graph:
    from tosaspv.runtime.state import stateful

    return stateful(graph, state(graph, arguments))


def state(graph: Graph, arguments: argparse.Namespace) -> dict[str, str] | None:
    """A name may hold an equals sign, so the graph's outputs decide where the first one ends."""
    pairs: dict[str, str] = {}
    for text in arguments.state:
        splits = [(text[: at.start()], text[at.end() :]) for at in re.finditer("=", text)]
        if not splits:
            raise UsageError(f"--state takes OUTPUT=INPUT, not {text!r}")
        output, input = next((pair for pair in splits if pair[0] in graph.outputs), splits[0])
        if pairs.setdefault(output.strip(), input.strip()) != input.strip():
            raise UsageError(f"--state feeds {output!r} to two inputs")
    return pairs if pairs or arguments.no_state else None


def add_backend(parser: argparse.ArgumentParser) -> None:
    from tosaspv.runtime.backends import BACKENDS

    parser.add_argument(
        "--backend",
        type=keyword,
        choices=BACKENDS,
        default="auto",
        help="auto, the default, is graph where a device has it natively, and else compute",
    )
    add_device(parser)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", help="a device's number or part of its name, as `tosaspv doctor` lists them"
    )
