"""The device's peak rate of multiply-adds, from a kernel that touches no memory in its loop."""

import numpy as np

from tosaspv.codegen.shader import Float, Shader, Variables
from tosaspv.program.plan import Argument, Constants, Dispatch, Kind, Plan, Region
from tosaspv.runtime.vulkan.compute import steady_run

_CHAINS = 12
"""Independent sums: enough to hide the latency, and few enough to stay in registers."""
_UNROLLED, _TURNS, _LANES = 32, 512, 64


def multiply_adds_per_second(device, is_float):
    shader = Shader(device.profile)
    workgroups = 256 if device.profile.family == "cpu" else 16384
    workgroup, lane = shader.launch(workgroups, _LANES)
    place = workgroup * _LANES + lane
    # Zeros that the driver cannot know to be zeros.
    word = shader.buffers.open(0, is_written=False, by_address=False).load(place)
    factor = word.as_float() if is_float else word
    chains = Variables([factor + number for number in range(_CHAINS)])
    with shader.loop(_TURNS):
        values = chains.get()
        for _ in range(_UNROLLED):
            others = values[1:] + values[:1]
            values = [factor.plus_product(a, b) for a, b in zip(values, others, strict=True)]
        chains.set(values)
    first, *rest = chains.get()
    total = sum(rest, first)
    results = shader.buffers.open(1, is_written=True, by_address=False)
    results.store(place, [total.as_int() if isinstance(total, Float) else total])

    size = 4 * workgroups * _LANES
    zeros, sums = Region(0, 0, size, Kind.CONSTANT), Region(0, 0, size, Kind.SCRATCH)
    arguments = Argument(zeros, is_written=False), Argument(sums, is_written=True)
    dispatch = Dispatch(shader.finish(), arguments, shader.workgroups, False, "peak", ())
    constants = Constants({0: size}, ((zeros, np.zeros(size, np.uint8)),))
    plan = Plan((), (), (dispatch,), scratch_sizes=(size,), constants=(constants,))
    return workgroups * _LANES * _TURNS * _UNROLLED * _CHAINS / steady_run(plan, [], device)[0]
