"""The child process that compiles a pipeline for the Vulkan layer.

    python -m tosaspv.api.layer_compiler DEVICE_KEY PATH < REQUEST > REPLY

The reply is the request's SHA-256 and then a program file, or else a verdict and a message. A
program is also stored at PATH, unless that is empty.
"""

import hashlib
import logging
import os
import sys
from pathlib import Path
from typing import BinaryIO

from tosaspv.api.spirv_verdict import run_spirv_val
from tosaspv.codegen import Planner
from tosaspv.ir import DeviceError, Fault, FileError, FormatError, Graph, GraphError, TosaError
from tosaspv.native.layer_graph import ANY_SIZE, graph_for, specialized
from tosaspv.native.layer_request import read_request
from tosaspv.native.layer_sources import ILLEGAL_REPLY, UNSUPPORTED_REPLY
from tosaspv.native.model_tables import ModelTables
from tosaspv.program.plan import Program
from tosaspv.runtime.variants import Options, runnable
from tosaspv.support.atomic import replace_file
from tosaspv.toolchain.cache import kernel_folder

_MOST_FAULTS = 8


def reply_to(data: bytes, device_key: str, path: Path | None, reply: BinaryIO) -> None:
    try:
        options = Options("compute", True, None, ANY_SIZE, False, None, {})
        graph = runnable(_legal_graph(data), options, ANY_SIZE)
        program = _program_for(graph, device_key)
    except GraphError as error:
        reply.write(f"{ILLEGAL_REPLY}{_listed(error.faults)}".encode(errors="replace"))
        return
    except TosaError as error:
        verdict = ILLEGAL_REPLY if isinstance(error, FormatError) else UNSUPPORTED_REPLY
        reply.write(f"{verdict}{error}".encode(errors="replace"))
        return
    with ModelTables([graph]) as tables:
        tables.add_program(program)
        digest = hashlib.sha256(data).digest()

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


def _program_for(graph: Graph, device_key: str) -> Program:
    """The very kernels that a session would run there."""
    from tosaspv.runtime.vulkan.devices import devices

    device = next((each for each in devices() if each.cache_key == device_key), None)
    if device is None:
        raise DeviceError(f"the compiler does not find the application's device, {device_key}")
    return Planner(device.profile, kernel_folder(device_key)).program([graph])


def main() -> None:
    device_key, path = sys.argv[1:]
    os.environ["VK_LOADER_LAYERS_DISABLE"] = "~all~"
    for variable in ("VK_INSTANCE_LAYERS", "VK_LOADER_LAYERS_ENABLE"):
        os.environ.pop(variable, None)
    logging.basicConfig(format="tosaspv layer: note: %(message)s")
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as reply:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Drivers print.
        reply_to(sys.stdin.buffer.read(), device_key, Path(path) if path else None, reply)
    os._exit(0)  # The application is waiting, and an orderly exit takes a while.


if __name__ == "__main__":
    main()
