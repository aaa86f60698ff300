"""What `sweep` found: each case's history over the releases."""

from collections.abc import Iterator, Sequence
from typing import Any

from oombench.analyses.bisect import Blame
from oombench.analyses.explain.summary import lines_table
from oombench.analyses.summary import FIGURE_HEADINGS, Summary, figure_cells, figures_json, page, versions_json
from oombench.analyses.sweep.changes import Change
from oombench.analyses.sweep.walk import Sweep
from oombench.analyses.trials import Visit
from oombench.analyses.versions import DatedRelease
from oombench.errors import ExitStatus
from oombench.reports import labels
from oombench.reports.labels import counted
from oombench.reports.markup import bullets, escape, table
from oombench.sizes import format_size
from oombench.verdicts.comparison import PackageChange, compare, size_difference

LINES_KEPT = 8


def summary(sweeps: Sequence[Sweep], check: bool = False) -> Summary:
    """A sweep that had no release to compare is left out. With `check`, a rise that no release undid fails."""
    walked = [sweep for sweep in sweeps if sweep.walked]
    changes = sorted(
        ((sweep, change) for sweep in walked for change in sweep.changes), key=lambda each: Sweep.release_of(*each).day
    )
    answer = " ".join(f"{labels.case_label(sweep.sample)}: {headline(sweep)}" for sweep in walked)
    nothing = f"No release of {sweeps[0].releases.package} lies in this range, so nothing was run."
    fields = {
        "changes": [change_json(*each) for each in changes if each[1].is_own],
        "changes_of_others": [change_json(*each) for each in changes if not each[1].is_own],
        "releases": [_release_json(sweep, release) for sweep in walked for release in sweep.walked],
        "runs": sum(sweep.runs for sweep in sweeps),
    }
    is_worse = check and any(sweep.has_lasting_rise for sweep in sweeps)
    status = ExitStatus.of(is_worse, any(sweep.is_unanswered for sweep in sweeps))
    return Summary(answer or nothing, "\n\n".join(map(history_markdown, walked)) or nothing, fields, status)


def headline(sweep: Sweep) -> str:
    span = f"{sweep.releases.package} {sweep.walked[0].version} to {sweep.walked[-1].version}"
    ran = f"{len(sweep.measured)} of {counted(len(sweep.walked), 'release')} gave figures"
    ran += f", and the stride passed over {sweep.unrun}." if sweep.unrun else "."
    if sweep.is_unanswered and not sweep.own_changes:
        return f"No answer for {span}: {ran}"
    rises = sum(change.own.is_worse for change in sweep.own_changes)
    return f"{counted(rises, 'rise')} and {counted(len(sweep.own_changes) - rises, 'fall')} from {span}. {ran}"


def history_markdown(sweep: Sweep) -> str:
    rows = [_release_row(sweep, release) for release in sweep.walked]
    blocks = [
        escape(
            f"Each release is laid over the stack in its row. Changes of {100 * sweep.sample.about.threshold:g}% or "
            f"less are not listed. Device: {labels.device_label(sweep.sample)}."
        ),
        table(["Release", "Date", "Stack", *FIGURE_HEADINGS, "Change"], rows),
        bullets(history_notes(sweep)),
        *(block for change in sweep.own_changes for block in _change_blocks(sweep, change)),
    ]
    return page(
        f"sweep: {labels.case_label(sweep.sample)}", headline(sweep), blocks, [each.record for each in sweep.measured]
    )


def change_title(change: Change) -> str:
    old, new = (side.record for side in change.sides)
    peaks = f"{labels.peak_label(old)} → {labels.peak_label(new)}"
    return f"{change.before.point.label} → {change.after.point.name}: {change.own.text}, {peaks}"


def change_notes(change: Change) -> Iterator[str]:
    """What limits the blame on the release."""
    if change.skipped:
        span = " to ".join(dict.fromkeys([change.skipped[0], change.skipped[-1]]))
        yield f"The change may lie in {span}, where no run gave figures."
    if change.companions:
        yield f"These come with the release, and count as part of it: {_listed(change.companions)}."
    if change.blame is Blame.UNCONFIRMED:
        yield f"The two releases do not run on one base, so the cause may be among these: {_listed(change.unheld)}."
    elif change.others:
        yield f"Other packages moved too: {_listed(change.others)}. These figures are with them held."
        if size := change.others_bytes:
            yield f"Those packages {'add' if size > 0 else 'save'} {format_size(abs(size))} besides."
    for side in change.sides:
        if side.record.oom:
            yield f"With {side.point.label} it {labels.stop_label(side.record)}"
    if not change.breakdowns:
        yield "A traced rerun failed, so no line is named."


