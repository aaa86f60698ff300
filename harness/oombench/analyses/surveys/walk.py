"""Takes all members along a row of versions together, so that they share each version's imports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from oombench.analyses.bisect import next_point
from oombench.analyses.sweep.changes import differs
from oombench.analyses.trials import Point, Trials, Visit
from oombench.errors import UserError
from oombench.planning.surveys import require_members
from oombench.reports.labels import stop_label


@dataclass(frozen=True)
class Boundary:
    """A member differs on its two sides. The versions between them, if any, were skipped."""

    member: str
    before: Visit
    after: Visit
    skipped: list[str]


class Walk:
    def __init__(
        self, survey: Trials, points: Sequence[Point], stride: int, max_skips: int, picked: Sequence[str] = ()
    ) -> None:
        """Runs every member, or the `picked`, at each stride, and between strides only those that differ or are new."""
        self.points, self._max_skips = points, max_skips
        marks = sorted({*range(0, len(points), stride), len(points) - 1})
        listed = {name for place in marks for name in survey.bench.members(survey.cell(point=points[place]))}
        if not listed:
            why = stop_label(survey.visit(points[-1]).record)
            raise UserError(f"No version lists the members of {survey.case.id}. With {points[-1].label}: {why}")
        require_members(picked, listed)
        self.left_out = len(listed - set(picked or listed))
        self.jobs = {name: Trials(survey.bench, survey.case, name, survey.stack) for name in sorted(picked or listed)}
        self.visits: dict[str, dict[int, Visit]] = {name: {} for name in self.jobs}
        """By member, and by place in the row."""
        for place in marks:
            self._run(place, list(self.jobs))
        while wanted := self._wanted():
            # Traced at once: many will be a side of a change, and a rerun would need the version's imports again.
            self._run(*max(wanted.items(), key=lambda item: len(item[1])), trace=True)

    @property
    def runs(self) -> int:
        return sum(job.runs for job in self.jobs.values())

    def boundaries(self) -> list[Boundary]:
        """In the row's order."""
        found = sorted((high, low, member) for member in self.jobs for low, high in self._differences(member))
        names = [point.name for point in self.points]
        return [
            Boundary(member, self.visits[member][low], self.visits[member][high], names[low + 1 : high])
            for high, low, member in found
        ]

    def _run(self, place: int, members: list[str], trace: bool = False) -> None:
        visits = Trials.visit_all([self.jobs[member] for member in members], self.points[place], trace)
        for member, visit in zip(members, visits, strict=True):
            self.visits[member][place] = visit

    def _wanted(self) -> dict[int, list[str]]:
        wanted: dict[int, list[str]] = {}
        for member, visits in self.visits.items():
            for low, high in [*self._differences(member), *self._arrival(member)]:
                if (place := next_point(low, high, visits, self._max_skips)) is not None:
                    wanted.setdefault(place, []).append(member)
        return wanted

    def _arrival(self, member: str) -> list[tuple[int, int]]:
        """Around where it began to run. A new architecture changes most in its first releases."""
        visits = self.visits[member]
        first = min((place for place, visit in visits.items() if visit.has_figures), default=0)
        return [(max(place for place in visits if place < first), first)] if first else []

    def _differences(self, member: str) -> Iterator[tuple[int, int]]:
        """Between neighbours that gave figures, and after the last of those if it never ran again."""
        visits = dict(sorted(self.visits[member].items()))
        measured = [place for place, visit in visits.items() if visit.has_figures]
        stopped = [place for place in visits if measured and place > measured[-1]][:1]
        return ((low, high) for low, high in pairwise([*measured, *stopped]) if differs(visits[low], visits[high]))
