"""A record against what its case expects, and its OOM against the one in the case's report."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from oombench.records.record import MEASURED, About, Oom, Record
from oombench.verdicts.work import shortfall

# Frames inside torch and its wrappers lie below the library line that a report names.
INNERMOST_FRAMES = 8
# The refused size is one tensor's. Allocated memory also holds whatever else the reporter's program kept.
TOLERANCES = {"requested_bytes": 0.01, "allocated_bytes": 0.10}


class Standing(str, Enum):
    AS_EXPECTED = "as expected"
    REPRODUCED = "reproduced"
    FITTED = "fitted to the report"
    NOT_REPRODUCED = "not reproduced"
    FIXED = "fixed"
    UNEXPECTED_OOM = "OOM, but expected to fit"
    UNEXPECTED_FIT = "fits, but expected an OOM"
    OTHER_OOM = "an OOM, but not the reported one"
    CUT_SHORT = "cut short"

    def __str__(self) -> str:
        return self.value


def is_reported_oom(record: Record) -> bool | None:
    """Null where there is too little to hold it to. The report describes the case itself, not its variants."""
    reported = record.about.reported
    if reported is None or record.variant or record.changes:
        return None
    if record.outcome != "oom" or record.oom is None or disagreements(record.oom, reported):
        return False
    return can_be_reproduced(reported) or None


def standing_of(record: Record) -> Standing | None:
    """Null where nothing was measured, or nothing is expected."""
    if record.outcome not in MEASURED:
        return None
    as_reported = is_reported_oom(record)
    if record.outcome == "oom" and record.expect == "fits":
        return Standing.UNEXPECTED_OOM
    if as_reported:
        return Standing.FITTED if fitted_keys(record.about) else Standing.REPRODUCED
    if record.outcome == "oom" and as_reported is False:
        return Standing.OTHER_OOM
    if record.about.not_reproduced and not (record.variant or record.changes):
        return Standing.NOT_REPRODUCED
    if record.expect is None:
        return None
    if record.outcome == "oom":
        return Standing.AS_EXPECTED
    if record.fits_so_far or shortfall(record):  # it may not have come as far as the OOM
        return Standing.CUT_SHORT
    if record.expect == "fits":
        return Standing.AS_EXPECTED
    return Standing.FIXED if _is_latest(record) else Standing.UNEXPECTED_FIT


def fails_expectation(record: Record, standing: Standing | None) -> bool:
    """A dated stack never changes, so any surprise on it fails. On `latest` only a new OOM does."""
    if standing is Standing.OTHER_OOM and record.about.not_reproduced:  # the case already says so
        return False
    if standing in (Standing.OTHER_OOM, Standing.CUT_SHORT):
        return record.expect == "oom" and not _is_latest(record)
    return standing in (Standing.UNEXPECTED_OOM, Standing.UNEXPECTED_FIT)


def _is_latest(record: Record) -> bool:
    return record.stack.name == "latest"


def can_be_reproduced(reported: Mapping[str, Any]) -> bool:
    """A kind or a phase alone is shared by too many OOMs to prove anything."""
    return any(reported.get(key) for key in ("where", *TOLERANCES))


def disagreements(oom: Oom, reported: Mapping[str, Any]) -> list[str]:
    """The keys of `reported` that this OOM does not bear out."""
    agrees = {
        "kind": oom.kind == (reported.get("kind") or "device"),
        "phase": reported.get("phase") in (None, oom.phase),
        "where": is_reported_place([oom.where or "", *oom.frames[-INNERMOST_FRAMES:]], reported),
        **{key: is_reported_figure(key, getattr(oom, key), reported) for key in TOLERANCES},
    }
    return [key for key, holds in agrees.items() if not holds]


def is_reported_place(frames: Iterable[str], reported: Mapping[str, Any]) -> bool:
    return reported.get("where") is None or any(str(reported["where"]) in frame for frame in frames)


def is_reported_figure(key: str, measured: float | None, reported: Mapping[str, Any]) -> bool:
    stated = reported.get(key)
    return not stated or (measured is not None and abs(measured - stated) <= TOLERANCES[key] * stated)


def fitted_keys(about: About) -> list[str]:
    """Where a case does not say, assumed samples count as chosen: their length decides nearly every figure."""
    if about.fitted is not None:
        return about.fitted
    has_figure = any((about.reported or {}).get(key) for key in TOLERANCES)
    return [key for key in about.assumed if has_figure and key.split(".")[0] == "data"]
