from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.mutations import fuzz
from support.wide_graphs import assert_same, random_array
from support.wide_mlir import function, named_operation, read, run

import tosaspv
from tosaspv.importers.mlir.wide.named import NAMED
from tosaspv.ir import DType, TosaError
from tosaspv.ops.reference import evaluate

EVERY_SYNTAX = (Path(__file__).parents[3] / "support/wide.mlir").read_text()
GENERIC_SYNTAX = """
#map = affine_map<(d0, d1) -> (d0 * 2 + d1)>
"func.func"() <{function_type = (tensor<9xi8>, index, i32) -> tensor<3xi32>, sym_name = "f"}> ({
^bb0(%row: tensor<9xi8>, %at: index, %zp: i32):
  %0 = "tensor.extract_slice"(%row, %at) <{operandSegmentSizes = array<i32: 1, 1, 0, 0>,
      static_offsets = array<i64: -9223372036854775808>, static_sizes = array<i64: 6>,
      static_strides = array<i64: 1>}> : (tensor<9xi8>, index) -> tensor<6xi8>
  %1 = "arith.constant"() <{value = dense<[1, 10]> : tensor<2xi32>}> : () -> tensor<2xi32>
  %2 = "tensor.empty"() : () -> tensor<3xi32>
  %3 = "linalg.fill"(%zp, %2) <{operandSegmentSizes = array<i32: 1, 1>}> ({
  ^bb0(%in: i32, %out: i32):
    "linalg.yield"(%in) : (i32) -> ()
  }) : (i32, tensor<3xi32>) -> tensor<3xi32>
  %4 = "linalg.generic"(%0, %1, %3) <{
      indexing_maps = [#map, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>],
      iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>]}> ({
  ^bb0(%a: i8, %b: i32, %acc: i32):
    %5 = "arith.extui"(%a) : (i8) -> i32
    %6 = "arith.subi"(%5, %zp) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32
    %7 = "arith.muli"(%6, %b) : (i32, i32) -> i32
    %8 = "arith.addi"(%acc, %7) : (i32, i32) -> i32
    "linalg.yield"(%8) : (i32) -> ()
  }) : (tensor<6xi8>, tensor<2xi32>, tensor<3xi32>) -> tensor<3xi32>
  "func.return"(%4) : (tensor<3xi32>) -> ()
}) : () -> ()
"""


def arrays_for(text):
    rng = np.random.default_rng(0)
    return [random_array(rng, value.dtype, value.shape) for value in read(text).inputs]


def windows(image, axes):
    """As `named_operation` has them: 2 by 3 taps, strides 2 and 1, dilations 1 and 2."""
    view = sliding_window_view(image, (2, 5), axes)[..., ::2]
    return view.take(range(0, view.shape[axes[0]], 2), axes[0])


@pytest.mark.parametrize("name", [name for name in NAMED if name != "linalg.contract"])
def test_every_named_operation_folds(name):
    text = named_operation(name, "i8", "i32")
    arrays = arrays_for(text)
    assert not np.array_equal(run(text, *arrays), arrays[-1])


@pytest.mark.parametrize(
    ("name", "axes", "subscripts"),
    [
        ("conv_2d_nhwc_hwcf", (1, 2), "nyxcij,ijcf->nyxf"),
        ("conv_2d_nchw_fchw", (2, 3), "ncyxij,fcij->nfyx"),
        ("conv_2d_ngchw_fgchw", (3, 4), "ngcyxij,fgcij->ngfyx"),
        ("conv_2d_nhwc_fhwc_q", (1, 2), "nyxcij,fijc->nyxf"),
        ("depthwise_conv_2d_nhwc_hwcm", (1, 2), "nyxcij,ijcm->nyxcm"),
        ("batch_matmul_transpose_b", (), "bmk,bnk->bmn"),
        ("matmul_transpose_a", (), "km,kn->mn"),
        ("quantized_matmul", (), "mk,kn->mn"),
        ("vecmat", (), "k,kn->n"),
    ],
)
def test_products_against_einsum(name, axes, subscripts):
    text = named_operation(f"linalg.{name}", "i16", "i32")
    arrays = arrays_for(text)
    a, b, *zero_points, start = (array.astype(np.int64) for array in arrays)
    a, b = (a - zero_points[0], b - zero_points[1]) if zero_points else (a, b)
    expected = start + np.einsum(subscripts, windows(a, axes) if axes else a, b)
    assert_same(run(text, *arrays), expected.astype(np.int32))


