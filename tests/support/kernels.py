"""Running graphs as kernels, on the device as it is and as other devices would have them made."""

import ml_dtypes
import numpy as np

from tosaspv import Graph, ops
from tosaspv.codegen import lower
from tosaspv.ir import DType
from tosaspv.ops.reference import evaluate
from tosaspv.runtime.vulkan.compute import ComputeExecutor
from tosaspv.toolchain.tools import spirv_val

DEVICES = {
    "as it is": {},
    "a desktop GPU": {"family": "radeon", "fast_dot_product": True},
    "the least GPU": {
        "family": "generic",
        "buffer_addresses": False,
        "subgroup_arithmetic": False,
        "float16": False,
        "matrix_shapes": (),
        "shares_memory": False,
        "max_bindings": 4,
        "max_workgroup_size": 128,
        "binding_alignment": 256,
    },
}
"""Arguments for `Device.masked`."""


class Draft:
    """Makes seeded operands, and remembers the arrays of those that are inputs."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.arrays = {}

    def data(self, shape, dtype):
        """Floats are small whole numbers, so that their sums are exact in any order."""
        dtype = DType.of(dtype)
        low, high = (-3, 3) if dtype.is_float else (0, 1) if dtype is DType.BOOL else dtype.range
        values = self.random.integers(max(low, -(2**15)), min(high, 2**15), shape, endpoint=True)
        return values.astype(dtype.numpy)

    def const(self, shape, dtype):
        return ops.const(self.data(shape, dtype), dtype)

    def input(self, shape, dtype):
        return self.given(self.data(shape, dtype), dtype)

    def given(self, array, dtype=None):
        value = ops.input(f"x{len(self.arrays)}", array.shape, dtype or array.dtype)
        self.arrays[value] = array
        return value

    def graph(self, outputs):
        return Graph(list(self.arrays), outputs)

    def run(self, outputs, device, lowering=lower):
        plan = lowering(self.graph(outputs), device.profile)
        return plan, run_plan(plan, device, list(self.arrays.values()))

    def check(self, outputs, device, lowering=lower):
        """The kernels must give exactly what the reference does. Returns their plan."""
        plan, results = self.run(outputs, device, lowering)
        expected = evaluate(self.graph(outputs), list(self.arrays.values()))
        for found, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(_comparable(found), _comparable(wanted), strict=True)
        return plan


def run_plan(plan, device, inputs):
    version = "vulkan{}.{}".format(*plan.needs.api_version)
    for code in {dispatch.code for dispatch in plan.dispatches + plan.preparations}:
        assert spirv_val(code, version) is None
    with ComputeExecutor(plan, device) as executor:
        return executor.run(inputs)


def _comparable(array):
    is_small_float = array.dtype.type.__module__ == ml_dtypes.__name__
    return array.astype(np.float32) if is_small_float else array
