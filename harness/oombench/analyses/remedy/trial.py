"""A job run with some changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oombench.analyses.remedy.change import Change
from oombench.analyses.remedy.job import Job
from oombench.analyses.trials import CaseRun
from oombench.catalogue.changes import as_changes
from oombench.cell import Cell, Result
from oombench.records.record import Record
from oombench.verdicts.work import less_progress, shortfall

# More than any card has, so that a run shows what the job needs.
_NO_LIMIT = Change("no limit", {"card.memory": "1TiB"})

Changes = tuple[Change, ...]


def settings_of(changes: Sequence[Change]) -> dict[str, Any]:
    return {key: value for change in changes for key, value in change.set.items()}


@dataclass(frozen=True)
class Trial:
    changes: Changes
    result: Result
    shortfall: str | None = None
    """What it left undone of the job."""

    @property
    def record(self) -> Record:
        return self.result.record

    @property
    def fits(self) -> bool:
        """Over the whole job."""
        return self.record.outcome == "fits" and not (self.record.fits_so_far or self.shortfall)

    @property
    def title(self) -> str:
        return " + ".join(change.title for change in self.changes)

    @property
    def alters(self) -> list[str]:
        return [change.alters for change in self.changes if change.alters]


class Trials:
    """Runs one job with changes, each set of them once. The first run must be the one with none."""

    def __init__(self, run: CaseRun, stack: str) -> None:
        self._run, self._stack = run, stack
        self._results: dict[frozenset[str], Result] = {}
        self.runs = 0

    def each(self, wanted: Sequence[Changes]) -> list[Trial]:
        """Side by side, as far as the host allows."""
        new = [changes for changes in wanted if self._key(changes) not in self._results]
        cells = [self.cell(changes) for changes in new]
        results = self._run.bench.run_all(cells, more_follow=True) if cells else []
        for changes, result in zip(new, results, strict=True):
            self._keep(changes, result)
        return list(map(self._trial, wanted))

    def one(self, changes: Changes) -> Trial:
        return self.each([changes])[0]

    def traced(self, changes: Changes) -> Trial:
        """With a breakdown, if it runs out of memory."""
        known = self._results.get(self._key(changes))
        if known is None or (known.record.oom and not known.record.breakdown):
            cell = self.cell(changes)
            self._keep(changes, self._run.bench.run(cell, trace=True))
        return self.one(changes)

    def need(self, changes: Changes) -> int | None:
        """The peak on a card without a limit."""
        trial = self.one((*changes, _NO_LIMIT))
        return trial.record.peak_allocated_bytes if trial.fits or trial.record.fits_so_far else None

    def job(self, trial: Trial) -> Job:
        return Job(self.cell(trial.changes).settings, trial.record)

    def cell(self, changes: Changes) -> Cell:
        """Raises UserError if they make no valid case."""
        return self._run.cell(self._stack, changes=as_changes(settings_of(changes)))

    def _trial(self, changes: Changes) -> Trial:
        before, result = self._results[self._key(())].record, self._results[self._key(changes)]
        return Trial(changes, result, shortfall(result.record) or less_progress(before, result.record))

    def _keep(self, changes: Changes, result: Result) -> None:
        self._results[self._key(changes)] = result
        self.runs += not result.reused

    @staticmethod
    def _key(changes: Changes) -> frozenset[str]:
        return frozenset(as_changes(settings_of(changes)))
