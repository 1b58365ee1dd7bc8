"""LiteRT's TFLite_Detection_PostProcess: boxes from anchors, and non-maximum suppression.

Its results have a fixed size, so suppression is that many steps. Each takes the best candidate
that is left, the first of equals, and drops those of its class that overlap it.
"""

import math
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic, casts, sorting
from tosaspv.decompose.operands import positions
from tosaspv.ir import DType, Value

_DROPPED = -math.inf
"""The score of what is no longer a candidate."""


class Settings(NamedTuple):
    """By LiteRT's names for them."""

    max_detections: int
    max_classes_per_detection: int
    num_classes: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    detections_per_class: int = 100
    use_regular_nms: bool = False


class _Chosen(NamedTuple):
    """Each is [1, steps]."""

    places: Value
    """Among the scores, in row-major order."""
    is_real: Value


def detections(encodings: Value, scores: Value, anchors: Value, given: Settings) -> list[Value]:
    """The boxes, classes, scores and their count, with zeros after the last detection.

    `encodings` is [1, N, 4 or more], `scores` is [1, N, classes] and `anchors` is [N, 4].
    """
    count, steps = anchors.shape[0] + 1, given.max_detections
    boxes = _decoded(encodings, shapes.unsqueeze(anchors, 0), given)
    scores = shapes.slice_axis(scores, 2, -given.num_classes, None)  # Without the background.
    # A box that is no candidate comes first, so ARGMAX names it just when none is left.
    boxes, scores = pad_axis(boxes, 1, 1, 0, 0), pad_axis(scores, 1, 1, 0, _DROPPED)
    if given.use_regular_nms:
        by_class = shapes.transpose(scores, (0, 2, 1))
        places, is_real = _suppressed(boxes, by_class, given)
        classes = ops.intdiv(places, count)
        found = ops.gather(boxes, ops.sub(places, ops.mul(classes, count)))
        best = ops.gather(shapes.reshape(by_class, (1, -1, 1)), places)
        width = 1
    else:
        greatest = shapes.reshape(ops.reduce_max(scores, 2), (1, 1, count))
        places, is_real = _suppressed(boxes, greatest, given)
        found, width = ops.gather(boxes, places), given.max_classes_per_detection
        kept = min(width, given.num_classes)
        best, classes = sorting.top_k(ops.gather(scores, places), kept)
    total = steps * given.max_classes_per_detection

    def listed(value: Value) -> Value:
        """From [1, steps, classes of each, ...]."""
        is_kept = shapes.reshape(is_real, (1, steps, *[1] * (value.rank - 2)))
        padded = pad_axis(ops.select(is_kept, value, 0), 2, 0, width - value.shape[2], 0)
        flat = shapes.reshape(padded, (1, steps * width, *value.shape[3:]))
        return pad_axis(flat, 1, 0, total - steps * width, 0)

    return [
        listed(shapes.broadcast_to(shapes.unsqueeze(found, 2), (*best.shape, 4))),
        listed(shapes.reshape(casts.cast(classes, DType.FP32), best.shape)),
        listed(best),
        shapes.reshape(ops.reduce_sum(casts.cast(is_real, DType.FP32), 1), (1,)),
    ]


def _decoded(encodings: Value, anchors: Value, given: Settings) -> Value:
    """[1, N, 4]: the least y and x of each box, and then the greatest."""
    scales = ops.const([[[given.y_scale, given.x_scale, given.h_scale, given.w_scale]]], DType.FP32)
    shifts, growths = _halves(arithmetic.divide(shapes.slice_axis(encodings, 2, 0, 4), scales))
    centres, sizes = _halves(anchors)
    middle = ops.add(ops.mul(shifts, sizes), centres)
    reach = ops.mul(ops.mul(ops.exp(growths), 0.5), sizes)
    return ops.concat([ops.sub(middle, reach), ops.add(middle, reach)], 2)


def _halves(boxes: Value) -> list[Value]:
    return shapes.split(boxes, (2, 2), 2)


def _suppressed(boxes: Value, scores: Value, given: Settings) -> _Chosen:
    """`scores` is [1, classes, N]."""
    _, classes, count = scores.shape
    edges = shapes.split(shapes.transpose(boxes, (0, 2, 1)), (1,) * 4, 1)
    area = _area(edges)
    # A step reads all that it needs of its box by one GATHER, and each number once.
    records = ops.concat([boxes, shapes.reshape(area, (1, count, 1))], 2)
    every = shapes.reshape(positions(classes * count, 0, 1), scores.shape)
    is_limited = given.use_regular_nms and given.detections_per_class < given.max_detections
    taken = ops.const([[[0]] * classes], DType.INT32)
    left = ops.select(ops.greater_equal(scores, given.nms_score_threshold), scores, _DROPPED)
    places = []
    for _ in range(given.max_detections):
        place = shapes.reshape(ops.argmax(shapes.reshape(left, (1, -1)), 1), (1, 1))
        places.append(place)
        row = ops.intdiv(place, count) if classes > 1 else None
        column = ops.sub(place, ops.mul(row, count)) if row else place
        *own, own_area = shapes.split(ops.gather(records, column), (1,) * 5, 2)
        shared = _area(
            [*map(ops.maximum, edges[:2], own[:2]), *map(ops.minimum, edges[2:], own[2:])]
        )
        union = ops.sub(ops.add(own_area, area), shared)
        is_dropped = ops.greater(shared, ops.mul(union, given.nms_iou_threshold))
        is_its_class = (
            ops.equal(positions(classes, 1, 3), shapes.unsqueeze(row, 2)) if row else None
        )
        if is_its_class:
            is_dropped = ops.logical_and(is_dropped, is_its_class)
        if is_limited:
            taken = ops.add(taken, casts.cast(is_its_class, DType.INT32) if is_its_class else 1)
            is_full = ops.greater_equal(taken, given.detections_per_class)
            is_dropped = ops.logical_or(is_dropped, is_full)
        is_dropped = ops.logical_or(is_dropped, ops.equal(every, shapes.unsqueeze(place, 2)))
        left = ops.select(is_dropped, _DROPPED, left)
    chosen = shapes.concatenate(places, 1)
    return _Chosen(chosen, ops.greater(chosen, 0))


def _area(edges: list[Value]) -> Value:
    top, left, bottom, right = edges
    return ops.mul(ops.maximum(ops.sub(bottom, top), 0), ops.maximum(ops.sub(right, left), 0))
