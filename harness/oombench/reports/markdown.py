"""The summary of a run, for a job's page, a pull request or the baseline's folder."""

from collections.abc import Iterator, Sequence

from oombench.records.record import Record
from oombench.reports import labels
from oombench.reports.changes import Change, what_changed
from oombench.reports.figures import evidence_label, reported_figures, reproduction_of
from oombench.reports.markup import bullets, escape, table
from oombench.reports.missing import Missing, by_case, missing_label
from oombench.verdicts.judging import Judgement


def summary_markdown(judgements: Sequence[Judgement], missing: Sequence[Missing] = ()) -> str:
    records = [judgement.record for judgement in judgements]
    blocks = [
        "# oombench summary",
        labels.headline(judgements),
        *_section("Did not run", list(_missing_blocks(missing))),
        *_section("What changed", [change_markdown(change) for change in what_changed(judgements)]),
        *_section("Cells", list(_cell_blocks(judgements))),
        *_section("Reported and measured", list(_report_blocks(records))),
        *_section("Caveats", list(_caveat_blocks(records))),
    ]
    return "\n\n".join(blocks) + "\n"


def change_markdown(change: Change) -> str:
    record = change.judgement.record
    title = f"- **{change.tone.value}:** {escape(labels.cell_label(record))}: {escape(change.judgement.text)}"
    return "\n".join([title, *(f"  - {escape(line)}" for line in change.details)])


def _section(title: str, blocks: list[str]) -> list[str]:
    return [f"## {title}", *blocks] if blocks else []


def _missing_blocks(missing: Sequence[Missing]) -> Iterator[str]:
    if missing:
        yield missing_label(missing)
        yield bullets(
            f"{case} ({', '.join(each.cell for each in cells)}): {why}" for case, why, cells in by_case(missing)
        )


def _cell_blocks(judgements: Sequence[Judgement]) -> Iterator[str]:
    if not judgements:
        return
    yield table(["Case", "Stack", "Device", "Outcome", "Peak allocated", "Verdict"], map(_cell_row, judgements))
    records = [judgement.record for judgement in judgements]
    if any(record.device.kind == "virtual" for record in records):
        yield labels.VIRTUAL_NOTE
    unsupported = [record for record in records if record.outcome == "unsupported"]
    caught = [record for record in records if record.oom and record.oom.caught]
    for title, listed in (("Unsupported:", unsupported), ("OOMs that the program caught:", caught)):
        if listed:
            yield title
            yield bullets(f"{labels.cell_label(each)}: {labels.stop_label(each)}" for each in listed)


def _cell_row(judgement: Judgement) -> list[str]:
    record = judgement.record
    return [
        labels.case_label(record),
        record.stack.label,
        labels.device_label(record),
        labels.outcome_label(record),
        labels.peak_against_capacity(record),
        judgement.text,
    ]


def _report_blocks(records: Sequence[Record]) -> Iterator[str]:
    cases: dict[str, list[Record]] = {}
    for record in records:
        cases.setdefault(record.case, []).append(record)
    for case, of_case in cases.items():
        reproduction = reproduction_of(of_case)
        about = max(of_case, key=lambda record: record.time.timestamp()).about
        if not (reproduction or about.not_reproduced):
            continue
        yield f"### {escape(case)}"
        address = labels.web_address(about.source)
        source = f"<{address}>" if address else escape(about.source or "")
        if origin := ": ".join(filter(None, [escape(about.title or ""), source])):
            yield origin
        if reproduction:
            yield escape(evidence_label(reproduction))
            yield _figure_table(reproduction)
        if about.not_reproduced:
            yield f"**Not reproduced.** {escape(about.not_reproduced)}"
        if about.assumed:
            yield f"Assumed, since the report does not say: {escape(', '.join(about.assumed))}."


def _figure_table(record: Record) -> str:
    header = ["Figure", "Reported", f"Measured ({record.stack.label}, {labels.device_label(record)})", "Difference"]
    return table(header, ([row.name, row.reported, row.measured, row.difference] for row in reported_figures(record)))


def _caveat_blocks(records: Sequence[Record]) -> Iterator[str]:
    cases_by_caveat: dict[str, dict[str, None]] = {}
    for record in records:
        for caveat in record.caveats:
            cases_by_caveat.setdefault(caveat, {})[record.case] = None
    if cases_by_caveat:
        yield bullets(f"{caveat} ({', '.join(cases)})" for caveat, cases in cases_by_caveat.items())
