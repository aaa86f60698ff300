"""The files for other tools: JUnit XML, CSV and github-action-benchmark's JSON."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from xml.etree import ElementTree

from oombench.reports import labels
from oombench.sizes import MiB
from oombench.verdicts.judging import Judgement

# XML 1.0 cannot hold these even as references, and logs are full of terminal escapes.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_COLUMNS: dict[str, Callable[[Judgement], str | int | None]] = {
    "case": lambda cell: cell.record.case,
    "variant": lambda cell: cell.record.variant,
    "changes": lambda cell: " ".join(cell.record.changes),
    "stack": lambda cell: cell.record.stack.label,
    "device": lambda cell: cell.record.device.kind,
    "card": lambda cell: cell.record.device.card,
    "time": lambda cell: cell.record.time.isoformat(timespec="seconds"),
    "outcome": lambda cell: "fits so far" if cell.record.fits_so_far else cell.record.outcome,
    "peak_allocated_bytes": lambda cell: cell.record.peak_allocated_bytes,
    "peak_reserved_bytes": lambda cell: cell.record.peak_reserved_bytes,
    "capacity_bytes": lambda cell: cell.record.device.memory_bytes,
    "change_bytes": lambda cell: cell.against_baseline.change_bytes if cell.against_baseline else None,
    "verdict": lambda cell: cell.text,
    "oom_requested_bytes": lambda cell: cell.record.oom.requested_bytes if cell.record.oom else None,
    "oom_where": lambda cell: cell.record.oom.where if cell.record.oom else None,
    "oom_caught": lambda cell: cell.record.oom.caught if cell.record.oom else None,
    "settled_batch_size": lambda cell: cell.record.work.settled_batch_size,
    "failure": lambda cell: cell.record.failure.message if cell.record.failure else None,
    "caveats": lambda cell: " ".join(cell.record.caveats),
}
# github-action-benchmark pastes names into Markdown tables and code spans as they are.
_MARKUP = re.compile(r"[`|<>\x00-\x1f]")


def junit_xml(judgements: Sequence[Judgement]) -> str:
    """A suite for each case, a test for each cell."""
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
        lines = [*labels.details_of(judgement), log]
        ElementTree.SubElement(test, tag, message=judgement.text).text = "\n".join(filter(None, lines))
    caught = [labels.stop_label(record)] if record.oom and record.oom.caught else []
    result = f"{labels.outcome_label(record)}, {labels.peak_against_capacity(record)}: {judgement.text}"
    ElementTree.SubElement(test, "system-out").text = "\n".join([result, *caught, *record.caveats])
    return test


def cells_csv(judgements: Sequence[Judgement]) -> str:
    text = io.StringIO()
    # Quoting all text also keeps it whole in spreadsheets that split at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_COLUMNS)
    writer.writerows([_inert(column(judgement)) for column in _COLUMNS.values()] for judgement in judgements)
    return text.getvalue()


def _inert(value: str | int | None) -> str | int | None:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = value.replace("\0", "")
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


def benchmark_action_json(judgements: Sequence[Judgement]) -> str:
    """Only cells that fit: an OOM cuts the peak short, which would be charted as an improvement."""
    entries = [
        {
            "name": _MARKUP.sub(_escaped, labels.cell_label(record)),
            "unit": "MiB",
            "value": record.peak_allocated_bytes / MiB,
        }
        | ({} if labels.outcome_label(record) == "fits" else {"extra": labels.outcome_label(record)})
        for record in (judgement.record for judgement in judgements)
        if record.outcome == "fits" and record.peak_allocated_bytes is not None
    ]
    return json.dumps(entries, indent=1) + "\n"


def _escaped(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
