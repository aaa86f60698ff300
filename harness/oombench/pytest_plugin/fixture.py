"""What the fixture `oombench` offers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import pytest

from oombench.api import find_targets
from oombench.catalogue.case import Case
from oombench.catalogue.changes import as_changes
from oombench.catalogue.scripts import is_script
from oombench.cell import Cell
from oombench.errors import UserError
from oombench.planning.plan import plan_cell
from oombench.pytest_plugin.cells import fail, require_work, runner_of
from oombench.records.record import Record
from oombench.sizes import format_size, parse_size
from oombench.verdicts.judging import Judgement

if TYPE_CHECKING:
    from typing_extensions import Unpack

Target = str | Path | Sequence[str]


class CellChoice(TypedDict, total=False):
    """Each is like the option of `oombench run` with the same name."""

    card: str
    variant: str
    args: Sequence[str]
    """A script's arguments."""
    set: Mapping[str, object]
    stack: str
    """If unset, the one of `--oombench-stack`, or else `current`."""
    overlays: Sequence[str]
    """Like `--with`. They add to those of `--oombench-with`."""


class MemoryChecks:
    """A case is a shipped one's id, or a path from the test's folder or from pytest's root.

    The path may be a script's or a notebook's. A list of words is a command. Those need a `card`.
    """

    def __init__(self, test: pytest.Item) -> None:
        self._test = test
        self._runner = runner_of(test.config)

    def run(self, case: Target, **choice: Unpack[CellChoice]) -> Record:
        """For assertions of your own. The outcome is `fits` or `oom`; a cell that breaks fails the test."""
        return self._measure(case, choice).record

    def assert_fits(self, case: Target, **choice: Unpack[CellChoice]) -> Record:
        """On the case's card, or on `card`."""
        return self._fitting(case, choice).record

    def assert_peak_under(self, case: Target, limit: str | int, **choice: Unpack[CellChoice]) -> Record:
        """It fits, and its peak allocated memory is under `limit`: bytes, or a size such as "14GiB"."""
        most = parse_size(limit) if isinstance(limit, str) else limit
        judgement = self._fitting(case, choice)
        peak = judgement.record.peak_allocated_bytes or 0
        if peak >= most:
            fail(f"The peak is {format_size(peak - most)} over the limit of {format_size(most)}", judgement)
        return judgement.record

    def _fitting(self, case: Target, choice: CellChoice) -> Judgement:
        judgement = self._measure(case, choice)
        if judgement.record.outcome == "oom":
            fail("It ran out of memory", judgement)
        if judgement.against_baseline and judgement.against_baseline.is_worse:
            fail("It got worse", judgement)
        require_work(judgement)
        return judgement

    def _measure(self, case: Target, choice: CellChoice) -> Judgement:
        try:
            cell = self._cell(case, choice)
        except UserError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        return self._runner.measure(cell, self._test)

    def _case(self, target: Target, choice: CellChoice) -> tuple[Case, str | None]:
        """Also the card, where that is a change to the case."""
        args, card = choice.get("args", ()), choice.get("card")
        if not isinstance(target, str | Path):
            cases, card = find_targets([*map(str, target), *args], card, is_command=True)
            return cases[0], card
        paths = [folder / target for folder in (self._test.path.parent, self._test.config.rootpath)]
        name = str(next(filter(Path.is_file, paths), target))
        if "args" in choice and not is_script(name):
            raise UserError(f"{target} is a case, and `args` are a script's. Change a case with `set=`.")
        cases, card = find_targets([name, *args], card)
        if len(cases) != 1:
            raise UserError(f"{target} holds {len(cases)} cases. Name one of them.")
        return cases[0], card

    def _cell(self, target: Target, choice: CellChoice) -> Cell:
        known = CellChoice.__annotations__
        if unknown := choice.keys() - known:
            raise UserError(f"There is no argument {min(unknown)!r}. Choose from: {', '.join(known)}.")
        options = self._runner.options
        stacks = [choice["stack"]] if "stack" in choice else options.stacks or ["current"]
        if len(stacks) > 1:
            raise UserError("The fixture runs one cell. Give --oombench-stack once, or pass it `stack=`.")
        case, card = self._case(target, choice)
        changes = as_changes({**({"card": card} if card else {}), **choice.get("set", {})})
        overlays = choice.get("overlays", ())
        overlays = (*options.overlays, *([overlays] if isinstance(overlays, str) else overlays))
        return plan_cell(case, choice.get("variant"), stacks[0], replace(options, changes=changes, overlays=overlays))
