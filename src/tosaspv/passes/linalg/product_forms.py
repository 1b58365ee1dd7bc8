"""Which TOSA operator sums a convolution's products, and in what layout it wants the operands."""

from collections.abc import Sequence
from typing import NamedTuple

from tosaspv import ops
from tosaspv.ir import DType, Value
from tosaspv.ops.declaration import Operator
from tosaspv.ops.parameters import FROM_ROW
from tosaspv.ops.wide.indexing_maps import Map, loops_in
from tosaspv.passes.linalg.loops import Loops, Slide, covered, slides_of, spatial, steps


class Form(NamedTuple):
    """`image`, `filter` and `result` list the loops that each of their axes runs through."""

    op: Operator
    slides: Sequence[Slide]
    image: list[list[str]]
    filter: list[list[str]]
    result: list[list[str]]

    @property
    def is_matmul(self) -> bool:
        return self.op is ops.matmul

    def laid_out(
        self, loops: Loops, image: tuple[Value, Map], filter: tuple[Value, Map]
    ) -> tuple[Value, Value]:
        return covered(*image, loops, self.slides, *self.image), loops.read(*filter, *self.filter)

    def has_row(self, operands: DType, result: DType) -> bool:
        assert self.op.rows
        types = {"a" if self.is_matmul else "input": operands, "output": result}
        return self.op.rows.find(types) is not None

    def apply(
        self, image: Value, filter: Value, dtype: DType, zero_points: Sequence[int] = (0, 0)
    ) -> Value:
        if self.is_matmul:
            return ops.matmul(image, filter, zero_points[0], zero_points[1], dtype)
        result: Value = self.op(
            *(image, filter, 0, *zero_points),
            stride=steps(self.slides, "stride"),
            dilation=steps(self.slides, "dilation"),
            acc_type=DType.FP32 if image.dtype is DType.FP16 else FROM_ROW,
            local_bound=dtype.is_float,  # A large element must not disturb other windows' sums.
        )
        return result


def form_of(image: Map, filter: Map, loops: Loops) -> Form:
    """A convolution if TOSA has one for these maps, and else a matrix product."""
    rows, groups, features = _parallel_roles(image, filter, loops)
    slides = [slide for slide in slides_of(image, loops) if slide.position in rows][-3:]
    sliding = {loop for slide in slides for loop in (slide.position, slide.tap)}
    batch = [loop for loop in rows if loop not in sliding]
    channels = [loop for loop in loops.reduced if loop not in sliding]
    spans, taps, positions = (spatial(slides, role) for role in ("span", "tap", "position"))
    if slides and loops.size(groups) == 1:
        op = ops.conv3d if len(slides) == 3 else ops.conv2d
        weight, result = [features, *taps, channels], [batch, *positions, features]
        return Form(op, slides, [batch, *spans, channels], weight, result)
    if 1 <= len(slides) <= 2 and loops.size(channels) == 1:
        weight, result = [*taps, groups, features], [batch, *positions, groups + features]
        return Form(ops.depthwise_conv2d, slides, [batch, *spans, groups], weight, result)
    return matmul_form(image, filter, loops)


def matmul_form(image: Map, filter: Map, loops: Loops) -> Form:
    """Every convolution is a matrix product once its windows are written out."""
    rows, groups, columns = _parallel_roles(image, filter, loops)
    left, right = [groups, rows, loops.reduced], [groups, loops.reduced, columns]
    return Form(ops.matmul, (), left, right, [groups, rows, columns])


def _parallel_roles(image: Map, filter: Map, loops: Loops) -> list[list[str]]:
    """The parallel loops that the filter lacks, that both operands have, and that only it has."""
    in_image, in_filter = loops_in(image), loops_in(filter)
    return [
        [loop for loop in loops.parallel if loop not in in_filter],
        [loop for loop in loops.parallel if loop in in_filter and loop in in_image],
        [loop for loop in loops.parallel if loop in in_filter and loop not in in_image],
    ]
