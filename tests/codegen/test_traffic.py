"""The bytes that dispatches move, and how few of both whole networks take."""

import pytest

import tosaspv
from tosaspv import ops
from tosaspv.codegen import lower
from tosaspv.program.device_profile import FAMILIES


def moved(graph):
    return [each.bytes_moved for each in lower(graph, FAMILIES["mali"]).dispatches]


def test_only_what_is_taken_from_a_tensor_counts(draft):
    table, x = draft.const((1, 5000, 8), "f32"), draft.input((1, 90, 8), "f32")
    rows = ops.gather(table, draft.input((1, 3), "i32"))
    total = ops.add(rows, ops.slice(x, (0, 7, 0), (1, 3, 8)))
    assert moved(draft.graph(total)) == [4 * 3 + 3 * 96]


def test_padding_counts_for_the_kernel_that_writes_it(draft):
    y = ops.abs(ops.max_pool2d(draft.input((1, 4, 4, 8), "f32"), (2, 2), stride=(2, 2)))
    assert moved(draft.graph(ops.pad(y, (0, 0, 1, 0, 0, 1, 0, 0)))) == [32 * (16 + 9)]


@pytest.mark.parametrize(
    ("model", "dispatches", "megabytes"),
    [
        ("models/upscaler_int8/model.tosa", 15, 5),
        ("tflite/models/mp_face_detection_short_range/model.tflite", 32, 8.5),
    ],
)
def test_networks(shared, model, dispatches, megabytes):
    counts = moved(tosaspv.fold(tosaspv.load(shared / model)))
    assert len(counts) <= dispatches and sum(counts) <= megabytes * 1e6
