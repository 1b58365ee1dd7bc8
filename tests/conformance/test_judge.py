from collections import Counter

import numpy as np
import pytest
from support.cases import arm_accepts, numpy_results, our_fault, perturbed, sample

from tosaspv.conformance.judge import find_fault
from tosaspv.ir import DType, FormatError, UnsupportedError


def test_verdicts_on_perturbed_results_are_arms():
    rng, verdicts = np.random.default_rng(0), Counter()
    for case in sample("positive"):
        for name, dtype, result in numpy_results(case):
            mode = case.accuracy[name]["mode"]
            if verdicts[mode, False] >= 40:
                continue
            for attempt in perturbed(result, rng):
                fault = our_fault(case, name, dtype, attempt)
                is_accepted = arm_accepts(case, name, dtype, attempt)
                verdicts[mode, is_accepted] += 1
                may_be_stricter = mode == "DOT_PRODUCT" and dtype is DType.FP32
                if not (is_accepted and may_be_stricter):
                    assert (fault is None) == is_accepted, (case.name, fault)
    for mode in ("ULP", "ABS_ERROR", "DOT_PRODUCT", "FP_SPECIAL", "MAX_RELATIVE", "PRECOMPUTED"):
        assert verdicts[mode, True] and verdicts[mode, False], mode


def dot_product_fault(roundings, data_set=3):
    """Of results whose errors are `roundings`, with four roundings in each sum."""
    ones = np.ones(len(roundings))
    accuracy = {"mode": "DOT_PRODUCT", "dot_product_info": {"s": data_set, "ksb": 4}}
    reference = ones - np.array(roundings) * 2.0**-24
    return find_fault(ones.astype(np.float32), reference, ones, DType.FP32, accuracy)


def test_a_dot_product_is_judged_on_each_error_the_variance_and_the_bias():
    assert dot_product_fault([8] + [0] * 999) is None
    assert "1 of 1000" in dot_product_fault([9] + [0] * 999)
    assert dot_product_fault([2, -2] * 500) is None
    assert "variance" in dot_product_fault([3, -3] * 500)
    assert "biased" in dot_product_fault([1] * 1000)
    assert dot_product_fault([1] * 1000, data_set=0) is None


def test_inexact_rescaling_is_judged_as_unsigned_where_it_is():
    def fault(result):
        accuracy = {"mode": "RESCALE_INEXACT", "rescale_inexact_info": {"unsigned_data": True}}
        return find_fault(np.int8([result]), np.int8([127]), np.int8([-128]), DType.INT8, accuracy)

    assert (fault(127), fault(-128)) == (None, None)
    assert "least 127, most 128" in fault(0)


def test_the_wrong_shape_or_type_is_a_fault():
    reference = np.zeros(2, np.int32)
    assert "should be int32[2]" in find_fault(reference[:1], reference, None, DType.INT32, {})
    assert "int64" in find_fault(reference.astype(np.int64), reference, None, DType.INT32, {})


@pytest.mark.parametrize(
    ("accuracy", "error"),
    [
        ({}, UnsupportedError),
        ({"mode": "NEW"}, UnsupportedError),
        ({"mode": "ULP"}, FormatError),
        ({"mode": "PRECOMPUTED"}, FormatError),
    ],
)
def test_no_verdict_is_given_without_a_rule(accuracy, error):
    with pytest.raises(error):
        find_fault(np.zeros(1, np.float32), np.zeros(1), None, DType.FP32, accuracy)
