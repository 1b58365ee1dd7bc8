"""Which devices run TOSA through VK_ARM_data_graph, and how much of TOSA they offer."""

import dataclasses
from collections.abc import Iterator, Mapping

from tosaspv.ir import DeviceError, DType, Graph, TensorType
from tosaspv.ops.checker import check
from tosaspv.ops.target import Target
from tosaspv.runtime.vulkan.devices import Device, choose_device, devices


@dataclasses.dataclass(frozen=True)
class GraphSupport:
    device: Device
    family: int
    """The queue family that runs TOSA."""
    is_emulated: bool
    target: Target
    tilings: Mapping[DType, frozenset[int]]
    """How a graph's inputs and outputs of each type may be laid out."""
    max_dimension: int
    max_elements: int
    max_bytes: int

    def require(self, graph: Graph) -> None:
        """Raise `DeviceError`, naming the operator or tensor, unless the device can run a graph."""
        if lack := next(self._shortfalls(graph), None):
            raise DeviceError(f"the graph is beyond VK_ARM_data_graph on {self.device}: {lack}")

    def _shortfalls(self, graph: Graph) -> Iterator[str]:
        yield from map(str, check(graph, self.target).faults)
        inputs = [(value.name, value) for value in graph.inputs]
        for name, value in [*inputs, *graph.outputs.items()]:
            if not self.tilings.get(value.dtype):
                yield f"{name!r} is {value.type}, and the device has no tensors of {value.dtype}"
            if not self._holds(value.type):
                yield f"{name!r} is {value.type}, which is larger than the device's tensors"

    def _holds(self, type: TensorType) -> bool:
        fits_axes = max(type.shape, default=1) <= self.max_dimension
        return fits_axes and type.size <= self.max_elements and type.nbytes <= self.max_bytes


def support_of(device: Device) -> GraphSupport | None:
    if not {"VK_ARM_data_graph", "VK_ARM_tensors"} <= device.extensions:
        return None
    # Parsing the declarations takes a while, and most devices never get this far.
    from tosaspv.runtime.vulkan.graph_queries import query_support

    return query_support(device)


def native_support(wanted: Device | int | str | None) -> GraphSupport | None:
    """That of the wanted device, or of the best that has any. Emulation does not count."""
    candidates = devices() if wanted is None else [choose_device(wanted)]
    found = filter(None, map(support_of, candidates))
    return next((support for support in found if not support.is_emulated), None)


def emulated_support(wanted: Device | int | str | None) -> GraphSupport:
    device = choose_device(wanted, emulated=True)
    support = support_of(device)
    if support is None:
        raise DeviceError(f"Arm's emulation layers do not run on {device}; they need Vulkan 1.3")
    return support
