"""The bodies of linalg operations: written out as a region, or implied by the name."""

from collections.abc import Sequence

from tosaspv.importers.mlir.function_scope import Context
from tosaspv.importers.mlir.syntax import Operation, Ssa
from tosaspv.importers.mlir.wide import arith
from tosaspv.importers.mlir.wide.building import dtype_of, require_signless
from tosaspv.ir import DType, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.body import Body

_COMBINERS = {
    # For integers, for floats and for i1.
    "sum": (wide.addi, wide.addf, wide.ori),
    "product": (wide.muli, wide.mulf, wide.andi),
    "difference": (wide.subi, wide.subf, wide.subi),
    "max": (wide.maxsi, wide.maximumf, wide.maxsi),
    "min": (wide.minsi, wide.minimumf, wide.minsi),
    "max_unsigned": (wide.maxui, wide.maximumf, wide.maxui),
    "min_unsigned": (wide.minui, wide.minimumf, wide.minui),
}


def written_body(
    operation: Operation, operands: Sequence[Value], context: Context
) -> tuple[Body, list[Value]]:
    """Also the run-time scalars from outside, which it takes just before the accumulator."""
    if len(operation.regions) != 1 or not operation.regions[0].operations:
        raise operation.malformed("it must have a body")
    arguments, (*steps, last) = operation.regions[0]
    if last.name != "linalg.yield" or len(last.operands) != 1:
        raise operation.malformed("its body must end by yielding one value")
    if operation.name == "linalg.map" and len(arguments) == len(operands) - 1:
        arguments = [*arguments, Ssa("", operation.operands[-1].type)]  # As older MLIR writes it.
    elements = [[each.type.element for each in side] for side in (arguments, operation.operands)]
    if elements[0] != elements[1]:
        raise operation.malformed(f"its body must take ({', '.join(elements[1])})")
    used = [each for step in (*steps, last) for each in step.operands if each in context.values]
    outer = {each: context.builder.narrowed(context.values[each]) for each in used}
    if any(value.rank for value in outer.values()):
        for step in steps:
            _require_allowed(step)
        raise operation.malformed("its body must compute on scalars")
    captured = {each: value for each, value in outer.items() if value.known is None}

    def run(*scalars: Value) -> Value:
        inner = Context(context.builder, context.uses)
        names = [*arguments[:-1], *captured, arguments[-1]]
        inner.values = outer | dict(zip(names, scalars, strict=True))
        for step in steps:
            _require_allowed(step)
            values = arith.IN_A_BODY[step.name](step, inner)
            inner.values.update(zip(step.results, values, strict=True))
        return inner.operands(last)[0]

    extra = list(captured.values())
    return Body.traced(run, [each.dtype for each in (*operands[:-1], *extra, operands[-1])]), extra


def _require_allowed(step: Operation) -> None:
    if step.name not in arith.IN_A_BODY:
        raise step.unsupported("this operation is not supported in a linalg body")


def implied_body(operation: Operation, operands: Sequence[Value], reduction: str) -> Body:
    """Every input is first cast to the result's type."""
    require_signless(operation)
    is_unsigned = operation.attributes.get("cast") == "cast_unsigned" or "unsigned" in reduction

    def run(*scalars: Value) -> Value:
        *inputs, accumulator = (
            as_result_type(operation, at, scalar, is_unsigned) for at, scalar in enumerate(scalars)
        )
        if reduction == "quantized":
            inputs = [_combine("difference", inputs[at], inputs[at + 2]) for at in (0, 1)]
        if reduction in ("product", "quantized"):
            return _combine("sum", accumulator, _combine("product", inputs[0], inputs[1]))
        return _combine(reduction, accumulator, inputs[0])

    return Body.traced(run, [operand.dtype for operand in operands])


def _combine(name: str, lhs: Value, rhs: Value) -> Value:
    on_integers, on_floats, on_bits = _COMBINERS[name]
    op = on_bits if lhs.dtype is DType.BOOL else on_floats if lhs.dtype.is_float else on_integers
    result: Value = op(lhs, rhs)
    return result


def as_result_type(operation: Operation, position: int, value: Value, is_unsigned: bool) -> Value:
    """linalg's implicit cast of one of its operands."""
    source, target = operation.operands[position].type, operation.operands[-1].type
    have, want = value.dtype, dtype_of(target, operation.location)
    if source.element == target.element or (have is want and not is_unsigned):
        return value
    if have.is_float and want.is_float:
        op = wide.extf if have.bits < want.bits else wide.truncf
    elif have.is_float:
        op = wide.fptoui if is_unsigned else wide.fptosi
    elif want.is_float:
        op = wide.uitofp if is_unsigned else wide.sitofp
    elif have.bits > want.bits or source.element == "i64":
        op = wide.trunci
    else:
        op = wide.extui if is_unsigned else wide.extsi
    return arith.element_cast(operation, op, value, source, target)
