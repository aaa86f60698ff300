"""Walks a row of releases, and narrows each difference to one of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

from oombench.analyses.bisect import next_point
from oombench.analyses.sweep.changes import Change, change_between, differs
from oombench.analyses.trials import Trials, Visit, compared
from oombench.analyses.versions import DatedRelease, Releases, cases_using, release_point
from oombench.catalogue.case import Case
from oombench.errors import UserError
from oombench.records.record import Record
from oombench.verdicts.comparison import Comparison, Verdict

MAX_SKIPS = 16
"""Enough to find both ends of a stretch of failures among 256 releases."""


@dataclass(frozen=True)
class Sweep:
    releases: Releases
    stack: str
    walked: list[DatedRelease]
    attempts: dict[DatedRelease, list[Visit]]
    """Of those that were run: on the base, on its own day, or on both if the first failed. The last one counts."""
    changes: list[Change]
    """Also those that other packages made."""
    runs: int
    today: Visit | None = None
    """The newest release, traced, if it was asked for."""

    @property
    def measured(self) -> list[Visit]:
        visits = (self.attempts[release][-1] for release in self.walked if release in self.attempts)
        return [visit for visit in visits if visit.has_figures]

    @property
    def unrun(self) -> int:
        return sum(release not in self.attempts for release in self.walked)

    @property
    def sample(self) -> Record:
        """Any record, for the names of the case and the device."""
        return next(iter(self.attempts.values()))[0].record

    @property
    def own_changes(self) -> list[Change]:
        return [change for change in self.changes if change.is_own]

    @property
    def blind_spots(self) -> list[tuple[Visit, Visit, Comparison]]:
        """Neighbours between which a change would not show."""
        pairs = [(old, new, compared(old, new)) for old, new in pairwise(self.measured)]
        return [pair for pair in pairs if pair[2].verdict in (Verdict.STILL_OOM, Verdict.NOT_COMPARABLE)]

    @property
    def is_unanswered(self) -> bool:
        """Nothing could be compared, a release did less work than the one before, or the last has no figures."""
        if not self.walked:
            return False
        seen = len(self.measured) - 1 - len(self.blind_spots)
        did_less = any(comparison.did_less for _, _, comparison in self.blind_spots)
        return seen < 1 or did_less or not self.attempts[self.walked[-1]][-1].has_figures

    @property
    def has_lasting_rise(self) -> bool:
        return any(change.own.is_worse and not self.undone_by(change) for change in self.own_changes)

    def release_of(self, change: Change) -> DatedRelease:
        return next(release for release in self.walked if release.version == change.after.point.name)

    def undone_by(self, rise: Change) -> Change | None:
        """The fall with which the package's own changes since then no longer add up to a rise."""
        if not rise.own.is_worse:
            return None
        own, total = self.own_changes, 0
        allowed = rise.own.new.about.threshold * (rise.own.old.peak_allocated_bytes or 0)
        for change in own[own.index(rise) :]:
            total += change.peak_change_bytes
            is_ended = total <= allowed or rise.own.verdict is Verdict.NEW_OOM
            if rise.own.verdict is Verdict.NEW_LEAK:
                is_ended = not change.own.new.leak_bytes_per_step
            if change.own.is_better and change.own.new.outcome == "fits" and is_ended:
                return change
        return None


def using(package: str, cases: Sequence[Case], say: Callable[[str], None] | None) -> list[Case]:
    """In a case that does not use the package, every release would look the same."""
    found = cases_using(package, cases)
    if not found:
        raise UserError(f"None of these cases uses {package}. Check the name, or name a case that does.")
    if say and (unused := [case.id for case in cases if case not in found]):
        say(f"Left out, since they do not use {package}: {', '.join(unused)}")
    return found


def sweep(releases: Releases, share: range, trials: Trials, stride: int, with_today: bool) -> Sweep:
    """`share` holds the places of the releases to compare with their predecessors."""
    walk = _Walk(releases, trials.stack, trials)
    changes = list(walk.changes(share, stride)) if share else []
    walked = [releases.row[place] for place in range(min(walk.places), share.stop)] if share else []
    today = None
    if with_today and any(change.is_finding for change in changes):
        newest = walk.visit(releases.newest)
        today = trials.traced(newest) if newest.has_figures else newest
    return Sweep(releases, trials.stack, walked, walk.attempts, changes, trials.runs, today)


def _may_be_the_stack(record: Record) -> bool:
    """Other libraries do not cure a slow job or a full host. But one can retry a failing import for ever."""
    hangs_importing = record.outcome == "timeout" and record.failure is not None and record.failure.phase == "import"
    is_lacking = record.outcome == "unsupported" and not record.is_member  # no stack gives a release a new member
    return hangs_importing or is_lacking or record.outcome in ("error", "install-failed")


@dataclass
class _Walk:
    releases: Releases
    stack: str
    trials: Trials
    attempts: dict[DatedRelease, list[Visit]] = field(default_factory=dict)
    places: set[int] = field(default_factory=set)

    def changes(self, share: range, stride: int) -> Iterator[Change]:
        # A shard reaches back past releases that give no figures, so that no change falls between two shards.
        low = self._first_measured(chain(range(share.start - 1, -1, -1), share))
        while low is not None:
            aim = min(low + stride, share[-1])
            high = self._first_measured(chain(range(aim, low, -1), range(aim + 1, share.stop)))
            if high is not None:
                yield from self._narrowed(low, high)
            low = high

    def visit(self, release: DatedRelease) -> Visit:
        if release not in self.attempts:
            stacks = list(dict.fromkeys([self.stack, release.day.isoformat()]))
            if self._lies_among_unfit(release):
                stacks.reverse()
            self.attempts[release] = tried = []
            for stack in stacks:
                tried.append(self.trials.visit(release_point(self.releases.package, release.version, stack)))
                if not _may_be_the_stack(tried[-1].record):
                    break
        return self.attempts[release][-1]

    def _lies_among_unfit(self, release: DatedRelease) -> bool:
        """Whether its nearest tried neighbours both needed their own day. Failing costs nearly as much as running."""
        row = self.releases.row
        place = row.index(release) if release in row else len(row)
        sides = reversed(row[:place]), row[place + 1 :]
        nearest = [next((self.attempts[each][-1] for each in side if each in self.attempts), None) for side in sides]
        return all(visit and visit.point.stack != self.stack for visit in nearest)

    def _narrowed(self, low: int, high: int) -> Iterator[Change]:
        before, after = self._at(low), self._at(high)
        if not differs(before, after):
            return
        while (middle := next_point(low, high, self._failed(), MAX_SKIPS)) is not None:
            if self._at(middle).has_figures:
                yield from chain(self._narrowed(low, middle), self._narrowed(middle, high))
                return
        skipped = [release.version for release in self.releases.row[low + 1 : high]]
        yield from filter(None, [change_between(self.releases.package, before, after, skipped, self.trials)])

    def _failed(self) -> list[int]:
        return [place for place in self.places if not self.visit(self.releases.row[place]).has_figures]

    def _first_measured(self, places: Iterable[int]) -> int | None:
        return next((place for place in places if self._at(place).has_figures), None)

    def _at(self, place: int) -> Visit:
        self.places.add(place)
        return self.visit(self.releases.row[place])
