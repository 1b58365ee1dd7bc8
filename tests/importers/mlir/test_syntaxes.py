import re

import pytest
from support.model_files import MIXED, arm_tool, content_of, load_text

from tosaspv.api.loading import load
from tosaspv.importers.mlir.affine import AffineMap, Linear
from tosaspv.importers.mlir.attribute_parsing import AttributeParser
from tosaspv.ir import FormatError, GraphError, UnsupportedError

TEXT = MIXED.read_text()
DICTIONARY = re.sub(r'"(tosa\.\w+)"\((.*?)\) (?:<(\{.*\})>)?', r"\1 \2 \3", TEXT)
ENUM = r"#tosa\.(\w+)<(\w+)>"

SPELLINGS = {
    "dictionary": DICTIONARY,
    "bare enums": re.sub(ENUM, r"\2", DICTIONARY),
    "string enums": re.sub(ENUM, r'"\2"', DICTIONARY),
    "dialect enums": re.sub(ENUM, r"#tosa<\1 \2>", DICTIONARY),
    "no properties": TEXT.replace("<{", "{").replace("}>", "}"),
    "older constants": TEXT.replace("values =", "value ="),
    "no module": TEXT.replace("module {", "").rstrip()[:-1],
    "nested modules": f"module @outer attributes {{a.b = [1, unit, @x::@y]}} {{\n{TEXT}}}",
    "aliases": "!t = tensor<1xi8>\n#zp = dense<-3> : !t\n"
    + TEXT.replace("dense<-3> : tensor<1xi8>", "#zp").replace("tensor<1xi8>", "!t"),
    "quantized": TEXT.replace("x2xi8>", "x2x!quant.uniform<i8<-127:127>:f32:3, {0.5:-1, 2.0}>>"),
    "signed": TEXT.replace("x2xi8>", "x2xsi8>"),
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "BOM": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "one line": TEXT.partition("\n")[2].replace("\n", " "),
    "comments": TEXT.partition("\n")[2].replace(", ", ', // "größer" > }\n'),
    "NUL in a comment": "// \0\n" + TEXT,
    "spaces": re.sub(r"(?<=[<(,])|(?<=\d)(?=x[\dif])(?<!\b0)", " ", TEXT),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_graph(tmp_path, spelling):
    assert SPELLINGS[spelling] != TEXT
    assert content_of(load_text(tmp_path, SPELLINGS[spelling])) == content_of(load(MIXED))


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--mlir-print-op-generic"],
        ["--mlir-print-debuginfo"],
        ["--mlir-print-debuginfo", "--mlir-print-local-scope", "--mlir-print-op-generic"],
        ["--mlir-print-elementsattrs-with-hex-if-larger=1"],
        ["--emit-bytecode"],
    ],
)
def test_whatever_llvm_prints_gives_the_same_graph(tmp_path, options):
    printed = arm_tool("tosa-opt", MIXED, tmp_path / "printed", *options)
    assert content_of(load(printed)) == content_of(load(MIXED))


def identity(name="@main", argument="", result="", attributes=""):
    return f"""func.func {name}(%x: tensor<1xf32> {argument}) -> (tensor<1xf32> {result})
        {attributes} {{ return %x : tensor<1xf32> }}\n"""


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (identity(), ("main", "x", "output_0")),
        (identity('@"a b\\22\\C3\\A9"'), ('a b"é', "x", "output_0")),
        (
            identity(attributes='attributes {tf.entry_function = {inputs = "a:0", outputs = "b"}}'),
            ("main", "a:0", "b"),
        ),
        (
            identity("@f", '{tf_saved_model.index_path = ["a"]}', '{tosa.tensor_name = "b"}'),
            ("f", "a", "b"),
        ),
        (identity("private @helper") + identity("@forward"), ("forward", "x", "output_0")),
        (identity("@other") + identity(), ("main", "x", "output_0")),
        ("func.func private @declared(f32)\n" + identity("@f"), ("f", "x", "output_0")),
    ],
)
def test_names(tmp_path, text, names):
    graph = load_text(tmp_path, text)
    assert (graph.name, graph.inputs[0].name, *graph.outputs) == names


