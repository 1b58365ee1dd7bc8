"""Which TOSA operator sums a convolution's products, and in what layout it wants the operands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tosaspv import ops
from tosaspv.ir import DType, Value
from tosaspv.ops.declaration import OPERATORS, Operator
from tosaspv.ops.wide.indexing import Map, loops_in
from tosaspv.rewrites.wide.loops import Loops, Slide, covered, slides_of, spatial, steps


class Form(NamedTuple):
    """`image`, `filter` and `result` list the loops that each of their axes runs through."""

    op: Operator
    slides: Sequence[Slide]
    image: list[list[str]]
    filter: list[list[str]]
    result: list[list[str]]

    @property
    def is_matmul(self) -> bool:
        return self.op.name == ops.matmul.name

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
        attributes: dict[str, Any] = {role: steps(self.slides, role) for role in _STEPS}
        if image.dtype is DType.FP16:
            attributes["acc_type"] = DType.FP32
        result: Value = self.op(image, filter, 0, *zero_points, **attributes)
        return result


_STEPS = ("stride", "dilation")


def form_of(image: Map, filter: Map, loops: Loops) -> Form:
    """A convolution if TOSA has one for these maps, and else a matrix product."""
    in_image, in_filter = loops_in(image), loops_in(filter)
    slides = [slide for slide in slides_of(image, loops) if slide.position not in in_filter][-3:]
    sliding = {loop for slide in slides for loop in (slide.position, slide.tap)}
    batch = [loop for loop in loops.parallel if loop not in in_filter and loop not in sliding]
    groups = [loop for loop in loops.parallel if loop in in_filter and loop in in_image]
    features = [loop for loop in loops.parallel if loop in in_filter and loop not in in_image]
    channels = [loop for loop in loops.reduced if loop not in sliding]
    spans, taps, positions = (spatial(slides, role) for role in ("span", "tap", "position"))
    if slides and loops.size(groups) == 1:
        op = OPERATORS["CONV3D" if len(slides) == 3 else "CONV2D"]
        weight = [features, *taps, channels]
        return Form(op, slides, [batch, *spans, channels], weight, [batch, *positions, features])
    if 1 <= len(slides) <= 2 and loops.size(channels) == 1:
        op, result = OPERATORS["DEPTHWISE_CONV2D"], [batch, *positions, groups + features]
        return Form(op, slides, [batch, *spans, groups], [*taps, groups, features], result)
    return matmul_form(image, filter, loops)


def matmul_form(image: Map, filter: Map, loops: Loops) -> Form:
    """Every convolution is a matrix product once its windows are written out."""
    in_image, in_filter = loops_in(image), loops_in(filter)
    rows = [loop for loop in loops.parallel if loop not in in_filter]
    groups = [loop for loop in loops.parallel if loop in in_filter and loop in in_image]
    columns = [loop for loop in loops.parallel if loop in in_filter and loop not in in_image]
    inner = loops.reduced
    op = OPERATORS["MATMUL"]
    return Form(op, (), [groups, rows, inner], [groups, inner, columns], [groups, rows, columns])
