"""The TOSA checker: every fault of a graph, and what the graph needs of a device."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosaspv.ir import NOWHERE, DType, Fault, Graph, Location, Node, TensorType, Value
from tosaspv.ir.errors import raise_if_any
from tosaspv.ops.declaration import Limit, operator_of
from tosaspv.ops.rows import Needs
from tosaspv.ops.rules import Undecided, Violation, require
from tosaspv.ops.target import EXTENSIONS, LEVELS, PROFILES, Requirements, Target
from tosaspv.ops.values import CONST_ROWS, require_legal_type

_EVERYTHING = Target()


class Report(NamedTuple):
    faults: tuple[Fault, ...]
    requirements: Requirements


class _Demand(NamedTuple):
    """What one node, or one tensor of the interface, breaks and needs."""

    subject: str
    location: Location
    violations: list[Violation]
    needs: list[Needs]
    limits: list[Limit]

    def faults(self, target: Target) -> Iterator[Fault]:
        broken = [(violation.rule, violation.message) for violation in self.violations]
        for needs in self.needs:
            if not target.offers(needs):
                offered = ", ".join(target.profiles + target.extensions)
                broken.append(("target", f"it needs {needs}, but the target has only {offered}"))
        level = LEVELS[target.level]._replace(max_rank=target.max_rank)
        for what, value, field in self.limits:
            if value > (most := getattr(level, field)):
                message = f"{what} must be at most {most} on this target; found {value}"
                broken.append(("level", message))
        return (Fault(rule, message, self.subject, self.location) for rule, message in broken)


def check(graph: Graph, target: Target | None = None) -> Report:
    """Operations outside TOSA are held to their own declarations, and need nothing of a target."""
    faults: list[Fault] = []
    needs: set[Needs] = set()
    greatest = dict.fromkeys(LEVELS["8K"]._fields[1:], 0.0)
    for demand in _demands(graph):
        faults += demand.faults(target or _EVERYTHING)
        needs.update(demand.needs)
        for _, value, field in demand.limits:
            greatest[field] = max(greatest[field], value)
    fits_8k = all(value <= getattr(LEVELS["8K"], field) for field, value in greatest.items())
    requirements = Requirements(
        tuple(name for name in PROFILES if any(need.profiles == (name,) for need in needs)),
        tuple(name for name in EXTENSIONS if any(name in need.extensions for need in needs)),
        "8K" if fits_8k else "none",
        int(greatest["max_rank"]),
    )
    return Report(tuple(faults), requirements)


def require_valid(graph: Graph, target: Target | None = None) -> Requirements:
    report = check(graph, target)
    raise_if_any(report.faults)
    return report.requirements


def faults_of(node: Node, target: Target | None = None) -> list[Fault]:
    return list(_demand_of(node).faults(target or _EVERYTHING))


def _demands(graph: Graph) -> Iterator[_Demand]:
    yield from map(_demand_of, graph.nodes)
    used = {value for node in graph.nodes for value in node.inputs}
    for value in graph.inputs:
        if value not in used:
            yield _demand_of_tensor(f"input {value.name!r}", value)
    for name, value in graph.outputs.items():
        if value.producer is None:
            yield _demand_of_tensor(f"output {name!r}", value)


def _demand_of(node: Node) -> _Demand:
    op = operator_of(node)
    demand = _Demand(op.name, node.location, [], [], [])
    declared = tuple(output.type for output in node.outputs)
    try:
        arguments = op.bind(node.inputs, node.attributes)
        op.check_operands(arguments)
        row = op.find_row(arguments)
        if row:
            demand.needs.extend(filter(None, (row.needs, op.needs(arguments))))
            demand.limits.extend(_size_limits((*node.inputs, *node.outputs)))
        _require_results(declared, op.infer(arguments))
        demand.limits.extend(op.limits(arguments))
    except Violation as violation:
        demand.violations.append(violation)
    except Undecided:
        pass
    return demand


def _demand_of_tensor(subject: str, value: Value) -> _Demand:
    demand = _Demand(subject, NOWHERE, [], [], list(_size_limits([value])))
    try:
        require_legal_type(value.type, "the tensor")
        row = CONST_ROWS.find({"output": value.dtype})
        require(row, "type", "the type must be one of TOSA's tensor types", type=value.type)
        demand.needs.extend([row.needs] if row else [])
    except Violation as violation:
        demand.violations.append(violation)
    return demand


def _require_results(declared: Sequence[TensorType], inferred: Sequence[TensorType]) -> None:
    statement = f"there must be {len(inferred)} result(s)"
    require(len(declared) == len(inferred), "result-count", statement, results=len(declared))
    for found, wanted in zip(declared, inferred, strict=True):
        if found != wanted:
            rule = "type" if found.dtype is not wanted.dtype else "output-shape"
            require(False, rule, f"the result must be {wanted}", result=found)


def _size_limits(values: Sequence[Value]) -> Iterator[Limit]:
    tensors = [value.type for value in values if value.dtype is not DType.SHAPE]
    yield "rank", max((type.rank for type in tensors), default=0), "max_rank"
    most_bytes = max((type.size * -(-type.dtype.bits // 8) for type in tensors), default=0)
    yield "the bits in a tensor's byte count", most_bytes.bit_length(), "max_log2_size"
