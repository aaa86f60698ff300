"""Which version moved each member of a survey?"""

from itertools import groupby

from oombench.analyses.bisect import moved_along
from oombench.analyses.summary import Summary, page
from oombench.analyses.surveys.moves import Move, move_blocks
from oombench.analyses.surveys.walk import Boundary, Walk
from oombench.analyses.trials import Trials, compared
from oombench.analyses.versions import History
from oombench.errors import ExitStatus, UserError
from oombench.reports import labels
from oombench.reports.markup import escape
from oombench.verdicts.members import rank


def bisect(history: History, survey: Trials, max_skips: int) -> Summary:
    """`before` and `after` are those of the largest change."""
    walk = Walk(survey, history.points, len(history.points), max_skips)
    ends = f"{history.points[0].label} and {history.points[-1].label}"
    if not any(
        visits[0].has_figures and visits[len(history.points) - 1].has_figures for visits in walk.visits.values()
    ):
        headline = f"No answer: no member runs with both {ends}. Choose ends that run."
        fields: dict[str, object] = {"before": None, "after": None, "members": [], "runs": walk.runs}
        return Summary(headline, headline, fields, ExitStatus.BROKEN)
    if not (found := walk.boundaries()):
        raise UserError(f"{ends} show no change to look for in any member. Widen the range.")
    blocks = []
    for (before, after), together in groupby(found, lambda each: (each.before.point, each.after.point)):
        group = list(together)
        blocks += [f"#### {escape(f'{before.label} → {after.label}')}", *move_blocks(_moves(walk, group))]
        if others := moved_along(history.package, group[0].before, group[0].after):
            blocks.append(escape(f"Moved across the boundary: {labels.packages_label(others)}."))
    members = [_json(each) for each in sorted(found, key=lambda each: rank(compared(each.before, each.after)))]
    count = labels.counted(len({each.member for each in found}), "member")
    headline = f"{count} of {len(walk.jobs)} changed between {ends}."
    markdown = page(f"bisect: {survey.case.id}", headline, blocks, [each.after.record for each in found])
    largest = {side: members[0][side] for side in ("before", "after")}
    return Summary(headline, markdown, largest | {"members": members, "runs": walk.runs})


def _moves(walk: Walk, group: list[Boundary]) -> list[Move]:
    """They all lie between the same two versions."""
    changed = [each.member for each in group if compared(each.before, each.after).is_change]
    jobs = [walk.jobs[member] for member in changed]
    sides = (Trials.visit_all(jobs, side.point, trace=True) for side in (group[0].before, group[0].after))
    traced = {
        name: (old.record.breakdown, new.record.breakdown) for name, old, new in zip(changed, *sides, strict=True)
    }
    return [Move(compared(each.before, each.after), traced.get(each.member)) for each in group]


def _json(boundary: Boundary) -> dict[str, object]:
    change = compared(boundary.before, boundary.after)
    return {
        "variant": boundary.member,
        "before": boundary.before.point.name,
        "after": boundary.after.point.name,
        "skipped_between": boundary.skipped,
        "verdict": str(change.verdict),
        "change_bytes": change.change_bytes,
    }
