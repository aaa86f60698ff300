"""The accepted records, which later runs are judged against."""

from pathlib import Path
from typing import NoReturn

from oombench.errors import UserError
from oombench.records.identity import CellKey, cell_key, newest_by_cell
from oombench.records.record import BROKEN, MEASURED, Record
from oombench.records.store import Warn, case_folder, read_records
from oombench.storage import write_atomically

DEFAULT_BASELINE = Path("reports")
RECORDS_FOLDER = "records"
CALIBRATION_FOLDER = "calibration"


def refuse_damage(warning: str) -> NoReturn:
    """In place of a gate's `warn`: the record that it skipped may be the one that would fail it."""
    raise UserError(warning.removeprefix("Skipped: "))


def required_baseline(folder: Path) -> list[Record]:
    """For one that was asked for. Misspelt, empty or damaged, it would pass every gate."""
    records = load_baseline(folder, refuse_damage)
    if not any(record.outcome in MEASURED for record in records):
        fault = "holds no record with figures" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {fault}. Make a baseline with `oombench accept --baseline {folder}`.")
    return records


def default_baseline(warn: Warn, folder: Path = DEFAULT_BASELINE) -> list[Record]:
    """It may be missing, and a folder of that name may hold anything unless `accept` has written to it."""
    return load_baseline(folder, refuse_damage if _is_accepted(folder) else warn)


def baseline_near(results: Path) -> Path:
    """The results themselves if they are a baseline, or else `reports` beside them or beside a folder above them.

    So a report on the same results is the same from any working folder.
    """
    results = results.resolve()
    places = [*filter(is_baseline, [results]), *(folder / DEFAULT_BASELINE for folder in results.parents)]
    return next(filter(_is_accepted, places), results.parent / DEFAULT_BASELINE)


def is_baseline(folder: Path) -> bool:
    """As `accept` leaves one. A nightly run's history has the records, and no summary."""
    return _is_accepted(folder) and any(folder.glob("*summary.md"))


def _is_accepted(folder: Path) -> bool:
    return any((folder / RECORDS_FOLDER).glob("*/*.json"))


def load_baseline(folder: Path, warn: Warn) -> list[Record]:
    """Oldest first; empty if there is no such folder."""
    return list(read_results(folder, warn).values()) if folder.exists() else []


def read_results(source: Path, warn: Warn) -> dict[Path, Record]:
    """The records of a file, a results folder or a baseline."""
    if _is_accepted(source):
        return read_records(source / RECORDS_FOLDER, warn)
    if (source / CALIBRATION_FOLDER).is_dir():
        parts = [part for part in sorted(source.iterdir()) if part.is_dir() and part.name != CALIBRATION_FOLDER]
        return {path: record for part in parts for path, record in read_records(part, warn).items()}
    return read_records(source, warn)


def required_results(source: Path, warn: Warn) -> dict[Path, Record]:
    if not source.exists():
        raise UserError(
            f"{source} does not exist. Name a record or a folder of them, or make some with `oombench run`."
        )
    if records := read_results(source, warn):
        return records
    raise UserError(f"{source} holds no records. Make some with `oombench run --results {source}`.")


def accept_records(results: dict[Path, Record], baseline: Path, warn: Warn) -> tuple[list[Record], list[Record]]:
    """Make each cell's newest result its baseline. Files are copied as they are, never rewritten.

    Gives those copied, and those refused because they broke. For these the baseline keeps what it had.
    """
    folder = baseline / RECORDS_FOLDER
    held: dict[CellKey, list[Path]] = {}
    for path, record in (read_records(folder, warn) if folder.is_dir() else {}).items():
        held.setdefault(cell_key(record), []).append(path)
    paths = {id(record): path for path, record in results.items()}
    # `unsupported` says something of the machine, so it does not displace an earlier measurement.
    newest = newest_by_cell(record for record in results.values() if record.outcome != "unsupported")
    copied = []
    for key, record in newest.items():
        source = paths[id(record)]
        if record.outcome in MEASURED and _replace(source, case_folder(folder, record.case), held.get(key, [])):
            copied.append(record)
    return copied, [record for record in newest.values() if record.outcome in BROKEN]


def _replace(source: Path, folder: Path, superseded: list[Path]) -> bool:
    """Copy first and remove afterwards, so that an interruption leaves the cell a baseline. True if it changed."""
    content = source.read_bytes()
    target = next((path for path in superseded if path.read_bytes() == content), None)
    is_new = target is None
    if target is None:
        target = folder / source.name
        if target.exists() and target not in superseded:
            raise UserError(f"{target} exists and is not a record of this cell. Rename {source} and accept it again.")
        write_atomically(target, content)
    for path in superseded:
        if path != target:
            path.unlink()
    return is_new
