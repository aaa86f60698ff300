"""`oombench report`"""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from oombench.cli.console import say, warn
from oombench.cli.results import (
    DEFAULT_RESULTS,
    GateOption,
    HistoryOption,
    ResultsArgument,
    ShardsOption,
    read_night,
)
from oombench.errors import UserError
from oombench.records.identity import on_any_stack_and_device
from oombench.records.store import read_records
from oombench.records.study_store import read_studies
from oombench.reports.labels import case_label, headline
from oombench.reports.missing import missing_label
from oombench.reports.publishing import write_report
from oombench.reports.site.calibration import Twins
from oombench.reports.site.pages import Extras
from oombench.verdicts.baseline import CALIBRATION_FOLDER
from oombench.verdicts.judging import exit_status

StudiesOption = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="DIR",
        help="A folder that `sweep --out` or `remedy --out` wrote, to show on the site. "
        "Those inside the results and the baseline are always shown.",
    ),
]


def report(
    results: ResultsArgument = DEFAULT_RESULTS,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path("site"),
    baseline: GateOption = None,
    history: HistoryOption = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if a cell got worse, and 3 if one broke.")] = False,
    shards: ShardsOption = None,
    studies: StudiesOption = None,
) -> None:
    """Write a static site from records, with Markdown, JUnit XML, CSV and benchmark JSON beside it."""
    for folder in studies or []:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give --studies one that `sweep --out` or `remedy --out` wrote.")
    # Records hold no cycles and live until the process ends; scanning thousands of them again and again is wasted.
    gc.disable()
    night = read_night(results, history, baseline, shards, is_gate=check)
    gc.freeze()
    folders = [results, *filter(None, [night.baseline])]
    searched = dict.fromkeys(folder.resolve() for folder in (*folders, *(studies or [])))
    found = [study for folder in searched for study in read_studies(folder, warn)]
    index = write_report(night.judgements, night.runs, out, Extras(night.missing, found, _calibration(folders)))
    say(" ".join(filter(None, [headline(night.judgements), missing_label(night.missing), f"Open {index}"])))
    if check:
        raise typer.Exit(exit_status(night.judgements))


def _calibration(folders: Sequence[Path]) -> Sequence[Twins]:
    """Each cell that ran on a GPU and on the virtual device, from the first folder that has any."""
    for folder in (folder / CALIBRATION_FOLDER for folder in folders):
        if not folder.is_dir():
            continue
        from oombench.analyses.calibration.pairs import Pair  # here, since it would slow every report's start

        newest = {
            (on_any_stack_and_device(record.case, record.variant, record.changes), record.device.kind): record
            for record in read_records(folder, warn).values()
            if record.outcome != "unsupported"
        }
        pairs = [
            Pair(case_label(on_gpu), on_gpu, newest[cell, "virtual"])
            for (cell, kind), on_gpu in newest.items()
            if kind == "gpu" and (cell, "virtual") in newest
        ]
        if pairs:
            return sorted(pairs, key=lambda pair: pair.name)
    return []
