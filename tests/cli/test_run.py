from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.commands import IMAGE, command, edges_by_hand, succeeding

import tosaspv
from tosaspv import Graph, ops
from tosaspv.ir import Quantization
from tosaspv.ir.interface import Interface, InterfaceTensor

pytestmark = pytest.mark.usefixtures("samples")

A, B = np.int32([[5, 7], [9, 11]]), np.int32([[1, 2], [3, 4]])


@pytest.fixture
def subtraction(samples):
    a, b = ops.input("a", (2, 2), "i32"), ops.input("b=c", (2, 2), "i32")
    tosaspv.save(Graph([a, b], {"../less": ops.sub(a, b), "more": ops.add(a, b)}), "sub.spv")
    Path("case").mkdir()
    for path, array in {"a": A, "b": B, "x=1": A, "case/input_0": A, "case/input_1": B}.items():
        np.save(path, array)
    np.save("odd", B.astype(">i4", order="F"))
    np.savez("named", **{"b=c": B, "a": A})
    np.savez("unnamed", A, B)
    return ["run", "sub.spv", "--backend", "numpy", "-o", "out"]


@pytest.mark.parametrize("backend", ["numpy", "compute", "graph", "auto"])
def test_outputs_are_written_and_checked(backend):
    line = ["run", "model.tosa", "-i", "x.npy", "-o", "out", "--backend", backend, "--check"]
    assert "agrees with numpy" in succeeding(*line).out
    np.testing.assert_array_equal(np.load("out/output_0.npy"), edges_by_hand(IMAGE), strict=True)


@pytest.mark.parametrize(
    "inputs",
    [
        "a.npy b.npy",
        "b=c=b.npy a=a.npy",
        "1=b.npy 0=a.npy",
        "a.npy b=c=odd.npy",
        "x=1.npy b.npy",
        "named.npz",
        "unnamed.npz",
        "a=named.npz b.npy",
        "case",
    ],
)
def test_ways_to_give_inputs(subtraction, inputs):
    succeeding(*subtraction, *(f"--input={word}" for word in inputs.split()))
    assert sorted(path.name for path in Path("out").iterdir()) == ["output_0.npy", "output_1.npy"]
    np.testing.assert_array_equal(np.load("out/output_0.npy"), A - B)
    np.testing.assert_array_equal(np.load("out/output_1.npy"), A + B)


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ("a.npy", ["'b=c'", "--random"]),
        ("a.npy b.npy a.npy", ["no input", "2"]),
        ("z=a.npy", ["'z'", "'a'"]),
        ("a=a.npy a=b.npy", ["'a' is given twice"]),
        ("a.npy a=b.npy", ["'a' is given twice"]),
        ("x.npy b.npy", ["'a'", "[2, 2]", "[1, 8, 8, 1]"]),
        ("float.npy b.npy", ["'a'", "int32", "float64"]),
        ("absent.npy", ["absent.npy"]),
        ("model.mlir", ["model.mlir", "not an array"]),
        ("z=named.npz", ["no array 'z'"]),
        ("out", ["no input_0.npy"]),
    ],
)
def test_a_wrong_input_is_named_and_outputs_stay(subtraction, inputs, said):
    np.save("float", A / 2)
    Path("out").mkdir()
    Path("out/output_0.npy").write_bytes(b"old")
    error = command(*subtraction, *(f"--input={word}" for word in inputs.split())).error
    assert all(part in error for part in said), error
    assert Path("out/output_0.npy").read_bytes() == b"old"


def test_outputs_are_written_together_or_not_at_all(subtraction):
    Path("out/output_1.npy").mkdir(parents=True)
    Path("out/output_0.npy").write_bytes(b"old")
    assert "output_1.npy" in command(*subtraction, "-i", "case").error
    assert Path("out/output_0.npy").read_bytes() == b"old"


def test_the_inputs_fix_unknown_dimensions():
    batch = np.concatenate([IMAGE, IMAGE[:, ::-1], ~IMAGE])
    np.save("batch", batch)
    line = ["run", "model.mlir", "-i", "batch.npy", "-o", "out", "--backend", "numpy"]
    assert succeeding(*line).err == ""
    np.testing.assert_array_equal(np.load("out/output_0.npy"), edges_by_hand(batch))
    succeeding(*line, "--input-shape", "image=3x8x8x1")
    for shape in ("image=2x8x8x1", "2x8x8x1"):
        assert "[3, 8, 8, 1]" in command(*line, "--input-shape", shape).error


def test_random_data_is_seeded(subtraction):
    printed = [
        succeeding(*subtraction, *how).out for how in (["--random"], ["--seed", 0], ["--seed", 1])
    ]
    assert printed[0] == printed[1] != printed[2]


