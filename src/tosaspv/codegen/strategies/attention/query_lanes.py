"""Each lane takes a whole query. A CPU then loads each key and value once for all its lanes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.fuse.stretching import Rigid, Stretching
from tosaspv.codegen.kernel.group_kernel import Kernel, Stage
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.codegen.problem import Fusing
from tosaspv.codegen.shader import Index, Variables, select
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.attention.examples import EXAMPLES
from tosaspv.codegen.strategies.attention.extent import turns_needed, with_extent
from tosaspv.codegen.strategies.attention.problem import Attention
from tosaspv.codegen.strategies.attention.softmax import Progress, Query, greatest_of, values_at
from tosaspv.codegen.strategies.pointwise import with_packing
from tosaspv.codegen.strategy import Strategy
from tosaspv.ir import Value
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.support.integers import ceil_div

_UNROLLED = 512
"""The multiply-adds in one turn of the loop. More take longer to compile, and gain little."""


@dataclass(frozen=True)
class QueryLanes(Strategy[Attention]):
    keys: int
    """In a block."""

    name = "query lanes"
    reason = "lanes share each key and value, and the scores stay in registers"
    solves = Attention
    examples = EXAMPLES
    fusing = Fusing(any_views=(0, 1, 2))

    @classmethod
    def candidates(cls, problem: Attention, device: DeviceProfile) -> Iterator[Self]:
        if device.architecture.is_cpu:
            fitting = max(_UNROLLED // (problem.depth + problem.width), 1)
            yield from (cls(keys) for keys in (4, 2, 1) if keys <= min(fitting, problem.keys))

    def cost(self, problem: Attention, device: DeviceProfile) -> float:
        return problem.work * (1 + 0.5 / self.keys)

    def notes(self) -> list[str]:
        return [f"{self.keys} keys a step"]

    def expand(self, build: Builder, problem: Attention, operands: Sequence[Value]) -> Value:
        operands = with_extent(build, problem, operands)
        return build.cast(build.anchor(*operands, result=problem.sums), problem.dtype)

    def stretch(self, group: Group, problem: Attention) -> tuple[Stretching, Attention]:
        """The keys follow the queries if they are as many, as in an encoder."""
        assert group.anchor
        batches, length = problem.batches, problem.queries
        stretching, has_own_keys = Stretching(length), problem.keys == length
        if problem.keys == stretching.capacity and not has_own_keys:
            raise Rigid  # The kernel would take them for its own.
        queries, keys, values, *others = group.anchor.inputs
        if problem.has_extent:
            stretching.mark(others.pop())
        for value in (group.root, group.anchor.output, queries):
            stretching.mark(value, batches)
        of_values = (batches,) * has_own_keys
        stretching.mark(keys, *[batches * problem.depth] * has_own_keys)
        stretching.mark(values, *of_values)
        of_scores, adjustments = (batches, batches * length)[: 1 + has_own_keys], []
        for each in problem.adjustments:
            adjustments.append(each._replace(result=stretching.grown(each.result, of_scores)))
            for _ in range(each.others):
                stretching.mark_broadcast(others.pop(0), each.result.shape, of_scores)
        masked = problem.masked_values
        for mask in others:
            stretching.mark_broadcast(mask, masked, of_values)
            masked = stretching.grown(mask.type._replace(shape=masked), of_values).shape
        return stretching, replace(
            problem,
            queries=stretching.capacity,
            keys=stretching.capacity if has_own_keys else problem.keys,
            adjustments=tuple(adjustments),
            masked_values=masked,
        )

    def generate(self, group: Group, problem: Attention, device: DeviceProfile) -> list[Stage]:
        assert group.anchor
        run = math.gcd(problem.width, 4)
        kernel = Kernel(group, device, is_loose=run < elements_per_word(group.root.dtype))
        shader, zero = kernel.shader, Index(kernel.shader, 0)
        queries, keys = map(kernel.source, group.anchor.inputs[:2])
        lanes = min(device.architecture.lanes, problem.queries)
        blocks = ceil_div(problem.queries, lanes)
        workgroup, lane = shader.launch(problem.batches * blocks, lanes, along=blocks)
        batch, block = divmod(workgroup, blocks)
        number = shader.only_below(block * lanes + lane, problem.queries)
        query = Query(
            kernel, problem, batch, shader.limited(number, problem.queries), problem.width
        )
        progress = Variables(Progress.at_first(shader))
        own = [queries.at((batch, query.number, zero + n)) for n in range(problem.depth)]
        turns, stretched = ceil_div(problem.keys, self.keys), group.stretched
        stretch = shader.stretch if stretched and problem.keys == stretched.capacity else None
        until = stretch and stretch.share(turns)
        if problem.has_extent:
            until = turns_needed(kernel, problem, self.keys)
        with shader.loop(turns, until, hoists=True) as turn:
            numbers = [turn * self.keys + n for n in range(self.keys)]
            safe = [number.confined(problem.keys) for number in numbers]
            if stretch:
                safe[1:] = [stretch.limited(number, problem.keys) for number in numbers[1:]]
            scores = [shader.real(0)] * self.keys
            for term, factor in enumerate(own):
                others = (keys.at((batch, zero + term, key)) for key in safe)
                scores = [s.plus_product(factor, x) for s, x in zip(scores, others, strict=True)]
            places = safe if stretch else numbers
            scores = [query.adjusted(*pair) for pair in zip(scores, places, strict=True)]
            for n in range(1, self.keys) if stretch else ():
                scores[n] = select(numbers[n].value.equals(safe[n].value), scores[n], -math.inf)
            weights, after = query.weigh(scores, greatest_of(scores), Progress(*progress.get()))
            progress.set(after)
            for weight, key in zip(weights, safe, strict=True):
                columns = (zero + n for n in range(problem.width))
                query.add(weight, values_at(kernel, problem, batch, key, columns))
        query.store(zero, Progress(*progress.get()).total, run)
        return with_packing(kernel, kernel.stage(f"attention, {self}"))
