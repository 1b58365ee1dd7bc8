"""Kernels stay inside their buffers. lavapipe hides a stray access, on which a GPU may fault.

The validation layer can instrument kernels to report one. That takes an instance, and so a process,
of its own. Run this file as a script, with a number of graphs, for a longer search.
"""

import dataclasses
import subprocess
import sys
from pathlib import Path

_SETTINGS = {
    "gpuav_enable": True,
    "gpuav_safe_mode": True,  # Otherwise it checks one range for all the pointers of a type.
    "gpuav_force_on_robustness": False,
    "validate_core": False,
}


def strays(count):
    """How many accesses stray in a plan that is made to, and in this many random graphs."""
    import numpy as np
    from support.kernels import DEVICES

    from tosaspv import Graph, fold, ops
    from tosaspv.codegen import lower
    from tosaspv.conformance.graphs.random_samples import random_case
    from tosaspv.runtime.vulkan import instance
    from tosaspv.runtime.vulkan.compute import ComputeExecutor
    from tosaspv.runtime.vulkan.devices import choose_device

    messages = []
    instance.enable_validation(messages.append, _SETTINGS)
    devices = [choose_device().masked(**mask) for mask in DEVICES.values()]

    def run(plan, device, inputs):
        messages.clear()
        with ComputeExecutor(plan, device) as executor:
            executor.run(inputs)
        return sum("out of bounds" in message.lower() for message in messages)

    x = ops.input("x", (256,), "i32")
    plan = cut_short(lower(Graph([x], ops.abs(x)), devices[0].profile))
    provoked, found = run(plan, devices[0], [np.ones(256, np.int32)]), 0
    for seed in range(count):
        case, device = random_case(seed), devices[seed % len(devices)]
        found += run(lower(fold(case.graph), device.profile), device, case.inputs)
    return provoked, found


def cut_short(plan):
    [dispatch] = plan.dispatches
    arguments = [each._replace(region=each.region._replace(size=16)) for each in dispatch.arguments]
    return dataclasses.replace(
        plan, dispatches=(dataclasses.replace(dispatch, arguments=arguments),)
    )


def test_kernels_stay_inside_their_buffers():
    output = subprocess.check_output([sys.executable, __file__, "12"], text=True)
    provoked, found = map(int, output.split())
    assert provoked > 0
    assert found == 0


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import conftest  # noqa: F401 (it loads what the layer needs, ahead of numpy)

    print(*strays(int(sys.argv[1])))