def test_small_floats_go_in_and_out():
    x = ops.input("x", (3,), "bf16")
    tosaspv.save(Graph([x], ops.cast(x, "fp8e5m2")), "cast.spv")
    np.save("x", np.array([1, -2, 0.5], ml_dtypes.bfloat16))
    assert (
        "1 -2 0.5" in succeeding("run", "cast.spv", "-i", "x.npy", "-o", ".", "--backend=numpy").out
    )
    assert np.load("output_0.npy").view(ml_dtypes.float8_e5m2).tolist() == [1, -2, 0.5]


def test_check_fails_on_a_wrong_result(wrong_folding):
    outcome = command("run", "model.tosa", "-i", "x.npy", "--backend", "numpy", "--check")
    assert "tosaspv compare" in outcome.error
    assert "of 64 elements differ" in outcome.out


def test_an_input_may_be_named_as_numpy_names_an_array():
    x, other = ops.input("x", (2, 2), "i32"), ops.input("arr_0", (1, 2), "i32")
    tosaspv.save(Graph([x, other], ops.sub(x, other)), "sub.spv")
    np.savez("named", arr_0=B[:1], x=A)
    succeeding("run", "sub.spv", "-i", "named.npz", "-o", ".", "--backend=numpy")
    np.testing.assert_array_equal(np.load("output_0.npy"), A - B[:1])


@pytest.mark.parametrize("inputs", ["case", "case/input_0.npy case/input_1.npy"])
def test_check_uses_the_results_that_lie_beside_the_inputs(subtraction, inputs):
    line = [*subtraction, "--check", *(f"--input={word}" for word in inputs.split())]
    assert "expected_N" not in succeeding(*line).out
    np.save("case/expected_1", A + B)
    assert "agrees with case/expected_N.npy\n  more  equal" in succeeding(*line).out
    np.save("case/expected_0", A - B + np.eye(2, dtype=int))
    outcome = command(*line)
    assert "--against source" in outcome.error
    assert "agrees with numpy" in outcome.out and "2 of 4 elements differ" in outcome.out
    np.save("case/expected_0", A[0])
    assert "expected_0.npy has shape [2]" in command(*line).error


@pytest.mark.parametrize(
    "inputs", ["-i case/input_1.npy -i case/input_0.npy", "-i case/input_0.npy --random"]
)
def test_results_for_other_inputs_are_not_expected(subtraction, inputs):
    np.save("case/expected_0", A - B)
    assert "expected_N" not in succeeding(*subtraction, "--check", *inputs.split()).out


def test_real_values_go_in_and_out_and_are_checked():
    x, scaled = ops.input("x", (2,), "i8"), Quantization(0.5, 3)
    records = ((InterfaceTensor(name, quantization=scaled),) for name in "xy")
    tosaspv.save(Graph([x], {"y": ops.reverse(x, 0)}, interface=Interface(*records)), "q.spv")
    np.save("input_0", np.float32([1.4, -2]))
    np.save("expected_0", np.float32([-2, 1.5]))
    printed = succeeding(
        "run", "q.spv", "-i", ".", "--real-values", "--check", "--backend=numpy"
    ).out
    assert "y  f32[2]  -2 1.5" in printed and "agrees with expected_N.npy" in printed


@pytest.mark.parametrize("name", ["run --random --check", "compare"])
def test_the_kernels_of_another_gpu_are_checked(name):
    line = [*name.split(), "model.tosa", "--backend=compute", "--gpu"]
    assert "agree" in succeeding(*line, "Mali").out
    assert "abacus" in command(*line, "abacus").error


def test_an_unknown_device_is_refused():
    assert "the devices are" in command("run", "model.tosa", "--random", "--device", "abacus").error


def test_every_shared_network_runs_from_its_folder(shared):
    for folder in sorted(shared.glob("models/*")):
        line = ["run", folder / "model.tosa", "-i", folder, "--backend", "numpy"]
        assert f"agrees with {folder}" in succeeding(*line, "--tolerance", "1e-4").out


def test_types_are_those_that_the_caller_sees():
    Path("outer.mlir").write_text("""
        func.func @main(%a: tensor<2xui8>, %b: tensor<2xi64>) -> (tensor<2xui8>, tensor<2xi64>) {
          return %a, %b : tensor<2xui8>, tensor<2xi64>
        }""")
    outcome = succeeding("run", "outer.mlir", "--random", "--backend", "numpy", "--check")
    for printed in (outcome.out, outcome.err, succeeding("show", "outer.mlir").out):
        assert "ui8[2]" in printed and "i64[2]" in printed
