"""Values for specialization constants."""

import numpy as np
import pytest
from support.commands import command, succeeding
from support.model_files import assert_gives_expected

import tosaspv
from tosaspv import Graph, InputError, ops
from tosaspv.api.saving import module_files
from tosaspv.ops.reference import evaluate
from tosaspv.serializer import Module, serialize
from tosaspv.support.atomic import write_files
from tosaspv.toolchain.tools import spirv_as, spirv_dis

X = np.float32([[-9, 2, 3], [4, np.nan, 60]])


@pytest.fixture(params=[".spv", ".vgf"])
def path(request, tmp_path):
    """Constant 4 is a REVERSE's axis, by default the illegal 77. Constant 5 is a CLAMP's bound."""
    x = ops.input("x", [2, 3], "f32")
    graph = Graph([x], ops.clamp(ops.reverse(x, 0), -5, 7))
    text = spirv_dis(serialize(graph).code).replace("REVERSE %uint_0", "REVERSE %axis")
    text = text.replace("%float_7 = OpConstant", "%float_7 = OpSpecConstant")
    text = text.replace("%uint_0 = ", "%axis = OpSpecConstant %uint 77\n%uint_0 = ", 1)
    decorations = "OpDecorate %axis SpecId 4\nOpDecorate %float_7 SpecId 5\nOpDecorate "
    code = spirv_as(text.replace("OpDecorate ", decorations, 1).encode(), "text")
    return write_files(module_files(graph, Module(code, {}), tmp_path / f"a{request.param}"))[0]


def test_the_values_replace_the_defaults(path):
    assert not tosaspv.validate(path).ok
    assert tosaspv.validate(path, specialize={4: 1, 5: 3.5}, strict=True).ok
    graph = tosaspv.load(path, specialize={4: 1, 5: 3.5})
    np.testing.assert_array_equal(evaluate(graph, [X])[0], X[:, ::-1].clip(-5, 3.5))
    assert graph.origin.notes == ()
    (note,) = tosaspv.load(path, specialize={4: 0}).origin.notes
    assert "constant 5 is frozen" in note


def test_the_commands_take_them(path):
    assert command("validate", path).status == 1
    assert "valid" in succeeding("validate", path, "--specialize", "4=1").out
    words = "--specialize", " 4 = 1", "--specialize", "5=2.5"
    assert "max_val=2.5" in succeeding("show", path, "--graph", *words).out
    assert command("show", path, "--specialize", "axis=1").status == 2
    assert command("show", path, *words, "--specialize", "4=0").status == 2


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({3: 1}, "no specialization constant 3; the model has 4, 5"),
        ({4: 0.5}, "constant 4 is i32, and cannot be 0.5"),
        ({4: 2**32}, "cannot be 4294967296"),
        ({5: "7"}, "constant 5 is f32, and cannot be '7'"),
        ([1], "must map"),
    ],
)
def test_a_wrong_value_is_refused(path, values, problem):
    for function in (tosaspv.load, tosaspv.validate):
        with pytest.raises(InputError, match=problem):
            function(path, specialize=values)


def test_the_shared_case(shared):
    case = shared / "tosa" / "placeholder_specialization"
    assert_gives_expected(tosaspv.load(case / "model.spv", specialize={0: 3, 1: 3}), case)
