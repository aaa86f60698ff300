"""A difference between two neighbouring releases: whose it is, and which lines account for it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from oombench.analyses.bisect import Blame, among_packages_of, moved_along
from oombench.analyses.explain.lines import LineChange, line_changes
from oombench.analyses.trials import Trials, Visit, compared
from oombench.libraries import KNOWN
from oombench.records.record import Breakdown
from oombench.verdicts.comparison import Comparison, PackageChange, Verdict

FINDING_FRACTION = 0.05


@dataclass(frozen=True)
class Change:
    before: Visit
    after: Visit
    skipped: Sequence[str]
    """The releases between them, which gave no figures."""
    others: list[PackageChange]
    """What else differs between them, less the packages that are released along with it."""
    companions: list[PackageChange]
    blame: Blame
    sides: tuple[Visit, Visit]
    """The two releases among the same other packages, or as nearly the same as they ran with."""
    unheld: list[PackageChange]
    """Those of `others` that still differ between the `sides`."""
    breakdowns: tuple[Breakdown, Breakdown] | None
    """Of the `sides`; None if tracing failed, or if the change is not the package's."""

    @property
    def is_own(self) -> bool:
        return self.blame is not Blame.OTHERS

    @property
    def whole(self) -> Comparison:
        return compared(self.before, self.after)

    @property
    def own(self) -> Comparison:
        return compared(*self.sides)

    @property
    def shown(self) -> Comparison:
        return self.own if self.is_own else self.whole

    @property
    def peak_change_bytes(self) -> int:
        return _peak_change(self.own)

    @property
    def others_bytes(self) -> int | None:
        """What the other packages changed besides. None where that is not known."""
        outcomes = {visit.record.outcome for visit in (self.before, self.after, *self.sides)}
        is_known = self.blame is not Blame.UNCONFIRMED and outcomes == {"fits"}
        return _peak_change(self.whole) - self.peak_change_bytes if is_known else None

    @property
    def lines(self) -> list[LineChange]:
        return line_changes(*self.breakdowns) if self.breakdowns else []

    @property
    def is_finding(self) -> bool:
        own = self.own
        return own.is_worse and (own.verdict is Verdict.NEW_OOM or (own.change_fraction or 0) > FINDING_FRACTION)


def differs(before: Visit, after: Visit) -> bool:
    """Or may differ: two that cannot be compared have a boundary between them too."""
    return compared(before, after).verdict not in (Verdict.UNCHANGED, Verdict.STILL_OOM)


def change_between(package: str, before: Visit, after: Visit, skipped: Sequence[str], trials: Trials) -> Change | None:
    """None if they cannot be compared."""
    if compared(before, after).verdict is Verdict.NOT_COMPARABLE:
        return None
    sides, blame = (before, after), Blame.ALONE
    if others := _others(package, before, after):
        sides, blame = _on_one_base(package, before, after, trials)
    breakdowns = None
    if blame is not Blame.OTHERS:
        old, new = (trials.traced(side).record.breakdown for side in sides)
        breakdowns = (old, new) if old and new else None
    companions, unheld = _companions(package, *sides), _others(package, *sides)
    return Change(before, after, skipped, others, companions, blame, sides, unheld, breakdowns)


def _on_one_base(package: str, before: Visit, after: Visit, trials: Trials) -> tuple[tuple[Visit, Visit], Blame]:
    """Moves each release in turn to the other's stack, and holds what still differs at the other's versions."""
    partly_held = [(before, after)]
    for own, opposite in ((before, after), (after, before)):
        moved = trials.visit(replace(own.point, stack=opposite.point.stack))
        held = moved.has_figures and among_packages_of(moved.point, opposite, _others(package, moved, opposite))
        control = trials.visit(held) if held else moved
        sides, near = (((each, after) if own is before else (before, each)) for each in (control, moved))
        # A resolver may make room for the held packages with a later companion, which is no longer that release.
        if _are_comparable(*sides) and not _companions(package, own, control):
            return sides, Blame.CONFIRMED if differs(*sides) else Blame.OTHERS
        partly_held += [near] if _are_comparable(*near) and not _companions(package, own, moved) else []
    # As with transformers 4 and 5, which accept no common huggingface-hub.
    sides = min(partly_held, key=lambda pair: len(_others(package, *pair)))
    return sides, Blame.UNCONFIRMED if differs(*sides) else Blame.OTHERS


def _are_comparable(before: Visit, after: Visit) -> bool:
    return compared(before, after).verdict not in (Verdict.NOT_COMPARABLE, Verdict.BROKEN)


def _companions(package: str, before: Visit, after: Visit) -> list[PackageChange]:
    """Nobody upgrades a library without these, so what they change is the release's own doing."""
    companions = KNOWN[package].companions if package in KNOWN else ()
    return [each for each in compared(before, after).packages if each.name in companions]


def _others(package: str, before: Visit, after: Visit) -> list[PackageChange]:
    own = _companions(package, before, after)
    return [each for each in moved_along(package, before, after) if each not in own]


def _peak_change(comparison: Comparison) -> int:
    return (comparison.new.peak_allocated_bytes or 0) - (comparison.old.peak_allocated_bytes or 0)
