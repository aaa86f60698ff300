"""`oombench sweep`."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from oombench.analyses.bisect.histories import package_option, python_of
from oombench.analyses.sweep import answer as sweep_answer
from oombench.analyses.sweep import walk
from oombench.analyses.sweep.changes import Trials
from oombench.analyses.sweep.pages import write_pages
from oombench.analyses.sweep.releases import releases_between, share_of
from oombench.analyses.trials import CaseRun
from oombench.analyses.verify.affected import cases_using
from oombench.analyses.wording import counted
from oombench.api import run_options
from oombench.catalogue.case import Case
from oombench.catalogue.loading import find_cases
from oombench.catalogue.values import parse_date
from oombench.cli import options as shared
from oombench.cli.asking import VariantName, one_stack, print_answer
from oombench.cli.console import JsonOption, say
from oombench.cli.progress import open_harness
from oombench.cli.results import DEFAULT_RESULTS
from oombench.errors import UserError
from oombench.planning.plan import NO_VARIANT, plan_cell


def sweep(
    package: Annotated[str, typer.Option(metavar="NAME", help="The package whose releases to measure.")],
    since: Annotated[str, typer.Option(metavar="DATE", help="Start with the releases of this date.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="CASE", help="Case ids or files, or `everyday`. If none, every case that uses the package."
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="End with the releases of this date. If unset, today.")
    ] = None,
    stride: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run every Nth release, and those between only where two differ.")
    ] = 1,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION", help="List only changes larger than this, such as 0.05. If unset, the case's."
        ),
    ] = None,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Split the releases into N parts, and run only part I.")
    ] = "1/1",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each case's history here, and a draft issue for each large rise."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 for a rise that no later release undid.")] = False,
    variant: VariantName = None,
    stacks: shared.Stacks = None,
    overlays: shared.Overlays = None,
    device: shared.Device = shared.DeviceName.auto,
    card: shared.CardName = None,
    changes: shared.Changes = None,
    results: shared.Results = DEFAULT_RESULTS,
    fresh: shared.Fresh = False,
    every_step: shared.EveryStep = False,
    every_rank: shared.EveryRank = False,
    timeout: shared.Timeout = None,
    disk_budget: shared.DiskBudget = None,
    as_json: JsonOption = False,
) -> None:
    """How did memory change over time? Run a package's releases, and list each rise and fall with its cause."""
    options = run_options(
        overlays=overlays, device=device.value, card=card, changes=changes, results=results, fresh=fresh,
        timeout=timeout, disk_budget=disk_budget, every_step=every_step, every_rank=every_rank,
    )  # fmt: skip
    package, days, part = package_option(package), _days(since, until, options.now.date()), _shard(shard)
    if part != (1, 1) and (out or check):
        raise UserError(
            "--out and --check need every release, and --shard runs only some. "
            "Join the shards' records with `oombench gather`, then run again without --shard."
        )
    if threshold is not None and not 0 < threshold < 1:
        raise UserError(f"--threshold {threshold:g} is not between 0 and 1. For 5%, write 0.05.")
    variant = None if variant == NO_VARIANT else variant
    plans = []
    for found in _using(package, find_cases(names or []), bool(names)):
        case = found.model_copy(update={"threshold": threshold or found.threshold})
        stack = one_stack(stacks, next(iter(case.stacks)))
        python = python_of(plan_cell(case, variant, stack, options).stack)
        plans.append((case, stack, releases_between(package, *days, python)))
    sweeps = []
    with open_harness(options) as harness:
        for case, stack, releases in plans:
            share, run = share_of(len(releases.row), *part), CaseRun(harness.bench, case, variant)
            say(f"{case.id}: {counted(len(share), 'release')} of {package} to judge, over {stack}.")
            sweeps.append(walk.sweep(releases, share, stack, Trials(run, run.traced), stride, with_today=bool(out)))
            for page in write_pages(sweeps[-1], out) if out else ():
                say(f"Wrote {page}")
    print_answer(sweep_answer.as_json(sweeps), as_json)
    raise typer.Exit(walk.exit_status(sweeps, check))


def _days(since: str, until: str | None, today: date) -> tuple[date, date]:
    try:
        first, last = parse_date(since), parse_date(until) if until else today
    except ValueError as mistake:
        raise UserError(f"--since and --until take dates: {mistake}.") from None
    if first > min(last, today):
        raise UserError(f"--since {first} is after {min(last, today)}. Give an earlier date.")
    return first, last


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UserError(f"--shard {text} is not valid. Write it like 2/4 for the second of four, counting from 1.")
    return int(match[1]), int(match[2])


def _using(package: str, cases: Sequence[Case], are_named: bool) -> list[Case]:
    """In a case that does not use the package, every release would look the same."""
    using = cases_using(package, cases)
    if not using:
        raise UserError(f"None of these cases uses {package}. Check the name, or name a case that does.")
    if are_named and (unused := [case.id for case in cases if case not in using]):
        say(f"Left out, since they do not use {package}: {', '.join(unused)}")
    return using
