"""Records on disk: one JSON file a run, in a folder for each case."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from oombench.errors import UserError
from oombench.records.record import FORMAT, Record
from oombench.records.study_store import WRITTEN_SUFFIX, stored_files, study_kind
from oombench.storage import digest, write_atomically


class DamagedRecord(UserError):
    pass


def file_word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip(".-")[:60] or "_"


def case_folder(results: Path, case: str) -> Path:
    return results / file_word(case)


def record_path(results: Path, record: Record) -> Path:
    words = [record.variant, record.stack.name, record.device.kind, f"{record.time:%Y%m%dT%H%M%S}"]
    identity = digest([record.time, record.settings_digest, record.stack.digest, record.changes])[:8]
    return case_folder(results, record.case) / f"{'_'.join(file_word(word) for word in words if word)}_{identity}.json"


def log_path(results: Path, record_file: Path) -> Path:
    return results / "logs" / record_file.parent.name / f"{record_file.stem}.log"


def written_folder(record_file: Path) -> Path:
    """Beside the log: a program's small new files."""
    return log_path(record_file.parents[1], record_file).with_suffix(WRITTEN_SUFFIX)


def trace_folder(results: Path, record_file: Path) -> Path:
    return results / "traces" / record_file.parent.name / record_file.stem


def save_record(results: Path, record: Record) -> Path:
    path = record_path(results, record)
    write_atomically(path, record.model_dump_json(indent=1) + "\n")
    return path


def read_record(path: Path) -> Record:
    if kind := study_kind(path):
        raise UserError(f"{path} is what `oombench {kind}` found, not a record. Name a record's JSON file.")
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise DamagedRecord(f"Cannot read {path}: {error.strerror}. Name a record's JSON file.") from error
    except (ValueError, RecursionError) as error:
        raise DamagedRecord(f"{path} is not JSON ({error}). Delete it and rerun the cell.") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise DamagedRecord(f"{path} is not a record: it has no format number. Move it out of the results.")
    if version > FORMAT:
        raise UserError(f"{path} has record format {version}; this oombench reads up to {FORMAT}. Upgrade oombench.")
    try:
        return Record.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise DamagedRecord(f"{path} is damaged ({field}: {first['msg']}). Delete it and rerun the cell.") from error


def read_records(source: Path, warn: Callable[[str], None]) -> dict[Path, Record]:
    """The records in a file or below a folder, oldest first. In a folder, a damaged one is named and skipped."""
    if not source.is_dir():
        return {source: read_record(source)}
    records = {}
    for path in [path for path in stored_files(source) if not study_kind(path)]:
        try:
            records[path] = read_record(path)
        except DamagedRecord as error:
            warn(f"Skipped: {error}")
    return dict(sorted(records.items(), key=lambda item: item[1].time))
