"""Conv2D, Rescale and ArgMax in ten lines: does a picture get brighter, or darker, to the right?"""

import numpy as np

import tosaspv
from tosaspv import ops

image = ops.input("image", (1, 1, 6, 1), "i8")
filters = np.array([[-1, 1], [1, -1]], np.int8).reshape(2, 1, 2, 1)  # Brighter, darker.
sums = ops.conv2d(image, filters)
scores = ops.rescale(sums, multiplier=1 << 30, shift=31, out_type="i8")  # Times a half.
graph = tosaspv.Graph([image], {"slope": ops.argmax(scores, axis=3)})

tosaspv.save(graph, "slope.spv")  # Folds, checks, writes and runs spirv-val.
with tosaspv.Session(graph) as session:
    pixels = np.array([0, 40, 90, 50, 10, 70], np.int8).reshape(1, 1, 6, 1)
    print(session.run([pixels])["slope"])  # [[[0 0 1 1 0]]]
