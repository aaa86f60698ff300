"""Which release, day or commit changed it?"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import pairwise
from pathlib import Path

from oombench.analyses.summary import FIGURE_HEADINGS, Summary, figure_cells, figures_json, page, versions_json
from oombench.analyses.trials import Point, Trials, Visit, compared
from oombench.analyses.versions import History, commit_history, date_history, python_of, release_history
from oombench.errors import ExitStatus, UserError
from oombench.records.record import Record
from oombench.reports import labels
from oombench.reports.labels import counted
from oombench.reports.markup import bullets, escape, table
from oombench.verdicts.comparison import Comparison, PackageChange, Verdict, compare
from oombench.verdicts.work import less_work

_WHAT_HAPPENS = {
    Verdict.FIXED: "The OOM ends",
    Verdict.NEW_OOM: "The OOM begins",
    Verdict.LEAK_ENDED: "The leak ends",
    Verdict.NEW_LEAK: "The leak begins",
}


class Blame(str, Enum):
    ALONE = "alone"
    """Nothing else differs across the boundary."""
    CONFIRMED = "confirmed"
    """The change remains with the other packages held."""
    OTHERS = "others"
    """It goes with the other packages."""
    UNCONFIRMED = "unconfirmed"
    """The two sides do not run on one base."""


_BLAME = {
    Blame.CONFIRMED: "Rerun on one base, the change remains, so these are not its cause",
    Blame.OTHERS: "Rerun on one base, the change goes with these packages. Bisect them next",
    Blame.UNCONFIRMED: "The two sides do not run on one base, so the cause may be among these",
    None: "Bisect the likeliest with --package",
}


class Side(Enum):
    BEFORE = "like the first point"
    AFTER = "like the last point"
    SKIP = "no answer"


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
    controls: Sequence[Visit] = ()
    """The boundary's reruns on one base."""

    @property
    def between(self) -> list[Point]:
        """Points that may hold the change as well, because they were skipped."""
        if not (self.before and self.after):
            return []
        points = list(self.history.points)
        return points[points.index(self.before.point) + 1 : points.index(self.after.point)]


def history_between(ends: tuple[str, str], package: str | None, checkout: Path | None, trials: Trials) -> History:
    if checkout:
        history = commit_history(checkout, ends, trials.stack)
    elif package:
        history = release_history(package, ends, trials.stack, python_of(trials.cell().stack))
    else:
        history = date_history(ends)
    trials.cell(point=history.points[-1])  # refuses a future date before anything runs
    return history


def bisect(history: History, trials: Trials, max_skips: int) -> Summary:
    visits: dict[int, Visit] = {}

    def visit(index: int) -> Visit:
        return visits.setdefault(index, trials.visit(history.points[index]))

    last = len(history.points) - 1
    if not all(visit(end).has_figures for end in (0, last)):
        return _summary(Finding(history, list(visits.values())))
    whole = _change_between(visits[0], visits[last])
    before, after = map(visit, find_boundary(last + 1, lambda index: side_of(visit(index).record, whole), max_skips))
    blame, controls = _apportion(history, before, after, whole, trials) if before.point.overlays else (None, [])
    return _summary(Finding(history, [visits[index] for index in sorted(visits)], before, after, blame, controls))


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


def moved_along(package: str | None, before: Visit, after: Visit) -> list[PackageChange]:
    """What differs across the boundary besides the package that is searched."""
    searched = {package} if package else set(after.record.stack.sources)
    return [change for change in compared(before, after).packages if change.name not in searched]


def _change_between(first: Visit, last: Visit) -> Comparison:
    whole = compared(first, last)
    if whole.is_change:
        return whole
    ends = f"{first.point.label} and {last.point.label}"
    if whole.verdict is Verdict.STILL_OOM:
        raise UserError(f"{ends} both run out of memory. Widen the range, or compare peaks on a larger --card.")
    if whole.reason:
        raise UserError(f"{ends} cannot be compared: {whole.reason}. Choose two ends that do the same work.")
    raise UserError(
        f"{ends} show no change to look for: {whole.text} {whole.change_text}".rstrip() + ". Widen the range."
    )


def _apportion(
    history: History, before: Visit, after: Visit, whole: Comparison, trials: Trials
) -> tuple[Blame, list[Visit]]:
    others = moved_along(history.package, before, after)
    if not others:
        return Blame.ALONE, []
    controls = []
    for own, opposite, own_side in ((before, after, Side.BEFORE), (after, before, Side.AFTER)):
        if point := among_packages_of(own.point, opposite, others):
            controls.append(trials.visit(point))
            if (side := side_of(controls[-1].record, whole)) is not Side.SKIP:
                return Blame.CONFIRMED if side is own_side else Blame.OTHERS, controls
    return Blame.UNCONFIRMED, controls


