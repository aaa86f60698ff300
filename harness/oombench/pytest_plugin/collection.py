"""A case file as tests: one for each of its cells."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from oombench.catalogue.loading import load_case
from oombench.cell import Cell
from oombench.errors import UserError
from oombench.planning.plan import expectations, plan_cells
from oombench.pytest_plugin.running import fail, require_work, runner_of
from oombench.stacks.provider import label_of


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            cells = plan_cells([load_case(self.path)], runner_of(self.config).options)
        except UserError as error:
            raise self.CollectError(str(error)) from None
        for cell in cells:
            stack = label_of(cell.stack).replace(" + ", "+")
            yield CellTest.from_parent(self, name=f"{cell.variant or cell.case.id}[{stack}]", cell=cell)


class CellTest(pytest.Item):
    def __init__(self, *, cell: Cell, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell = cell
        self.add_marker("oombench")
        self.extra_keyword_matches.update(cell.case.tags)

    def runtest(self) -> None:
        judgement = runner_of(self.config).measure(self.cell, self)
        if judgement.record.outcome == "oom" and not may_run_out(self.cell):
            fail("It ran out of memory", judgement)
        if judgement.is_regression:
            fail("It got worse", judgement)
        require_work(judgement)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def may_run_out(cell: Cell) -> bool:
    """To `oombench run` an OOM with no expectation is only a result. A test that passed on one would guard nothing.

    A stack that the case does not name is held to what it says of `latest`. Where a variant says nothing of that, its
    OOM on any stack stands.
    """
    expected = expectations(cell.case, cell.variant)
    for stack in (cell.stack.name, "latest"):
        if stack in expected:
            return expected[stack] == "oom"
    return cell.variant is not None and "oom" in expected.values()
