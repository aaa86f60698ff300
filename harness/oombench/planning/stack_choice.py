"""From `--stack` and `--with` to a request, and the lock files that a catalogue's requests need."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, time, timezone
from pathlib import Path

from oombench.catalogue.case import Case
from oombench.catalogue.changes import settings_for
from oombench.catalogue.errors import nearest
from oombench.catalogue.packages import libraries_for
from oombench.catalogue.settings import Settings
from oombench.catalogue.values import package_name
from oombench.errors import UserError
from oombench.stacks.dated import lock_path
from oombench.stacks.request import StackRequest
from oombench.stacks.resolving import format_moment
from oombench.stacks.specs import ReleaseSpec, parse_spec


def request_for(case: Case, settings: Settings, choice: str, overlays: Sequence[str], now: datetime) -> StackRequest:
    """`choice` is a stack that the case names, a date, a moment, `latest`, `current` or the path of a Python."""
    base = _base_request(case, tuple(libraries_for(settings)), choice, now.replace(microsecond=0))
    return replace(base, overlays=_checked_overlays(overlays))


def end_of_day(day: date) -> datetime:
    return datetime.combine(day, time(23, 59, 59), timezone.utc)


def _base_request(case: Case, libraries: tuple[str, ...], choice: str, now: datetime) -> StackRequest:
    latest_pins = tuple(case.stacks["latest"].pins) if "latest" in case.stacks else ()
    if entry := case.stacks.get(choice):
        return StackRequest(choice, libraries, end_of_day(entry.date) if entry.date else now, tuple(entry.pins))
    if choice == "latest":
        return StackRequest(choice, libraries, now)
    if choice == "current":
        return StackRequest(choice, libraries, python=interpreter_for(choice))
    if re.fullmatch(r"\d{4}-\d\d-\d\d", choice):
        return StackRequest(choice, libraries, end_of_day(_past_moment(choice, now).date()))
    if re.match(r"\d{4}-\d\d-\d\d[T ]", choice):
        moment = _past_moment(choice, now)  # this is how a `latest` cell is rerun, so it takes those pins
        return StackRequest(format_moment(moment), libraries, moment, latest_pins)
    if os.sep in choice:
        return StackRequest("python", libraries, python=interpreter_for(choice))
    names = list(dict.fromkeys([*case.stacks, "latest", "current"]))
    meant = f" Did you mean {name}?" if (name := nearest(choice, names)) else ""
    raise UserError(
        f"{case.id} has no stack {choice!r}.{meant} "
        f"Give --stack one of {', '.join(names)}, a date such as 2024-12-03, or the path of a Python."
    )


def _past_moment(text: str, now: datetime) -> datetime:
    try:
        moment = datetime.fromisoformat(re.sub("Z$", "+00:00", text))
    except ValueError as error:
        raise UserError(f"{text} is not a date. Write it like 2024-12-03 or 2024-12-03T12:00:00Z.") from error
    moment = moment.replace(microsecond=0, tzinfo=moment.tzinfo or timezone.utc).astimezone(timezone.utc)
    if moment > now:
        raise UserError(f"{text} is in the future. Give an earlier date, or `latest`.")
    return moment


def interpreter_for(choice: str) -> Path:
    """`current`, or the path of a Python or of its environment."""
    if choice == "current":
        return Path(sys.executable)
    path = Path(choice).expanduser().absolute()  # resolving the link would leave the virtual environment
    if path.is_dir():
        path = path / "bin" / "python"
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise UserError(f"There is no Python at {path}. Give --stack an interpreter, such as .venv/bin/python.")
    return path


def _checked_overlays(overlays: Sequence[str]) -> tuple[str, ...]:
    specs = list(dict.fromkeys(map(parse_spec, overlays)))
    names = Counter(package_name(spec.requirement) for spec in specs if isinstance(spec, ReleaseSpec))
    for name, count in names.items():
        if count > 1:
            raise UserError(f"--with names {name} {count} times. Name it once, or compare versions with --matrix.")
    return tuple(spec.text for spec in specs)


def locks_needed(cases: Iterable[Case]) -> dict[Path, StackRequest]:
    """For every dated stack with every variant, since `--stack` can put any variant on any stack."""
    now = datetime.now(timezone.utc)
    requests = [
        request_for(case, settings_for(case, variant), choice, (), now)
        for case in cases
        for choice in _dated_choices(case)
        for variant in (None, *case.variants)
    ]
    return {lock_path(request): request for request in requests}


def _dated_choices(case: Case) -> list[str]:
    named = [name for name, stack in case.stacks.items() if stack.date]
    return named + [date.isoformat() for date in (case.matrix.dates if case.matrix else ())]
