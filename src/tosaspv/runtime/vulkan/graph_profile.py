"""The time of each operator, as Arm's emulation layer measures it."""

import contextlib
import difflib
import json
import os
from collections.abc import Sequence

from tosaspv.ir import Node, UnsupportedError
from tosaspv.runtime.variants import ARM_PROFILING
from tosaspv.runtime.vulkan import arm, arm_tensors
from tosaspv.runtime.vulkan.api import Handle, vk
from tosaspv.runtime.vulkan.arm import Structure
from tosaspv.runtime.vulkan.context import Scope

_PROFILE_PROPERTY = 0x7FFF_FFFE
"""The layer's own value of VkDataGraphPipelinePropertyARM."""


def operator_seconds(
    scope: Scope, pipeline: Handle, nodes: Sequence[Node]
) -> list[tuple[str, Node | None, float]]:
    """Each dispatch of the latest run: its operator, its node if it has one, and its time."""
    samples = json.loads(_profile(scope, pipeline))["samples"]
    latest = max((each["submission"] for each in samples), default=0)
    samples = [each for each in samples if each["submission"] == latest]
    names = [each["operator_name"] for each in samples]
    # The layer gives only operators' names, in order. It adds some dispatches, and leaves some out.
    matcher = difflib.SequenceMatcher(None, names, [node.op.name for node in nodes], autojunk=False)
    blocks = matcher.get_matching_blocks()
    found = {at + step: nodes[own + step] for at, own, size in blocks for step in range(size)}
    return [(names[at], found.get(at), each["time_ms"] / 1e3) for at, each in enumerate(samples)]


def _profile(scope: Scope, pipeline: Handle) -> bytes:
    query = arm_tensors.functions_of(scope).vkGetDataGraphPipelinePropertiesARM
    info = Structure("DataGraphPipelineInfoARM", dataGraphPipeline=pipeline)
    result = Structure("DataGraphPipelinePropertyQueryResultARM", property=_PROFILE_PROPERTY)
    # A layer that is not profiling passes the query on, to a driver that cannot know it.
    if os.environ.get(ARM_PROFILING, "0") != "0":
        with contextlib.suppress(vk.VkError):
            query(scope.context.handle, info, 1, result)
            result.pointer.pData = text = arm.ffi.new("char[]", result.pointer.dataSize + 1)
            query(scope.context.handle, info, 1, result)
            return bytes(arm.ffi.string(text))
    raise UnsupportedError(
        "the graph backend has no kernels to time, and Arm's layer has not timed the operators",
        remedy=f"set {ARM_PROFILING}=1 before any session",
    )
