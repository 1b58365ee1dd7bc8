"""Determinants, by elimination with a pivot in each column."""

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.operands import demand, positions
from tosaspv.ir import Value

_MOST_ROWS = 256


@in_f32
def determinant(x: Value) -> Value:
    """Of each matrix in [..., n, n]."""
    return reductions.product(_pivots(x), -1)


def signed_log_determinant(x: Value) -> tuple[Value, Value]:
    """Its sign and the logarithm of its size, which stay in range where it would not."""
    pivots = _pivots(widened(x))
    sign = reductions.product(arithmetic.sign(pivots), -1)
    return cast(sign, x.dtype), cast(reductions.total(ops.log(ops.abs(pivots)), -1), x.dtype)


def _pivots(x: Value) -> Value:
    """[..., n] numbers whose product is the determinant."""
    is_square = x.rank >= 2 and x.shape[-1] == x.shape[-2]
    demand(is_square, "operand-shape", "the matrices must be square", input=x.type)
    statement = f"a matrix may have at most {_MOST_ROWS} rows"
    demand(x.shape[-1] <= _MOST_ROWS, "limit", statement, input=x.type)
    rows = shapes.reshape(x, (-1, *x.shape[-2:]))
    pivots = []
    for size in range(x.shape[-1], 1, -1):
        chosen = reductions.argmax(ops.abs(shapes.slice_axis(rows, 2, 0, 1)), 1)
        pivot, pivot_row = shapes.split(ops.gather(rows, chosen), (1, size - 1), 2)
        # The first row takes the place of the chosen one, which changes the sign.
        chosen = shapes.unsqueeze(chosen, 2)
        first, others = shapes.split(rows, (1, size - 1), 1)
        others = logic.where(
            logic.equal(positions(size - 1, 1, 3), ops.sub(chosen, 1)), first, others
        )
        pivots.append(ops.select(ops.equal(chosen, 0), pivot, ops.negate(pivot)))
        column, rest = shapes.split(others, (1, size - 1), 2)
        factors = arithmetic.divide(column, logic.where(logic.equal(pivot, 0), 1, pivot))
        rows = ops.sub(rest, ops.mul(factors, pivot_row))
    return shapes.reshape(shapes.concatenate([*pivots, rows], 2), x.shape[:-1])