def among_packages_of(own: Point, opposite: Visit, others: list[PackageChange]) -> Point | None:
    """`own`, with the `others` held at the versions of `opposite`. None if that has none of them."""
    versions = opposite.record.stack.packages
    held = [f"{change.name}=={versions[change.name]}" for change in others if change.name in versions]
    label = f"{own.label} with the other packages of {opposite.point.label}"
    return replace(own, label=label, overlays=(*own.overlays, *held)) if held else None


def find_boundary(count: int, side_of: Callable[[int], Side], max_skips: int) -> tuple[int, int]:
    """The points on its two sides: neighbours, unless skipped points leave a range.

    The first and last of `count` points are known to differ. It asks about no point twice.
    """
    before, after = 0, count - 1
    skipped: set[int] = set()
    while (index := next_point(before, after, skipped, max_skips)) is not None:
        match side_of(index):
            case Side.BEFORE:
                before = index
            case Side.AFTER:
                after = index
            case Side.SKIP:
                skipped.add(index)
    return before, after


def next_point(before: int, after: int, skipped: Iterable[int], max_skips: int) -> int | None:
    """Points that fail tend to come in stretches, so the gaps at the two ends are tried before those among them."""
    inside = sorted(index for index in skipped if before < index < after)
    if len(inside) > max_skips:
        return None
    gaps = [(low, high) for low, high in pairwise([before, *inside, after]) if high - low > 1]
    if not gaps:
        return None
    low, high = max(gaps, key=lambda gap: (gap[0] == before or gap[1] == after, gap[1] - gap[0]))
    return (low + high) // 2


def _headline(finding: Finding) -> str:
    before, after = finding.before, finding.after
    if not (before and after):
        end = finding.visits[-1]
        return f"No answer: {end.point.label} gave {end.record.outcome}. Choose an end that runs."
    change = compared(before, after)
    what = _WHAT_HAPPENS.get(change.verdict) or f"Peak memory changes by {change.change_text}"
    span = f"between {before.point.label} and {after.point.label}"
    if finding.between:
        return (
            f"{what} somewhere {span}; {counted(len(finding.between), finding.history.noun)} in between gave no answer."
        )
    if finding.blame is Blame.OTHERS:
        return f"{what} {span}, through packages that moved along."
    if finding.blame in (Blame.ALONE, Blame.CONFIRMED):
        return f"{what} with {after.point.label}, which follows {before.point.label}."
    return f"{what} {span}."


def _notes(finding: Finding) -> Iterator[str]:
    before, after = finding.before, finding.after
    if before and after:
        if others := moved_along(finding.history.package, before, after):
            yield f"Moved across the boundary: {labels.packages_label(others, math.inf)}. {_BLAME[finding.blame]}."
        whole, here = compared(finding.visits[0], finding.visits[-1]), compared(before, after)
        if whole.old.outcome == whole.new.outcome and whole.change_bytes != here.change_bytes:
            yield f"Over the whole range the peak changes by {whole.change_text}."
    for visit in (*finding.visits, *finding.controls):
        if not visit.has_figures or (visit.record.oom and visit in (before, after)):
            yield f"{visit.point.label}: {labels.stop_label(visit.record)}"


def _summary(finding: Finding) -> Summary:
    history, before, after, visits = (
        finding.history,
        finding.before,
        finding.after,
        [*finding.visits, *finding.controls],
    )
    first, headline = visits[0].record, _headline(finding)
    base = f" over {first.stack.name}" if visits[0].point.overlays else ""
    rows = [[visit.point.label, *figure_cells(visit.record)] for visit in visits]
    blocks = [
        escape(f"Searched {counted(len(history.points), history.noun)}{base}, {labels.device_label(first)}."),
        table([history.noun.capitalize(), *FIGURE_HEADINGS], rows),
        bullets(_notes(finding)),
    ]
    change = compared(before, after) if before and after else None
    fields = {
        "before": before and before.point.name,
        "after": after and after.point.name,
        "skipped_between": [point.name for point in finding.between],
        "verdict": change and str(change.verdict),
        "change_bytes": change and change.change_bytes,
        "blame": finding.blame and finding.blame.value,
        "moved_along": versions_json(moved_along(history.package, before, after) if before and after else []),
        "runs": sum(not visit.result.reused for visit in visits),
        "points": [{"point": visit.point.name} | figures_json(visit.result) for visit in finding.visits],
        "controls": [{"point": visit.point.label} | figures_json(visit.result) for visit in finding.controls],
    }
    markdown = page(f"bisect: {labels.case_label(first)}", headline, blocks, [visit.record for visit in visits])
    return Summary(headline, markdown, fields, ExitStatus.of(broken=not after))
