"""The backends by name. Each takes a graph to a program, and runs that in an executor."""

from typing import TYPE_CHECKING

from tosaspv.ir import Array, Graph, InputError
from tosaspv.ops.target import Target
from tosaspv.runtime.arguments import Inputs, arrays_for
from tosaspv.runtime.executor import NumpyExecutor
from tosaspv.runtime.run_checks import RunChecks
from tosaspv.runtime.variants import Backend, Options, Variant, runnable

if TYPE_CHECKING:
    from tosaspv.runtime.vulkan.devices import Device
    from tosaspv.serializer import Module

# The numpy backend needs no Vulkan, so the others import it as they start.

BACKENDS = ("auto", "compute", "graph", "numpy")
WITH_KERNELS = ("auto", "compute")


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


def open_backend(options: Options) -> Backend:
    if options.backend == "numpy":
        return NumpyBackend(options)
    from tosaspv.runtime.vulkan.device_backends import device_backend

    return device_backend(options)


class NumpyBackend:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._executor: NumpyExecutor | None = None

    def prepare(self, graph: Graph) -> Variant:
        graph = runnable(graph, self._options, self._options.target)
        self._executor = self._executor or NumpyExecutor(graph, self._options.state)
        checks = RunChecks(graph, self._options.state.values(), is_reference=True)
        return Variant(graph, checks, self._executor, "numpy", "it was asked for")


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
