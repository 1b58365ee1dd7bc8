"""A pooling whose one window is the image, as a reduction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tosaspv import ops
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.rows import reduce
from tosaspv.codegen.strategies.windows.problem import Join, WindowProblem
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Value
from tosaspv.program.device_profile import DeviceProfile


def _global_poolings(draft: Draft) -> list[Value]:
    floats, bytes = (draft.input((2, 5, 7, 6), dtype) for dtype in (DType.FP32, DType.INT8))
    return [ops.avg_pool2d(bytes, 3, -4, kernel=(5, 7)), ops.max_pool2d(floats, (5, 7))]


@dataclass(frozen=True)
class WholeImage(Strategy[WindowProblem]):
    name = "whole image"
    reason = "the window is the image"
    solves = WindowProblem
    examples = (_global_poolings,)

    def refusals(self, problem: WindowProblem, device: DeviceProfile) -> Iterator[str]:
        if problem.join is Join.WEIGHTED_SUM:
            yield "it has weights"
        window = problem.geometry
        is_whole = window.kernel == problem.image.shape[1:3] and not any(window.before)
        if not is_whole or problem.result.shape[1:3] != (1, 1):
            yield "the window is not the image"

    def cost(self, problem: WindowProblem, device: DeviceProfile) -> float:
        return 0

    def expand(self, build: Builder, problem: WindowProblem, operands: Sequence[Value]) -> Value:
        batch, height, width, channels = problem.image.shape
        rows = build.reshape(operands[0], (batch, height * width, channels))
        if problem.join is Join.MAXIMUM:
            joined = reduce(build, ops.reduce_max, rows, 1, nan_mode=problem.nan_mode)
        else:
            joined = reduce(build, ops.reduce_sum, build.cast(rows, problem.result.dtype), 1)
        return build.reshape(joined, problem.result.shape)
