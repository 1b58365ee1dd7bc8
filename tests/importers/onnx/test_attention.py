"""Masks and caches, in every form of attention, against ONNX Runtime."""

import numpy as np
import pytest
from support.onnx_cases import Drawing
from support.onnx_models import assert_close, runtime_results

import tosaspv
from tosaspv.codegen import lower
from tosaspv.program.device_profile import FAMILIES

GROUPS = {"num_heads": 4, "kv_num_heads": 2}


def drawing(seed=0):
    model = Drawing(seed)
    model.opset = 24
    return model


def results(model, outputs, backend="numpy"):
    return list(tosaspv.Session(model.graph(outputs), backend).run(model.feeds).values())


@pytest.mark.parametrize("seed", range(40))
def test_the_standard_operator(seed):
    m = drawing(seed)
    cache, is_joined = m.one_of(None, "past", "lengths"), m.between(0, 1)
    earlier = m.between(1, 3) if cache == "past" else 0
    sizes = (4, 3, 8), (2, 5, 8), (2, 5, 6)
    parts = [
        m.x([2, rows, heads * width] if is_joined else [2, heads, rows, width])
        for heads, rows, width in sizes
    ]
    mask = m.maybe(m.x([*m.one_of([], [2, 1], [2, 4]), 3, 5 + earlier], m.one_of(np.float32, bool)))
    past = [m.x([2, 2, earlier, width]) if earlier else None for width in (8, 6)]
    lengths = [m.input([m.between(1, 5), 5])] if cache == "lengths" else []
    options = {"q_num_heads": 4, "kv_num_heads": 2} if is_joined else {}
    options |= {"is_causal": m.between(0, 1), "softcap": m.maybe(1.5), "scale": m.maybe(0.2)}
    options |= {"qk_matmul_output_mode": m.between(0, 3)}
    outputs = ["y", *(["keys", "values"] if earlier else ["", ""]), "scores"]
    expected = runtime_results(
        m.proto(m.Attention(*parts, mask, *past, *lengths, outputs=outputs, **options)), m.feeds
    )
    for found, wanted in zip(results(m, outputs), expected, strict=True):
        # The runtime hides a key with the lowest float, where ONNX has minus infinity.
        assert_close(found, np.where(wanted < -1e38, np.float32(-np.inf), wanted))


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("hidden", [False, -np.inf])
def test_a_query_that_sees_no_key_gives_zeros_and_a_nan_stays(backend, hidden):
    m = drawing()
    query, mask = m.data([1, 2, 3, 8]), np.ones((3, 4), np.float32 if hidden else bool)
    query[0, 0, 2, 0], mask[1] = np.nan, hidden
    y = m.Attention(m.input(query), m.x([1, 2, 4, 8]), m.x([1, 2, 4, 8]), m.input(mask))
    [found] = results(m, y, backend)
    assert not found[:, :, 1].any()
    assert np.isnan(found).any(-1).tolist() == [[[False, False, True], [False] * 3]]


def standard_cache(m, keys, values):
    return m.Attention(m.x([2, 4, 1, 16]), keys, values, None, None, None, m.input([4, 2]))


def grouped_cache(m, keys, values, **options):
    parts = [m.x([2, 1, heads * 16]) for heads in (4, 2, 2)]
    lengths = m.input(np.int32([3, 1])), np.int32(9)
    options |= GROUPS | {"outputs": 3}
    return m.contributed("GroupQueryAttention", *parts, keys, values, *lengths, **options)[0]


def grouped_cache_both_ways(m, keys, values):
    return grouped_cache(m, keys, values, causal=0)


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("attend", [standard_cache, grouped_cache, grouped_cache_both_ways])
def test_the_unused_part_of_a_cache_is_not_read(attend, backend):
    m = drawing()
    caches = [m.x([2, 2, 9, 16]) for _ in range(2)]
    y = attend(m, *caches)
    [expected] = runtime_results(m.proto(y), m.feeds)
    for cache in caches:
        m.feeds[cache][0, :, 4:], m.feeds[cache][1, :, 2:] = np.nan, np.inf
    assert_close(*results(m, y, backend), expected)


@pytest.mark.parametrize("family", ["cpu", "mali"])
@pytest.mark.parametrize("attend", [standard_cache, grouped_cache])
def test_a_cache_is_masked_within_the_attention_kernel(attend, family):
    m = drawing()
    graph = tosaspv.fold(m.graph(attend(m, m.x([2, 2, 9, 16]), m.x([2, 2, 9, 16]))))
    dispatches = lower(graph, FAMILIES[family]).dispatches
    [kernel] = [each for each in dispatches if "MATMUL" in each.operators]
    assert kernel.name.startswith("attention")
    assert not any("SELECT" in each.operators for each in dispatches if each is not kernel)


@pytest.mark.parametrize("causal", [0, 1])
def test_a_batch_of_prompts(causal):
    m = drawing()
    parts = [m.x([2, 5, heads * 16]) for heads in (4, 2, 2)]
    operands = *parts, None, None, m.input(np.int32([4, 2])), np.int32(5)
    y, _, _ = m.contributed("GroupQueryAttention", *operands, causal=causal, outputs=3, **GROUPS)
    [found], [expected] = results(m, y), runtime_results(m.proto(y), m.feeds)
    assert_close(found[0], expected[0])
    assert_close(found[1, :3], expected[1, :3])  # The rest is padding.


@pytest.mark.parametrize("earlier", [None, 0, 2])
@pytest.mark.parametrize("keys", [2, 5])
def test_causal_attention_counts_from_the_end_of_the_past(earlier, keys):
    m = drawing()
    past = [None if earlier is None else m.x([1, 2, earlier, 8]) for _ in range(2)]
    operands = m.x([1, 2, 16]), m.x([1, keys, 16]), m.x([1, keys, 16]), None, None, None, *past
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 3}
    m.assert_agrees(m.contributed("MultiHeadAttention", *operands, **options))


def test_an_empty_past():
    m = drawing()
    operands = m.x([1, 3, 8]), m.data([8, 24]), m.data([24]), None, m.x([2, 1, 2, 0, 4])
    fused = m.contributed("Attention", *operands, num_heads=2, unidirectional=1, outputs=2)
    heads, past = m.x([1, 2, 3, 8]), m.x([1, 2, 0, 8])
    standard = m.Attention(heads, heads, heads, None, past, past, is_causal=1, outputs=3)
    m.assert_agrees([*fused, *standard])
