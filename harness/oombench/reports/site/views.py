"""Judgements arranged as the pages show them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean

from oombench.libraries import KNOWN
from oombench.records.identity import cell_key, history_by_cell
from oombench.records.record import About, Record, StackFacts
from oombench.reports.changes import tone_of
from oombench.reports.figures import reproduction_of
from oombench.reports.order import stack_order
from oombench.reports.site.settings import Difference, differences, flattened, is_among
from oombench.storage import digest
from oombench.verdicts.judging import Judgement
from oombench.verdicts.reproduction import fitted_keys

_MOST_COLUMNS = 4
_LIBRARIES = sorted((name for name in KNOWN if KNOWN[name].shown), key=lambda name: KNOWN[name].shown)


@dataclass(frozen=True)
class CellView:
    judgement: Judgement
    record: Record
    verdict: str
    tone: str
    page: str
    anchor: str
    """Stays the same from night to night, so that a link to a cell lasts."""
    history: list[Record]

    @property
    def link(self) -> str:
        return f"{self.page}#{self.anchor}"

    @property
    def is_today(self) -> bool:
        """It ran on the newest release of every library."""
        return self.record.stack.label == "latest"

    @property
    def percent_of_card(self) -> int:
        return self._percent(self.record.peak_allocated_bytes or 0)

    @property
    def refused_bytes(self) -> int:
        """How far beyond its peak the request that failed would have gone. A low peak alone makes an OOM look odd."""
        oom = self.record.oom
        if oom is None or oom.kind != "device":
            return 0
        wanted = (oom.allocated_bytes or 0) + (oom.requested_bytes or 0)
        return max(0, wanted - (self.record.peak_allocated_bytes or 0))

    def _percent(self, size: int) -> int:
        return min(100, round(100 * size / max(self.record.device.memory_bytes, 1)))


@dataclass(frozen=True)
class CaseView:
    name: str
    cells: list[CellView]

    @property
    def page(self) -> str:
        return self.cells[0].page

    @cached_property
    def about(self) -> About:
        """What the case last said of itself."""
        return max(self.cells, key=lambda cell: cell.record.time.timestamp()).record.about

    @property
    def reproduction(self) -> Record | None:
        return reproduction_of(cell.record for cell in self.cells)

    @cached_property
    def own_cells(self) -> list[CellView]:
        """The case as it is written, without its variants."""
        return [cell for cell in self.cells if not variant_label(cell.record)]

    @property
    def settings(self) -> list[tuple[str, str, bool]]:
        """Rows of (dotted key, value, whether it is assumed)."""
        if not self.own_cells:
            return []
        newest = max((cell.record for cell in self.own_cells), key=lambda record: record.time.timestamp())
        return [(key, value, is_among(key, newest.about.assumed)) for key, value in flattened(newest.settings)]

    def is_fitted(self, key: str) -> bool:
        return is_among(key, fitted_keys(self.about))

    def differences(self, variant: Sequence[CellView]) -> list[Difference]:
        """Against the case's own run nearest in time: the case file may have been edited between others."""
        newest = max((cell.record for cell in variant), key=lambda record: record.time.timestamp())
        own = (cell.record for cell in self.own_cells)
        return differences(min(own, key=lambda record: abs(record.time - newest.time), default=None), newest)

    @property
    def stacks(self) -> list[StackFacts]:
        """Each once, as the case itself had it where it ran there: a variant may use other libraries."""
        records = sorted((cell.record for cell in self.cells), key=stack_order)
        stacks: dict[str, StackFacts] = {}
        for record in records:
            if record.stack.packages and (record.stack.label not in stacks or not variant_label(record)):
                stacks[record.stack.label] = record.stack
        return list(stacks.values())

    def rows(self, columns: Sequence[str]) -> list[tuple[str, dict[str | None, list[CellView]]]]:
        """Cells by variant, then by column. Stacks without a column are under null, and get a row of their own."""
        rows: dict[tuple[str, bool], dict[str | None, list[CellView]]] = {}
        for cell in self.cells:
            stack = cell.record.stack.label
            row = rows.setdefault((variant_label(cell.record), stack not in columns), {})
            row.setdefault(stack if stack in columns else None, []).append(cell)
        variants = list(dict.fromkeys(variant for variant, _ in rows))
        return [(key[0], rows[key]) for key in itertools.product(variants, (False, True)) if key in rows]


def case_views(judgements: Sequence[Judgement], history: Sequence[Record]) -> list[CaseView]:
    runs = history_by_cell(history)
    cases: dict[str, list[CellView]] = {}
    for judgement in judgements:
        record, tone = judgement.record, tone_of(judgement)
        key = cell_key(record)
        cell = CellView(
            judgement,
            record,
            verdict=judgement.text,
            tone=tone.name.lower() if tone else "steady",
            page=page_name(record.case),
            anchor=f"cell-{digest(key)[:10]}",
            history=runs.get(key, []),
        )
        cases.setdefault(record.case, []).append(cell)
    return [CaseView(name, cells) for name, cells in cases.items()]


def grid_columns(cases: Sequence[CaseView]) -> list[str]:
    """The stacks that many cases share. A column for every stack would leave the grid wide and nearly empty."""
    examples = {cell.record.stack.label: cell.record for case in cases for cell in case.cells}
    # Part of a matrix in columns would tear its releases apart.
    fitting = {name for name, record in examples.items() if len(examples) <= _MOST_COLUMNS or not record.stack.overlays}
    places: dict[str, list[int]] = {}
    for case in cases:
        records = sorted((cell.record for cell in case.cells if cell.record.stack.label in fitting), key=stack_order)
        for place, stack in enumerate(dict.fromkeys(record.stack.label for record in records)):
            places.setdefault(stack, []).append(place)
    commonest = sorted(places, key=lambda stack: -len(places[stack]))[:_MOST_COLUMNS]
    shared = [stack for stack in commonest if len(places[stack]) * 5 >= len(cases)]
    # A name such as `good` has another date in each case, so columns go by their place within the cases.
    return sorted(shared, key=lambda stack: (stack == "current", stack == "latest", mean(places[stack])))


def libraries_of(stacks: Sequence[StackFacts]) -> list[str]:
    """The releases that a stack's name stands for."""
    return [name for name in _LIBRARIES if any(name in stack.packages for stack in stacks)]


def variant_label(record: Record) -> str:
    return " ".join(filter(None, [record.variant, *record.changes]))


def page_name(case: str, folder: str = "cases") -> str:
    """A name that is safe as a file and in a link, and distinct even where file names ignore case."""
    if re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,80}", case):
        return f"{folder}/{case}.html"
    return f"{folder}/_{re.sub(r'[^a-z0-9]+', '-', case.lower())[:60]}-{digest(case)[:8]}.html"
