"""ExecuTorch programs. `tools/check_executorch.py` tries those that ExecuTorch itself writes."""

import numpy as np
import pytest
from support.commands import succeeding
from support.model_files import assert_gives_expected
from support.mutations import fuzz

import tosaspv
from tosaspv import Graph, TosaError, ops
from tosaspv.ops.reference import evaluate
from tosaspv.support.flatbuffer_building import flatbuffer

FLOAT, KERNEL, DELEGATE, TENSOR = 6, 1, 2, 5
A, B = np.random.default_rng(0).standard_normal((2, 2, 3), np.float32)


def tensor(shape=(2, 3), order=(0, 1)):
    return {0: np.uint8(TENSOR), 1: {0: np.uint8(FLOAT), 2: np.int32(shape), 3: np.uint8(order)}}


def call(kind, index, *arguments):
    return {0: np.uint8(kind), 1: {0: index, 1: np.int32(arguments)}}


def program(folder, steps=None, values=None, backend="VgfBackend", names=("forward",)):
    """By default it gives abs(b - a) and b - a, from two delegates."""
    x, y = ops.input("x", [2, 3], "f32"), ops.input("y", [2, 3], "f32")
    blobs = []
    for graph in (Graph([x, y], ops.sub(x, y)), Graph([x], ops.abs(x))):
        (path,) = tosaspv.save(graph, folder / "delegate.vgf", validate=False).files
        blobs.append({0: np.fromfile(path, np.uint8)})
    plan = {
        2: values or [tensor()] * 4,
        3: np.int32([0, 1]),
        4: np.int32([3, 2]),
        5: [{2: steps or [call(DELEGATE, 0, 1, 0, 2), call(DELEGATE, 1, 2, 3)]}],
        6: [{0: "aten::sort", 1: "values"}],
        7: [{0: backend, 1: {0: np.uint8(0), 1: index}} for index in range(2)],
    }
    root = {1: [{0: name, **plan} for name in names], 3: blobs}
    (folder / "model.pte").write_bytes(flatbuffer(root, b"ET12"))
    return folder / "model.pte"


def test_delegates_are_joined_as_the_program_calls_them(tmp_path):
    path = program(tmp_path)
    assert np.array_equal(evaluate(tosaspv.load(path), [A, B]), [abs(B - A), B - A])
    report = tosaspv.validate(path)
    assert report.ok and len(report.entry_points) == 2 and not report.unchecked
    assert succeeding("show", path, "--spirv").out.count("OpGraphEndARM") == 2


def test_a_delegate_sees_a_tensor_as_it_lies_in_memory(tmp_path):
    turned = tensor((3, 2), (1, 0))
    graph = tosaspv.load(program(tmp_path, values=[turned, tensor(), tensor(), turned]))
    found = evaluate(graph, [A.T, B])
    assert [each.tolist() for each in found] == [abs(B - A).T.tolist(), (B - A).tolist()]


def test_a_method_is_chosen_by_name(tmp_path):
    path = program(tmp_path, names=("encode", "forward"))
    assert tosaspv.load(path).name == "forward"
    assert tosaspv.load(path, signature="encode").name == "encode"
    with pytest.raises(TosaError, match="no method 'other'; it has 'forward', 'encode'"):
        tosaspv.load(path, signature="other")


def test_other_operators_are_named_and_the_delegates_still_validated(tmp_path):
    path = program(tmp_path, [call(DELEGATE, 0, 1, 0, 2), call(KERNEL, 0, 2, 3)])
    with pytest.raises(TosaError, match=r"also uses aten::sort\.values"):
        tosaspv.load(path)
    report = tosaspv.validate(path)
    assert report.ok and "aten::sort.values" in report.unchecked[0]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"backend": "XnnpackBackend"}, "XnnpackBackend|no VGF delegate"),
        ({"steps": [call(DELEGATE, 0, 0, 2)]}, "it takes 3 tensors"),
        ({"steps": [call(DELEGATE, 2, 0, 2)]}, "refers to delegate 2"),
        ({"values": [tensor((2, 4))] * 4}, r"f32\[2, 4\] stands where f32\[2, 3\] should"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, changes, problem):
    path = program(tmp_path, **changes)
    with pytest.raises(TosaError, match=problem):
        tosaspv.load(path)
    assert not tosaspv.validate(path).ok


def test_damage_gives_a_graph_or_a_refusal(tmp_path):
    assert fuzz(tosaspv.load, tmp_path / "a.pte", program(tmp_path).read_bytes(), 800) < 800


def test_a_program_from_executorch(shared):
    case = shared / "faults" / "executorch_program"
    assert_gives_expected(tosaspv.load(case / "model.pte"), case)
    assert tosaspv.validate(case / "model.pte").ok
