"""How much of its job a cell ran."""

from collections.abc import Sequence
from typing import Any

from oombench.catalogue.changes import settings_for
from oombench.catalogue.settings import Settings
from oombench.cell import Cell
from oombench.libraries import RECIPES
from oombench.probe.protocol import DEFAULT_STEPS, CutShort, DriverMemory, Ended, PhaseEnded, WorkDone
from oombench.records.record import Coverage
from oombench.runner.processes.running import Run


def coverage_of(run: Run, work: WorkDone | None, spans: Sequence[PhaseEnded], fits: bool) -> tuple[Coverage, list[str]]:
    """Also why a job that fits is not whole."""
    reasons = [cut.reason for cut in run.said(CutShort)]
    users = {span.pid for span in spans} | {each.pid for each in run.said(DriverMemory)}
    if users - {end.pid for end in run.said(Ended)}:
        reasons.append("A process that used the card was killed, or could not be followed. Its work may not be done.")
    steps = work.steps if work else max((span.step or 1 for span in spans), default=1) - 1
    went_on = run.status == 0 and not any(end.raised or end.failure for end in run.said(Ended))
    has_ended = fits or (went_on and any(end.oom for end in run.said(Ended)))
    left_out = work.steps_left_out if work else 0
    coverage = Coverage(
        steps_planned=work.steps_planned if work else None,
        steps_run=steps - left_out,
        steps_left_out=left_out,
        whole=has_ended and not reasons,
    )
    return coverage, reasons if fits else []


def steps_cut_from(cell: Cell) -> int | None:
    """The steps of a recipe's whole job, if its `max_steps` ends it before that. A program tells for itself."""
    if not RECIPES[cell.settings.recipe].has_max_steps:
        return None
    data = cell.settings.data
    as_written = _max_steps(settings_for(cell.case, cell.variant)) if cell.changes else 0
    planned = max(as_written, len(data) if isinstance(data, list) else 0)
    return planned if _max_steps(cell.settings) < planned else None


def cut_short(measured: dict[str, Any], planned: int) -> dict[str, Any]:
    coverage = measured["coverage"].model_copy(update={"steps_planned": planned, "whole": False})
    said = f"max_steps ended it after {coverage.steps_run} of the case's {planned} steps."
    caveats = [*measured["caveats"], said] if measured["outcome"] == "fits" else measured["caveats"]
    return measured | {"coverage": coverage, "caveats": caveats}


def _max_steps(settings: Settings) -> int:
    steps = (settings.training or settings.framework).get("max_steps")
    return steps if isinstance(steps, int) else DEFAULT_STEPS
