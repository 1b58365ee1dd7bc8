"""A rough model of a GPU's time on a tiled product, in multiply-adds."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from tosaspv.codegen.strategies.products.problem import Product
from tosaspv.codegen.strategies.products.tiles import Tiled
from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

T = TypeVar("T", bound=Tiled)

_LOAD = 6
"""A word from the cache."""
_STORE = 40
"""A partial sum, written to memory and read again."""
_SHARE = 12
"""One that a team passes through shared memory."""
_DISPATCH = 20_000
"""For each workgroup that the device could have been running."""
_SHORTEST_SPLIT, _SHORTEST_SHARE = 8, 4
"""In steps."""
_HEAVY = 2**25
"""Multiply-adds above which a kernel must be spread over the whole device."""


def estimate(
    tiling: Tiled, problem: Product, device: DeviceProfile, loads: float, arithmetic: float = 1
) -> float:
    """`loads` and `arithmetic` are for each term of each sum."""
    wanted = device.architecture.workgroups
    workgroups = math.prod(tiling.blocks(problem))
    sums = tiling.height * tiling.width
    each = sums * tiling.steps(problem) * tiling.depth * (arithmetic + _LOAD * loads)
    if tiling.team > 1:
        each += _SHARE * sums * tiling.team
    time = each * workgroups
    if workgroups < wanted:  # Cores are idle, and the others have little to do while they load.
        time *= math.sqrt(wanted / workgroups) * (2 if problem.work > _HEAVY else 1)
    if tiling.splits > 1:
        time += _STORE * tiling.splits * problem.result.size + _DISPATCH * wanted
    return time


def with_splits(tiling: T, problem: Product, device: DeviceProfile) -> Iterator[T]:
    """The tiling, and if it leaves the device idle, the fewest even splits that do not."""
    yield tiling
    turns = tiling.steps(problem) // tiling.steps_at_once
    needed = ceil_div(device.architecture.workgroups, math.prod(tiling.blocks(problem)))
    most = turns * tiling.steps_at_once // max(_SHORTEST_SPLIT, 2 * tiling.steps_at_once)
    if min(needed, most) > 1 and problem.result.dtype is not DType.INT48:
        even = (count for count in range(needed, min(2 * needed, most) + 1) if turns % count == 0)
        yield replace(tiling, splits=next(even, min(needed, most)))


def with_teams(tiling: T, problem: Product, device: DeviceProfile) -> Iterator[T]:
    """If the tiling leaves the device idle: fewer tiles to a workgroup, and so more workgroups."""
    turns = tiling.steps(problem) // tiling.steps_at_once
    for team in (2, 4, 8):
        is_idle = math.prod(tiling.blocks(problem)) < device.architecture.workgroups
        if not is_idle or turns % team or tiling.steps(problem) < team * _SHORTEST_SHARE:
            return
        if tiling.row_lanes % 2 == 0:
            tiling = replace(tiling, team=team, row_lanes=tiling.row_lanes // 2)
        elif tiling.column_lanes % 2 == 0:
            tiling = replace(tiling, team=team, column_lanes=tiling.column_lanes // 2)
        else:
            return
        yield tiling


def depthwise_element(problem: Product) -> float:
    """What it takes to compute one element of the input, if a depthwise convolution makes it."""
    return problem.taps_before * (1 + _LOAD)


def depthwise_apart(problem: Product, device: DeviceProfile) -> float:
    """That convolution as a kernel of its own."""
    each = depthwise_element(problem) + _STORE * problem.input.dtype.bits / 32
    return problem.input.size * each + _DISPATCH * device.architecture.workgroups
