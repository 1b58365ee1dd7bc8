"""The TOSA checker: every fault of a graph, and what the graph needs of a device."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tosaspv.ir import (
    NOWHERE,
    Constant,
    DType,
    Fault,
    Graph,
    GraphError,
    Location,
    Node,
    TensorType,
    Value,
)
from tosaspv.ops.conditions import Noting, Violation, expect, require
from tosaspv.ops.declaration import Limit, operator_of
from tosaspv.ops.shortfalls import Shortfall, TargetError
from tosaspv.ops.target import EXTENSIONS, LEVELS, PROFILES, Requirements, Target
from tosaspv.ops.type_rows import Needs
from tosaspv.ops.values import CONST_ROWS, require_legal_value
from tosaspv.support.integers import ceil_div
from tosaspv.support.limits import MAX_CHECKED_ELEMENTS, MAX_RANK
from tosaspv.support.wording import counted

_DEFAULT_TARGET = Target()


class Report(NamedTuple):
    faults: tuple[Fault, ...]
    requirements: Requirements


class _Findings(NamedTuple):
    """What one node, or one tensor of the interface, breaks and needs."""

    subject: str
    location: Location
    violations: list[Violation]
    needs: list[Needs]
    limits: list[Limit]

    def faults(self, target: Target) -> list[Fault]:
        broken = dict.fromkeys((each.condition, each.message) for each in self.violations)
        faults = [Fault(*each, self.subject, self.location) for each in broken]
        return faults + [shortfall.fault for shortfall in self.shortfalls(target)]

    def shortfalls(self, target: Target) -> list[Shortfall]:
        causes: dict[tuple[str, str], str] = {}
        for needs in self.needs:
            if lacking := target.missing(needs):
                offered = ", ".join(target.profiles + target.extensions)
                message = f"it needs {' and '.join(lacking)}, but the target has only {offered}"
                causes["target", message] = lacking[0]
        for what, value, field in self.limits:
            if value > (most := target.limit(field)):
                where = "on this target"
                if most == getattr(LEVELS[target.level], field):
                    where = f"at level {target.level}"
                causes["level", f"{what} must be at most {most} {where}; found {value}"] = field
        return [
            Shortfall(Fault(*broken, self.subject, self.location), cause)
            for broken, cause in causes.items()
        ]


def check(graph: Graph, target: Target | None = None, *, strict: bool = False) -> Report:
    """Operations outside TOSA are held to their own declarations, and need nothing of a target.

    `strict` also finds what we accept from exporters, but TOSA leaves undefined.
    """
    target = target or _DEFAULT_TARGET
    everything = list(_examine_graph(graph, target, strict))
    faults = tuple(fault for _, faults in everything for fault in faults)
    return Report(faults, _requirements(findings for findings, _ in everything))


def require_valid(graph: Graph, target: Target | None = None) -> Requirements:
    target = target or _DEFAULT_TARGET
    report = check(graph, target)
    if report.faults:
        everything = _examine_graph(graph, target, strict=False)
        shortfalls = [each for findings, _ in everything for each in findings.shortfalls(target)]
        if len(shortfalls) == len(report.faults):
            raise TargetError(*shortfalls)
        raise GraphError(*report.faults)
    return report.requirements


def faults_of(node: Node, target: Target | None = None) -> list[Fault]:
    return _examine(node).faults(target or _DEFAULT_TARGET)


def _examine_graph(
    graph: Graph, target: Target, strict: bool
) -> Iterator[tuple[_Findings, list[Fault]]]:
    """Of nodes that are alike and have no fault, only the first."""
    for findings in _examine_interface(graph):
        yield findings, findings.faults(target)
    passed: set[Hashable] = set()
    for node in graph.nodes:
        signature = _signature(node)
        if signature not in passed:
            findings = _examine(node, strict)
            faults = findings.faults(target)
            if not faults:
                passed.add(signature)
            yield findings, faults


def _signature(node: Node) -> Hashable:
    """All that a verdict depends on. Large graphs repeat themselves, and share large constants."""
    operands = tuple(value if isinstance(value, Constant) else value.type for value in node.inputs)
    results = tuple(output.type for output in node.outputs)
    return node.op, operands, tuple(node.attributes.values()), results


def _requirements(everything: Iterable[_Findings]) -> Requirements:
    needs: set[Needs] = set()
    greatest = {"max_rank": 0}
    for findings in everything:
        needs.update(findings.needs)
        for _, value, field in findings.limits:
            greatest[field] = max(greatest.get(field, 0), value)
    fits_8k = all(value <= getattr(LEVELS["8K"], field) for field, value in greatest.items())
    return Requirements(
        tuple(name for name in PROFILES if any(need.profiles == (name,) for need in needs)),
        tuple(name for name in EXTENSIONS if any(name in need.extensions for need in needs)),
        "8K" if fits_8k else "none",
        greatest["max_rank"],
    )


def _examine(node: Node, strict: bool = False) -> _Findings:
    op = operator_of(node)
    findings = _Findings(op.name, node.location, [], [], [])
    with Noting(findings.violations):
        arguments = op.bind(node.inputs, node.attributes)
        op.check_operands(arguments)
        expect(not op.is_later_tosa, "unsupported", "it is not an operator of TOSA 1.0")
        if row := op.find_row(arguments):
            findings.needs.extend(filter(None, (row.needs, op.needs(arguments))))
            findings.limits.extend(_size_limits((*node.inputs, *node.outputs)))
        has_legal_types = row is not None or op.version is None
        _compare_results(node.outputs, op.infer(arguments), has_legal_types)
        findings.limits.extend(op.limits(arguments))
        if has_legal_types:
            for condition in op.data_conditions + (op.strict_conditions if strict else []):
                with Noting(findings.violations):
                    condition.check(node, [value.known for value in node.inputs])
        if row and not findings.violations and _is_small_constant_expression(node):
            op.compute(node, [value.known for value in node.inputs if value.known is not None])
    return findings


def _is_small_constant_expression(node: Node) -> bool:
    """Running such a node decides the conditions on all its operands, such as overflow."""
    return all(value.known is not None for value in node.inputs) and all(
        value.type.size <= MAX_CHECKED_ELEMENTS for value in (*node.inputs, *node.outputs)
    )


def _compare_results(
    results: Sequence[Value], inferred: Sequence[TensorType], has_legal_types: bool
) -> None:
    statement = f"there must be {counted(len(inferred), 'result')}"
    require(len(results) == len(inferred), "result-count", statement, results=len(results))
    for result, wanted in zip(results, inferred, strict=True):
        if result.dtype is not wanted.dtype and has_legal_types:
            expect(False, "type", f"the result must be of {wanted.dtype}", result=result.type)
        if result.shape != wanted.shape:
            statement = f"the result must have shape {list(wanted.shape)}"
            expect(False, "output-shape", statement, result=result.type)


def _examine_interface(graph: Graph) -> Iterator[_Findings]:
    """The tensors that no node vouches for: unused inputs, and outputs that are not computed."""
    used = {value for node in graph.nodes for value in node.inputs}
    for value in graph.inputs:
        if value not in used:
            yield _examine_tensor(f"input {value.name!r}", value)
    for name, value in graph.outputs.items():
        if isinstance(value, Constant):
            yield _examine_tensor(f"output {name!r}", value)


def _examine_tensor(subject: str, value: Value) -> _Findings:
    findings = _Findings(subject, NOWHERE, [], [], [])
    with Noting(findings.violations):
        require_legal_value(value, "the tensor")
        findings.limits.extend(_size_limits([value]))
        row = CONST_ROWS.find({"output": value.dtype})
        require(row, "type", "the type must be one of TOSA's tensor types", type=value.type)
        findings.needs.extend([row.needs] if row else [])
    return findings


def _size_limits(values: Sequence[Value]) -> Iterator[Limit]:
    rank = size = 0
    for value in values:
        if value.dtype is not DType.SHAPE and value.rank <= MAX_RANK:
            rank = max(rank, value.rank)
            size = max(size, value.type.size * ceil_div(value.dtype.bits, 8))
    yield "a tensor's rank", rank, "max_rank"
    yield "a tensor's size in bytes", size, "max_bytes"
