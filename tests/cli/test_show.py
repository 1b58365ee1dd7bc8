from pathlib import Path

import pytest
from support.commands import command, succeeding

import tosaspv

pytestmark = pytest.mark.usefixtures("samples")


def shown(*words):
    return [" ".join(line.split()) for line in succeeding("show", *words).out.splitlines()]


def test_summary():
    lines = shown("model.mlir")
    assert lines[:2] == ["input image i8[1, 8, 8, 1]", "output side i32[1, 8, 8]"]
    assert "needs PRO-INT; level 8K; rank 4" in lines
    assert {"operators 5 3", "PAD 1 0", "multiply-adds 2,304 2,304"} <= set(lines)


def test_the_graph_before_and_after_folding():
    graph = tosaspv.load("model.tosa")
    assert succeeding("show", "model.tosa", "--graph", "--no-fold").out == f"{graph}\n"
    assert succeeding("show", "model.tosa", "--graph").out == f"{tosaspv.fold(graph)}\n"
    assert succeeding("show", "model.tosa", "--dot").out.count("->") == 4


def test_decisions_are_shown_even_when_folding_refuses(monkeypatch):
    @tosaspv.rule(tosaspv.ops.argmax)
    def hesitant(node, context):
        context.explain("it is too early")

    def fold_and_refuse(graph, fold=tosaspv.fold, **options):
        fold(graph, rules=[hesitant], **options)
        raise tosaspv.UnsupportedError("something is left")

    monkeypatch.setattr(tosaspv, "fold", fold_and_refuse)
    outcome = command("show", "model.mlir", "--decisions")
    assert outcome.error == "error: something is left"
    assert "ARGMAX: hesitant declined: it is too early" in outcome.out


def test_each_kernel_has_its_operators_and_reason():
    printed = succeeding("show", "model.tosa", "--kernels").out
    with tosaspv.Session(tosaspv.load("model.tosa"), "compute") as session:
        convolution = next(each for each in session.plan.dispatches if "CONV2D" in each.operators)
    assert convolution.reason and convolution.reason in printed
    assert "CONV2D RESCALE" in printed


def test_disassembly_is_that_of_the_compiled_module():
    succeeding("compile", "model.tosa", "-o", "a.spv")
    assert shown("model.tosa", "--spirv") == shown("a.spv", "--spirv")
    assert any("OpExtInst" in line and "CONV2D" in line for line in shown("a.spv", "--spirv"))


def test_a_module_is_shown_without_its_constants(samples):
    x = tosaspv.ops.input("x", (1000,), "i32")
    tosaspv.save(tosaspv.Graph([x], tosaspv.ops.add(x, list(range(1000)))), "a.spv")
    Path("a.constants.npz").unlink()
    assert "weights 4 kB" in shown("a.spv")
