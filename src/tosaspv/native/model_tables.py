"""A model as the C runtime is given it: the tables of its routes, and the weights that they use."""

from collections.abc import Sequence
from typing import BinaryIO, Self

from tosaspv.ir import Graph
from tosaspv.native.compute_route import compute_routes
from tosaspv.native.graph_route import graph_routes
from tosaspv.native.ports import Ports
from tosaspv.native.weights_file import Weights
from tosaspv.ops.target import Requirements
from tosaspv.program import tables
from tosaspv.program.plan import Program
from tosaspv.program.program_file import before_the_weights
from tosaspv.serializer import Module


class ModelTables:
    """For a graph of each variant. Add the routes, best first, and then write it.

    If there are `faults`, the graphs' last state is their report.
    """

    def __init__(
        self,
        variants: Sequence[Graph],
        faults: Sequence[tables.Fault] = (),
        *,
        packs_constants: bool = False,
    ) -> None:
        self._faults = faults
        self.ports = [Ports.of(graph) for graph in variants]
        self.weights = Weights(packs_constants)
        self._routes: list[tables.Route] = []

    def add_modules(self, modules: Sequence[tuple[Module, Requirements]]) -> None:
        """A module has fixed shapes, so there is one for each variant."""
        self._add(graph_routes(modules, self.ports, self.weights))

    def add_program(self, program: Program) -> None:
        self._add(compute_routes(program, self.ports[0], self.weights))

    def _add(self, routes: Sequence[tables.Route]) -> None:
        """They are the next rung of those with their name."""
        rung = len({each.rung for each in self._routes if each.name == routes[0].name})
        self._routes += [each._replace(rung=rung) for each in routes]

    def model(self) -> tables.Model:
        variants = [
            tables.Variant([x.row() for x in each.inputs], [y.row() for y in each.outputs])
            for each in self.ports
        ]
        states = [input.row() for input, _ in self.ports[0].states]
        return tables.Model(
            inputs=variants[0].inputs,
            outputs=variants[0].outputs,
            states=states[:-1] if self._faults else states,
            routes=self._routes,
            weights_bytes=self.weights.size,
            weights_checksum=self.weights.checksum,
            variants=variants,
            faults=self._faults,
            archive_offset=self.weights.archive_offset,
        )

    def write_program_file(self, file: BinaryIO) -> None:
        """For `tosaspv_load`."""
        file.write(before_the_weights(self.model()))
        self.weights.write(file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.weights.close()
