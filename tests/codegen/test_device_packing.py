"""Weights that preparations pack are read by the same kernels, with the same results."""

import numpy as np
import pytest
from support.kernels import Draft, run_plan

from tosaspv import ops
from tosaspv.codegen import Planner
from tosaspv.codegen.contents import Catalog


def convolution(draft, dtype, side=4, channels=45, **options):
    x, weight = draft.input((1, side, side, channels), dtype), (48, 3, 3, channels)
    return ops.conv2d(x, draft.const(weight, dtype), pad=(1, 1, 1, 1), **options)


def siblings(draft):
    x = draft.input((1, 6, 72), "f32")
    products = (ops.matmul(x, draft.const((1, 72, 64), "f32")) for _ in range(3))
    return [ops.abs(ops.reshape(each, (1, 6, 4, 16))) for each in products]


def transposed(draft):
    x, weight = draft.input((1, 4, 4, 40), "f32"), draft.const((32, 4, 4, 40), "f32")
    return ops.transpose_conv2d(x, weight, stride=(2, 2))


GRAPHS = {
    "i8": lambda draft: convolution(draft, "i8", input_zp=3, weight_zp=-2),
    "f16": lambda draft: convolution(draft, "f16"),
    "Winograd": lambda draft: convolution(draft, "f32", 40, 64, local_bound=False),
    "siblings": siblings,
    "transposed": transposed,
}


@pytest.mark.parametrize("family", ["cpu", "mali"])
@pytest.mark.parametrize("name", GRAPHS)
def test_only_the_graphs_own_weights_are_uploaded(device, family, name):
    draft, device = Draft(), device.as_family(family)
    graph = draft.graph(GRAPHS[name](draft))
    on_host, on_device = (
        Planner(device.profile, catalog=Catalog(packs_on_device=each)).plan(graph)
        for each in (False, True)
    )
    assert [each.code for each in on_device.dispatches] == [x.code for x in on_host.dispatches]
    large = {data.tobytes() for _, data in on_device.uploads if data.nbytes > 2**14}
    assert large and large <= {each.data.tobytes() for each in graph.constants}
    results = (run_plan(plan, device, [*draft.arrays.values()]) for plan in (on_device, on_host))
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-2 * (name == "Winograd"))
    in_runs = {x.region[::3] for each in on_device.dispatches for x in each.arguments}
    assert not in_runs & {region[::3] for region, data in on_device.uploads if data.nbytes > 2**14}
