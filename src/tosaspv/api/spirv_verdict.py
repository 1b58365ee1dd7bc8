"""What `spirv-val` made of a module, in a form that cannot be mistaken for a pass."""

from collections.abc import Collection, Container
from typing import Literal, NamedTuple

from tosaspv.ir import ToolError
from tosaspv.toolchain.tools import spirv_val


class SpirvVal(NamedTuple):
    status: Literal["passed", "failed", "not run"]
    detail: str = ""
    """Its complaint, why it did not run and the remedy, or that it had nothing to check."""

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def summary(self) -> str:
        if self.passed:
            return self.detail or "spirv-val passed, for Vulkan 1.3"
        verdict = "refused the module" if self.status == "failed" else "did not run"
        return f"spirv-val {verdict}: {self.detail}"


def run_spirv_val(modules: Collection[bytes], accepted: Container[bytes] = ()) -> SpirvVal:
    """`accepted` are those that it has passed already."""
    if not modules:
        return SpirvVal("passed", "there is no SPIR-V for spirv-val to check")
    try:
        complaints = [*filter(None, (spirv_val(code) for code in modules if code not in accepted))]
    except ToolError as error:
        return SpirvVal("not run", str(error))
    return SpirvVal("failed", "\n".join(complaints)) if complaints else SpirvVal("passed")
