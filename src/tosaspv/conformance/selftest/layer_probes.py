"""Probes in the shapes of networks' layers. Odd sizes leave tiles partly filled."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosaspv import ops
from tosaspv.conformance.selftest.draft import Draft, Probe
from tosaspv.ir import DType, Ints, Value

F32, F16, I8, I16 = DType.FP32, DType.FP16, DType.INT8, DType.INT16
_SAME = (1, 1, 1, 1)


def _weight(draft: Draft, shape: Ints, dtype: DType) -> Value:
    return draft.weight(shape, I8 if dtype.is_integer else dtype)


def _convolution(image: Ints, weight: Ints, step: int, dtype: DType, draft: Draft) -> list[Value]:
    x, filters = draft.input(image, dtype), _weight(draft, weight, dtype)
    pad, zero_point = (weight[1] // 2,) * 4, -3 if dtype is I8 else 0
    return [ops.conv2d(x, filters, input_zp=zero_point, pad=pad, stride=(step, step))]


def _transposed(dtype: DType, draft: Draft) -> list[Value]:
    x = draft.input((1, 9, 11, 16), dtype)
    return [ops.transpose_conv2d(x, _weight(draft, (12, 4, 4, 16), dtype), stride=(2, 2))]


def _depthwise(dtype: DType, draft: Draft) -> list[Value]:
    return [
        ops.depthwise_conv2d(draft.input(image, dtype), _weight(draft, weight, dtype), pad=_SAME)
        for image, weight in [((1, 29, 31, 32), (3, 3, 32, 1)), ((2, 7, 9, 3), (3, 2, 3, 2))]
    ]


def _product(sizes: Ints, is_layer: bool, dtype: DType, draft: Draft) -> list[Value]:
    batches, rows, depth, columns = sizes
    right = (draft.weight if is_layer else draft.input)((batches, depth, columns), dtype)
    return [ops.matmul(draft.input((batches, rows, depth), dtype), right)]


def _poolings(dtype: DType, draft: Draft) -> list[Value]:
    x = draft.input((1, 15, 17, 24), dtype)
    return [
        ops.max_pool2d(x, kernel=(3, 3), stride=(2, 2), pad=_SAME),
        ops.avg_pool2d(x, kernel=(3, 3), stride=(1, 1), pad=_SAME),
        ops.avg_pool2d(x, kernel=(15, 17), stride=(1, 1)),
    ]


def _reductions(dtype: DType, draft: Draft) -> list[Value]:
    results = []
    for shape in [(37, 5, 1), (37, 384, 1), (3, 70, 24), (1, 70_001, 1)]:
        x = draft.input(shape, dtype)
        results += [ops.reduce_max(x, 1), ops.argmax(x, 1)]
    summed = F32 if dtype.is_float else DType.INT32
    sums = [ops.reduce_sum(draft.input(shape, summed), 1) for shape in [(37, 384), (3, 70, 24)]]
    return results + sums


def _softmax(x: Value) -> Value:
    powers = ops.exp(ops.sub(x, ops.reduce_max(x, x.rank - 1)))
    return ops.mul(powers, ops.reciprocal(ops.reduce_sum(powers, x.rank - 1)))


def _attention(rows: int, draft: Draft) -> list[Value]:
    queries, keys, values = (draft.input((3, each, 32), F32) for each in (rows, 75, 75))
    scores = ops.mul(ops.matmul(queries, ops.transpose(keys, (0, 2, 1))), 32**-0.5)
    return [ops.matmul(_softmax(ops.add(scores, draft.input((1, rows, 75), F32))), values)]


def _layouts(dtype: DType, draft: Draft) -> list[Value]:
    x, table = draft.input((1, 33, 35, 24), dtype), draft.input((2, 50, 12), dtype)
    indices = draft.given(np.stack([draft.random.permutation(50)[:9]] * 2).astype(np.int32))
    return [
        ops.transpose(x, (0, 3, 1, 2)),
        ops.concat([x, ops.reverse(x, 2)], 3),
        ops.pad(ops.slice(x, (0, 1, 2, 3), (1, 9, 9, 9)), (0, 0, 1, 2, 3, 0, 0, 1)),
        ops.gather(table, indices),
        ops.scatter(table, indices, draft.input((2, 9, 12), dtype)),
        *(
            ops.resize(x, (4, 2, 4, 2), (-1, -1), (1, 1), mode=mode)
            for mode in ("NEAREST_NEIGHBOR", "BILINEAR")
        ),
    ]


def _for_types(
    name: str, build: Callable[[DType, Draft], Sequence[Value]], *dtypes: DType
) -> dict[str, Probe]:
    return {f"{name} {dtype}": partial(build, dtype) for dtype in dtypes or (F32, F16, I8)}


PROBES: dict[str, Probe] = {
    **_for_types("CONV2D 3x3", partial(_convolution, (1, 30, 29, 64), (72, 3, 3, 64), 1)),
    **_for_types("CONV2D 1x1", partial(_convolution, (1, 14, 15, 96), (130, 1, 1, 96), 1)),
    **_for_types(
        "CONV2D first", partial(_convolution, (1, 33, 35, 3), (18, 5, 5, 3), 2), F32, I8, I16
    ),
    **_for_types("TRANSPOSE_CONV2D", _transposed, F32, I8),
    **_for_types("DEPTHWISE_CONV2D", _depthwise),
    **_for_types("MATMUL layer", partial(_product, (1, 130, 384, 200), True)),
    **_for_types("MATMUL inputs", partial(_product, (3, 70, 64, 66), False)),
    **_for_types("MATMUL one row", partial(_product, (1, 1, 576, 1001), True)),
    **_for_types("MATMUL tiny", partial(_product, (500, 3, 4, 2), False), F32, I8),
    **_for_types("MATMUL long", partial(_product, (1, 5, 20_000, 6), False), I8),
    **_for_types("poolings", _poolings),
    **_for_types("reductions", _reductions, F32, I8),
    **_for_types("layouts", _layouts),
    "softmax": lambda draft: [_softmax(draft.input((37, 500), F32))],
    "attention": partial(_attention, 70),
    "attention one row": partial(_attention, 1),
    "RFFT2D": lambda draft: ops.rfft2d(draft.input((2, 8, 16), F32)),
}
