"""Tries the changes that could help: alone, then together, and last a larger card."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oombench.analyses.remedy.altering import ALTERING
from oombench.analyses.remedy.cards import card_trials
from oombench.analyses.remedy.change import Candidate, Change, DoesNotApply
from oombench.analyses.remedy.harmless import HARMLESS
from oombench.analyses.remedy.job import Job, room_of
from oombench.analyses.remedy.trial import Changes, Trial, Trials
from oombench.errors import UserError
from oombench.records.record import MEASURED
from oombench.sizes import format_size

# Of the card. To free less only moves the OOM along.
_LEAST_RELIEF = 0.01


@dataclass
class Findings:
    job: Job
    before: Trial
    tried: list[Trial] = field(default_factory=list)
    """In the order of preference, whether they fit or not."""
    not_run: dict[str, str] = field(default_factory=dict)
    """A candidate's name, and why."""
    nearest: Trial | None = None
    """Where nothing fits this card: all that helped, together."""
    nearest_needs: int | None = None
    runs: int = 0


def find_remedies(trials: Trials) -> Findings:
    before = trials.traced(())
    found = Findings(trials.job(before), before)
    if before.record.oom:
        _Search(found, trials).run()
    found.runs = trials.runs
    return found


class _Search:
    def __init__(self, found: Findings, trials: Trials) -> None:
        self._found, self._trials = found, trials

    def run(self) -> None:
        found = self._found
        found.tried = self._singly([*HARMLESS, *ALTERING])
        if not any(trial.fits and not trial.alters for trial in found.tried):
            anything_fits = any(trial.fits for trial in found.tried)
            together = self._together(HARMLESS if anything_fits else [*HARMLESS, *ALTERING])
            if len(together.changes) > 1:
                found.tried.append(together)
            if together.changes and not (anything_fits or together.record.outcome == "fits"):
                found.nearest, found.nearest_needs = together, self._trials.need(together.changes)
        found.tried.sort(key=lambda trial: bool(trial.alters))
        if found.job.oom.kind == "device":
            self._try_cards()

    def _singly(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """Of each candidate, every change up to the first that fits."""
        job, waiting = self._found.job, {}
        for candidate in candidates:
            try:
                changes = self._changes(candidate, job, ())
                _require_relief(candidate, job, max(job.missing, 0))
                waiting[candidate.name] = changes
            except DoesNotApply as reason:
                self._found.not_run[candidate.name] = str(reason)
        tried: dict[str, list[Trial]] = {name: [] for name in waiting}
        while waiting:
            trials = dict(zip(waiting, self._trials.each([(each.pop(0),) for each in waiting.values()]), strict=True))
            for name, trial in trials.items():
                tried[name].append(trial)
            waiting = {name: rest for name, rest in waiting.items() if rest and not _is_enough(trials[name])}
        return [trial for trials_of_one in tried.values() for trial in trials_of_one]

    def _together(self, candidates: Sequence[Candidate]) -> Trial:
        """Adds the first candidate that eases the OOM at hand, until none is left or it fits."""
        current, left = self._found.before, list(candidates)
        while current.record.oom:
            job = self._trials.job(current)
            easing = {each: changes for each in left if (changes := self._easing(each, job, current.changes))}
            if not easing:
                return current
            candidate, changes = next(iter(easing.items()))
            left.remove(candidate)
            added = (self._trials.traced((*current.changes, change)) for change in reversed(changes))
            current = next((trial for trial in added if trial.record.outcome in MEASURED), current)
        return self._without_needless(current)

    def _easing(self, candidate: Candidate, job: Job, beside: Changes) -> list[Change]:
        try:
            _require_relief(candidate, job, 0)
            return self._changes(candidate, job, beside)
        except DoesNotApply:
            return []

    def _without_needless(self, trial: Trial) -> Trial:
        """A later change may do an earlier one's work too. The least welcome go first."""
        for change in reversed(trial.changes[:-1]) if trial.fits else ():
            without = self._trials.one(tuple(each for each in trial.changes if each is not change))
            trial = without if without.fits else trial
        return trial

    def _changes(self, candidate: Candidate, job: Job, beside: Changes) -> list[Change]:
        """In the job's own terms. Raises DoesNotApply if there are none."""
        changes, reason = [], "The framework has no key for it."
        try:
            for change in candidate.changes(job):
                if own := job.in_own_terms(change.set):
                    self._trials.cell((*beside, change := replace(change, set=own)))
                    changes.append(change)
        except (DoesNotApply, UserError) as refusal:
            reason = str(refusal)
        if not changes:
            raise DoesNotApply(reason)
        return changes

    def _try_cards(self) -> None:
        tried = list(card_trials(self._found.job, self._trials))
        smallest = [trial for trial in tried if trial.fits][-1:]
        self._found.tried += [*smallest, *(trial for trial in tried if not trial.fits)]
        if not tried:
            self._found.not_run["A larger card"] = "No card in the table could hold even the refused request."


def _is_enough(trial: Trial) -> bool:
    """A stronger change would be cut short just the same."""
    return trial.fits or trial.record.fits_so_far


def _require_relief(candidate: Candidate, job: Job, missing: int) -> None:
    if job.oom.kind == "pinned":
        if not candidate.eases_pinned_memory:
            raise DoesNotApply("It frees no pinned host memory.")
    elif (most := candidate.frees(job)) < max(missing, _LEAST_RELIEF * room_of(job.record)):
        lacks = f", and {format_size(missing)} are missing" if most < missing else ""
        frees = f"at most {format_size(int(most))}" if most else "nothing"
        raise DoesNotApply(f"Alone it could free {frees} at the OOM{lacks}.")
