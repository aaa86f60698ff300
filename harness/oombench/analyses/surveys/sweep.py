"""A survey over a package's releases: what each release moved, and the files that `sweep --out` keeps of that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Literal

from oombench.analyses.summary import Summary, page, publishable, subject_of
from oombench.analyses.surveys.moves import Move, by_cause, members_table, move_blocks
from oombench.analyses.surveys.walk import Boundary, Walk
from oombench.analyses.sweep.changes import Change, change_between
from oombench.analyses.sweep.findings import finding_markdown, today_of, write_marked
from oombench.analyses.sweep.summary import change_json
from oombench.analyses.sweep.walk import MAX_SKIPS, Sweep
from oombench.analyses.trials import Trials, compared
from oombench.analyses.versions import DatedRelease, Releases, release_point
from oombench.errors import ExitStatus
from oombench.records.record import Record
from oombench.records.store import case_folder, file_word, save_study
from oombench.records.studies import Cause, MemberStep, Release, SurveyStudy
from oombench.reports import labels
from oombench.reports.labels import counted
from oombench.reports.markup import escape
from oombench.storage import digest
from oombench.verdicts.comparison import Comparison, Verdict


@dataclass(frozen=True)
class Step:
    """What one release did to one member."""

    boundary: Boundary
    change: Change | None
    """None where it stopped running, or cannot be compared."""

    @cached_property
    def move(self) -> Move:
        if self.change:
            return Move(self.change.shown, self.change.breakdowns)
        return Move(compared(self.boundary.before, self.boundary.after))


@dataclass(frozen=True)
class SurveySweep:
    survey: Trials
    package: str
    walked: list[DatedRelease]
    walk: Walk
    steps: list[Step]
    """In the releases' order."""
    members: dict[str, Sweep]

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.steps if not step.change or step.change.is_own]

    def by_release(self) -> Iterator[tuple[str, list[Step]]]:
        return (
            (name, list(steps)) for name, steps in groupby(self.own_steps, lambda each: each.boundary.after.point.name)
        )


def sweep(
    releases: Releases, share: range, survey: Trials, stride: int, with_today: bool, picked: Sequence[str] = ()
) -> SurveySweep:
    """`share` holds the places of the releases to compare with their predecessors. It is not empty."""
    walked = list(releases.row[share.start - 1 : share.stop])
    points = [release_point(releases.package, each.version, survey.stack) for each in walked]
    walk = Walk(survey, points, stride, MAX_SKIPS, picked)
    steps = [Step(each, _change(releases.package, each, walk)) for each in walk.boundaries()]
    members = {}
    for name, visits in walk.visits.items():
        changes = [step.change for step in steps if step.change and step.boundary.member == name]
        attempts = {walked[place]: [visit] for place, visit in visits.items()}
        members[name] = Sweep(releases, survey.stack, walked, attempts, changes, walk.jobs[name].runs)
    risen = [name for name, own in members.items() if with_today and any(each.is_finding for each in own.changes)]
    newest = release_point(releases.package, releases.newest.version, survey.stack)
    for name, today in zip(risen, Trials.visit_all([walk.jobs[name] for name in risen], newest, True), strict=True):
        members[name] = replace(members[name], today=today)
    return SurveySweep(survey, releases.package, walked, walk, steps, members)


def _change(package: str, boundary: Boundary, walk: Walk) -> Change | None:
    if not compared(boundary.before, boundary.after).is_change:
        return None
    return change_between(package, boundary.before, boundary.after, boundary.skipped, walk.jobs[boundary.member])


def summary(found: SurveySweep, check: bool) -> Summary:
    """With `check`, a rise that no release undid fails."""
    changes = [(found.members[step.boundary.member], step.change) for step in found.steps if step.change]
    unmeasured = [_unmeasured_json(step) for step in found.steps if not step.change]
    fields = {
        "changes": [change_json(*each) for each in changes if each[1].is_own],
        "changes_of_others": [change_json(*each) for each in changes if not each[1].is_own],
        "not_compared": unmeasured,
        "runs": found.walk.runs,
    }
    is_worse = check and any(member.has_lasting_rise for member in found.members.values())
    has_gap = any(step.move.comparison.verdict is Verdict.BROKEN or step.move.comparison.reason for step in found.steps)
    status = ExitStatus.of(is_worse, has_gap or not _compared(found))
    return Summary(f"{found.survey.case.id}: {_headline(found)}", _history(found), fields, status)


def _unmeasured_json(step: Step) -> dict[str, object]:
    boundary, change = step.boundary, step.move.comparison
    versions = {"before": boundary.before.point.name, "after": boundary.after.point.name}
    return {"case": change.new.case, "variant": boundary.member, **versions, "verdict": change.text}


