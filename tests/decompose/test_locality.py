"""An odd pixel spoils only the results of a framework's convolution whose windows hold it."""

import numpy as np
import pytest

from tosaspv import Graph, Session, ops
from tosaspv.decompose.nn.convolution import convolve, convolve_transposed
from tosaspv.decompose.nn.windows import Window


@pytest.mark.parametrize("convolution", [convolve, convolve_transposed])
def test_an_odd_pixel_stays_in_its_windows(convolution):
    """At this size TOSA's own CONV2D, without `local_bound`, runs as Winograd's."""
    random = np.random.default_rng(0)
    weight = ops.const(random.standard_normal((64, 3, 3, 64), np.float32) / 24)
    x, pixels = ops.input("x", (1, 32, 32, 64), "f32"), random.standard_normal((1, 32, 32, 64), "f")
    y = convolution(x, weight, None, Window.of((3, 3), None, None, [(1, 1), (1, 1)]))
    elsewhere = np.ones((32, 32), bool)
    elsewhere[12:15, 12:15] = False
    with Session(Graph([x], {"y": y}), "compute") as session:
        expected = session.run(pixels)["y"][0, elsewhere]
        for odd in (np.nan, np.inf, 65535):
            pixels[0, 13, 13] = odd
            np.testing.assert_array_equal(session.run(pixels)["y"][0, elsewhere], expected)
