"""The custom operator that ends a detector."""

import struct

from flatbuffers import flexbuffers

from tosaspv.decompose.litert.detection import Settings, detections
from tosaspv.importers.tflite.calls import Call, Results, translates
from tosaspv.ir import DType, UnsupportedError
from tosaspv.support.flatbuffer_tables import Damage
from tosaspv.support.limits import MAX_DETECTIONS

DETECTION = "TFLite_Detection_PostProcess"
_READERS = {int: "AsInt", float: "AsFloat", bool: "AsBool"}


@translates(DETECTION)
def _detection_post_process(call: Call) -> Results:
    """Fast and regular suppression. Rows after the last detection are zeros."""
    given = _settings(call.operator.custom_options)
    if call.dtype is not DType.FP32:
        raise UnsupportedError(f"its results must be float32, not {call.result.type.name}")
    encodings, scores, anchors = call.real(0, 3), call.real(1, 3), call.real(2, 2)
    count = anchors.shape[0]
    if (
        (encodings.shape[:2], scores.shape[:2], anchors.shape[1]) != ((1, count), (1, count), 4)
        or encodings.shape[2] < 4
        or scores.shape[2] - given.num_classes not in (0, 1)
    ):
        raise UnsupportedError(
            f"it takes boxes [1, N, 4], scores [1, N, {given.num_classes}] with or without a "
            f"background, and anchors [N, 4], not {encodings.type}, {scores.type} "
            f"and {anchors.type}"
        )
    if given.max_detections * given.max_classes_per_detection > MAX_DETECTIONS:
        raise UnsupportedError(f"it may give at most {MAX_DETECTIONS:,} detections")
    call.scope.count_steps(given.max_detections)
    return detections(encodings, scores, anchors, given)


def _settings(options: memoryview) -> Settings:
    found = {}
    try:
        stated = flexbuffers.GetRoot(bytes(options)).AsMap
        for name, kind in Settings.__annotations__.items():
            try:
                found[name] = getattr(stated[name], _READERS[kind])
            except KeyError:
                found[name] = Settings._field_defaults.get(name, 0)
    except (IndexError, KeyError, TypeError, ValueError, OverflowError, struct.error):
        raise Damage("its options are not a map of numbers") from None
    given = Settings(**found)
    positive = ["max_detections", "max_classes_per_detection", "num_classes", "nms_iou_threshold"]
    positive += ["detections_per_class"] * given.use_regular_nms
    for name in positive:
        if not found[name] > 0:
            raise Damage(f"its {name} must be positive, not {found[name]}")
    return given
