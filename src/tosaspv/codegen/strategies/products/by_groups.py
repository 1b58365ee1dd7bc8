"""A grouped convolution as one product, with a batch for each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tosaspv import ops
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.products.problem import Product
from tosaspv.codegen.strategies.sums import with_bias
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Ints, TensorType, Value
from tosaspv.program.device_profile import DeviceProfile


@dataclass(frozen=True)
class Grouped(Problem):
    """Its operands are the input, its zero point, each group's weights, and each one's bias."""

    each: Product
    count: int
    start: Ints
    """Of the first group's part of the input. The others follow it along the channels."""
    dtype: DType

    @property
    def work(self) -> int:
        return self.each.work * self.count


def _groups(draft: Draft, dtype: DType, zero_point: int) -> Value:
    x, sums = draft.input((2, 6, 5, 19), dtype), DType.FP32 if dtype.is_float else DType.INT32
    parts = [
        ops.conv2d(
            ops.slice(x, (0, 1, 0, first), (2, 5, 5, 6)),
            draft.weight((5, 3, 3, 6), dtype),
            draft.weight((5,), sums) if first > 1 and dtype.is_float else 1,
            zero_point,
            pad=(1, 1, 0, 2),
        )
        for first in (1, 7, 13)
    ]
    return ops.concat(parts, 3)


@dataclass(frozen=True)
class ByGroups(Strategy[Grouped]):
    name = "by groups"
    reason = "one kernel for all the groups saves a dispatch for each"
    solves = Grouped
    examples = (lambda draft: [_groups(draft, DType.FP32, 0), _groups(draft, DType.INT8, -5)],)

    def cost(self, problem: Grouped, device: DeviceProfile) -> float:
        return problem.work

    def expand(self, build: Builder, problem: Grouped, operands: Sequence[Value]) -> Value:
        each, count, pack = problem.each, problem.count, build.packing
        image, zero_point, *constants = operands
        weights, biases = constants[:count], constants[count:]

        def for_all(type: TensorType) -> TensorType:
            return TensorType(type.dtype, (count * type.shape[0], *type.shape[1:]))

        product = replace(
            each,
            input=for_all(each.input),
            filters=for_all(each.filters),
            result=for_all(each.result),
        )
        *pixels, channels = each.input.shape
        image = build.slice(image, problem.start, (*pixels, count * channels))
        image = build.transpose(build.reshape(image, (*pixels, count, channels)), (3, 0, 1, 2, 4))
        filters = pack.reshape(pack(ops.concat, *weights, axis=0), product.filters.shape)
        sums = build.solve(product, build.reshape(image, product.input.shape), filters, zero_point)
        *pixels, columns = each.result.shape
        sums = build.transpose(build.reshape(sums, (count, *pixels, columns)), (1, 2, 3, 0, 4))
        whole = (pack(ops.concat, *[x] * (columns // x.type.size), axis=0) for x in biases)
        sums = build.reshape(sums, (*pixels, count * columns))
        return build.cast(with_bias(build, sums, pack(ops.concat, *whole, axis=0)), problem.dtype)