def change_lines(change: Change) -> str:
    names = change.before.point.name, change.after.point.name
    return lines_table(*change.breakdowns, names) if change.breakdowns else ""


def _change_blocks(sweep: Sweep, change: Change) -> Iterator[str]:
    yield f"#### {escape(change_title(change))}"
    yield change_lines(change)
    undone = sweep.undone_by(change)
    yield bullets([*([f"Undone by {undone.after.point.label}."] if undone else []), *change_notes(change)])


def _release_row(sweep: Sweep, release: DatedRelease) -> list[str]:
    if release not in sweep.attempts:
        return [release.version, str(release.day), "", "not run", labels.NO_FIGURE, ""]
    visit = sweep.attempts[release][-1]
    change = next((change for change in sweep.changes if change.after is visit), None)
    text = "" if not change else change.own.text if change.is_own else f"{change.whole.text}, through other packages"
    return [release.version, str(release.day), visit.point.stack, *figure_cells(visit.record), text]


def history_notes(sweep: Sweep) -> Iterator[str]:
    if sweep.unrun:
        unrun = counted(sweep.unrun, "release")
        yield f"Not run, since those around them agree: {unrun}. A change undone there is missed."
    for release in sweep.walked:
        yield from (_failure(visit) for visit in sweep.attempts.get(release, []) if not visit.has_figures)
    for old, new, comparison in sweep.blind_spots:
        why = comparison.reason or "both run out of memory, so choose a larger --card"
        yield f"A change from {old.point.label} to {new.point.name} would not show: {why}."
    for change in sweep.changes:
        if not change.is_own:
            yield f"{change.after.point.label} changes nothing by itself. These moved along: {_listed(change.others)}."
    yield from _drift(sweep)


def _drift(sweep: Sweep) -> Iterator[str]:
    """Steps that are each under the threshold can add up."""
    records = [visit.record for visit in sweep.measured]
    if len(records) < 2 or sweep.blind_spots or any(record.outcome != "fits" for record in records):
        return
    whole = compare(records[0], records[-1])
    rest = (whole.change_bytes or 0) - sum(change.whole.change_bytes or 0 for change in sweep.changes)
    if abs(rest) > whole.new.about.threshold * (whole.old.peak_allocated_bytes or 0):
        yield f"Steps under the threshold add up to {size_difference(rest)}."


def _failure(visit: Visit) -> str:
    record = visit.record
    return f"{visit.point.label} on {visit.point.stack} gave {record.outcome}: {labels.stop_label(record)}"


def _listed(packages: list[PackageChange]) -> str:
    """Two days' stacks differ in dozens of packages."""
    return labels.packages_label(packages, most=6)


def _subject_json(sweep: Sweep) -> dict[str, Any]:
    return {"case": sweep.sample.case, "variant": sweep.sample.variant, "package": sweep.releases.package}


def change_json(sweep: Sweep, change: Change) -> dict[str, Any]:
    shown, undone = change.shown, sweep.undone_by(change)
    return _subject_json(sweep) | {
        "before": change.before.point.name,
        "after": change.after.point.name,
        "before_bytes": shown.old.peak_allocated_bytes,
        "after_bytes": shown.new.peak_allocated_bytes,
        "verdict": str(shown.verdict),
        "skipped_between": list(change.skipped),
        "blame": change.blame.value,
        "moved_along": versions_json(change.others),
        "companions": versions_json(change.companions),
        "others_bytes": change.others_bytes,
        "undone_by": undone and undone.after.point.name,
        "lines": [line.as_json() for line in change.lines[:LINES_KEPT]],
        "records": [str(side.result.path) for side in change.sides],
    }


def _release_json(sweep: Sweep, release: DatedRelease) -> dict[str, Any]:
    tried = [{"stack": visit.point.stack} | figures_json(visit.result) for visit in sweep.attempts.get(release, [])]
    return _subject_json(sweep) | {"version": release.version, "date": str(release.day), "attempts": tried}
