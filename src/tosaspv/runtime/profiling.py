"""The time of each kernel of a variant."""

from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.ir import UnsupportedError
from tosaspv.ops.declaration import multiply_adds
from tosaspv.runtime.executor import Data
from tosaspv.runtime.variants import Variant


class KernelTime(NamedTuple):
    name: str
    operators: tuple[str, ...]
    """The operators fused into the kernel."""
    multiply_adds: int
    seconds: float
    layers: tuple[str, ...] = ()
    """The source's names for what it computes. The first has most of its multiply-adds."""


def require_timed(variant: Variant) -> None:
    if variant.device is None:
        raise UnsupportedError(f"the {variant.backend} backend has no kernels to time")


def kernel_times(variant: Variant, data: Sequence[Data]) -> list[KernelTime]:
    """Compute kernels run here. Arm's layer tells of its latest run."""
    if variant.plan is None:
        return _operator_times(variant)
    from tosaspv.runtime.vulkan.compute import ComputeExecutor

    assert isinstance(variant.executor, ComputeExecutor)
    times = variant.executor.dispatch_seconds(data)
    return [
        KernelTime(each.name, each.operators, each.multiply_adds, seconds, each.layers)
        for each, seconds in zip(variant.plan.dispatches, times, strict=True)
    ]


def _operator_times(variant: Variant) -> list[KernelTime]:
    from tosaspv.runtime.vulkan.graph import GraphExecutor

    assert isinstance(variant.executor, GraphExecutor)
    times = []
    for name, node, seconds in variant.executor.operator_seconds(variant.checks.graph):
        layers = (node.location.layer,) if node and node.location.layer else ()
        products = multiply_adds(node) if node else 0
        times.append(KernelTime(name.lower(), (name,), products, seconds, layers))
    return times
