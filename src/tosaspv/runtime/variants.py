"""The steps that every backend takes from a graph to a variant that is ready to run."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tosaspv.ir import Graph, UnsupportedError
from tosaspv.ops import reference
from tosaspv.ops.checker import require_valid
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.target import Target
from tosaspv.passes.folding import fold
from tosaspv.passes.half_storage import HalfStorage
from tosaspv.runtime.executor import Executor
from tosaspv.runtime.run_checks import RunChecks
from tosaspv.support.limits import MAX_TENSOR_BYTES

if TYPE_CHECKING:
    from tosaspv.program.plan import Plan
    from tosaspv.runtime.vulkan.devices import Device

ARM_PROFILING = "VMEL_GRAPH_PROFILING"
"""If this variable is 1 when a device is opened, Arm's emulation layer times each operator."""


class Options(NamedTuple):
    backend: str
    fold: bool
    device: "Device | int | str | None"
    target: Target
    tune: bool
    gpu: str | None
    state: Mapping[str, str]
    halves: HalfStorage | None = None


@dataclass(eq=False)
class Variant:
    """A graph with fixed shapes, loaded in the executor that a backend's variants share."""

    graph: Graph
    checks: RunChecks
    executor: Executor
    backend: str
    reason: str
    device: "Device | None" = None
    plan: "Plan | None" = None

    def warm_up(self, state: Collection[str]) -> None:
        """A CPU's driver compiles a kernel when it first runs. This run spoils the state."""
        self.executor.switch_to(self.key)
        if self.device and self.device.kind == "CPU":
            given = (value for value in self.graph.inputs if value.name not in state)
            self.executor.run([np.zeros(value.shape, value.dtype.numpy) for value in given])

    @property
    def key(self) -> Hashable:
        """What the executor knows it by."""
        return self.plan or self.checks.graph


class Backend(Protocol):
    def prepare(self, graph: Graph) -> Variant:
        """Fold and compile a legal graph, and load it beside the earlier ones."""


def require_legal(graph: Graph, options: Options) -> None:
    # Folding for a target may bring a graph within the target's level.
    legalizes = options.fold and options.target != Target(level=options.target.level)
    require_valid(graph, Target(level="none" if legalizes else options.target.level))


def runnable(graph: Graph, options: Options, folding_target: Target) -> Graph:
    if node := next(filter(is_opaque, graph.nodes), None):
        problem = f"{node.location}: no backend of tosaspv runs {node.attributes['body']}"
        raise UnsupportedError(problem, remedy="compile it to a .vgf, for Arm's scenario runner")
    for constant in graph.constants:
        reference.constant_data(constant)
    if options.fold:
        graph = fold(graph, target=folding_target)
    if options.halves:
        graph = options.halves(graph)
    if options.target != Target(level=options.target.level):  # Folding may have met the target.
        require_valid(graph, options.target)
    if options.backend != "numpy":
        _require_tosa(graph)
    _require_bounded(graph)
    return graph


def _require_tosa(graph: Graph) -> None:
    for node in graph.nodes:
        if not operator_of(node).is_tosa:
            where = f"{node.location}: " if str(node.location) else ""
            raise UnsupportedError(
                f"{where}{node.op.name} is not TOSA, so only the numpy backend runs it unfolded"
            )


def _require_bounded(graph: Graph) -> None:
    results = (output for node in graph.nodes for output in node.outputs)
    for value in (*graph.inputs, *graph.constants, *results):
        if value.type.nbytes > MAX_TENSOR_BYTES:
            maker = f"the result of {value.producer.op.name}" if value.producer else "a tensor"
            raise UnsupportedError(
                f"{maker} is {value.type}, which is {value.type.nbytes:,} bytes; "
                f"the most that can be run is {MAX_TENSOR_BYTES:,}"
            )
