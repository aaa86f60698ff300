"""A gate never passes on nothing: a cell that it could not check counts as broken."""

from collections.abc import Sequence
from dataclasses import replace

from oombench.records.identity import References
from oombench.records.record import BROKEN, MEASURED, Record
from oombench.verdicts.comparison import compare
from oombench.verdicts.judging import Judgement
from oombench.verdicts.work import shortfall


def as_gate(judgements: Sequence[Judgement], baseline: Sequence[Record], is_required: bool = True) -> list[Judgement]:
    """Unless the baseline `is_required`, a cell that it lacks passes if it did its work, or ran out as expected."""
    if all(judgement.record.outcome == "unsupported" for judgement in judgements):
        return [replace(judgement, unchecked="every cell is unsupported") for judgement in judgements]
    return held_to(baseline, judgements, is_required)


def held_to(baseline: Sequence[Record], judgements: Sequence[Judgement], is_required: bool = True) -> list[Judgement]:
    accepted = References(record for record in baseline if record.outcome in MEASURED)
    return [
        replace(each, unchecked=each.unchecked or _why_unchecked(each.record, accepted.of(each.record), is_required))
        for each in judgements
    ]


def _why_unchecked(record: Record, accepted: Record | None, is_required: bool) -> str | None:
    if record.outcome in BROKEN or (record.outcome == "unsupported" and accepted is None):
        return None
    if accepted and not (reason := compare(accepted, record).reason):
        return None
    if is_required and accepted:
        return f"it cannot be compared with the baseline: {reason}"
    if is_required:
        return "the baseline has no figures for this cell"
    if record.outcome == "oom" and record.expect is None:
        return "it ran out of memory, which neither its case nor a baseline accepts"
    return shortfall(record)
