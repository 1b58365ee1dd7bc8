"""The backends that need a device. Each takes a graph to a program, and that to its executor."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from tosaspv.codegen import Planner
from tosaspv.ir import Graph, TosaError
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.target import Target
from tosaspv.passes.fold.powers import with_defined_powers
from tosaspv.program.ladder import ladder_from
from tosaspv.program.plan import Plan
from tosaspv.runtime.run_checks import RunChecks
from tosaspv.runtime.variants import Backend, Options, Variant, runnable
from tosaspv.runtime.vulkan import graph_devices
from tosaspv.runtime.vulkan.compute import ComputeExecutor, stopwatch
from tosaspv.runtime.vulkan.devices import Device, choose_device, devices, unused_drivers
from tosaspv.runtime.vulkan.graph_support import GraphSupport
from tosaspv.runtime.vulkan.pipelines import KernelError
from tosaspv.toolchain.cache import kernel_folder

if TYPE_CHECKING:
    from tosaspv.runtime.vulkan.graph import GraphExecutor
    from tosaspv.serializer import Module


def device_backend(options: Options) -> Backend:
    if options.backend == "graph":
        return GraphBackend(options, graph_devices.graph_support(options.device))
    if options.backend == "compute":
        return ComputeBackend(options, "it was asked for")
    if options.gpu is not None:
        return ComputeBackend(options, "a family of GPUs was named")
    if support := graph_devices.native_support(options.device):
        return GraphOrCompute(options, support)
    return ComputeBackend(options, "the device has no VK_ARM_data_graph of its own")


class ComputeBackend:
    def __init__(self, options: Options, reason: str) -> None:
        self._options, self._reason = options, reason
        self._device = device = choose_device(options.device).as_family(options.gpu)
        self._cache = kernel_folder(device.cache_key)
        best, *self._lower_rungs = ladder_from(device.profile)
        self._planner = Planner(best, self._cache, options.state)
        self._executor: ComputeExecutor | None = None
        self._has_other_sizes = False

    def prepare(self, graph: Graph) -> Variant:
        options, device = self._options, self._device
        self._has_other_sizes |= isinstance(graph, ResizableGraph)
        graph = self._planner.with_known_constants(runnable(graph, options, options.target))
        _note_weaknesses(device, graph)
        checks = RunChecks(graph, options.state.values())
        executor, plan = self._best_that_loads(checks.graph)
        return Variant(graph, checks, executor, "compute", self._reason, device, plan)

    def _best_that_loads(self, graph: Graph) -> tuple[ComputeExecutor, Plan]:
        """After a driver fails on a kernel, this variant and later ones take lower rungs."""
        planner, rungs, failure = self._planner, [*self._lower_rungs], ""
        while True:
            try:
                loaded = self._loaded(graph, planner)
                break
            except KernelError as error:
                if not rungs:
                    raise
                failure = failure or str(error)
                planner = Planner(rungs.pop(0), self._cache, self._options.state)
        if failure:
            logging.getLogger("tosaspv").warning("running plainer kernels, since %s", failure)
        self._planner, self._lower_rungs = planner, rungs
        return loaded

    def _loaded(self, graph: Graph, planner: Planner) -> tuple[ComputeExecutor, Plan]:
        measure = stopwatch(self._device) if self._options.tune else None
        plan = planner.plan(graph, measure, stretches=self._has_other_sizes)
        if self._executor:
            self._executor.add(plan)
        else:
            self._executor = ComputeExecutor(plan, self._device, self._cache)
        return self._executor, plan


class GraphBackend:
    def __init__(self, options: Options, support: GraphSupport) -> None:
        self._options, self._support = options, support
        self._executor: GraphExecutor | None = None

    def prepare(self, graph: Graph) -> Variant:
        options, support = self._options, self._support
        target = _common_target(options.target, support.target)
        graph = runnable(graph, options, target)
        checks = RunChecks(graph, options.state.values(), target=target)
        module = support.module_for(
            checks.graph if options.fold else with_defined_powers(checks.graph)
        )
        # A driver compiles for seconds in one call, and only waiting for a thread yields to Ctrl-C.
        pool = ThreadPoolExecutor(1)
        pending = pool.submit(self._loaded, checks.graph, module)
        pool.shutdown(wait=False)
        reason = "the device supports the graph through its own VK_ARM_data_graph"
        if support.is_emulated:
            reason = "it was asked for; Arm's emulation layers provide VK_ARM_data_graph"
        return Variant(graph, checks, pending.result(), "graph", reason, support.device)

    def _loaded(self, graph: Graph, module: "Module") -> "GraphExecutor":
        # Parsing Arm's declarations takes a while, and most sessions never get this far.
        from tosaspv.runtime.vulkan.graph import GraphExecutor

        if self._executor:
            self._executor.add(graph, module)
        else:
            cache = kernel_folder(self._support.device.cache_key)
            self._executor = GraphExecutor(graph, module, self._support, self._options.state, cache)
        return self._executor


class GraphOrCompute:
    """The device's own VK_ARM_data_graph, for each variant that it vouches for."""

    def __init__(self, options: Options, support: GraphSupport) -> None:
        self._options, self._support = options, support

    def prepare(self, graph: Graph) -> Variant:
        try:
            return self._graphs.prepare(graph)
        except TosaError as shortfall:  # If the graph itself is at fault, compute says so too.
            doubts = (f"its driver's {name} is {why}" for name, why in self._support.doubts.items())
            return replace(
                self._kernels.prepare(graph), reason="; ".join([str(shortfall), *doubts])
            )

    @cached_property
    def _graphs(self) -> GraphBackend:
        return GraphBackend(self._options, self._support.without_doubts())

    @cached_property
    def _kernels(self) -> ComputeBackend:
        return ComputeBackend(self._options, reason="")


def _note_weaknesses(device: Device, graph: Graph) -> None:
    note = logging.getLogger("tosaspv").warning
    if all(each.kind == "CPU" for each in devices()):
        for failure in unused_drivers():
            if failure.may_hide_a_gpu:
                message = "running on the CPU, and the driver %s %s: %s; %s"
                note(message, failure.driver, failure.verdict, failure.reason, failure.remedy)
    if device.is_old_lavapipe:
        note(
            "%s is an old lavapipe, which is slow; `tosaspv setup` installs a current one",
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