def test_unsigned_pooling():
    text = named_operation("linalg.pooling_nhwc_min_unsigned", "i8", "i16")
    image, window, start = arrays_for(text)
    least = windows(image.view(np.uint8), (1, 2)).min((-2, -1))
    expected = np.minimum(least, start.view(np.uint16)).view(np.int16)
    assert_same(run(text, image, window, start), expected)


def test_matmul_attributes():
    maps = ", ".join(f"affine_map<(m, n, k) -> ({axes})>" for axes in ("k, m", "n, k", "m, n"))
    body = f"""%r = linalg.matmul indexing_maps = [{maps}] {{cast = #linalg.type_fn<cast_unsigned>}}
        ins(%a, %b : <4x2xi8>, <3x4xi8>) outs(%c : <2x3xf32>) -> <2x3xf32>"""
    text = function("%a: <4x2xi8>, %b: <3x4xi8>, %c: <2x3xf32>", body, "<2x3xf32>")
    a, b, c = arrays_for(text)
    expected = c + a.view(np.uint8).T.astype(np.float32) @ b.view(np.uint8).T
    assert_same(run(text, a, b, c), expected)


def test_generic_syntax_with_a_scalar_from_outside_the_body():
    row = np.array([0, 0, 1, 2, 3, 4, -1, 6, 0], np.int8)
    found = run(GENERIC_SYNTAX, row, np.int32(2), np.int32(1))
    assert found.tolist() == [1 + 0 + 10, 1 + 2 + 30, 1 + 254 + 50]


