"""The one list of strategies, which the chooser, the tuner, the tests and the doctor walk."""

from typing import Any

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.strategies.attention.query_lanes import QueryLanes
from tosaspv.codegen.strategies.attention.teams import Teams, TeamsInPlace
from tosaspv.codegen.strategies.pointwise import Elementwise, Pointwise
from tosaspv.codegen.strategies.products.by_groups import ByGroups
from tosaspv.codegen.strategies.products.by_phases import ByPhases
from tosaspv.codegen.strategies.products.by_reduction import ByReduction
from tosaspv.codegen.strategies.products.column_lanes import ColumnLanes
from tosaspv.codegen.strategies.products.matrices import Matrices
from tosaspv.codegen.strategies.products.matrix_vector import MatrixVector
from tosaspv.codegen.strategies.products.packed_lanes import PackedLanes
from tosaspv.codegen.strategies.products.registers import Registers
from tosaspv.codegen.strategies.products.row_lanes import RowLanes
from tosaspv.codegen.strategies.products.separable import Separable
from tosaspv.codegen.strategies.products.staged import Staged
from tosaspv.codegen.strategies.products.winograd import Winograd
from tosaspv.codegen.strategies.rows import AlongRows, Reduction
from tosaspv.codegen.strategies.scatter import Scatter, Scattering
from tosaspv.codegen.strategies.turning import Turning, turn_of
from tosaspv.codegen.strategies.windows.axis_by_axis import AxisByAxis
from tosaspv.codegen.strategies.windows.pixel_blocks import Blocks
from tosaspv.codegen.strategies.windows.whole_image import WholeImage
from tosaspv.codegen.strategy import Strategy

STRATEGIES: tuple[type[Strategy[Any]], ...] = (
    Pointwise,
    Turning,
    AlongRows,
    Scatter,
    # Products
    RowLanes,
    ColumnLanes,
    PackedLanes,
    Registers,
    Staged,
    Separable,
    Matrices,
    MatrixVector,
    Winograd,
    ByPhases,
    ByReduction,
    ByGroups,
    # Attention
    QueryLanes,
    Teams,
    TeamsInPlace,
    # Windows
    Blocks,
    AxisByAxis,
    WholeImage,
)


def problem_of(group: Group) -> Problem:
    """An anchor's problem was posed before fusion. Any other group's is known only after it."""
    if group.anchor:
        problem: Problem = group.anchor.attributes["problem"]
        return problem
    if group.rows:
        return Reduction(group.rows)
    if group.nodes[0].op is ops.scatter:
        return Scattering()
    return Elementwise(turn_of(group), elements_per_word(group.root.dtype))
