"""Short chains of operators give what ONNX Runtime and LiteRT give, on awkward numbers.

`CHAIN_SEEDS=0:20000` runs those seeds on `numpy`, and a tenth of them on `compute`.
"""

import os

import pytest
from support.chains import judge
from support.onnx_chains import OnnxChain
from support.tflite_chains import TfliteChain

SEEDS = range(*map(int, os.environ.get("CHAIN_SEEDS", "0:100").split(":")))


@pytest.mark.parametrize("chain", [OnnxChain, TfliteChain])
@pytest.mark.parametrize(("backend", "every"), [("numpy", 1), ("compute", 10)])
def test_chains_agree_with_their_framework(chain, backend, every):
    seeds, judged, faults = SEEDS[::every], 0, []
    for seed in seeds:
        try:
            judged += judge(chain(seed), backend)
        except AssertionError as error:
            faults.append(f"seed {seed}: {error}")
    assert not faults, "\n".join(faults)
    assert judged > 4 * len(seeds)
