"""Test results as JUnit XML, which CI systems show."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class JUnitCase(NamedTuple):
    group: str
    name: str
    seconds: float
    verdict: Literal["passed", "failure", "skipped"]
    message: str = ""
    details: str = ""


def junit_document(title: str, suites: Mapping[str, Sequence[JUnitCase]]) -> bytes:
    every = [case for cases in suites.values() for case in cases]
    root = _element(None, "testsuites", name=title, **_totals(every))
    for label, cases in suites.items():
        suite = _element(root, "testsuite", name=label, **_totals(cases))
        for group, name, seconds, verdict, message, details in cases:
            case = _element(suite, "testcase", classname=group, name=name, time=f"{seconds:.3f}")
            if verdict != "passed":
                _element(case, verdict, message=message).text = _legal(details)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _totals(cases: Sequence[JUnitCase]) -> dict[str, str]:
    verdicts = [case.verdict for case in cases]
    return {
        "tests": str(len(cases)),
        "failures": str(verdicts.count("failure")),
        "errors": "0",
        "skipped": str(verdicts.count("skipped")),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }


def _element(parent: ElementTree.Element | None, tag: str, **texts: str) -> ElementTree.Element:
    element = ElementTree.Element(tag, {key: _legal(text) for key, text in texts.items()})
    if parent is not None:
        parent.append(element)
    return element


def _legal(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", text)
