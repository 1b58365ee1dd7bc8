"""Outcomes as a table by operator, and as JUnit XML."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from tosaspv.conformance.case_runner import Outcome, Status
from tosaspv.support.junit import JUnitCase, junit_document

_CHECKER = "tosaspv's checker"


def table_rows(outcomes: Sequence[Outcome]) -> list[tuple[str, ...]]:
    rows = [_row(operator, group) for operator, group in _by_operator(outcomes).items()]
    heading = ("operator", "valid passed", "invalid refused", "failed", "skipped")
    return [heading, *rows, _row("total", outcomes)]


def _row(label: str, outcomes: Sequence[Outcome]) -> tuple[str, ...]:
    ran = [outcome for outcome in outcomes if outcome.status is not Status.SKIPPED]
    valid = _score([outcome for outcome in ran if outcome.is_valid])
    invalid = _score([outcome for outcome in ran if not outcome.is_valid])
    counts = Counter(outcome.status for outcome in outcomes)
    return label, valid, invalid, str(counts[Status.FAILED]), str(counts[Status.SKIPPED])


def _score(outcomes: Sequence[Outcome]) -> str:
    return f"{sum(outcome.status is Status.PASSED for outcome in outcomes)}/{len(outcomes)}"


def score_lines(outcomes: Sequence[Outcome], backend: str) -> Iterator[str]:
    """The device's score, and apart from it that of the invalid cases, which never reach it."""
    ran = [outcome for outcome in outcomes if outcome.status is not Status.SKIPPED]
    if valid := [outcome for outcome in ran if outcome.is_valid]:
        yield f"device:  {_score(valid)} valid cases passed, with {backend}"
    if invalid := [outcome for outcome in ran if not outcome.is_valid]:
        yield f"checker: {_score(invalid)} invalid cases refused, which tests tosaspv alone"


def junit_xml(outcomes: Sequence[Outcome], title: str, repeat: Callable[[Outcome], str]) -> bytes:
    """A suite for each operator's valid cases, and one for all the invalid ones.

    `repeat` gives the command that repeats a failure.
    """
    suites = _by_operator(outcome for outcome in outcomes if outcome.is_valid)
    if invalid := sorted(outcome for outcome in outcomes if not outcome.is_valid):
        suites[_CHECKER] = invalid

    def case_of(outcome: Outcome) -> JUnitCase:
        case = JUnitCase(outcome.operator, outcome.folder.resolve().name, outcome.seconds, "passed")
        if outcome.status is Status.FAILED:
            return case._replace(verdict="failure", message=outcome.reason, details=repeat(outcome))
        if outcome.status is Status.SKIPPED:
            return case._replace(verdict="skipped", message=outcome.reason)
        return case

    return junit_document(title, {name: [*map(case_of, group)] for name, group in suites.items()})


def _by_operator(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.operator, outcome.folder)):
        groups[outcome.operator].append(outcome)
    return groups
