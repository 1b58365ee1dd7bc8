"""What the shaders hold: a few snapshots, their padding, and what they ask of a device."""

from pathlib import Path

import numpy as np
import pytest

from tosaspv import Graph, ops
from tosaspv.codegen import lower
from tosaspv.codegen.choosing import forcing
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.strategies.products.factors import Layout, Terms
from tosaspv.codegen.strategies.products.registers import Registers
from tosaspv.codegen.trials import problems_of
from tosaspv.program.device_profile import FAMILIES
from tosaspv.toolchain.tools import spirv_dis


def scaled_sum():
    x, y = ops.input("x", (64, 4), "f32"), ops.input("y", (1, 4), "f32")
    return lower(Graph([x, y], ops.mul(ops.add(x, y), 0.5)), FAMILIES["mali"])


def row_maximum():
    x = ops.input("x", (64, 12), "i32")
    return lower(Graph([x], ops.reduce_max(x, 1)), FAMILIES["generic"])


def dot_product_tile():
    x, profile = ops.input("x", (1, 8, 8, 16), "i8"), FAMILIES["mali"]
    graph = Graph([x], ops.conv2d(x, np.arange(576).astype(np.int8).reshape(4, 3, 3, 16)))
    tile = Registers(1, 4, 4, 36, 1, Layout(Terms.BYTES, 4, is_bordered=True))
    return plan_with(graph, profile, forcing(tile, problems_of(graph, profile)[0], profile))


@pytest.mark.parametrize("planned", [scaled_sum, row_maximum, dot_product_tile])
def test_snapshots(planned):
    """To accept a change, delete the snapshot and run this again."""
    [dispatch] = planned().dispatches
    lines = spirv_dis(dispatch.code).splitlines()
    text = "".join(f"{line.strip()}\n" for line in lines if not line.startswith(";"))
    snapshot = Path(__file__).with_name("snapshots") / f"{planned.__name__}.spvasm"
    if not snapshot.exists():
        snapshot.write_text(text)
        pytest.fail(f"{snapshot.name} is new: read it, and commit it")
    assert text == snapshot.read_text()


@pytest.mark.parametrize(("chain", "marked"), [(1, 0), (2, 2)])
def test_only_operations_that_feed_each_other_forbid_contraction(chain, marked):
    x = y = ops.input("x", (64,), "f32")
    for _ in range(chain):
        y = ops.mul(y, x)
    [dispatch] = lower(Graph([x], y), FAMILIES["cpu"]).dispatches
    assert spirv_dis(dispatch.code).count("NoContraction") == marked


@pytest.mark.parametrize(
    ("family", "features"),
    [
        ("generic", set()),
        ("mali", {"shaderIntegerDotProduct"}),
        (
            "radeon",
            {"cooperativeMatrix", "shaderInt8", "vulkanMemoryModel", "computeFullSubgroups"},
        ),
    ],
)
def test_a_plan_says_what_it_needs(draft, family, features):
    y = ops.matmul(draft.input((1, 256, 256), "i8"), draft.const((1, 256, 256), "i8"))
    needs = lower(draft.graph(y), FAMILIES[family]).needs
    assert set(needs.features) == features
    assert ("shaderRoundingModeRTEFloat32" in needs.properties) == (family != "generic")
    assert bool(needs.matrix_shapes) == bool(needs.extensions) == (family == "radeon")
    assert (dict(needs.limits)["maxComputeSharedMemorySize"] > 0) == (family == "radeon")