def test_a_choice_among_functions_is_noted(tmp_path):
    graph = load_text(tmp_path, identity("@first") + identity("@second"))
    assert graph.origin.notes == ("of its 2 functions, 'first' is taken",)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ("(%2, %flat)", "(%2, %flap)", FormatError, "15:29: %flap is not defined"),
        ("(%2, %flat)", "(%2 %flat)", FormatError, "15:28: expected ',' or ')', found '%flat'"),
        ("%3 =", "%2 =", FormatError, "15:5: %2 is defined twice"),
        ("(%2, %flat)", "(%0, %flat)", FormatError, "%0 is tensor<2x2x2x2xi32>, not tensor<2x"),
        ("%re, %im", "%re:3", FormatError, "3 results are named, but it has 2"),
        ("axis = 2 : i32", "", FormatError, "20:5: tosa.argmax: the attribute axis"),
        ("axis = 2 : i32", "axis = 2.0", FormatError, "axis must be an integer, not 2.0"),
        ("axis = 2 : i32", "axis = 2, axis = 1", FormatError, "gives an attribute twice"),
        ("<IGNORE>", "<SKIP>", FormatError, "nan_mode must be PROPAGATE or IGNORE, not 'SKIP'"),
        ("100 : i8", "300 : i8", FormatError, "300 does not fit 8 bits"),
        ("100 : i8", "1.5 : f32", FormatError, "max_val must be a number of the input's type"),
        ("return %3, %5, %6 : tensor<2x8xi8>,", "return %5, %6 :", FormatError, "it returns ("),
        ("axis = 2", "axis = 3", GraphError, "model.mlir:20:5: ARGMAX: axis must be"),
        ("tosa.argmax", "tosa.custom", UnsupportedError, "20:5: CUSTOM is not supported"),
        ('"tosa.argmax"(%5)', "tosa.cond_if %5 {", UnsupportedError, "20:5: COND_IF is not"),
        (
            'argmax"(%5) <{axis = 2 : i32}>',
            'cond_if"(%5) ({tosa.yield})',
            UnsupportedError,
            "COND_IF is not",
        ),
        ("tosa.argmax", "tosa.argmid", UnsupportedError, "ARGMID is not an operator of TOSA 1.0"),
        ('"tosa.argmax"', "torch.aten.argmax", UnsupportedError, "'torch.aten.argmax' is not"),
        ("xi4>", "xi3>", UnsupportedError, "the type i3 is not in TOSA 1.0"),
    ],
)
def test_a_mistake_is_placed_and_named(tmp_path, old, new, error, message):
    with pytest.raises(error, match=re.escape(message)):
        load_text(tmp_path, TEXT.replace(old, new))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for length in range(1, len(TEXT) - 1, 37):
        with pytest.raises((FormatError, UnsupportedError), match=r"model\.mlir"):
            load_text(tmp_path, TEXT[:length])


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        ("", "module {"),
        ("", '"a.b"() ({'),
        ("#a = ", "["),
        ("#a = ", "{a = "),
        ("#a = ", "array<i8: "),
        ("!a = ", "tensor<"),
        ("#a = affine_map<(d) -> (", "-("),
        ("{-# ", "a: {"),
    ],
)
def test_deep_nesting_is_refused(tmp_path, start, repeated):
    with pytest.raises(FormatError, match="nested more than 64 deep"):
        load_text(tmp_path, start + repeated * 10_000)


def test_aliases_of_aliases_are_never_expanded(tmp_path):
    aliases = "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(5000))
    with pytest.raises(FormatError, match="axis must be an integer"):
        load_text(tmp_path, aliases + TEXT.replace("axis = 2 : i32", "axis = #a5000"))


def test_affine_maps_become_coefficients():
    text = b"affine_map<(y, i)[s] -> (y * 2 + 3 * (i - 1), -i, 4, y floordiv 2, y * i, y + s)>"
    linear = Linear((2, 3), -3), Linear((0, -1)), Linear((0, 0), 4)
    parsed = AttributeParser(memoryview(text), "").attribute()
    assert parsed == AffineMap(2, (*linear, None, None, None))
