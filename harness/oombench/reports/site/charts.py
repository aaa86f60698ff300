"""The data of each chart. assets/charts.js draws it."""

from collections.abc import Sequence

from oombench.records.identity import why_not_comparable
from oombench.records.record import MEASURED, Breakdown, Record
from oombench.records.studies import SweepStudy
from oombench.reports import labels
from oombench.reports.site.views import CellView

Chart = dict[str, object]


def phase_chart(record: Record) -> Chart | None:
    spans = record.phases or record.steps
    if not spans:
        return None
    return _lines(
        record,
        "phases",
        [labels.moment_label(span.phase, span.step) for span in spans],
        {
            "Peak allocated": [span.peak_allocated_bytes for span in spans],
            "Peak reserved": [span.peak_reserved_bytes for span in spans],
        },
    )


def history_chart(cell: CellView) -> Chart | None:
    """Runs with other settings or another card are left out: a step between them would say nothing of the libraries."""
    now = cell.record
    like = now.model_copy(update={"outcome": "oom"})  # earlier runs are still shown when the newest one broke
    runs = [run for run in cell.history if not why_not_comparable(run, like)]
    if len(runs) < 2:
        return None
    days = [f"{run.time:%Y-%m-%d}{' (OOM)' if run.outcome == 'oom' else ''}" for run in runs]
    chart = _lines(now, "history", days, {"Peak allocated": [run.peak_allocated_bytes for run in runs]})
    return chart | {"ooms": [run.outcome == "oom" for run in runs]}


def timeline_chart(record: Record, breakdown: Breakdown) -> Chart | None:
    if not breakdown.timeline:
        return None
    events, in_tensors, reserved = zip(*breakdown.timeline, strict=True)
    return _lines(record, "timeline", events, {"In tensors": in_tensors, "Reserved": reserved})


def release_chart(sweep: SweepStudy) -> Chart:
    runs = [release.run for release in sweep.releases]
    peaks = [run.peak_allocated_bytes if run and run.outcome in MEASURED else None for run in runs]
    chart = _lines(sweep, "releases", [release.version for release in sweep.releases], {"Peak allocated": peaks})
    return chart | {"ooms": [bool(run and run.oom) for run in runs]}


def _lines(
    record: Record | SweepStudy, kind: str, places: Sequence[object], series: dict[str, Sequence[int | None]]
) -> Chart:
    return {
        "type": kind,
        "capacity": record.device.memory_bytes,
        "virtual": record.device.kind == "virtual",
        "places": places,
        "series": list(series.items()),
    }
