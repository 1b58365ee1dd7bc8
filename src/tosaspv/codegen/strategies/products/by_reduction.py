"""A MATMUL as MUL and REDUCE_SUM, which fuse, and read both sides where they lie."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.step_builder import Builder, number
from tosaspv.codegen.strategies.products.examples import half_matmul, long_matmul
from tosaspv.codegen.strategies.products.packing import Packing
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.rows import reduce
from tosaspv.codegen.strategies.sums import centred
from tosaspv.codegen.strategy import Strategy
from tosaspv.ir import DType, Value
from tosaspv.program.device_profile import DeviceProfile

_TINY_MATRIX = 4


@dataclass(frozen=True)
class ByReduction(Strategy[Product]):
    name = "by reduction"
    reason = "each weight is used too little to repay packing"
    solves = Product
    examples = (half_matmul, long_matmul)

    def weight_layout(self, problem: Product) -> Packing:
        return Packing(problem.depth)

    @classmethod
    def readers(cls, layout: Hashable, problem: Product, device: DeviceProfile) -> list[Self]:
        return [cls()] if layout == cls().weight_layout(problem) else []

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        if len(problem.geometry.kernel) > 1:
            yield "it is a convolution"
        if problem.weights is Weights.PACKED:
            yield "it would store the weights unpacked"
        if problem.result.dtype is DType.INT48:
            yield "REDUCE_SUM has no i48"

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        is_tiny = max(problem.rows, problem.columns, problem.depth) <= _TINY_MATRIX
        is_one_tile = problem.rows * problem.columns <= _TINY_MATRIX
        if is_one_tile or (is_tiny and problem.weights is Weights.VARYING):
            return 0
        is_little_used = problem.weights is Weights.VARYING and problem.rows == 1
        return problem.work * 0.5 if is_little_used else math.inf

    def expand(self, build: Builder, problem: Product, operands: Sequence[Value]) -> Value:
        input, filters, zero_point = operands
        batches, rows, depth = input.shape
        left = centred(build, build.reshape(input, (batches, rows, depth, 1)), number(zero_point))
        if problem.weights is Weights.VARYING:
            right = centred(
                build, build.packing.transpose(filters, (0, 2, 3, 1)), problem.weight_zp
            )
        else:
            stored = self.weight_layout(problem).arranged(build.packing, filters, problem.weight_zp)
            right = centred(build, build.transpose(stored, (0, 2, 3, 1)), 0)
        products = build(steps.multiply, left, right, shift=0)
        return build.reshape(reduce(build, ops.reduce_sum, products, 2), problem.result.shape)
