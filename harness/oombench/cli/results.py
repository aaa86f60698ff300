"""What the commands that read records share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from oombench.cli.console import warn
from oombench.errors import UserError
from oombench.options import RunOptions
from oombench.records.identity import cell_key
from oombench.records.record import Record
from oombench.reports.missing import Missing, left_behind, missing_cells
from oombench.reports.order import current_records
from oombench.verdicts.baseline import (
    Warn,
    baseline_near,
    is_baseline,
    load_baseline,
    read_results,
    refuse_damage,
    required_baseline,
)
from oombench.verdicts.gate import as_gate
from oombench.verdicts.judging import Judgement, judge_stored

DEFAULT_RESULTS = RunOptions.results

ResultsArgument = Annotated[Path, typer.Argument(help="A folder of records, or one record.")]
HistoryOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder with earlier runs of the same cells.")
]
BaselineOption = Annotated[Path, typer.Option(metavar="DIR", help="The folder of accepted records.")]
GateOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Compare with the accepted records in this folder, and fail if it lacks a cell. "
        "If unset, with whatever the project's `reports` holds.",
    ),
]
ShardsOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The output of `oombench shards`. A cell that it planned and that has no record counts as broken.",
    ),
]


def require_records(source: Path, on_damage: Warn = warn) -> dict[Path, Record]:
    if not source.exists():
        raise UserError(
            f"{source} does not exist. Name a record or a folder of them, or make some with `oombench run`."
        )
    records = read_results(source, on_damage)
    if not records:
        raise UserError(f"{source} holds no records. Make some with `oombench run --results {source}`.")
    return records


@dataclass(frozen=True)
class Night:
    judgements: list[Judgement]
    """Of the newest record of each cell."""
    runs: list[Record]
    """Every run up to those."""
    missing: list[Missing]
    baseline: Path | None


def read_night(results: Path, history: Path | None, baseline: Path | None, shards: Path | None, is_gate: bool) -> Night:
    on_damage = refuse_damage if is_gate else warn
    lost: list[Record] = []
    if shards:  # every one of them may be lost
        from oombench.planning.shards import stand_ins_for_lost_cells  # here, since it would slow every report's start

        runs = list(read_results(results, warn).values()) if results.exists() else []
        lost = stand_ins_for_lost_cells(shards, runs)
    else:
        runs = list(require_records(results, on_damage).values())
    current, runs = _with_history([*runs, *lost], history)
    folder = baseline or baseline_near(results)
    accepted = required_baseline(baseline) if baseline else load_baseline(folder, refuse_damage) if folder else []
    if is_gate and not folder:
        warn(f"There is no baseline beside {results}, so a rise cannot be seen. Name one with --baseline.")
    judgements = judge_stored(current, runs, accepted)
    missing = missing_cells(judgements, lost, accepted)
    if not is_baseline(results):  # which is accepted piece by piece
        missing += left_behind(judgements, lost)
    return Night(as_gate(judgements, accepted, bool(baseline)) if is_gate else judgements, runs, missing, folder)


def _with_history(runs: list[Record], history: Path | None) -> tuple[list[Record], list[Record]]:
    current = current_records(runs)
    if history is None:
        return current, runs
    newest = {cell_key(record): record.time.timestamp() for record in current}
    seen = {(cell_key(record), record.time) for record in runs}
    for record in require_records(history).values():
        key = cell_key(record)
        if record.time.timestamp() < newest.get(key, 0) and (key, record.time) not in seen:
            runs.append(record)
    return current, runs
