"""No attribute of a TOSA operator is ignored or misread in silence."""

import numpy as np
import pytest
from support.model_files import load_text, tosa_file, tosa_operator, tosa_tensor

from tosaspv import TosaError, UnsupportedError, load
from tosaspv.ops.reference import evaluate


def one_operator(folder, name, attributes, source="i8", result=None, operands=1):
    source, result = f"tensor<3x{source}>", f"tensor<3x{result or source}>"
    values, types = ", ".join(["%x"] * operands), ", ".join([source] * operands)
    text = f"""func.func @main(%x: {source}) -> {result} {{
      %0 = "tosa.{name}"({values}) {attributes} : ({types}) -> {result}
      return %0 : {result} }}"""
    return load_text(folder, text)


@pytest.mark.parametrize(
    ("written", "last"),
    [("true", 128), ("1 : i1", 128), ("-1 : i1", 128), ("0 : i1", -128), ("false", -128)],
)
def test_booleans_in_every_spelling(tmp_path, written, last):
    graph = one_operator(tmp_path, "cast", f"<{{input_unsigned = {written}}}>", result="i32")
    assert evaluate(graph, [np.int8([3, 0, -128])])[0].tolist() == [3, 0, last]


@pytest.mark.parametrize(
    ("name", "attributes", "problem"),
    [
        ("cast", "{input_unsigned = 1 : i32}", "input_unsigned must be true or false, not 1"),
        ("cast", '{input_unsigned = "true"}', "input_unsigned must be true or false"),
        ("cast", "{output_unsigned = true}", "no attribute 'output_unsigned'"),
        ("reverse", "{axis = false}", "axis must be an integer, not False"),
        ("reverse", "<{axis = 0 : i32}> {axis = 1 : i32}", "axis is given twice"),
        ("reverse", "{axis = 0 : i32, nan_mod = IGNORE}", "no attribute 'nan_mod'"),
        ("clamp", "{min_val = -99 : i8, max_val = 200 : ui8}", "max_val"),
        ("clamp", "{min_val = -99 : i8, max_val = 200 : si8}", "200 does not fit 8 bits"),
        ("clamp", "{min_val = false, max_val = true}", "min_val must be a number"),
        ("clamp", "{min_int = 0 : i64, max_int = 6 : i64}", "from before 1.0"),
        ("negate", "{quantization_info = #tosa.unary_quant<input_zp = 1>}", "from before 1.0"),
        ("negate", "", "from before 1.0, as it has 1 operand"),
        ("reduce_prod", "{axis = 0 : i32}", "from before 1.0"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, name, attributes, problem):
    with pytest.raises(TosaError, match=problem):
        one_operator(tmp_path, name, attributes)


def test_labels_and_defaults_are_harmless(tmp_path):
    attributes = '{tf.id = 3, _own = [1], name = "first", nan_mode = PROPAGATE}'
    graph = one_operator(tmp_path, "bitwise_not", attributes)
    assert graph.origin.notes == ("the attribute 'name' is not TOSA's, and is taken for a label",)


@pytest.mark.parametrize(
    ("operator", "problem"),
    [
        (tosa_operator("ABS", ["x"], ["y"], "ReverseAttribute", axis=1), "operator's attributes"),
        (
            tosa_operator("CLAMP", ["x"], ["y"], min_val=[0] * 4, max_val=[0, 0, 0xC0, 0x40]),
            "max_val of operator 0 is too long to be f16",
        ),
    ],
)
def test_a_flatbuffers_misfits(tmp_path, operator, problem):
    tensors = [tosa_tensor(name, [3], "FP16") for name in "xy"]
    with pytest.raises(TosaError, match=problem):
        load(tosa_file(tmp_path, [operator], tensors))


def test_an_attribute_of_a_later_schema(tmp_path, monkeypatch):
    monkeypatch.setattr("tosaspv.importers.flatbuffer.attributes.stored_attributes", lambda _: ())
    tensors = [tosa_tensor(name, [3, 2]) for name in "xy"]
    with pytest.raises(UnsupportedError, match=r"REVERSE has an attribute that TOSA 1\.0 lacks"):
        load(tosa_file(tmp_path, [tosa_operator("REVERSE", ["x"], ["y"], axis=1)], tensors))
