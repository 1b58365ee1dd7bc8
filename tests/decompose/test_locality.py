"""An odd pixel spoils only the results of a framework's operator that depend on it."""

import numpy as np
import pytest
from support.decomposing import graph_of

from tosaspv import Graph, Session, ops
from tosaspv.decompose.nn import recurrent, regions, resizing, sampling
from tosaspv.decompose.nn.convolution import convolve, convolve_transposed
from tosaspv.ops.windows import Window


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


def _grid(*places):
    return ops.const([[[(across, down) for down in places for across in places]]], "f32")


def _deformed(x):
    weight, offsets = ops.const(np.ones((1, 2, 2, 1))), ops.const(np.full((1, 4, 4, 8), -2.0))
    return regions.convolve_deformed(x, weight, None, Window.of((2, 2)), 1, offsets, None)


def _region(x):
    boxes, images = ops.const([[-9.0, -9, 3, 3], [1, 1, 5, 5]]), ops.const([0, 0])
    return regions.align_regions(x, boxes, images, (2, 2), 1, least_side=None, takes_greatest=False)


def _diagonal_lstm(x):
    cell = recurrent.Lstm(ops.const(np.ones((20, 5))), ops.const(np.full(20, 0.5)))
    return cell.step(ops.const(np.zeros((5, 20))), [ops.reshape(x, (5, 5))] * 2)[1]


SAMPLINGS = {
    "outside": lambda x: sampling.grid_sample(x, _grid(-3, -0.7, 0.1, 3)),
    "outside, nearest": lambda x: sampling.grid_sample(x, _grid(-3, -0.7, 0.1, 3), "nearest"),
    "on pixels": lambda x: sampling.grid_sample(x, _grid(-1, 0, 0.5), "linear", "border", True),
    "cubic": lambda x: sampling.grid_sample(x, _grid(-3, 0, 0.5), "cubic", "zeros", True),
    "deformed": _deformed,
    "region": _region,
    "doubled": lambda x: resizing.resize(x, (1, 10, 10, 1), "linear", "asymmetric"),
    "tripled": lambda x: resizing.resize(x, (1, 15, 10, 1), "linear"),
    "corners": lambda x: resizing.resize(x, (1, 9, 7, 1), "linear", "align_corners"),
    "cubic resize": lambda x: resizing.resize(x, (1, 9, 9, 1), "cubic", "align_corners"),
    "antialiased": lambda x: resizing.resize(x, (1, 3, 3, 1), "linear", antialias=True),
    "dilated transposed": lambda x: convolve_transposed(
        x, ops.const(np.ones((1, 2, 2, 1))), None, Window.of((2, 2), (3, 2), (2, 2))
    ),
    "diagonal LSTM": _diagonal_lstm,
}


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("name", SAMPLINGS)
def test_a_weight_of_zero_lets_nothing_through(name, backend):
    """A result depends on a pixel if another ordinary value there changes it."""
    image = np.random.default_rng(0).standard_normal((1, 5, 5, 1), "f")
    with Session(graph_of(SAMPLINGS[name], image), backend) as session:

        def result_with(pixel, value):
            changed = image.copy()
            changed.flat[pixel] = value
            return session.run(changed)["output_0"]

        for pixel in range(0, image.size, 2):
            expected = result_with(pixel, 0)
            is_apart = result_with(pixel, 1000) == expected
            for odd in (np.nan, np.inf):
                np.testing.assert_array_equal(result_with(pixel, odd)[is_apart], expected[is_apart])
