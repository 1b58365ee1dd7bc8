"""ONNX Runtime's own operators give what it gives."""

import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from support.onnx_cases import Drawing
from support.onnx_contributed_cases import CONTRIBUTED, CONTRIBUTED_SEEDS
from support.onnx_models import MICROSOFT, floats

from tosaspv import UnsupportedError
from tosaspv.importers.onnx.schemas import plain_attribute
from tosaspv.importers.onnx.translators import translator_for


@pytest.mark.parametrize("name", CONTRIBUTED)
def test_agrees(name):
    rounds_again = name in ("quantized_softmax", "quantized_operators")
    for seed in range(CONTRIBUTED_SEEDS):
        model = Drawing(seed)
        model.since(17)
        model.assert_agrees(CONTRIBUTED[name](model), steps=int(rounds_again))


def test_defaults_are_the_runtimes():
    """It writes every default into the models that it saves."""
    compared = 0
    for schema in get_all_operator_schema():
        translator = schema.domain == MICROSOFT and translator_for(MICROSOFT, schema.name, 1)
        for name, attribute in schema.attributes.items() if translator else ():
            default = onnx.AttributeProto.FromString(attribute._default_value)
            if default.type and name not in (*translator.ignores, *translator.passes):
                ours = {each.name: each.default for each in translator.function.named}
                found = (ours | translator.assumes)[name]
                assert found == pytest.approx(plain_attribute(default)), (schema.name, name)
                compared += 1
    assert compared > 30


def test_a_feature_that_is_not_translated_is_refused_by_name():
    model = Drawing(0)
    operands = model.x([1, 2, 8]), floats(model.rng, 8, 24)
    model.graph(model.contributed("Attention", *operands, num_heads=2, do_rotary=0))
    with pytest.raises(UnsupportedError, match=r"com\.microsoft\.Attention.*'do_rotary'"):
        model.graph(model.contributed("Attention", *operands, num_heads=2, do_rotary=1))


@pytest.mark.parametrize("value", [0, 1, "", [0]])
def test_an_attribute_that_is_not_known_is_refused_at_any_value(value):
    model = Drawing(0)
    with pytest.raises(UnsupportedError, match="attribute 'novel' is not supported"):
        model.graph(model.contributed("Gelu", model.x([2]), novel=value))


def test_a_result_that_is_not_supported_may_be_named_but_not_used():
    model = Drawing(0)
    operands = model.x([1, 2, 4]), model.x([1, 2, 4]), model.data([4])
    y, mean, _, total = model.contributed("SkipLayerNormalization", *operands, outputs=4)
    model.assert_agrees([y, total])
    with pytest.raises(UnsupportedError, match="its output 1 is not supported"):
        model.graph(model.Neg(mean))
