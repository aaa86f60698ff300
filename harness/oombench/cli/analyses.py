"""The commands that answer a question by running cells."""

import re
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, NoReturn

from typer import Argument, Exit, Option

from oombench.analyses import bisect as bisecting
from oombench.analyses import calibrate as calibrating
from oombench.analyses import verify as verifying
from oombench.analyses.explain import rerun
from oombench.analyses.explain.summary import summary as explain_summary
from oombench.analyses.fit.largest import find_largest, starting_value
from oombench.analyses.fit.reported import find_reported, reported_oom_of
from oombench.analyses.fit.search import Limits
from oombench.analyses.fit.unknowns import unknowns_of
from oombench.analyses.remedy.search import find_remedies
from oombench.analyses.remedy.summary import summary as remedy_summary
from oombench.analyses.remedy.summary import write_study
from oombench.analyses.summary import Summary, joined
from oombench.analyses.surveys import sweep as survey_sweep
from oombench.analyses.surveys.bisect import bisect as bisect_survey
from oombench.analyses.sweep import walk
from oombench.analyses.sweep.findings import write_pages
from oombench.analyses.sweep.summary import summary as sweep_summary
from oombench.analyses.versions import package_option, python_of, releases_between, share_of
from oombench.api import find_targets
from oombench.catalogue.loading import find_cases
from oombench.catalogue.values import parse_date
from oombench.cell import Cell
from oombench.cli.console import JsonOption, print_json, say, warn
from oombench.cli.options import Shared, is_command, with_shared_options
from oombench.cli.progress import open_bench
from oombench.errors import ExitStatus, UserError
from oombench.options import DeviceChoice, RunOptions
from oombench.planning.matrices import base_stack
from oombench.planning.plan import NO_VARIANT, plan_cells
from oombench.records.record import Record
from oombench.reports.labels import counted
from oombench.reports.published import published_markdown
from oombench.runner.device.choice import visible_gpus
from oombench.verdicts.published import replays_of

Target = Annotated[
    list[str],
    Argument(metavar="TARGET", help="The job: a case, SCRIPT.py --card NAME [-- ARGS], or --card NAME -- COMMAND..."),
]
Variant = Annotated[str | None, Option(metavar="NAME", help="Run this variant of the case instead.")]
Variants = Annotated[list[str] | None, Option("--variant", metavar="NAME", help="Run only this variant.")]
_RECORDED = Path("reports/calibration")


@with_shared_options()
def verify(
    shared: Shared,
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="TARGET", help="Cases, a script or a command. If none, every case that uses the changed package."
        ),
    ] = None,
    variants: Variants = None,
    as_json: JsonOption = False,
) -> None:
    """Does this change fix it? Run a job without and with the change given as --with, on `latest` or --stack."""
    if not shared.overlays:
        raise UserError("There is no change to verify. Name it with --with: a release, a git URL or a checkout.")
    cases, card = find_targets(names or [], shared.card, is_command(names or []))
    with open_bench(shared.options(stacks=shared.stacks or ["latest"], card=card)) as bench:
        cases = cases if names else verifying.affected_cases(cases, shared.overlays, say)
        summary = verifying.verify(bench, cases, variants or [NO_VARIANT])
    _conclude(summary, as_json)


