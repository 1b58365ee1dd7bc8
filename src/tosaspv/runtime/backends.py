"""Choosing a backend and a device for a graph, and preparing the graph to run there."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from tosaspv.ir import Array, Graph, InputError, TosaError, UnsupportedError
from tosaspv.ops import reference
from tosaspv.ops.checker import require_valid
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.target import Target
from tosaspv.passes.fold.powers import with_defined_powers
from tosaspv.passes.folding import fold
from tosaspv.runtime.arguments import Inputs, arrays_for
from tosaspv.runtime.executor import Executor, NumpyExecutor
from tosaspv.runtime.index_checks import IndexChecks
from tosaspv.support.limits import MAX_TENSOR_BYTES
from tosaspv.toolchain.cache import kernel_folder

if TYPE_CHECKING:
    from tosaspv.program.plan import Plan
    from tosaspv.runtime.vulkan.devices import Device
    from tosaspv.runtime.vulkan.graph_support import GraphSupport
    from tosaspv.serializer import Module

# The numpy backend needs no Vulkan, so the others import it as they start.

BACKENDS = ("auto", "compute", "graph", "numpy")
WITH_KERNELS = ("auto", "compute")


class Options(NamedTuple):
    backend: str
    fold: bool
    device: "Device | int | str | None"
    target: Target
    tune: bool
    gpu: str | None
    state: Mapping[str, str]


class Program:
    """A graph with fixed shapes, ready to run."""

    def __init__(
        self,
        graph: Graph,
        executor: Executor,
        backend: str,
        reason: str,
        device: "Device | None" = None,
        plan: "Plan | None" = None,
    ) -> None:
        self.graph = graph
        self.executor = executor
        self.backend = backend
        self.reason = reason
        self.device = device
        self.plan = plan
        self.indices = IndexChecks(graph)


def backend_named(backend: str, gpu: str | None) -> str:
    name = str(backend).strip().lower()
    if name not in BACKENDS:
        raise InputError(f"{backend!r} is not a backend; use {', '.join(BACKENDS)}")
    if gpu is not None and name not in WITH_KERNELS:
        raise InputError(
            f"the {name} backend has no kernels to choose for the GPU {gpu!r}",
            remedy="use the compute backend",
        )
    return name


def device_target(device: "Device | int | str | None" = None) -> Target:
    """The part of TOSA that the graph backend can run on a device, by default the best."""
    from tosaspv.runtime.vulkan.graph_devices import graph_support

    return graph_support(device).target


def run_module(
    graph: Graph, module: "Module", inputs: Inputs, device: "Device | int | str | None" = None
) -> list[Array]:
    """Run the very bytes of a module on the graph backend. `graph` is what was read from them."""
    from tosaspv.runtime.vulkan.graph import GraphExecutor
    from tosaspv.runtime.vulkan.graph_devices import graph_support

    support = graph_support(device)
    support.require_runnable(graph)
    with GraphExecutor(graph, module, support, state={}) as executor:
        return executor.run(arrays_for(graph, inputs))


def prepare(graph: Graph, options: Options) -> Program:
    # Folding for a target may bring a graph within the target's level.
    legalizes = options.fold and options.target != Target(level=options.target.level)
    require_valid(graph, Target(level="none" if legalizes else options.target.level))
    if options.backend == "numpy":
        graph = _runnable(graph, options, options.target)
        return Program(graph, NumpyExecutor(graph, options.state), "numpy", "it was asked for")
    if options.backend == "compute":
        return _on_compute(graph, options, "it was asked for")
    if options.backend == "graph":
        from tosaspv.runtime.vulkan.graph_devices import graph_support

        return _on_graph(graph, options, graph_support(options.device))
    if options.gpu is not None:
        return _on_compute(graph, options, "a family of GPUs was named")
    return _on_the_best(graph, options)


def _on_the_best(graph: Graph, options: Options) -> Program:
    from tosaspv.runtime.vulkan.graph_devices import native_support

    support = native_support(options.device)
    if support is None:
        return _on_compute(graph, options, "the device has no VK_ARM_data_graph of its own")
    try:
        return _on_graph(graph, options, support.without_doubts())
    except TosaError as shortfall:  # If the graph itself is at fault, compute says so too.
        doubts = [f"its driver's {name} is {doubt}" for name, doubt in support.doubts.items()]
        return _on_compute(graph, options, "; ".join([str(shortfall), *doubts]))


def _on_compute(graph: Graph, options: Options, reason: str) -> Program:
    from tosaspv.codegen import lower
    from tosaspv.runtime.vulkan.compute import ComputeExecutor, stopwatch
    from tosaspv.runtime.vulkan.devices import choose_device

    device = choose_device(options.device).as_family(options.gpu)
    graph = _runnable(graph, options, options.target)
    _note_weaknesses(device, graph)
    cache = kernel_folder(device.cache_key)
    measure = stopwatch(device) if options.tune else None
    plan = lower(graph, device.profile, cache=cache, measure=measure, state=options.state)
    return Program(graph, ComputeExecutor(plan, device, cache), "compute", reason, device, plan)


def _note_weaknesses(device: "Device", graph: Graph) -> None:
    from tosaspv.runtime.vulkan.devices import devices, unused_drivers

    note = logging.getLogger("tosaspv").warning
    if all(each.kind == "CPU" for each in devices()):
        for failure in unused_drivers():
            if failure.is_unloadable:
                message = "running on the CPU, and the driver %s failed to load: %s"
                note(message, failure.driver, failure.reason)
    if device.is_old_lavapipe:
        note(
            "%s is an old lavapipe, which may be slow and cut long loops short; "
            "`tosaspv setup` installs a current one",
            device.driver or device,
        )
    operands = (value for node in graph.nodes for value in node.inputs)
    if not device.profile.preserves_specials and any(value.dtype.is_float for value in operands):
        note(
            "%s lacks shaderSignedZeroInfNanPreserveFloat32, so sums and products may mishandle "
            "NaN, infinity and the sign of zero",
            device,
        )


def _common_target(asked: Target, offered: Target) -> Target:
    """What folding may use. With no profile in common, the checks after it name the operator."""
    return Target(
        [name for name in asked.profiles if name in offered.profiles] or asked.profiles,
        [name for name in asked.extensions if name in offered.extensions],
        asked.level if offered.level == "none" else offered.level,
        min(asked.max_rank, offered.max_rank),
    )


def _on_graph(graph: Graph, options: Options, support: "GraphSupport") -> Program:
    from tosaspv.runtime.vulkan.graph import GraphExecutor

    graph = _runnable(graph, options, _common_target(options.target, support.target))
    module = support.module_for(graph if options.fold else with_defined_powers(graph))
    device = support.device
    reason = "the device supports the graph through its own VK_ARM_data_graph"
    if support.is_emulated:
        reason = "it was asked for; Arm's emulation layers provide VK_ARM_data_graph"
    # The driver compiles for seconds in one call, and only waiting for a thread yields to Ctrl-C.
    pool = ThreadPoolExecutor(1)
    cache = kernel_folder(device.cache_key)
    pending = pool.submit(GraphExecutor, graph, module, support, options.state, cache)
    pool.shutdown(wait=False)
    return Program(graph, pending.result(), "graph", reason, device)


def _runnable(graph: Graph, options: Options, folding_target: Target) -> Graph:
    if node := next(filter(is_opaque, graph.nodes), None):
        problem = f"{node.location}: no backend of tosaspv runs {node.attributes['body']}"
        raise UnsupportedError(problem, remedy="compile it to a .vgf, for Arm's scenario runner")
    for constant in graph.constants:
        reference.constant_data(constant)
    if options.fold:
        graph = fold(graph, target=folding_target)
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
