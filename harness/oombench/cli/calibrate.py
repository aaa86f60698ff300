"""`oombench calibrate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from oombench.analyses.calibration.pairs import Pair, newest, pairs_of
from oombench.analyses.calibration.table import calibration_markdown
from oombench.analyses.calibration.twins import calibration_cases, twin_of
from oombench.api import run_options
from oombench.cell import Cell
from oombench.cli import options as shared
from oombench.cli.console import JsonOption, print_json, say, warn
from oombench.cli.progress import open_harness
from oombench.cli.results import DEFAULT_RESULTS
from oombench.errors import ExitStatus, UserError
from oombench.options import RunOptions
from oombench.planning.plan import plan_cells
from oombench.records.record import Record
from oombench.records.store import read_records
from oombench.runner.device.choice import visible_gpus

_PUBLISHED = Path("reports/calibration")


def calibrate(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="CASE", help="Cases of the calibration set; all of them if none.")
    ] = None,
    variants: Annotated[
        list[str] | None, typer.Option("--variant", metavar="NAME", help="Run only this variant.")
    ] = None,
    stack: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="The library versions. If unset, `latest` on the GPU, and the same on the virtual device."
        ),
    ] = None,
    device: Annotated[
        shared.DeviceName, typer.Option(help="Run only on this device. `auto` runs on both.")
    ] = shared.DeviceName.auto,
    card: shared.CardName = None,
    changes: shared.Changes = None,
    results: shared.Results = DEFAULT_RESULTS / "calibration",
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help=f"Compare with the GPU records in this folder. If there are none, {_PUBLISHED}."
        ),
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Show where the two devices' allocations first differ.")
    ] = False,
    fresh: shared.Fresh = False,
    timeout: shared.Timeout = None,
    jobs: shared.Jobs = None,
    as_json: JsonOption = False,
) -> None:
    """How accurate is the virtual device? Run the same jobs on it and on a real GPU, and compare them."""
    options = run_options(
        stacks=[stack or "latest"], card=card, changes=changes, results=results, fresh=fresh, trace=trace,
        timeout=timeout, jobs=jobs,
    )  # fmt: skip
    cells = plan_cells(calibration_cases(names or []), options, variants or [])
    if device.value == "gpu" and not visible_gpus():
        raise UserError(
            "No GPU was found. Run --device gpu on a machine that has one. "
            "Then compare with its records here: --device virtual --against FOLDER."
        )
    if device.value != "virtual" and visible_gpus():
        _run(cells, replace(options, device="gpu", every_step=True))  # so that the twin's short cuts are tested too
    on_gpu = _gpu_records(against or results)
    if not on_gpu and not against and _PUBLISHED.is_dir():
        say(f"Comparing with the GPU records in {_PUBLISHED}.")
        on_gpu = _gpu_records(_PUBLISHED)
    if device.value != "gpu":
        _run(cells if stack else _twins(cells, on_gpu), replace(options, device="virtual"))
    virtual = {path: record for path, record in read_records(results, warn).items() if record.device.kind == "virtual"}
    pairs = pairs_of(cells, on_gpu | virtual)
    if as_json:
        print_json([pair.as_json() for pair in pairs])
    else:
        print(calibration_markdown(pairs), end="")
    raise typer.Exit(_status(pairs))


def _run(cells: Sequence[Cell], options: RunOptions) -> None:
    with open_harness(options) as harness:
        harness.bench.run_all(cells)


def _gpu_records(folder: Path) -> dict[Path, Record]:
    records = read_records(folder, warn) if folder.exists() else {}
    return {path: record for path, record in records.items() if record.device.kind == "gpu"}


def _twins(cells: Sequence[Cell], on_gpu: dict[Path, Record]) -> list[Cell]:
    twins = [twin_of(cell, on_gpu[path]) for cell in cells if (path := newest(on_gpu, cell, "gpu"))]
    if not twins:
        raise UserError(
            "There is no GPU record of these cells. Name their folder with --against, "
            "or give --stack to measure on the virtual device alone."
        )
    return twins


def _status(pairs: Sequence[Pair]) -> ExitStatus:
    """Two halves that cannot be compared must not pass for agreement."""
    if any(pair.drift for pair in pairs):
        return ExitStatus.REGRESSION
    unusable = any(pair.is_broken or (pair.on_gpu and pair.virtual and pair.obstacle) for pair in pairs)
    return ExitStatus.BROKEN if unusable else ExitStatus.OK