def _compared(found: SurveySweep) -> int:
    return sum(len(member.measured) > 1 for member in found.members.values())


def _headline(found: SurveySweep) -> str:
    span = f"{found.package} {found.walked[0].version} to {found.walked[-1].version}"
    if not _compared(found):
        return f"No answer for {span}: no member gave figures with two releases."
    changes = [step.move.comparison for step in found.own_steps]
    rises, falls = sum(each.is_worse for each in changes), sum(each.is_better for each in changes)
    ran = f"{_compared(found)} of {counted(len(found.members), 'member')} were compared."
    if found.walk.left_out:
        ran += f" The survey's other {found.walk.left_out} were not picked."
    return f"{counted(rises, 'rise')} and {counted(falls, 'fall')} from {span}. {ran}"


def _history(found: SurveySweep) -> str:
    whole = [place for place in range(len(found.walked)) if all(place in each for each in found.walk.visits.values())]
    versions = ", ".join(found.walked[place].version for place in whole)
    said = f"Changes of {100 * found.survey.case.threshold:g}% or less are not listed."
    if len(whole) < len(found.walked):
        said += f" All members ran with {versions}. A change that was undone between two of those is missed."
    blocks = [escape(said)]
    for version, steps in found.by_release():
        blocks += [f"#### {escape(f'{found.package} {version}')}", *move_blocks([step.move for step in steps])]
    if others := sorted({step.boundary.member for step in found.steps if step.change and not step.change.is_own}):
        blocks.append(escape(f"These changed only through packages that moved along: {', '.join(others)}."))
    records = [step.move.comparison.new for step in found.own_steps]
    return page(f"sweep: {found.survey.case.id}", _headline(found), blocks, records)


def write_pages(found: SurveySweep, out: Path) -> list[Path]:
    """The history, a finding for each cause of large rises, and the grid for the site."""
    stem = f"{found.package}-{found.walked[0].version}-to-{found.walked[-1].version}"
    if found.walk.left_out:  # so that it replaces no history of other members
        stem += f"-part-{digest(list(found.members))[:6]}"
    causes = [cause for version, steps in found.by_release() for cause in _causes(found, version, steps)]
    pages = {f"{stem}.md": _history(found)} | {
        f"rise-in-{found.package}-{cause.release}-{file_word(cause.steps[0].member)}.md": cause.markdown
        for cause in causes
        if cause.markdown
    }
    subject = subject_of(next(iter(found.members.values())).sample) | {"variant": None}
    study = SurveyStudy(
        **subject,
        answer=_headline(found),
        package=found.package,
        stack=found.survey.stack,
        releases=[Release(version=each.version, date=each.day) for each in found.walked],
        peaks={
            name: {visit.point.name: _peak(visit.record) for _, visit in sorted(visits.items())}
            for name, visits in found.walk.visits.items()
        },
        causes=causes,
    )
    folder = case_folder(out, labels.case_label(study))
    return [*write_marked(folder, pages), save_study(folder, stem, publishable(study))]


def _peak(record: Record) -> int | str:
    return (record.outcome == "fits" and record.peak_allocated_bytes) or record.outcome


def _causes(found: SurveySweep, version: str, steps: list[Step]) -> Iterator[Cause]:
    by_member = {step.boundary.member: step for step in steps}
    for group in [*by_cause([step.move for step in steps]), *([step.move] for step in steps if not step.change)]:
        first, markdown = by_member[group[0].member].change, None
        if first and first.is_finding:
            also = [escape("The same line grows in these:"), members_table(group[1:])] if group[1:] else []
            markdown = finding_markdown(found.members[group[0].member], first, also)
        yield Cause(
            release=version,
            where=group[0].line.where if group[0].line else None,
            tone=_tone(group[0].comparison),
            steps=[_member_step(found, by_member[move.member]) for move in group],
            markdown=markdown,
        )


def _tone(change: Comparison) -> Literal["worse", "better", "broken", "known"]:
    if change.is_change:
        return "worse" if change.is_worse else "better"
    return "broken" if change.verdict is Verdict.BROKEN else "known"


def _member_step(found: SurveySweep, step: Step) -> MemberStep:
    member, change = step.boundary.member, step.move.comparison
    return MemberStep(
        member=member,
        before=step.boundary.before.point.name,
        before_bytes=change.old.peak_allocated_bytes,
        after_bytes=change.new.peak_allocated_bytes,
        verdict=change.text,
        today=today_of(found.members[member], step.change)[0] if step.change and step.change.is_finding else None,
    )
