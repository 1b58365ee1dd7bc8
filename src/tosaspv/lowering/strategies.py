"""How a sum of products is tiled. The choice is made here, once, and recorded with its reason."""

from typing import NamedTuple

from tosaspv.lowering.plan import DeviceProfile

_LONG_SUM = 4096
_SMALL_PRODUCT = 2**22
"""Multiply-adds below which a CPU driver spends longer compiling a large tile than it saves."""


class Problem(NamedTuple):
    """`batches` products of a `rows` by `depth` matrix and a `depth` by `columns` one."""

    batches: int
    rows: int
    columns: int
    depth: int
    weight_bytes: int
    """The size of one weight as it can be stored."""
    fits_dot_product: bool
    """Both sides are bytes, and the weights have no zero point."""
    is_wide: bool
    """The sums need more than 32 bits."""

    @property
    def multiply_adds(self) -> int:
        return self.batches * self.rows * self.columns * self.depth


class Tiling(NamedTuple):
    """An invocation sums `rows` by `columns` results, `depth` terms a step.

    A workgroup has `row_lanes` by `column_lanes` invocations.
    """

    name: str
    rows: int
    columns: int
    depth: int
    row_lanes: int
    column_lanes: int
    stages: int = 0
    """Steps that a workgroup copies into shared memory at once, or 0 to read buffers directly."""
    widens_weights: bool = False
    """Weights are stored as whole words, which costs memory and saves unpacking."""
    uses_dot_product: bool = False
    """A term is a word of four bytes."""
    splits: int = 1
    """Parts of a long sum that are computed apart, and added afterwards."""
    reason: str = ""

    def __str__(self) -> str:
        extras = ", dot product" * self.uses_dot_product + f", {self.splits} splits" * (
            self.splits > 1
        )
        return f"{self.name} {self.rows}x{self.columns}x{self.depth}{extras}"


def choose_tiling(problem: Problem, device: DeviceProfile) -> Tiling:
    """The preferred tiling. It looks at sizes alone, and changes nothing."""
    if problem.rows < 4:
        tiling = _across_columns(problem, device)
    elif device.is_cpu:
        large = problem.multiply_adds > _SMALL_PRODUCT and not problem.is_wide
        # A step of 8 words is hardly faster than one of 4, and takes far longer to compile.
        depth = 8 if large and problem.weight_bytes < 4 else 4
        tiling = _across_rows(problem, device, 64 if large else 32, depth)
    elif min(problem.rows, problem.columns) >= 32 and problem.depth >= 64:
        tiling = _in_shared_memory(problem, device)
    else:
        tiling = _in_registers(problem, 4)
    return _completed(tiling, problem, device)


def candidate_tilings(problem: Problem, device: DeviceProfile) -> list[Tiling]:
    """What the tuner tries, the preferred one first. Each is correct for any problem and device."""
    others = [
        _across_rows(problem, device, 32, 4),
        _across_rows(problem, device, 32, 8),
        _across_rows(problem, device, 64, 8),
        _across_columns(problem, device),
        _in_registers(problem, 4),
        _in_registers(problem, 8),
        _in_shared_memory(problem, device),
    ]
    completed = (_completed(tiling, problem, device) for tiling in others)
    return list(dict.fromkeys([choose_tiling(problem, device), *completed]))


def _across_rows(problem: Problem, device: DeviceProfile, most_columns: int, depth: int) -> Tiling:
    blocks = -(-problem.columns // most_columns)
    columns = -(-problem.columns // blocks)
    if problem.columns % 4 == 0:
        columns += -columns % 4
    reason = "lanes share each weight, so it is loaded once and broadcast"
    lanes = _lanes(device)
    depth = min(depth, problem.depth)
    return Tiling("row lanes", 1, columns, depth, lanes, 1, widens_weights=True, reason=reason)


def _across_columns(problem: Problem, device: DeviceProfile) -> Tiling:
    reason = "too few rows to fill the lanes, so each lane takes its own columns"
    depth = 4 if device.is_cpu else 16 // problem.weight_bytes
    return Tiling("column lanes", min(problem.rows, 4), 4, depth, 1, _lanes(device), reason=reason)


def _in_registers(problem: Problem, columns: int) -> Tiling:
    column_lanes = min(16, 1 << (-(-problem.columns // columns) - 1).bit_length())
    reason = "too small to repay staging, so each lane keeps a tile in registers"
    return Tiling("registers", 4, columns, 4, 64 // column_lanes, column_lanes, reason=reason)


def _in_shared_memory(problem: Problem, device: DeviceProfile) -> Tiling:
    is_large = min(problem.rows, problem.columns) >= 64 and device.max_workgroup_size >= 256
    lanes = 16 if is_large else 8
    reason = "both sides are reused often, so a workgroup stages them in shared memory"
    return Tiling("shared memory", 4, 4, 4, lanes, lanes, stages=lanes // 4, reason=reason)


def _lanes(device: DeviceProfile) -> int:
    """Only a hint of how many lanes run together: no kernel depends on it to be correct."""
    return min(max(device.subgroup_size, 4 if device.is_cpu else 32), device.max_workgroup_size)


def _completed(tiling: Tiling, problem: Problem, device: DeviceProfile) -> Tiling:
    if device.fast_dot_product and problem.fits_dot_product:
        tiling = tiling._replace(
            uses_dot_product=True, widens_weights=False, depth=min(tiling.depth, 4)
        )
    results = problem.batches * problem.rows * problem.columns
    if problem.depth >= 4 * _LONG_SUM and results < problem.depth and not problem.is_wide:
        tiling = tiling._replace(splits=problem.depth // _LONG_SUM)
    return tiling
