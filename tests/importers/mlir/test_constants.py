import re

import numpy as np
import pytest
from support.model_files import load_text

from tosaspv.ir import FormatError, UnsupportedError


def constant(folder, literal, type, blob=None):
    text = f"""func.func @main() -> tensor<{type}> {{
      %0 = tosa.const values({literal} : tensor<{type}>) : () -> tensor<{type}>
      return %0 : tensor<{type}>
    }}"""
    if blob:
        text += f'{{-# dialect_resources: {{ builtin: {{ a.b: "0x04000000{blob}" }} }} #-}}'
    return load_text(folder, text).outputs["output_0"].known


@pytest.mark.parametrize(
    ("literal", "type", "expected"),
    [
        ("[[1, -2], [0x10, 255]]", "2x2xi8", [[1, -2], [16, -1]]),
        ("[200, 3]", "2xui8", [-56, 3]),
        ("7", "i32", 7),
        ("7", "1x2xi32", [[7, 7]]),
        ("[-140737488355328, 140737488355327]", "2xi48", [-(2**47), 2**47 - 1]),
        ("[true, false, 1]", "3xi1", [True, False, True]),
        ("[1.5e+00, -0.0, 0xFF800000, 0x7FC00000]", "4xf32", [1.5, -0.0, -np.inf, np.nan]),
        ("[0x7C00, 0.1]", "2xf16", [np.inf, 0.0999755859375]),
        ("[0x3FC0, 3.0]", "2xbf16", [1.5, 3]),
        ("[0x7E, 0.5]", "2xf8E4M3FN", [448, 0.5]),
        ('"0x0100FFFF"', "2xi16", [1, -1]),
        ('"0x0000c03f"', "3xf32", [1.5] * 3),
        ('"0x0501"', "9xi1", [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        ('"0x010001"', "3xi1", [1, 0, 1]),
        ('"0x0F0807"', "3xi4", [-1, -8, 7]),
        ('"0xFEFFFFFFFFFF010000000000"', "2xi48", [-2, 1]),
        ('"0x0500000000000000FFFFFFFFFFFFFFFF"', "2xindex", [5, -1]),
    ],
)
def test_dense_literals(tmp_path, literal, type, expected):
    data = constant(tmp_path, f"dense<{literal}>", type).astype(np.float64)
    assert repr(data.tolist()) == repr(np.float64(expected).tolist())


@pytest.mark.parametrize(
    ("type", "blob", "expected"),
    [
        ("1x2xf32", "0000C03F000000C0", [[1.5, -2]]),
        ("3xi4", "8F07", [-1, -8, 7]),
        ("1xi48", "FEFFFFFFFFFFFFFF", [-2]),
    ],
)
def test_resources(tmp_path, type, blob, expected):
    assert constant(tmp_path, "dense_resource<a.b>", type, blob).tolist() == expected


@pytest.mark.parametrize("values", ["dense<> : tensor<0xindex>", "dense<1> : tensor<1xindex>"])
def test_the_empty_shape(tmp_path, values):
    text = f"""func.func @main(%x: tensor<1xf32>) -> tensor<f32> {{
      %0 = tosa.const_shape {{values = {values}}} : () -> !tosa.shape<0>
      %1 = tosa.reshape %x, %0 : (tensor<1xf32>, !tosa.shape<0>) -> tensor<f32>
      return %1 : tensor<f32>
    }}"""
    assert load_text(tmp_path, text).nodes[0].inputs[1].known.tolist() == []


def test_a_list_longer_than_a_chunk_is_read_whole(tmp_path):
    values = np.random.default_rng(0).standard_normal((300, 400), np.float32)
    data = constant(tmp_path, f"dense<{values.tolist()}>", "300x400xf32")
    np.testing.assert_array_equal(data, values)


def test_a_large_splat_takes_no_memory(tmp_path):
    assert constant(tmp_path, "dense<1>", "40000x40000xi8").strides == (0, 0)


def test_a_huge_splat_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="over the limit"):
        constant(tmp_path, "dense<1>", "4000000000x4000000000xi8")


@pytest.mark.parametrize(
    ("literal", "type", "message"),
    [
        ("dense<[1, 2, 3]>", "2xi8", "2:30: constant tensor<2xi8>: its 3 values are not nested"),
        ("dense<[[1, 2, 3], [4, 5, 6]]>", "3x2xi8", "not nested as the shape [3, 2]"),
        ("dense<[1, ]>", "2xi8", "a value is not a 64-bit integer"),
        ("dense<>", "2xf32", "a value is not a number"),
        ("dense<1.5>", "2xi8", "a value is not a 64-bit integer"),
        ("dense<-129>", "2xi8", "-129 does not fit 8 bits"),
        ("dense<0x10000>", "2xf16", "0x10000 does not fit 16 bits"),
        ("dense<1>", "?xi8", "a constant cannot have the type tensor<?xi8>"),
        ('dense<"0x010203">', "2xi8", "it has 3 bytes, not 2"),
        ('dense<"0x0G">', "1xi8", "pairs of hexadecimal digits"),
        ("dense_resource<__elided__>", "2xi8", "export it without eliding"),
        ("dense_resource<gone>", "2xi8", "no resource 'gone'"),
    ],
)
def test_a_wrong_constant_is_refused(tmp_path, literal, type, message):
    with pytest.raises(FormatError, match=re.escape(message)):
        constant(tmp_path, literal, type)
