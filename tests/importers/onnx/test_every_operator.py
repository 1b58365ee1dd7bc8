"""Each translator is called by a test that has an oracle. These are the ones that no case draws."""

import numpy as np
import pytest
from onnx import TensorProto, defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support.onnx_cases import CASES, SEEDS, Drawing
from support.onnx_contributed_cases import CONTRIBUTED, CONTRIBUTED_SEEDS
from support.onnx_models import assert_close, subgraph

import tosaspv
from tosaspv.importers.onnx.translators import TRANSLATORS, translator_for

BY_RUNTIME, BY_REFERENCE = [], []


def by_runtime(build):
    BY_RUNTIME.append(build)
    return build


def by_reference(build):
    """ONNX Runtime has no kernel for these, so ONNX's own evaluator is the oracle."""
    BY_REFERENCE.append(build)
    return build


def both_ways(m, names, *arrays, **attributes):
    """Of inputs, and of constants, which the reader evaluates itself."""
    ways = [m.input(each) for each in arrays], arrays
    return [m.node(name, *operands, **attributes) for name in names.split() for operands in ways]


@by_runtime
def functions(m):
    x, inside = m.data([40]) * 2, m.rng.uniform(-0.95, 0.95, 40).astype(np.float32)
    names = "Abs Neg Sign Floor Ceil Round Reciprocal Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh "
    names += "Sigmoid Relu Softplus Softsign Elu Selu Celu HardSigmoid HardSwish Mish Gelu "
    names += "LeakyRelu ThresholdedRelu Shrink Identity Softmax LogSoftmax Hardmax"
    odd = np.float32([1, np.inf, -np.inf, np.nan])
    return [
        *both_ways(m, names, x),
        *both_ways(m, "Sqrt Log Acosh", np.abs(x) + 1),
        *both_ways(m, "Asin Acos Atanh Tan", inside),
        *both_ways(m, "IsNaN IsInf", odd),
        *both_ways(m, "IsInf", odd, detect_negative=0),
    ]


@by_runtime
def pairs(m):
    a, b = m.rng.integers(1, 4, (2, 30)).astype(np.float32) * np.float32([1, -1] * 15)
    p, q = m.data([2, 30], bool)
    bits, places = m.data([30], np.uint8), m.rng.integers(0, 8, 30, np.uint8)
    names = "Add Sub Mul Div Max Min Sum Mean PRelu Equal Less LessOrEqual Greater GreaterOrEqual"
    return [
        *both_ways(m, names, a, b),
        *both_ways(m, "Mod CastLike", *m.rng.integers(1, 9, (2, 30)) * [[-3], [1]]),
        *both_ways(m, "CastLike", a * 1.3, np.int32([0])),
        *both_ways(m, "And Or Xor", p, q),
        *both_ways(m, "Not", p),
        *both_ways(m, "Where", p, a, b),
        *both_ways(m, "BitwiseAnd BitwiseOr BitwiseXor", *m.data([2, 30], np.int32)),
        *both_ways(m, "BitwiseNot", bits),
        *(
            y
            for way in ("LEFT", "RIGHT")
            for y in both_ways(m, "BitShift", bits, places, direction=way)
        ),
    ]


@by_runtime
def reductions(m):
    names = "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp"
    x = np.abs(m.data([2, 3, 4, 2])) + 0.5
    return [
        *(m.node(f"Reduce{name}", m.input(x), [1, -1]) for name in names.split()),
        *both_ways(m, "ArgMax ArgMin GlobalAveragePool GlobalMaxPool GlobalLpPool", x),
    ]


@by_runtime
def movements(m):
    image, matrix = m.x([1, 8, 2, 4]), m.x([3, 4])
    value = numpy_helper.from_array(np.int32([7]))
    return [
        *(m.DepthToSpace(image, blocksize=2, mode=mode) for mode in (None, "DCR", "CRD")),
        m.SpaceToDepth(image, blocksize=2),
        *(m.CenterCropPad(image, sizes, axes=[1, -1]) for sizes in ([3, 7], [11, 1], [4, 6])),
        *(m.Trilu(matrix, 1, upper=upper) for upper in (0, 1)),
        m.ReverseSequence(matrix, m.input([1, 3, 2, 3])),
        m.Compress(matrix, [True, False, True], axis=0),
        *m.Dropout(matrix, outputs=2),
        m.ConstantOfShape(m.Shape(image, start=1, end=-1), value=value),
        m.Range(m.Constant(value_int=2), m.Size(matrix), 3),
        m.EyeLike(matrix, k=1),
        m.NonZero(m.data([3, 4], bool)),
    ]


