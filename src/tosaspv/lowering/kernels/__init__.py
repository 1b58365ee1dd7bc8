"""Kernel generators. Each turns a fused group into the stages that compute its root."""

from tosaspv import ops
from tosaspv.lowering import steps
from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels.kernel import Stage
from tosaspv.lowering.kernels.pointwise import pointwise_stages
from tosaspv.lowering.kernels.product import product_stages
from tosaspv.lowering.kernels.rows import row_stages
from tosaspv.lowering.kernels.scatter import scatter_stages
from tosaspv.lowering.kernels.window import window_stages
from tosaspv.lowering.plan import DeviceProfile


def generate(group: Group, device: DeviceProfile) -> list[Stage]:
    """The result depends on the group's structure, types and immediates, and on no other data."""
    if group.anchor:
        return (product_stages if group.anchor.op is steps.product else window_stages)(
            group, device
        )
    if group.rows:
        return row_stages(group, device)
    if group.nodes[0].op is ops.scatter:
        return scatter_stages(group, device)
    return pointwise_stages(group, device)
