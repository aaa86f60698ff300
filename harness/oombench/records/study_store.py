"""Sweeps and remedies on disk. The end of a file's name says which it is, so that no reader takes it for a record."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from oombench.errors import UserError
from oombench.records.studies import FORMAT, RemedyStudy, SweepStudy
from oombench.storage import write_atomically

WRITTEN_SUFFIX = ".written"

AnyStudy = SweepStudy | RemedyStudy

_KINDS: dict[str, type[AnyStudy]] = {"sweep": SweepStudy, "remedy": RemedyStudy}


def stored_files(folder: Path) -> list[Path]:
    """Those that may be records or studies. What a measured program wrote is neither."""
    found = (path.relative_to(folder) for path in folder.rglob("*.json"))
    return sorted(folder / path for path in found if not any(part.endswith(WRITTEN_SUFFIX) for part in path.parts))


def study_kind(path: Path) -> str | None:
    return next((kind for kind in _KINDS if path.name.endswith(f".{kind}.json")), None)


def save_study(folder: Path, stem: str, study: AnyStudy) -> Path:
    """Replaces only an earlier study."""
    path = folder / f"{stem}.{study.kind}.json"
    if os.path.lexists(path):
        try:
            read_study(path)
        except UserError:
            raise UserError(
                f"{path} was not written by this `oombench {study.kind}`. Move it, or name another folder with --out."
            ) from None
    try:
        write_atomically(path, study.model_dump_json(indent=1) + "\n")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Name another folder with --out.") from error
    return path


def read_study(path: Path) -> AnyStudy:
    kind = study_kind(path)
    assert kind, "only files that are named as studies are read as such"
    again = f"Delete it and rerun `oombench {kind}` with --out."
    try:
        fields = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {path} ({error}). {again}") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise UserError(f"{path} has format {version}; this oombench reads up to {FORMAT}. Upgrade oombench.")
    try:
        return _KINDS[kind].model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path} is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']}). {again}") from error


def read_studies(folder: Path, warn: Callable[[str], None]) -> list[AnyStudy]:
    """Those below a folder, oldest first. One that cannot be read is named and skipped."""
    studies = []
    for path in filter(study_kind, stored_files(folder)) if folder.is_dir() else ():
        try:
            studies.append(read_study(path))
        except UserError as error:
            warn(f"Skipped: {error}")
    return sorted(studies, key=lambda study: study.time.timestamp())