def test_every_custom_syntax():
    rng = np.random.default_rng(0)
    image, table = (
        random_array(rng, DType.INT8, (1, 5, 5, 2)),
        random_array(rng, DType.FP32, (6, 4)),
    )
    padded = np.pad(image[0].astype(np.int32), ((1, 1), (1, 1), (0, 0))) - 7
    sums = sliding_window_view(padded, (3, 3, 2))[::2, ::2].sum((-3, -2, -1)) * (-3 - 5) + 7
    flat = sums.reshape(9, 1).repeat(3, 1).astype(np.int32)
    most = flat.view(np.uint32).max(0, initial=5).view(np.int32)
    expected = [flat, table[2::2].T, most, 7, 1 + (table**2).sum(0), np.tile(most, (2, 3, 1))]
    graph = read(EVERY_SYNTAX)
    arrays = [image, table, np.int32(1), np.int32(2), np.int32(5)]
    for each in (graph, tosaspv.fold(graph)):
        for found, wanted in zip(evaluate(each, arrays), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


def test_i64_is_int64_to_the_caller():
    text = named_operation("linalg.matvec", "i8", "i64").replace(", %start: tensor<5xi64>", "")
    text = text.replace("{\n", "{\n  %start = arith.constant dense<-9> : tensor<5xi64>\n", 1)
    a, b = arrays_for(text)
    (found,) = tosaspv.Session(read(text), "numpy").run([a, b]).values()
    assert_same(found, a.astype(np.int64) @ b - 9)


def test_a_dynamic_batch_reaches_through_dim_and_empty():
    body = """%c0 = arith.constant 0 : index
        %n = tensor.dim %x, %c0 : <?x3xi8>
        %room = tensor.empty(%n) : <?x3xf32>
        %r = linalg.copy ins(%x : <?x3xi8>) outs(%room : <?x3xf32>) -> <?x3xf32>"""
    x = np.arange(-6, 6, dtype=np.int8).reshape(4, 3)
    session = tosaspv.Session(read(function("%x: <?x3xi8>", body, "<?x3xf32>")), "numpy")
    assert_same(session.run([x])["output_0"], x.astype(np.float32))


def test_shape_casts_of_an_argument_give_its_size():
    body = """%some = tensor.cast %x : <?x?xi8> to <?x3xi8>
        %r = tensor.cast %some : <?x3xi8> to <4x?xi8>"""
    assert read(function("%x: <?x?xi8>", body, "<4x?xi8>")).inputs[0].shape == (4, 3)


def generic(body, maps="(i) -> (i)", kind="parallel"):
    return f"""%r = linalg.generic {{iterator_types = ["{kind}"],
        indexing_maps = [affine_map<{maps}>, affine_map<(i) -> (i)>]}}
        ins(%x : <4xi32>) outs(%x : <4xi32>) {{ ^bb0(%a: i32, %b: i32):
        {body}
        linalg.yield %a : i32 }} -> <4xi32>"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = arith.divsi %x, %x : <4xi32>", "2:1: the operation 'arith.divsi' is not supported"),
        (generic('%c = "linalg.index"() : () -> index'), "5:9: linalg.index: .* not supported"),
        (generic("%c = tensor.extract %x[%i] : <4xi32>"), "5:9: tensor.extract: .* not supported"),
        (generic("", maps="(i) -> (i floordiv 2)"), "only add multiples of its loops"),
        (generic("", maps="(i) -> (i + 1)"), "runs from 1 to 4, which must fit an axis of 4"),
        (generic("", kind="reduction"), "iterator_types must be"),
        ("%r = tensor.cast %x : <4xi32> to <5xi32>", "tensor.cast: the shapes must agree"),
        ("%r = arith.extsi %x : <4xi32> to <4xi8>", "arith.extsi: the result must be wider"),
        ("%r = arith.truncf %f upward : f32 to f16", "rounds only to nearest"),
        ("%r = tensor.extract_slice %x[2] [3] [1] : <4xi32> to <3xi32>", "first = 2, last = 4"),
        ("%r = tensor.empty() : <99999x99999xi8>", "a tensor must be at most"),
    ],
)
def test_refusals(body, message):
    text = function("%x: <4xi32>, %i: index, %n: i64, %f: f32", body, "<4xi32>")
    with pytest.raises(TosaError, match=message):
        read(text.replace("return %r", "return %x"))


OUTGROWING = [
    ("%w = arith.extui %i : i32 to i64", -7),
    ("%w = arith.addi %n, %n : i64", -2),
    ("%w = arith.constant 4294967301 : i64", 5),
    ("%c = arith.constant dense<4294967301> : <2xi64> %w = tensor.extract %c[%k] : <2xi64>", 5),
]


@pytest.mark.parametrize(("wide", "low_bits"), OUTGROWING)
def test_an_i64_may_outgrow_32_bits_only_if_it_is_truncated(wide, low_bits):
    arguments = "%i: i32, %n: i64, %k: index"
    text = function(arguments, f"{wide} %r = arith.trunci %w : i64 to i32", "i32")
    assert run(text, *np.int32([-7, 2**31 - 1, 1])) == low_bits
    for use in ("maxsi", "xori"):
        with pytest.raises(TosaError, match=r"may not fit 32 bits|must fit i32"):
            read(function(arguments, f"{wide} %r = arith.{use} %w, %n : i64", "i64"))


def test_extensions_to_i64_fold_into_a_matmul():
    body = """%room = tensor.empty() : <3x3xi64>
        %a = linalg.map { arith.extsi } ins(%x : <3x3xi8>) outs(%room : <3x3xi64>)
        %zero = arith.constant dense<0> : <3x3xi64>
        %r = linalg.matmul ins(%a, %a : <3x3xi64>, <3x3xi64>)
            outs(%zero : <3x3xi64>) -> <3x3xi64>"""
    text, x = function("%x: <3x3xi8>", body, "<3x3xi64>"), np.full((3, 3), -128, np.int8)
    np.testing.assert_array_equal(run(text, x), x.astype(int) @ x)
    names = [node.op.name for node in tosaspv.fold(read(text)).nodes]
    assert names == ["RESHAPE", "MATMUL", "RESHAPE"]


def test_a_reduction_may_keep_its_axis():
    body = """%start = arith.constant dense<0> : <3x1xi8>
        %r = linalg.generic {iterator_types = ["parallel", "reduction"],
            indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>]}
            ins(%x : <3x4xi8>) outs(%start : <3x1xi8>) { ^bb0(%a: i8, %most: i8):
            %next = arith.maxsi %a, %most : i8
            linalg.yield %next : i8 } -> <3x1xi8>"""
    x = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)
    assert run(function("%x: <3x4xi8>", body, "<3x1xi8>"), x).tolist() == [[0], [1], [5]]


def test_a_float_becomes_an_index_through_i64():
    body = "%w = arith.fptosi %f : f32 to i64 %r = arith.{} %w : i64 to {}"
    text = function("%f: f32", body.format("index_cast", "index"), "index")
    assert run(text, np.float32(2.7)) == 2
    with pytest.raises(TosaError, match="may not fit 32 bits"):
        read(function("%f: f32", body.format("trunci", "i32"), "i32"))


def test_an_f64_constant_may_only_be_truncated():
    body = "%c = arith.constant 1.0e-01 : f64 %r = arith.{} %c : f64 to {}"
    assert run(function("", body.format("truncf", "f32"), "f32")) == np.float32(0.1)
    with pytest.raises(TosaError, match="the type f64 is not in TOSA"):
        read(function("", body.format("fptosi", "i32"), "i32"))


def test_the_attributes_of_a_generic_may_be_an_alias():
    text = function("%x: <4xi32>", generic(""), "<4xi32>")
    traits = text[text.index("{iterator_types") : text.index("]}") + 2]
    aliased = f"#traits = {traits}\n{text.replace(traits, '#traits')}"
    assert run(aliased, np.arange(4, dtype=np.int32)).tolist() == [0, 1, 2, 3]


def test_strides_may_be_a_vector():
    text = named_operation("linalg.conv_2d_nhwc_hwcf", "i8", "i32")
    as_vectors = text.replace("tensor<2xi64>", "vector<2xi64>")
    assert as_vectors != text
    assert_same(run(as_vectors, *arrays_for(text)), run(text, *arrays_for(text)))


@pytest.mark.parametrize(
    "sized",
    [
        """%s = tensor.extract_slice %x[1] [%n] [1] : <4xi32> to <?xi32>
        %a = tosa.abs %s : (<?xi32>) -> <?xi32>
        %r = tensor.cast %a : <?xi32> to <2xi32>""",
        """%s = tensor.extract_slice %x[1] [%n] [1] : <4xi32> to <?xi32>
        %a = tosa.maximum %s, %s : (<?xi32>, <?xi32>) -> <?xi32>
        %c = tensor.cast %s : <?xi32> to <2xi32>
        %r = tosa.minimum %a, %c : (<?xi32>, <2xi32>) -> <2xi32>""",
        """%one = arith.constant 1 : index
        %two = arith.addi %one, %one : index
        %s = tensor.extract_slice %x[1] [%two] [1] : <4xi32> to <?xi32>
        %r = tosa.abs %s : (<?xi32>) -> <2xi32>""",
    ],
    ids=["cast after", "cast beside", "computed"],
)
def test_tosa_takes_a_slice_whose_size_is_given_elsewhere(sized):
    text = function("%x: <4xi32>, %n: index", sized, "<2xi32>")
    assert run(text, np.arange(4, dtype=np.int32), np.int32(2)).tolist() == [1, 2]


def test_an_i64_sum_that_may_outgrow_32_bits_is_refused():
    with pytest.raises(TosaError, match=r"linalg\.matmul: its i64 result may not fit"):
        read(named_operation("linalg.matmul", "i16", "i64"))


@pytest.mark.parametrize("text", [EVERY_SYNTAX, GENERIC_SYNTAX], ids=["custom", "generic"])
def test_damaged_text_is_folded_or_refused(text, tmp_path):
    def compile(path):
        tosaspv.fold(tosaspv.load(path))

    assert 0 < fuzz(compile, tmp_path / "model.mlir", text.encode(), 400, text=True) < 400