@with_shared_options()
def bisect(
    shared: Shared,
    words: Target,
    good: Annotated[str, Option(metavar="V", help="A version, date or commit that needs less memory.")],
    bad: Annotated[
        str, Option(metavar="V", help="A version, date or commit that needs more. It may be the older one.")
    ],
    package: Annotated[str | None, Option(metavar="NAME", help="Search this package's releases.")] = None,
    checkout: Annotated[Path | None, Option(metavar="DIR", help="Search this git checkout's commits.")] = None,
    max_skips: Annotated[
        int, Option(min=0, metavar="N", help="Answer with a range once N versions have failed to install or run.")
    ] = 8,
    variant: Variant = None,
    as_json: JsonOption = False,
) -> None:
    """Which release changed the memory? Search releases (--package), commits (--checkout) or dates (neither)."""
    with shared.trials(words, variant, base_stack) as trials:
        history = bisecting.history_between((good, bad), package, checkout, trials)
        if shared.stacks and not (package or checkout):
            raise UserError(
                "A search over dates installs the libraries of each date, so it cannot use --stack. "
                "Leave out --stack, or add --package to search one package's releases."
            )
        say(f"Searching {counted(len(history.points), history.noun)}.")
        is_whole_survey = trials.case.is_survey and not trials.variant
        summary = (bisect_survey if is_whole_survey else bisecting.bisect)(history, trials, max_skips)
    _conclude(summary, as_json)


