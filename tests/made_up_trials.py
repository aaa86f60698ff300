"""Trials whose records are made up."""

from pathlib import Path
from types import SimpleNamespace

from made_up import record
from oombench.analyses.trials import Trials
from oombench.cell import Result


class MadeUpTrials(Trials):
    """`run` takes the stack, the overlays, the changes, and whether the run is fresh and traced."""

    def __init__(self, run, stack="base"):
        super().__init__(SimpleNamespace(), None, None, stack)
        self._made_up = run

    def _measure(self, changes, point, fresh, trace):
        place = (point.stack, point.overlays) if point else (self.stack, ())
        return self._made_up(*place, changes=changes, fresh=fresh, trace=trace)


def result(*arguments, reused=False, **fields):
    return Result(record(*arguments, **fields), Path("record.json"), reused)