@by_runtime
def geometry(m):
    image, window = m.x([2, 2, 5, 7]), {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = m.MaxPool(image, outputs=2, **window)
    even = m.MaxPool(m.x([1, 2, 4, 6]), outputs=2, **window)
    sizes = [2, 1, 3, 4], [2, 1, 2, 3, 4]
    return [
        m.MaxUnpool(*pooled, m.Shape(image), **window),
        m.MaxUnpool(*even, **window),
        *(
            m.AffineGrid(m.x([2, len(size) - 2, len(size) - 1]), size, align_corners=corners)
            for size in sizes
            for corners in (0, 1)
        ),
    ]


@by_runtime
def losses(m):
    scores, labels, weights = m.x([3, 4, 2]), m.input([[0, 3], [2, 2], [1, 0]]), m.x([4])
    return [
        m.node(name, scores, labels, each, reduction=reduction, ignore_index=ignored)
        for name in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        for reduction in ("none", "sum", "mean")
        for each, ignored in ((None, None), (None, 2), (weights, 0))
    ]


@by_runtime
def sequences(m):
    a, b = m.x([2, 3]), m.x([2, 3])
    items = m.SequenceInsert(m.SequenceInsert(m.SequenceEmpty(), a), b, 0)
    tensors = [(name, TensorProto.FLOAT, None) for name in "pq"]
    body = subgraph([helper.make_node("Sub", ["p", "q"], ["r"])], tensors, ["r"])
    body.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    return [
        m.SequenceLength(items),
        m.SequenceAt(m.SequenceErase(m.SequenceConstruct(a, b, a), 0), -2),
        m.ConcatFromSequence(m.SplitToSequence(a, axis=1), axis=0),
        m.ConcatFromSequence(m.SequenceMap(items, a, body=body), axis=1, new_axis=1),
    ]


@by_runtime
def control(m):
    x, node, real = m.x([3, 2]), helper.make_node, TensorProto.FLOAT
    branches = {
        name: subgraph([node(operator, [x], [name])], [], [name])
        for name, operator in (("then_branch", "Neg"), ("else_branch", "Exp"))
    }
    step = [node("Sub", ["row", "sum"], ["next"])]
    carried = [("sum", real, [2]), ("row", real, [2])]
    counted = [("count", TensorProto.INT64, []), ("on", TensorProto.BOOL, []), carried[0]]
    turn = [node("Identity", ["on"], ["still"]), node("Sin", ["sum"], ["next"])]
    return [
        m.If(m.input(False), **branches),
        m.Scan(m.x([2]), x, body=subgraph(step, carried, ["next"]), num_scan_inputs=1),
        m.Loop(3, True, m.x([2]), body=subgraph(turn, counted, ["still", "next"])),
    ]


@by_runtime
def language_models(m):
    m.opset = 24
    x, heads, places = m.x([2, 3, 16]), m.x([2, 2, 3, 8]), m.input([[0, 2, 1], [4, 4, 3]])
    return [
        m.Attention(heads, heads, heads),
        m.RMSNormalization(x, m.data([16])),
        m.RotaryEmbedding(heads, *m.data([2, 5, 4]), places, interleaved=1),
        m.RotaryEmbedding(x, *m.data([2, 2, 3, 2]), num_heads=2, rotary_embedding_dim=4),
        m.TensorScatter(m.x([2, 2, 6, 8]), heads, m.input([1, 3])),
        m.TensorScatter(m.x([2, 2, 6, 8]), heads, m.input([1, 5]), mode="circular"),
    ]


@by_runtime
def old_forms(m):
    m.opset = 10
    x, places = m.x([2, 3, 4]), m.input(m.rng.random((2, 3, 4)).argsort(1))
    return [
        *(m.node(name, x) for name in ("Softmax", "LogSoftmax", "Hardmax")),
        m.Scatter(x, places, m.x([2, 3, 4]), axis=1),
        m.Resize(x, np.float32([1, 1, 1.5])),
        m.LayerNormalization(x, *m.data([2, 4])),
        m.LayerNormalization(x, m.data([3, 4], np.float16), axis=1),
    ]


@by_runtime
def oldest_forms(m):
    m.opset = 9
    return [m.Upsample(m.x([1, 2, 3, 4]), np.float32([1, 1, 2, 1.5]))]


@by_reference
def newest_forms(m):
    m.opset = 26
    x = m.x([3, 4])
    return [m.Swish(x, alpha=0.7), m.CumProd(x, 1, reverse=1)]


def built(build):
    model = Drawing(0)
    model.opset = 21
    return model, build(model)


def results_of(model, outputs):
    return list(tosaspv.Session(model.graph(outputs), "numpy").run(model.feeds).values())


@pytest.mark.parametrize("build", BY_RUNTIME)
def test_against_the_runtime(build):
    model, outputs = built(build)
    model.assert_agrees(outputs)


@pytest.mark.parametrize("build", BY_REFERENCE)
def test_against_the_reference(build):
    model, outputs = built(build)
    expected = ReferenceEvaluator(model.proto(outputs)).run(None, model.feeds)
    for pair in zip(results_of(model, outputs), expected, strict=True):
        assert_close(*pair)


def test_functions_near_zero():
    """Releases of ONNX differ on whether they have these, so they are called by name."""
    model = Drawing(0)
    x = model.data([9]) / 1000
    outputs = [model.node(name, model.input(x)) for name in ("Expm1", "Log1p")]
    model.opset = defs.onnx_opset_version()
    np.testing.assert_allclose(results_of(model, outputs), [np.expm1(x), np.log1p(x)], rtol=1e-5)


def test_groups_that_share_a_scale():
    old, new = Drawing(0), Drawing(0)
    old.opset, new.opset, parameters = 18, 21, np.float32([[2, 3], [-1, 5]])
    y = old.GroupNormalization(old.x([2, 6, 3]), *parameters, num_groups=2)
    z = new.GroupNormalization(new.x([2, 6, 3]), *parameters.repeat(3, 1), num_groups=2)
    new.assert_agrees(z)
    assert_close(*results_of(old, y), *results_of(new, z))


def test_a_response_norm_of_even_size_reaches_further_ahead():
    """ONNX Runtime takes only odd sizes. By the definition, size 2 sums channels c and c + 1."""
    model = Drawing(0)
    y = model.LRN(
        model.input(np.float32([1, 2, 3]).reshape(1, 3, 1, 1)), size=2, alpha=2.0, beta=1.0
    )
    np.testing.assert_allclose(results_of(model, y)[0].ravel(), [1 / 6, 2 / 14, 3 / 10], rtol=1e-6)


def test_every_translator_has_an_oracle():
    models = [built(build)[0] for build in (*BY_RUNTIME, *BY_REFERENCE)]
    for cases, seeds, opset in ((CASES, SEEDS, 1), (CONTRIBUTED, CONTRIBUTED_SEEDS, 17)):
        for build, seed in ((build, seed) for build in cases.values() for seed in range(seeds)):
            models.append(Drawing(seed))
            models[-1].since(opset)
            build(models[-1])
    called = {
        (node.domain, node.op_type, translator_for(node.domain, node.op_type, model.opset).since)
        for model in models
        for node in model.nodes
    }
    tested_above = {("", name, 1) for name in ("Expm1", "Log1p", "GroupNormalization")}
    every = {(*key, each.since) for key, versions in TRANSLATORS.items() for each in versions}
    assert every - called - tested_above == set()


def test_no_operator_up_to_opset_26_is_left_to_a_function_body():
    """Releases of ONNX correct those bodies, and results must not follow the installed one."""
    inlined = {
        schema.name
        for schema in defs.get_all_schemas_with_history()
        if schema.has_function or schema.has_context_dependent_function
        if not schema.domain and schema.since_version <= 26
        if not translator_for("", schema.name, schema.since_version)
    }
    assert inlined == {"Bernoulli"}  # Its body draws random numbers, and is refused.
