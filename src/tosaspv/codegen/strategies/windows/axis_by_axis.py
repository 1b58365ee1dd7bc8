"""A pooling across and then down, so that windows which overlap share the work on their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tosaspv import ops
from tosaspv.codegen.step_builder import Builder, filled, number
from tosaspv.codegen.strategies.windows.problem import Join, WindowProblem
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, TensorType, Value
from tosaspv.program.device_profile import DeviceProfile

_COST_OF_STORING = 10
"""Of each result of the first pass, in elements read."""


def _large_windows(draft: Draft) -> list[Value]:
    floats, bytes = (draft.input((1, 9, 11, 4), dtype) for dtype in (DType.FP32, DType.INT8))
    return [
        ops.max_pool2d(floats, (5, 7), pad=(2, 1, 3, 0)),
        ops.avg_pool2d(bytes, 9, -2, kernel=(5, 5), stride=(2, 1), pad=(2, 2, 1, 3)),
    ]


@dataclass(frozen=True)
class AxisByAxis(Strategy[WindowProblem]):
    name = "axis by axis"
    reason = "the windows overlap, and share the work on their rows"
    solves = WindowProblem
    examples = (_large_windows,)

    def refusals(self, problem: WindowProblem, device: DeviceProfile) -> Iterator[str]:
        if problem.join is Join.WEIGHTED_SUM:
            yield "it has weights"
        if 1 in problem.geometry.kernel:
            yield "the window is a line"

    def cost(self, problem: WindowProblem, device: DeviceProfile) -> float:
        first, second = _passes(problem)
        return first.work + second.work + _COST_OF_STORING * first.result.size

    def expand(self, build: Builder, problem: WindowProblem, operands: Sequence[Value]) -> Value:
        first, second = _passes(problem)
        lines = build.solve(first, *operands)
        if problem.join is Join.MAXIMUM:
            return build.solve(second, lines)
        line_of_padding = filled(number(operands[1]) * problem.geometry.kernel[1], lines.dtype)
        return build.solve(second, lines, line_of_padding)


def _passes(problem: WindowProblem) -> tuple[WindowProblem, WindowProblem]:
    lines = TensorType(problem.result.dtype, (*problem.image.shape[:2], *problem.result.shape[2:]))
    return (
        replace(problem, geometry=problem.geometry.along(1), result=lines),
        replace(problem, image=lines, geometry=problem.geometry.along(0)),
    )
