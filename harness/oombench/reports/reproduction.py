"""A report's own figures beside the measured ones."""

from collections.abc import Iterable
from typing import NamedTuple

from oombench.records.record import MEASURED, Record, Span
from oombench.reports.labels import NO_FIGURE
from oombench.sizes import format_size
from oombench.verdicts.expectation import TOLERANCES, disagreements, fitted_keys, is_reported_oom

_NAMES = {
    "kind": "Memory that ran out",
    "step": "Step of the OOM",
    "phase": "Phase of the OOM",
    "where": "Place of the OOM",
    "requested_bytes": "Asked for",
    "allocated_bytes": "Allocated at the OOM",
    "allocated_before_training_bytes": "Allocated before training",
    "peak_reserved_before_training_bytes": "Peak reserved before training",
    "allocated_after_first_step_bytes": "Allocated after step 1",
    "reserved_after_first_step_bytes": "Reserved after step 1",
    "trainable_parameters": "Trainable parameters",
}


class Figure(NamedTuple):
    name: str
    reported: str
    measured: str
    difference: str


def reproduction_of(records: Iterable[Record]) -> Record | None:
    """Of one case's records, the one that stands for the report. Runs on later libraries are not attempts at it."""
    attempts = [
        record
        for record in records
        if record.about.reported and record.outcome in MEASURED and not (record.variant or record.changes)
        if record.stack.label == "reported" or record.expect == "oom" or is_reported_oom(record)
    ]
    return max(
        attempts,
        key=lambda record: (record.stack.label == "reported", record.expect == "oom", record.time.timestamp()),
        default=None,
    )


def reported_figures(record: Record) -> list[Figure]:
    reported, measured = record.about.reported or {}, measured_figures(record)
    chosen = TOLERANCES if fitted_keys(record.about) else {}
    return [
        Figure(
            name,
            _text(key, reported[key]),
            _text(key, measured[key]),
            _difference(key, reported[key], measured[key], key in chosen),
        )
        for key, name in _NAMES.items()
        if reported.get(key) is not None
    ]


def evidence_label(record: Record) -> str:
    """How far the record bears out its report, in a sentence or two."""
    reported, fitted = record.about.reported or {}, [_in_words(key, record) for key in fitted_keys(record.about)]
    if record.oom is None:
        return "It did not run out of memory."
    if differing := disagreements(record.oom, reported):
        return f"An OOM, but not the reported one. These differ: {', '.join(_NAMES[key] for key in differing)}."
    if not is_reported_oom(record):
        return "It runs out of memory as expected. The report gives no place and no figure to hold that to."
    if fitted:
        chosen = f"{' and '.join(fitted)} {'was' if len(fitted) == 1 else 'were'} chosen to match"
        return f"Fitted: it agrees with the report, but {chosen}. That is weaker evidence."
    return "Reproduced: it agrees with the report."


def _in_words(key: str, record: Record) -> str:
    if key not in ("data", "data.tokens", "data.images"):
        return key
    data = record.settings.get("data")
    has_images = any(
        isinstance(each, dict) and each.get("images") for each in (data if isinstance(data, list) else [data])
    )
    return f"the {'image size' if has_images and key != 'data.tokens' else 'sample length'} ({key})"


def measured_figures(record: Record) -> dict[str, object]:
    """The counterpart of each key of a case's `reported`."""
    setup = _spans_before_training(record)
    stopped_in_first_step = record.oom is not None and record.oom.step == 1
    first_step = record.steps[0] if record.steps and not stopped_in_first_step else None
    of_oom = ("kind", "step", "phase", "where", "requested_bytes", "allocated_bytes")
    return {key: getattr(record.oom, key, None) for key in of_oom} | {
        "allocated_before_training_bytes": setup[-1].allocated_bytes if setup else None,
        "peak_reserved_before_training_bytes": max((span.peak_reserved_bytes for span in setup), default=None),
        "allocated_after_first_step_bytes": first_step.allocated_bytes if first_step else None,
        "reserved_after_first_step_bytes": first_step.reserved_bytes if first_step else None,
        "trainable_parameters": record.work.trainable_parameters,
    }


def _spans_before_training(record: Record) -> list[Span]:
    first = next((index for index, span in enumerate(record.phases) if span.step is not None), len(record.phases))
    return record.phases[:first]


def _text(key: str, value: object) -> str:
    if isinstance(value, int):
        return format_size(value) if key.endswith("_bytes") else f"{value:,}"
    return NO_FIGURE if value is None else str(value)


def _difference(key: str, reported: object, measured: object, is_chosen: bool) -> str:
    if key == "step" or not (isinstance(reported, int) and isinstance(measured, int) and reported):
        return ""
    if measured == reported:
        return "chosen to match" if is_chosen else "exact"
    return f"{measured / reported - 1:+.1%}"
