"""CSV: a row for each cell, sizes in bytes."""

import csv
import io
from collections.abc import Callable, Sequence

from oombench.verdicts.judging import Judgement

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
