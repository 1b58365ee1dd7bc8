"""Dense convolutions and MATMUL, each as a sum of products."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosaspv import ops
from tosaspv.codegen.expand.expansions import Users, expansion
from tosaspv.codegen.expand.narrow_weights import kept_packed, may_stay_narrow
from tosaspv.codegen.step_builder import Builder, Origin, number
from tosaspv.codegen.strategies.products.problem import Product, Weights
from tosaspv.codegen.strategies.sums import sum_type, with_bias
from tosaspv.ir import DType, Ints, Node, TensorType, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.traits import Trait
from tosaspv.ops.windows import Window

_MOST_FOLLOWERS = 8


@expansion(ops.conv2d, ops.conv3d, ops.transpose_conv2d)
def _convolution(
    build: Builder,
    node: Node,
    input: Value,
    weight: Value,
    bias: Value,
    input_zp: Value,
    varies: Sequence[bool],
) -> Value:
    problem = product_of(node, Weights.VARYING if varies[1] else Weights.FIXED)
    if build.before:
        problem = replace(problem, taps_before=math.prod(build.before[0].inputs[1].shape[:2]))
    # A larger window uses each weight so often that unpacking it each time would not pay.
    is_matrix = problem.filters.shape[2] == 1 and node.op is not ops.transpose_conv2d
    may_pack = is_matrix and may_stay_narrow(build, weight)
    if may_pack and (filters := kept_packed(build, 1, problem.filters.shape)):
        problem = replace(problem, weights=Weights.PACKED)
    else:
        filters = build.packing.reshape(weight, problem.filters.shape)
    sums = build.solve(problem, input, filters, input_zp)
    return build.cast(with_bias(build, sums, bias), node.output.dtype)


def product_of(convolution: Node, weights: Weights) -> Product:
    input, weight, _, _, weight_zp = convolution.inputs
    columns, *kernel, channels = weight.shape
    return Product(
        input.type,
        TensorType(weight.dtype, (1, columns, math.prod(kernel), channels)),
        _window(convolution, tuple(kernel)),
        TensorType(sum_type(convolution.output.dtype), convolution.output.shape),
        weights,
        weight_zp=int(number(weight_zp)),
        allows_half_sums=convolution.attributes["acc_type"] is DType.FP16,
        has_local_bound=convolution.attributes["local_bound"],
    )


def depthwise_before(node: Node, users: Users) -> Origin:
    """For a 1 by 1 convolution: a depthwise one and its followers, if nothing else needs them."""
    if node.op is not ops.conv2d or node.inputs[1].shape[1:3] != (1, 1):
        return ()
    if node.output.shape[:3] != node.inputs[0].shape[:3] or any(node.attributes["pad"]):
        return ()
    found: dict[Node, None] = {}
    pending = [node.inputs[0]]
    while pending:
        maker = (value := pending.pop()).producer
        if maker is None or value.shape != node.inputs[0].shape or len(found) > _MOST_FOLLOWERS:
            return ()
        if maker in found or not users[value] <= {node, *found}:
            continue  # Its last user to be found leads here again.
        found[maker] = None
        if operator_of(maker).has(Trait.ELEMENTWISE):
            pending += [operand for operand in maker.inputs if operand.known is None]
    makers = [each for each in found if not operator_of(each).has(Trait.ELEMENTWISE)]
    operands = {x.producer for each in found if each not in makers for x in each.inputs}
    if [each.op for each in makers] != [ops.depthwise_conv2d] or operands - {None, *found}:
        return ()
    return tuple(reversed(found))


def _window(node: Node, kernel: Ints) -> Window:
    given = node.attributes
    if node.op is ops.transpose_conv2d:
        return Window.transposed(kernel, given["stride"], given["out_pad"])
    return Window.stated(kernel, given["stride"], given["pad"], given["dilation"])


@expansion(ops.matmul)
def _matmul(
    build: Builder,
    a: Value,
    b: Value,
    a_zp: Value,
    b_zp: Value,
    output: TensorType,
    tables: Sequence[Value],
    varies: Sequence[bool],
) -> Value:
    pack, (batches, depth, columns) = build.packing, b.shape
    shape = (batches, columns, 1, depth)
    filters = pack.reshape(pack.transpose(b, (0, 2, 1)), shape)
    weights = Weights.VARYING if varies[1] else _kind_of(filters, tables)
    may_pack = weights is Weights.FIXED and batches == 1 and may_stay_narrow(build, b)
    if may_pack and (packed := kept_packed(build, 1, shape, is_transposed=True)):
        filters, weights = packed, Weights.PACKED
    problem = Product(
        a.type,
        filters.type,
        Window.of([1]),
        TensorType(sum_type(output.dtype), output.shape),
        weights,
        weight_zp=int(number(b_zp)),
        allows_half_sums=output.dtype is DType.FP16,
    )
    return build.cast(build.solve(problem, a, filters, a_zp), output.dtype)


def _kind_of(filters: Value, tables: Sequence[Value]) -> Weights:
    data = filters.known
    is_tied = (
        data is not None
        and data.flags.c_contiguous
        and any(
            table.type.size == data.size and np.may_share_memory(table.known, data)
            for table in tables
        )
    )
    return Weights.TIED if is_tied else Weights.FIXED
