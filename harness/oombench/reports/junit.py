"""JUnit XML: a suite for each case, a test for each cell."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from oombench.reports import labels
from oombench.reports.changes import details_of
from oombench.verdicts.judging import Judgement

# XML 1.0 cannot hold these even as references, and logs are full of terminal escapes.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(judgements: Sequence[Judgement]) -> str:
    by_case: dict[str, list[Judgement]] = {}
    for judgement in judgements:
        by_case.setdefault(judgement.record.case, []).append(judgement)
    root = ElementTree.Element("testsuites", _counts(judgements), name="oombench")
    for case, of_case in by_case.items():
        suite = ElementTree.SubElement(root, "testsuite", _counts(of_case), name=case)
        suite.extend([_test_case(judgement) for judgement in of_case])
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _FORBIDDEN.sub("\ufffd", text) + "\n"


def _problem(judgement: Judgement) -> str | None:
    if judgement.is_regression:
        return "failure"
    if judgement.is_broken:
        return "error"
    return "skipped" if judgement.record.outcome == "unsupported" else None


def _counts(judgements: Sequence[Judgement]) -> dict[str, str]:
    problems = [_problem(judgement) for judgement in judgements]
    totals = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    return {"tests": str(len(problems))} | {total: str(problems.count(tag)) for total, tag in totals.items()}


def _test_case(judgement: Judgement) -> ElementTree.Element:
    record = judgement.record
    test = ElementTree.Element(
        "testcase", classname=record.case, name=labels.cell_label(record), time=f"{record.seconds or 0:.3f}"
    )
    if tag := _problem(judgement):
        log = record.failure.log if record.failure else None
        lines = [*details_of(judgement), log]
        ElementTree.SubElement(test, tag, message=judgement.text).text = "\n".join(filter(None, lines))
    caught = [labels.stop_label(record)] if record.oom and record.oom.caught else []
    result = f"{labels.outcome_label(record)}, {labels.peak_against_capacity(record)}: {judgement.text}"
    ElementTree.SubElement(test, "system-out").text = "\n".join([result, *caught, *record.caveats])
    return test
