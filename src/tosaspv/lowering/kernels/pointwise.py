"""The kernel for any composition of element functions."""

from collections.abc import Callable

from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels.kernel import Kernel, Stage
from tosaspv.lowering.plan import DeviceProfile
from tosaspv.lowering.shader import Index, Shader
from tosaspv.lowering.storage import Element, elements_per_word

_WORKGROUP = 64


def pointwise_stages(group: Group, device: DeviceProfile) -> list[Stage]:
    kernel = Kernel(group, device)
    fill_root(kernel, lambda offset: kernel.read_offset(group.root, offset))
    return [kernel.stage("pointwise", "each result is a function of a few elements")]


def one_invocation_each(shader: Shader, count: int) -> Index:
    """Launch `count` invocations, and give each its number."""
    size = min(_WORKGROUP, count)
    workgroup, lane = shader.launch(-(-count // size), size)
    return shader.only_below(workgroup * size + lane, count)


def fill_root(kernel: Kernel, element_at: Callable[[Index], Element]) -> None:
    """Each invocation writes a vector, or on a CPU, where vectors gain nothing, one word."""
    type, shader = kernel.group.root.type, kernel.shader
    run = elements_per_word(type.dtype) if shader.device.is_cpu else 4
    first = one_invocation_each(shader, -(-type.size // run)) * run
    kernel.write(first, [element_at((first + step).confined(type.size)) for step in range(run)])


def with_packing(kernel: Kernel, *stages: Stage) -> list[Stage]:
    """The stages, and one more that packs the root if they left it loose."""
    if not kernel.is_loose:
        return list(stages)
    packer = Kernel(kernel.group, kernel.shader.device)
    fill_root(packer, packer.root_tensor(is_loose=True, is_written=False).load)
    return [*stages, packer.stage("pack", "the results' rows do not fill whole words")]