@with_shared_options(without=["ranks"])
def sweep(
    shared: Shared,
    package: Annotated[str, Option(metavar="NAME", help="The package whose releases to measure.")],
    since: Annotated[str, Option(metavar="DATE", help="Start with the releases of this date.")],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="CASE", help="Case ids or files, `everyday` or `survey`. If none, every case that uses the package."
        ),
    ] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="End with this date's releases. If unset, today.")] = None,
    stride: Annotated[
        int, Option(min=1, metavar="N", help="Run every Nth release, and those between only where two differ.")
    ] = 1,
    threshold: Annotated[
        float | None,
        Option(metavar="FRACTION", help="List only changes larger than this, such as 0.05. If unset, the case's."),
    ] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Split the releases into N parts, and run only part I.")] = "1/1",
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write each case's history here, and a draft issue for each large rise."),
    ] = None,
    check: Annotated[bool, Option("--check", help="Exit 1 for a rise that no later release undid.")] = False,
    variants: Annotated[
        list[str] | None, Option("--variant", metavar="NAME", help="Sweep only this variant, or member of a survey.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """How did memory change over time? Run a package's releases, and list each rise and fall with its cause."""
    options = shared.options(stacks=None)
    package, days, part = package_option(package), _days(since, until, options.now.date()), _shard(shard)
    if part != (1, 1) and (out or check):
        raise UserError(
            "--out and --check need every release, and --shard runs only some. "
            "Join the shards' records with `oombench gather`, then run again without --shard."
        )
    if threshold is not None and not 0 < threshold < 1:
        raise UserError(f"--threshold {threshold:g} is not between 0 and 1. For 5%, write 0.05.")
    cases, sweeps, surveys = walk.using(package, find_cases(names or []), say if names else None), [], []
    cases = [case.model_copy(update={"threshold": threshold or case.threshold}) for case in cases]
    with open_bench(options) as bench:
        picked = list(dict.fromkeys(variants or [NO_VARIANT]))
        members = [name for name in picked if name != NO_VARIANT]
        jobs = [
            shared.trials_of(bench, case, variant)
            for case in cases
            for variant in ([NO_VARIANT] if case.is_survey and len(picked) > 1 else picked)
        ]
        rows = [releases_between(package, *days, python_of(trials.cell().stack)) for trials in jobs]
        for trials, releases in zip(jobs, rows, strict=True):
            share = share_of(len(releases.row), *part)
            say(f"{trials.case.id}: {counted(len(share), 'release')} of {package} to judge, over {trials.stack}.")
            if trials.case.is_survey and not trials.variant and share:
                found = survey_sweep.sweep(releases, share, trials, stride, with_today=bool(out), picked=members)
                surveys.append(survey_sweep.summary(found, check))
                pages = survey_sweep.write_pages(found, out) if out else []
            else:
                sweeps.append(walk.sweep(releases, share, trials, stride, with_today=bool(out)))
                pages = write_pages(sweeps[-1], out) if out else []
            for page in pages:
                say(f"Wrote {page}")
    _conclude(joined([*([sweep_summary(sweeps, check)] if sweeps else []), *surveys]), as_json)


@with_shared_options(without=["jobs"])
def fit(
    shared: Shared,
    words: Target,
    keys: Annotated[
        list[str] | None,
        Option(
            "--vary",
            metavar="KEY",
            help="The integer setting to vary, such as data.tokens. `--to reported` takes several; if unset, "
            "the length, batch size and adapters that the case assumes.",
        ),
    ] = None,
    goal: Annotated[
        Literal["limit", "reported"],
        Option("--to", help="Look for the largest value that fits (`limit`), or one that gives the `reported` OOM."),
    ] = "limit",
    lowest: Annotated[int, Option("--min", min=1, metavar="N", help="The smallest value to try.")] = Limits.lowest,
    highest: Annotated[int | None, Option("--max", min=1, metavar="N", help="The largest value to try.")] = None,
    max_runs: Annotated[
        int, Option(min=2, metavar="N", help="Stop after N runs. More give a closer answer.")
    ] = Limits.runs,
    variant: Variant = None,
    as_json: JsonOption = False,
) -> None:
    """What is the most that fits? Find the largest batch size, sample length or other integer setting."""
    if highest is not None and highest < lowest:
        raise UserError(f"--max {highest} is below --min {lowest}. Swap them.")
    keys, limits = keys or [], Limits(lowest, highest, max_runs)
    if goal == "limit" and len(keys) != 1:
        raise UserError("Name one setting to vary, like --vary data.tokens. Only --to reported takes several, or none.")
    with shared.trials(words, variant) as trials:
        if goal == "reported":
            reported = reported_oom_of(trials.case)
            summary = find_reported(trials, unknowns_of(trials, keys, reported, lowest), limits, reported)
        else:
            summary = find_largest(trials, keys[0], starting_value(trials, keys[0]) or lowest, limits)
    _conclude(summary, as_json)


@with_shared_options()
def remedy(
    shared: Shared,
    words: Target,
    variant: Variant = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Save the answer here, so that `report` can show it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """What should I change? Run the changes that could make it fit, and list those that do."""
    with shared.trials(words, variant) as trials:
        found = find_remedies(trials)
    _print(summary := remedy_summary(found), as_json)
    if out:
        say(f"Wrote {write_study(found, out)}")
    raise Exit(summary.status)


@with_shared_options(only=["fresh", "timeout"])
def explain(
    shared: Shared,
    first: Annotated[Path, Argument(metavar="RECORD", help="A record's JSON file.")],
    second: Annotated[Path | None, Argument(metavar="RECORD", help="A second one, to compare with the first.")] = None,
    snapshot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save torch's memory snapshot to this file. With two records, that of the second."),
    ] = None,
    checkouts: Annotated[
        list[str] | None,
        Option("--with", metavar="PATH", help="The folder of the checkout, if the record was made with one."),
    ] = None,
    device: Annotated[
        DeviceChoice | None, Option(help="Where to rerun a record that has no trace. If unset, where it ran.")
    ] = None,
    results: Annotated[
        Path | None, Option(metavar="DIR", help="Where the rerun's record is saved. If unset, beside the original.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Where did the memory go? With two records: which lines account for the difference?"""
    records, explanations = [(path, rerun.explainable(path)) for path in (first, second) if path], []
    for path, record in records:
        folder = results or rerun.results_of(path) or RunOptions.results
        with open_bench(
            shared.options(overlays=checkouts, device=device or record.device.kind, results=folder)
        ) as bench:
            explanation = rerun.explain(bench, path, record, snapshot if record is records[-1][1] else None)
        if explanation is None:
            raise Exit(ExitStatus.BROKEN)
        explanations.append(explanation)
    _print(summary := explain_summary(explanations), as_json)
    for file in filter(None, (each.snapshot for each in explanations)):
        say(f"Snapshot, for https://pytorch.org/memory_viz: {file}")
    raise Exit(summary.status)


@with_shared_options(only=["card", "changes", "fresh", "timeout", "jobs"])
def calibrate(
    shared: Shared,
    names: Annotated[
        list[str] | None,
        Argument(metavar="CASE", help="Cases of the calibration set; all if none. `published` names others' figures."),
    ] = None,
    variants: Variants = None,
    stack: Annotated[
        str | None,
        Option(
            metavar="S", help="The library versions. If unset, `latest` on the GPU, and the same on the virtual device."
        ),
    ] = None,
    device: Annotated[DeviceChoice, Option(help="Run only on this device. `auto` runs on both.")] = "auto",
    results: Annotated[Path, Option(metavar="DIR", help="The folder for the records.")] = Path("results/calibration"),
    against: Annotated[
        Path | None,
        Option(metavar="DIR", help=f"Compare with the GPU records in this folder. If there are none, {_RECORDED}."),
    ] = None,
    trace: Annotated[bool, Option("--trace", help="Show where the two devices' allocations first differ.")] = False,
    as_json: JsonOption = False,
) -> None:
    """How accurate is the virtual device? Run the same jobs on it and on a real GPU, and compare them."""
    options = shared.options(stacks=stack or "latest", device=device, results=results, trace=trace)
    published = calibrating.published_cases(names or [])
    is_for_a_gpu = stack or against or device == "gpu" or options.changes
    if names and published and is_for_a_gpu:
        raise UserError("Published figures are replayed as they were measured. Leave out the stack, card and settings.")
    pairs, differences, replays = [], {}, []
    if not (names and published):
        cells = plan_cells(calibrating.calibration_cases(names or []), options, variants or [])
        records = _both_halves(cells, options, against, has_stack=bool(stack))
        pairs = calibrating.pairs_of(cells, records)
        differences = calibrating.divergences(pairs, records)
    if published and (names or not (is_for_a_gpu or variants)):
        options = replace(options, stacks=(), device="virtual", every_step=True)
        with open_bench(options) as bench:
            ran = bench.run_all(plan_cells(published, options, variants or []))
        replays = replays_of(result.record for result in ran)
    if as_json:
        of_pairs = [calibrating.pair_json(pair, differences.get(pair.name)) for pair in pairs]
        print_json([*of_pairs, *map(calibrating.replay_json, replays)])
    else:
        tables = [calibrating.calibration_markdown(pairs, differences)] if pairs else []
        print(*tables, *([published_markdown(replays)] if replays else []), sep="\n", end="")
    raise Exit(calibrating.exit_status(pairs, replays))


def _both_halves(cells: list[Cell], options: RunOptions, against: Path | None, has_stack: bool) -> dict[Path, Record]:
    if options.device == "gpu" and not visible_gpus():
        raise UserError(
            "No GPU was found. Run --device gpu on a machine that has one. "
            "Then compare with its records here: --device virtual --against FOLDER."
        )
    if options.device != "virtual" and visible_gpus():
        # Every step, so that the virtual device's short cuts are tested too.
        with open_bench(replace(options, device="gpu", every_step=True)) as bench:
            bench.run_all(cells)
    records = calibrating.records_on("gpu", against or options.results, warn)
    if not records and not against and _RECORDED.is_dir():
        say(f"Comparing with the GPU records in {_RECORDED}.")
        records = calibrating.records_on("gpu", _RECORDED, warn)
    if options.device != "gpu":
        virtual = cells if has_stack else calibrating.on_the_gpus_releases(cells, records)
        with open_bench(replace(options, device="virtual")) as bench:
            bench.run_all(virtual)
    return records | calibrating.records_on("virtual", options.results, warn)


def _print(summary: Summary, as_json: bool) -> None:
    if as_json:
        print_json(summary.as_json())
    else:
        print(summary.markdown)


def _conclude(summary: Summary, as_json: bool) -> NoReturn:
    _print(summary, as_json)
    raise Exit(summary.status)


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
