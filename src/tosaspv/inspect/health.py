"""What `tosaspv doctor` reports: the toolchain's diagnosis, and what each device can do."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tosaspv.ir import TosaError
from tosaspv.toolchain import diagnosis, layer_build
from tosaspv.toolchain.diagnosis import Finding, gap

if TYPE_CHECKING:
    from tosaspv.runtime.vulkan.devices import Device
    from tosaspv.runtime.vulkan.graph_support import GraphSupport


def examine() -> list[Finding]:
    return [*diagnosis.tools(), *_vulkan(), _layer(), *diagnosis.extras(), diagnosis.cache()]


def _vulkan() -> Iterator[Finding]:
    try:
        from tosaspv.runtime.vulkan.devices import choose_device, devices, unused_drivers

        yield from diagnosis.drivers(unused_drivers())
        choose_device()
    except TosaError as error:
        yield gap("Vulkan", error, is_needed=True)
        return
    for index, device in enumerate(devices()):
        yield _device(index, device)
    yield _graph_backend()


def _device(index: int, device: "Device") -> Finding:
    version = f"{device.api_version >> 22}.{device.api_version >> 12 & 0x3FF}"
    detail = f"{device} ({device.kind}), Vulkan {version}, {device.driver}"
    finding = Finding(f"device {index}", True, detail, features=_features(device))
    if index == 0 and device.is_old_lavapipe:
        return finding._replace(ok=False, remedy="run `tosaspv setup` for a current lavapipe")
    return finding


def _features(device: "Device") -> tuple[str, ...]:
    profile = device.profile
    optional = {
        "buffer addresses": profile.buffer_addresses,
        "subgroup arithmetic": profile.subgroup_arithmetic,
        "fast integer dot products": profile.fast_dot_product,
        "f16 arithmetic": profile.float16,
        "cooperative matrices": bool(profile.matrix_shapes),
        "rounding to nearest": profile.rounds_to_nearest,
        "shaderSignedZeroInfNanPreserveFloat32": profile.preserves_specials,
    }
    has = "; ".join(name for name, present in optional.items() if present)
    lacks = "; ".join(name for name, present in optional.items() if not present)
    return (
        f"runs the kernels of the family {profile.family}",
        f"workgroups of {profile.max_workgroup_size}, subgroups of {profile.subgroup_size}, "
        f"{profile.max_shared_bytes >> 10} KiB of shared memory",
        f"bindings of {profile.max_binding_bytes >> 20} MiB, "
        f"buffers of {profile.max_buffer_bytes >> 20} MiB",
        f"has: {has or 'no optional feature'}",
        f"does without: {lacks or 'nothing'}",
    )


def _graph_backend() -> Finding:
    from tosaspv.runtime.vulkan.graph_devices import graph_support

    try:
        support = graph_support(None)
    except TosaError as error:
        return gap("graph backend", error, is_needed=False)
    how = "through Arm's emulation layers" if support.is_emulated else "native"
    return Finding("graph backend", True, f"{how} on {support.device}", features=_offers(support))


def _layer() -> Finding:
    try:
        folder = layer_build.layer_folder()
        if layer_build.is_built(folder):
            return Finding("Vulkan layer", True, f"built in {folder}")
        compiler = layer_build.build_command()[0]
    except TosaError as error:
        return gap("Vulkan layer", error, is_needed=False)
    return Finding("Vulkan layer", True, f"`tosaspv layer` will build it with {compiler}")


def _offers(support: "GraphSupport") -> tuple[str, ...]:
    target = support.target
    names = ", ".join(target.profiles + target.extensions)
    doubts = [f"{name} is {doubt}, so auto avoids it" for name, doubt in support.doubts.items()]
    return names, f"level {target.level}, rank {target.max_rank}", *doubts
