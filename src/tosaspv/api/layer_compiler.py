"""The child process that compiles a pipeline for the Vulkan layer.

    python -m tosaspv.api.layer_compiler DEVICE_KEY PLANS PATH < REQUEST > REPLY

PLANS asks for the device's best plan, for its whole ladder, or for the ladders of some families.

The reply is the request's SHA-256 and then a program file, or else a verdict and a message. A
program is also stored at PATH, unless that is empty.
"""

import hashlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tosaspv.api.spirv_verdict import run_spirv_val
from tosaspv.codegen import Planner
from tosaspv.codegen.rungs import Rungs
from tosaspv.ir import (
    DeviceError,
    Fault,
    FileError,
    FormatError,
    Graph,
    GraphError,
    TosaError,
    UnsupportedError,
)
from tosaspv.native.layer_graph import ANY_SIZE, graph_for, specialized
from tosaspv.native.layer_request import read_request
from tosaspv.native.layer_sources import BEST_PLAN, ILLEGAL_REPLY, UNSUPPORTED_REPLY, WHOLE_LADDER
from tosaspv.native.model_tables import ModelTables
from tosaspv.program.device_profile import SAFE_FAMILY, DeviceProfile
from tosaspv.program.ladder import ladder_from, ladder_of
from tosaspv.program.plan import Program
from tosaspv.runtime.variants import Options, runnable
from tosaspv.support.atomic import replace_file
from tosaspv.toolchain.cache import kernel_folder

_MOST_FAULTS = 8


def reply_to(data: bytes, device_key: str, plans: str, path: Path | None, reply: BinaryIO) -> None:
    options = Options("compute", True, None, ANY_SIZE, False, None, {})
    try:
        graph = runnable(_legal_graph(data), options, ANY_SIZE)
        with ModelTables([graph]) as tables:
            for program in _programs_for(graph, device_key, plans):
                tables.add_program(program)
            _deliver(tables, hashlib.sha256(data).digest(), path, reply)
    except GraphError as error:
        reply.write(f"{ILLEGAL_REPLY}{_listed(error.faults)}".encode(errors="replace"))
    except TosaError as error:
        verdict = ILLEGAL_REPLY if isinstance(error, FormatError) else UNSUPPORTED_REPLY
        reply.write(f"{verdict}{error}".encode(errors="replace"))


def _deliver(tables: ModelTables, digest: bytes, path: Path | None, reply: BinaryIO) -> None:
    def write(file: BinaryIO) -> None:
        file.write(digest)
        tables.write_program_file(file)

    write(reply)
    try:
        if path:
            replace_file(path, write)
    except FileError as error:
        logging.getLogger("tosaspv").warning("%s; it is compiled anew each time", error)


def _legal_graph(data: bytes) -> Graph:
    request = read_request(data)
    code = specialized(request.code, request.specialization)
    graph = graph_for(request._replace(code=code))
    if (verdict := run_spirv_val([code])).status == "failed":
        raise GraphError(Fault("spirv-val", verdict.summary))
    return graph


def _listed(faults: tuple[Fault, ...]) -> str:
    more = [f"and {len(faults) - _MOST_FAULTS} more"] if len(faults) > _MOST_FAULTS else []
    return "\n".join([*map(str, faults[:_MOST_FAULTS]), *more])


def _programs_for(graph: Graph, device_key: str, plans: str) -> Iterator[Program]:
    """The best plan is the very one that a session would run on the device."""
    if plans == BEST_PLAN:
        yield Planner(_profile_of(device_key), kernel_folder(device_key)).program([graph])
        return
    if plans == WHOLE_LADDER:
        ladders = [ladder_from(_profile_of(device_key))]
    else:
        ladders = [*map(ladder_of, dict.fromkeys([*plans.split(","), SAFE_FAMILY]))]
    for ladder in ladders:
        rungs = Rungs([graph])
        for rung in ladder:
            try:
                yield from filter(None, [rungs.program_for(rung)])
            except UnsupportedError as error:
                logging.getLogger("tosaspv").warning(
                    "a %s plan is left out: %s", rung.family, error
                )


def _profile_of(device_key: str) -> DeviceProfile:
    from tosaspv.runtime.vulkan.devices import devices

    for device in devices():
        if device.cache_key == device_key:
            return device.profile
    raise DeviceError(f"the compiler does not find the application's device, {device_key}")


def main() -> None:
    device_key, plans, path = sys.argv[1:]
    os.environ["VK_LOADER_LAYERS_DISABLE"] = "~all~"
    for variable in ("VK_INSTANCE_LAYERS", "VK_LOADER_LAYERS_ENABLE"):
        os.environ.pop(variable, None)
    logging.basicConfig(format="tosaspv layer: note: %(message)s")
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as reply:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Drivers print.
        reply_to(sys.stdin.buffer.read(), device_key, plans, Path(path) if path else None, reply)
    os._exit(0)  # The application is waiting, and an orderly exit takes a while.


if __name__ == "__main__":
    main()
