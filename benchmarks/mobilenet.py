"""MobileNetV2 (Sandler and others, 2018) at 224 by 224, with seeded random weights."""

import numpy as np

import tosaspv
from tosaspv import ops

SIZE, CLASSES = 224, 1000
_STAGES = (
    # Expansion, channels, blocks, and the first block's stride.
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def build():
    random = np.random.default_rng(0)

    def normal(shape, terms):
        return random.normal(0, terms**-0.5, shape).astype(np.float32)

    def convolution(x, channels, size=1, stride=1):
        weight = normal((channels, size, size, x.shape[-1]), size * size * x.shape[-1])
        return ops.conv2d(x, weight, normal(channels, 100), **_window(size, stride))

    def depthwise(x, stride):
        weight, bias = normal((3, 3, x.shape[-1], 1), 9 / 4), normal(x.shape[-1], 100)
        return ops.depthwise_conv2d(x, weight, bias, **_window(3, stride))

    image = ops.input("image", (1, SIZE, SIZE, 3), "f32")
    x = _relu6(convolution(image, 32, size=3, stride=2))
    for expansion, channels, blocks, stride in _STAGES:
        for block in range(blocks):
            y = _relu6(convolution(x, expansion * x.shape[-1])) if expansion > 1 else x
            y = convolution(_relu6(depthwise(y, 1 if block else stride)), channels)
            x = ops.add(x, y) if block else y
    x = ops.avg_pool2d(_relu6(convolution(x, 1280)), kernel=x.shape[1:3])
    return tosaspv.Graph([image], {"logits": ops.reshape(convolution(x, CLASSES), (1, CLASSES))})


def _window(size, stride):
    """TensorFlow's SAME padding, on an image of even size."""
    before = (size - stride) // 2
    return {"pad": (before, size - stride - before) * 2, "stride": (stride, stride)}


def _relu6(x):
    return ops.clamp(x, min_val=0, max_val=6)
