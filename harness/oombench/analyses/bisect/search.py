"""Which release, day or commit changed it?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

from oombench.analyses.bisect.boundary import Side, find_boundary
from oombench.analyses.bisect.histories import History, Point
from oombench.analyses.trials import Run
from oombench.cell import Result
from oombench.errors import UserError
from oombench.records.record import MEASURED, Record
from oombench.verdicts.comparison import Comparison, PackageChange, Verdict, compare
from oombench.verdicts.work import less_work


class Blame(str, Enum):
    ALONE = "alone"
    """Nothing else differs across the boundary."""
    CONFIRMED = "confirmed"
    """The change remains with the other packages held."""
    OTHERS = "others"
    """It goes with the other packages."""
    UNCONFIRMED = "unconfirmed"
    """The two sides do not run on one base."""


@dataclass(frozen=True)
class Visit:
    point: Point
    result: Result


@dataclass(frozen=True)
class Finding:
    history: History
    visits: list[Visit]
    """In the history's order."""
    before: Visit | None = None
    """None where an end gave no figures."""
    after: Visit | None = None
    blame: Blame | None = None
    """None for days, which no one package is to blame for."""
    controls: tuple[Visit, ...] = ()
    """The boundary's reruns on one base."""

    @property
    def between(self) -> list[Point]:
        """Points that may hold the change as well, because they were skipped."""
        if not (self.before and self.after):
            return []
        points = list(self.history.points)
        return points[points.index(self.before.point) + 1 : points.index(self.after.point)]


def bisect(history: History, run: Run, max_skips: int) -> Finding:
    visits: dict[int, Visit] = {}

    def visit(index: int) -> Record:
        point = history.points[index]
        visits[index] = Visit(point, run(point.stack, point.overlays))
        return visits[index].result.record

    last = len(history.points) - 1
    if any(visit(end).outcome not in MEASURED for end in (0, last)):
        return Finding(history, list(visits.values()))
    whole = _change_between(visits[0], visits[last])
    boundary = find_boundary(last + 1, lambda index: side_of(visit(index), whole), max_skips)
    before, after = visits[boundary.before], visits[boundary.after]
    blame, controls = _apportion(history, before, after, whole, run) if before.point.overlays else (None, [])
    return Finding(history, [visits[index] for index in sorted(visits)], before, after, blame, tuple(controls))


def side_of(record: Record, whole: Comparison) -> Side:
    """By outcome where the ends differ in that, else by which end's peak is nearer."""
    if compare(whole.old, record).verdict in (Verdict.BROKEN, Verdict.NOT_COMPARABLE):
        return Side.SKIP
    if whole.verdict is Verdict.FIXED and less_work(whole.new, record):  # the run that ran out shows little of the job
        return Side.SKIP
    if whole.old.outcome != whole.new.outcome:
        return Side.BEFORE if record.outcome == whole.old.outcome else Side.AFTER
    if whole.verdict in (Verdict.NEW_LEAK, Verdict.LEAK_ENDED):
        return Side.AFTER if compare(whole.old, record).verdict is whole.verdict else Side.BEFORE
    halfway = ((whole.old.peak_allocated_bytes or 0) + (whole.new.peak_allocated_bytes or 0)) / 2
    is_high = record.outcome == "oom" or (record.peak_allocated_bytes or 0) > halfway
    return Side.AFTER if is_high == whole.is_worse else Side.BEFORE


def moved_along(history: History, before: Record, after: Record) -> list[PackageChange]:
    """What differs across the boundary besides the package that is searched."""
    searched = {history.package} if history.package else set(after.stack.sources)
    return [change for change in compare(before, after).packages if change.name not in searched]


def _change_between(first: Visit, last: Visit) -> Comparison:
    whole = compare(first.result.record, last.result.record)
    if whole.is_worse or whole.is_better:
        return whole
    ends = f"{first.point.label} and {last.point.label}"
    if whole.verdict is Verdict.STILL_OOM:
        raise UserError(f"{ends} both run out of memory. Widen the range, or compare peaks on a larger --card.")
    if whole.reason:
        raise UserError(f"{ends} cannot be compared: {whole.reason}. Choose two ends that do the same work.")
    raise UserError(
        f"{ends} show no change to look for: {whole.text} {whole.change_text}".rstrip() + ". Widen the range."
    )


def _apportion(history: History, before: Visit, after: Visit, whole: Comparison, run: Run) -> tuple[Blame, list[Visit]]:
    others = moved_along(history, before.result.record, after.result.record)
    if not others:
        return Blame.ALONE, []
    controls = []
    for point, own_side in _control_points(before, after, others):
        controls.append(Visit(point, run(point.stack, point.overlays)))
        side = side_of(controls[-1].result.record, whole)
        if side is not Side.SKIP:
            return Blame.CONFIRMED if side is own_side else Blame.OTHERS, controls
    return Blame.UNCONFIRMED, controls


def _control_points(before: Visit, after: Visit, others: list[PackageChange]) -> Iterator[tuple[Point, Side]]:
    """Each side's release among the other side's packages."""
    for own, opposite, side in ((before, after, Side.BEFORE), (after, before, Side.AFTER)):
        if point := among_packages_of(own.point, opposite, others):
            yield point, side


def among_packages_of(own: Point, opposite: Visit, others: list[PackageChange]) -> Point | None:
    """`own`, with the `others` held at the versions of `opposite`. None if that has none of them."""
    versions = opposite.result.record.stack.packages
    held = [f"{change.name}=={versions[change.name]}" for change in others if change.name in versions]
    label = f"{own.label} with the other packages of {opposite.point.label}"
    return replace(own, label=label, overlays=(*own.overlays, *held)) if held else None
