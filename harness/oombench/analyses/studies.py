"""What the files of `sweep --out` and `remedy --out` share."""

import re
from datetime import datetime, timezone
from typing import Any, TypeVar

from oombench.records.record import Record
from oombench.records.studies import Study
from oombench.runner.isolation.redaction import Redactor

_FOLDERS = re.compile(r"""(?<![^\s"'`=(\[,])(?:/[\w.<>@+-]+)+/(?=[\w.])""")

Kept = TypeVar("Kept", bound=Study)


def subject_of(record: Record) -> dict[str, Any]:
    names = {name: getattr(record, name) for name in ("case", "variant", "changes", "device")}
    return names | {"title": record.about.title, "time": datetime.now(timezone.utc)}


def publishable(study: Kept) -> Kept:
    """Without secrets. A path that is not below the working or the home folder is cut to its last name."""
    return type(study).model_validate(_without_folders(Redactor().value(study.model_dump(mode="json"))))


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item) for item in value]
    return _FOLDERS.sub("…/", value) if isinstance(value, str) else value
