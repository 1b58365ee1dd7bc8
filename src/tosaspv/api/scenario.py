"""The JSON with which Arm's scenario runner runs a VGF on a device."""

import json

from tosaspv.ir import UnsupportedError
from tosaspv.serializer.spelling import encoded_type
from tosaspv.serializer.vgf.segments import Segments, Stored
from tosaspv.serializer.vgf.shaders import BUFFER_DESCRIPTORS, TENSOR_DESCRIPTOR
from tosaspv.serializer.vulkan_formats import ANY_FORMAT

_ROLES = (("input", "src", "readonly"), ("output", "dst", "writeonly"))
_FORMAT_NAMES = {format.number: format.name for format in ANY_FORMAT}


def scenario_for(segments: Segments, vgf_name: str) -> str:
    """It reads `input_N.npy` and writes `output_N.npy`, in the folder that it and the VGF share."""
    for shader in segments.shaders:
        if shader.language is None:
            raise UnsupportedError(f"a scenario cannot run {shader}, which has no code")
    resources: list[object] = [{"graph": {"uid": "graph", "src": vgf_name}}]
    bindings = []
    for (role, file_key, access), tensors in zip(
        _ROLES, (segments.inputs, segments.outputs), strict=True
    ):
        for position, tensor in enumerate(tensors):
            uid = f"{role}_{position}"
            kind, layout = _resource(tensor)
            resources.append(
                {kind: {"uid": uid, file_key: f"{uid}.npy", **layout, "shader_access": access}}
            )
            bindings.append(
                {"set": tensor.binding.descriptor_set, "id": tensor.slot, "resource_ref": uid}
            )
    commands = [{"dispatch_vgf": {"graph_ref": "graph", "bindings": bindings}}]
    return json.dumps({"resources": resources, "commands": commands}, indent=2) + "\n"


def _resource(tensor: Stored) -> tuple[str, dict[str, object]]:
    view = tensor.view or tensor.as_tensor
    if view.descriptor_type == TENSOR_DESCRIPTOR:
        return "tensor", {"dims": view.shape, "format": _FORMAT_NAMES[view.format]}
    if view.descriptor_type in BUFFER_DESCRIPTORS:
        return "buffer", {"size": encoded_type(tensor.value.type).nbytes}
    raise UnsupportedError(
        f"{tensor.record.name!r} is an image, which a scenario cannot keep in .npy"
    )
