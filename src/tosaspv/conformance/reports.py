"""Outcomes as a table by operator, and as JUnit XML."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from xml.etree import ElementTree

from tosaspv.conformance.case_runner import Outcome, Status

_CHECKER = "tosaspv's checker"
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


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
    root = _element(None, "testsuites", name=title, **_totals(outcomes))
    suites = _by_operator(outcome for outcome in outcomes if outcome.is_valid)
    if invalid := sorted(outcome for outcome in outcomes if not outcome.is_valid):
        suites[_CHECKER] = invalid
    for label, group in suites.items():
        suite = _element(root, "testsuite", name=label, **_totals(group))
        for outcome in group:
            name, time = outcome.folder.resolve().name, f"{outcome.seconds:.3f}"
            case = _element(suite, "testcase", classname=outcome.operator, name=name, time=time)
            if outcome.status is Status.SKIPPED:
                _element(case, "skipped", message=outcome.reason)
            elif outcome.status is Status.FAILED:
                _element(case, "failure", message=outcome.reason).text = _legal(repeat(outcome))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _totals(outcomes: Sequence[Outcome]) -> dict[str, str]:
    counts = Counter(outcome.status for outcome in outcomes)
    return {
        "tests": str(len(outcomes)),
        "failures": str(counts[Status.FAILED]),
        "errors": "0",
        "skipped": str(counts[Status.SKIPPED]),
        "time": f"{sum(outcome.seconds for outcome in outcomes):.3f}",
    }


def _element(parent: ElementTree.Element | None, tag: str, **texts: str) -> ElementTree.Element:
    element = ElementTree.Element(tag, {key: _legal(text) for key, text in texts.items()})
    if parent is not None:
        parent.append(element)
    return element


def _legal(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", text)


def _by_operator(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.operator, outcome.folder)):
        groups[outcome.operator].append(outcome)
    return groups
