"""A record against what its case expects, and against the report behind the case."""

from enum import Enum

from oombench.records.record import MEASURED, Record
from oombench.verdicts.reproduction import can_be_reproduced, disagreements, fitted_keys
from oombench.verdicts.work import shortfall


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
