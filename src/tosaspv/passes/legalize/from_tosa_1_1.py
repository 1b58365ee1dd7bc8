"""TOSA 1.1's operators as those of 1.0.

They are built unchecked, since 1.1 also has more types, which the next legalization sees to.
"""

from tosaspv import ops
from tosaspv.decompose.math.casts import from_unsigned
from tosaspv.decompose.operands import positions
from tosaspv.ir import DType, Node
from tosaspv.ops import tosa_1_1
from tosaspv.ops.conditions import shape_values
from tosaspv.ops.target import Target
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import unchecked
from tosaspv.passes.rules import Replacement


@legalization(tosa_1_1.avg_pool2d_adaptive, tosa_1_1.max_pool2d_adaptive)
def adaptive_as_plain_pool(node: Node, target: Target) -> Replacement:
    """Replace an adaptive pooling with a plain one.

    Its kernel, stride and padding are constants, which become attributes.
    """
    op = ops.avg_pool2d if node.op is tosa_1_1.avg_pool2d_adaptive else ops.max_pool2d
    attributes = {**tosa_1_1.window_of(*node.inputs[-3:]), **node.attributes}
    return unchecked(op, node.inputs[:-3], attributes, node.output.type)


@legalization(tosa_1_1.matmul_t)
def transpose_then_matmul(node: Node, target: Target) -> Replacement:
    """Replace MATMUL_T with a TRANSPOSE and a MATMUL.

    If one matrix serves the whole batch, the batch's rows are one long matrix.
    """
    a, b, *zero_points = node.inputs
    batch, columns, depth = b.shape
    rows = a.type.size // (batch * depth)
    operands = [ops.reshape(a, [batch, rows, depth]), ops.transpose(b, [0, 2, 1]), *zero_points]
    type = node.output.type._replace(shape=(batch, rows, columns))
    return ops.reshape(unchecked(ops.matmul, operands, node.attributes, type), node.output.shape)


@legalization(tosa_1_1.row_gather)
def gather_each_row(node: Node, target: Target) -> Replacement:
    """Replace ROW_GATHER with a GATHER that has an index for each row.

    The rows of one index follow each other.
    """
    values, indices, row_count = node.inputs
    steps = positions(shape_values(row_count)[0], 2, 3)
    rows = ops.add(ops.reshape(indices, [*indices.shape, 1]), steps)
    operands = [values, ops.reshape(rows, node.output.shape[:2])]
    return unchecked(ops.gather, operands, {}, node.output.type)


@legalization(tosa_1_1.argmin)
def argmin_as_argmax(node: Node, target: Target) -> Replacement:
    """Replace ARGMIN with the ARGMAX of the negated floats, or of the inverted integers.

    Both reverse the order and keep ties and NaN, and neither can overflow.
    """
    (source,) = node.inputs
    if source.dtype.is_float:
        mirrored = ops.negate(ops.cast(source, DType.FP16) if source.dtype.bits == 8 else source)
    else:
        mirrored = ops.bitwise_not(source)
    return unchecked(ops.argmax, [mirrored], node.attributes, node.output.type)


@legalization(tosa_1_1.unsigned_cast)
def extend_then_cast(node: Node, target: Target) -> Replacement:
    """Zero-extend unsigned integers to i32 before their CAST.

    Unsigned i32 has no such value, and can only become another integer, with the same low bits.
    """
    (source,) = node.inputs
    if source.dtype is not DType.INT32:
        source = from_unsigned(source)
    elif node.output.dtype.is_float:
        return None
    return unchecked(ops.cast, [source], node.attributes, node.output.type)


LEGALIZATIONS = (
    adaptive_as_plain_pool,
    transpose_then_matmul,
    gather_each_row,
    argmin_as_argmax,
    extend_then_cast,
)
