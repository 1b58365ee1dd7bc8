"""One corpus of programs, for the Python executor and the C one. Their results are exact."""

import lzma
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from support.kernels import Draft

from tosaspv import Graph, ops
from tosaspv.codegen import Planner
from tosaspv.native.graph_route import module_of
from tosaspv.native.model_tables import ModelTables
from tosaspv.ops.checker import require_valid
from tosaspv.program.program_file import MAGIC


class Case(NamedTuple):
    graph_for: Callable[[int], Graph]
    sizes: tuple[int, ...]
    """One for each variant."""
    family: str = "cpu"
    limits: dict = {}  # noqa: RUF012

    def graphs(self):
        return [*map(self.graph_for, self.sizes)]


def weight(shape, dtype, seed=0):
    return Draft(seed).const(shape, dtype)


def with_state(rows):
    """A product whose weights the variants share, a total that starts at 7s, and a ring of rows."""
    x, total = ops.input("x", (1, rows, 72), "f32"), ops.input("total", (1, 1, 68), "f32")
    ring = ops.input("ring", (1, 3, 68), "f32")
    y = ops.matmul(x, weight((1, 72, 68), "f32"))
    newest = ops.reduce_max(y, 1)
    outputs = {
        "y": ops.add(y, total),
        "next_total": ops.add(total, ops.reduce_sum(y, 1)),
        "next_ring": ops.concat([ops.slice(ring, (0, 1, 0), (1, 2, 68)), newest], 1),
        "oldest": ops.slice(ring, (0, 0, 0), (1, 1, 68)),
    }
    first = {"total": np.full(total.shape, 7, np.float32), "ring": Draft().data(ring.shape, "f32")}
    pairs = {"next_total": "total", "next_ring": "ring"}
    return Graph([x, total, ring], outputs).with_state(pairs, first)


def with_pushed_scalars(steps):
    """Its kernels share their code, and differ in their scalars."""
    x, y = ops.input("x", (1, steps, 8), "f32"), ops.input("y", (1, 1, 8), "f32")
    inputs, matrix = [x, y], weight((1, 8, 8), "f32")
    for step in range(steps):
        given = ops.mul(ops.slice(x, (0, step, 0), (1, 1, 8)), step - 3)
        y = ops.clamp(ops.add(ops.matmul(y, matrix), given), -step - 20, 40)
    return Graph(inputs, y)


def with_preparations(rows):
    """One preparation is shared, and each variant has another that reads its result."""
    x = ops.input("x", (1, rows, 40), "f32")
    matrix = ops.mul(ops.cast(weight((1, 40, 36), "i8"), "f32"), 0.5)
    table = ops.exp(ops.mul(weight((1, 20, 36), "f32"), 0))
    places = ops.cast(weight((1, rows, 20), "i8", rows), "f32")
    return Graph([x], [ops.matmul(x, matrix), ops.matmul(places, table), table])


def convolutions(side):
    x = y = ops.input("x", (1, side, side, 16), "i8")
    for seed in range(2):
        y = ops.conv2d(y, weight((16, 3, 3, 16), "i8", seed), input_zp=3, pad=(1, 1, 1, 1))
        y = ops.rescale(y, 2**30, 40, out_type="i8")
    return Graph([x], {"y": y, "again": y})


def outputs_that_are_copied(length):
    x = ops.input("x", (length,), "i16")
    turned = ops.reverse(x, 0)
    same = {"x": x, "turned": turned, "column": ops.reshape(turned, (length, 1))}
    return Graph([x], same | {"constant": weight((length, 3), "i8")})


CORPUS = {
    "state": Case(with_state, (1, 24, 5)),
    "state on a GPU": Case(with_state, (1, 24), "mali"),
    "scalars": Case(with_pushed_scalars, (3, 6)),
    "preparations": Case(with_preparations, (2, 7), "generic", {"buffer_addresses": False}),
    "submissions": Case(convolutions, (12, 4), "nvidia", {"max_submission_work": 2**17}),
    "many buffers": Case(convolutions, (12, 3), "cpu", {"max_buffer_bytes": 2**14}),
    "copies": Case(outputs_that_are_copied, (5, 33)),
}


def program_for(graphs, profile):
    return Planner(profile, state=graphs[0].interface.state).program(graphs)


def write_program_file(path, graphs, programs, *, with_module=False):
    """Gives the tables that it holds."""
    with ModelTables(graphs) as tables, path.open("wb") as file:
        if with_module:
            tables.add_modules([(module_of(each), require_valid(each)) for each in graphs])
        for program in programs:
            tables.add_program(program)
        tables.write_program_file(file)
        return tables.model()


def archive_in(file):
    """Unpacked, from bytes that end in a program file. Its offset is the last of the tables."""
    file = file[file.index(MAGIC) :]
    end = 64 + struct.unpack_from("<Q", file, 48)[0]
    start = end + -end % 16 + struct.unpack_from("<Q", file, end - 8)[0]
    settings = {"id": lzma.FILTER_LZMA1, "pb": 0, "dict_size": 2**24}
    return lzma.decompress(file[start:], lzma.FORMAT_RAW, filters=[settings])
