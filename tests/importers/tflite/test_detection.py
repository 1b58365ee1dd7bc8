"""TFLite_Detection_PostProcess gives what LiteRT's kernel does."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from support.model_files import assert_expected, inputs_of
from support.mutations import mutations
from support.tflite_models import Kind, Model, litert_results, ours

import tosaspv
from tosaspv import TosaError

USUAL = {
    "max_detections": 6,
    "max_classes_per_detection": 1,
    "num_classes": 3,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(seed=0, is_quantized=False, background=1, coordinates=4, **options):
    """Quantized scores have many ties. The boxes crowd together, so that many are dropped."""
    rng, model, count = np.random.default_rng(seed), Model(), 40
    options = USUAL | options
    shapes = (1, count, coordinates), (1, count, options["num_classes"] + background)
    if is_quantized:
        boxes = model.input(rng.integers(0, 256, shapes[0], np.uint8), Kind("uint8", 0.02, 120))
        scores = model.input(rng.integers(0, 8, shapes[1], np.uint8), Kind("uint8", 0.125, 0))
        anchors = model.constant(
            rng.integers(90, 160, (count, 4), np.uint8), Kind("uint8", 0.004, 0)
        )
    else:
        boxes = model.input(rng.standard_normal(shapes[0], np.float32))
        scores = model.input(rng.random(shapes[1], np.float32))
        anchors = model.constant(np.float32(rng.uniform(0.35, 0.65, (count, 4))))
    model.apply("TFLite_Detection_PostProcess", [boxes, scores, anchors], *["float32"] * 4)
    model.graph.operators[-1].customOptions = np.frombuffer(flexbuffers.Dumps(options), np.uint8)
    return model, options


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"is_quantized": True},
        {"background": 0, "coordinates": 6, "nms_score_threshold": 0.97},
        {"nms_score_threshold": 2.0},
        {"max_classes_per_detection": 2},
        {"max_classes_per_detection": 5, "nms_iou_threshold": 0.1},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "is_quantized": True, "detections_per_class": 2},
        {"use_regular_nms": True, "num_classes": 1, "detections_per_class": 1},
        {"use_regular_nms": True, "nms_iou_threshold": 0.05, "max_classes_per_detection": 2},
    ],
    ids=str,
)
def test_it_agrees_with_litert(changes):
    for seed in range(3):
        model, options = detector(seed, **changes)
        found, wanted = ours(model), litert_results(bytes(model), model.arrays)
        assert found[3].tolist() == wanted[3].tolist()
        # LiteRT leaves the other rows as its memory was.
        width = 1 if options.get("use_regular_nms") else options["max_classes_per_detection"]
        detection, column = np.divmod(np.arange(found[1].size), width)
        is_written = (detection < wanted[3]) & (column < options["num_classes"])
        for own, theirs in zip(found[:3], wanted[:3], strict=True):
            assert own.shape == theirs.shape
            np.testing.assert_allclose(own[0, is_written], theirs[0, is_written], 0, 1e-6)
            assert not own[0, ~is_written].any()


def test_it_runs_on_a_device(tmp_path):
    model, _ = detector(is_quantized=True, max_detections=3, use_regular_nms=True)
    with tosaspv.Session(tosaspv.load(model.saved(tmp_path)), "compute") as session:
        for found, wanted in zip(session.run(model.arrays).values(), ours(model), strict=True):
            np.testing.assert_allclose(found, wanted, 0, 1e-6)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"max_detections": 0}, "max_detections must be positive"),
        ({"max_detections": 10**9}, "at most 4,096 detections"),
        ({"background": 2}, "with or without a background"),
    ],
)
def test_impossible_options_are_refused(changes, problem):
    with pytest.raises(TosaError, match=problem):
        ours(detector(**changes)[0])


def test_damaged_options_give_a_graph_or_a_refusal(tmp_path):
    model, options = detector(max_detections=1)
    refused = 0
    for mutant in mutations(bytes(flexbuffers.Dumps(options)), 100):
        model.graph.operators[-1].customOptions = np.frombuffer(mutant, np.uint8)
        try:
            tosaspv.load(model.saved(tmp_path))
        except TosaError:
            refused += 1
    assert 0 < refused < 100


def test_a_whole_detector(shared):
    case = shared / "faults" / "detection_postprocess"
    with tosaspv.Session(tosaspv.load(case / "model.tflite"), "numpy") as session:
        assert_expected(session.run(inputs_of(case)).values(), case)


def test_a_product_saturates_at_a_scale_that_training_collapsed():
    """The shared detector has such a MUL, for which LiteRT shifts by more than 31 bits."""
    model = Model()
    x = model.input(np.int8([-3, 0, 1]), Kind("int8", 0.5, 0))
    model.apply(
        "MUL", [x, model.constant(np.int8([1]), Kind("int8", 0.5, 0))], Kind("int8", 1e-35, 7)
    )
    assert ours(model)[0].tolist() == [-128, 7, 127]
