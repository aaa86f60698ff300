"""What `sweep` makes of records, which are made up here."""

import json
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commands import oombench
from made_up import record, saved, traced
from made_up_trials import MadeUpTrials, result
from nights import Night, publish_stand_ins
from oombench.analyses.summary import publishable
from oombench.analyses.sweep.findings import today_of, write_pages
from oombench.analyses.sweep.summary import summary
from oombench.analyses.sweep.walk import sweep
from oombench.analyses.versions import DatedRelease, Releases, releases_between, share_of
from oombench.cell import Result
from oombench.errors import UserError
from oombench.records.store import read_record, read_study
from oombench.sizes import GiB
from oombench.verdicts.baseline import required_baseline
from tiny_index import serving

FIRST_DAY = date(2025, 1, 1)
LINE = "trl/utils.py:{} in entropy: probabilities = logits.exp()"


def swept(need, count=12, *, stride=1, shard=(1, 1), newest=None, today=False, **recorded):
    """Release n of trl came out on day n, as did release n of zoo. The base has zoo 0.

    `need(trl, zoo)` gives GiB or an outcome. All that is over 10 GiB is held by one line.
    """

    def run(stack, overlays, trace, **_):
        versions = {"zoo": 0 if stack == "base" else (date.fromisoformat(stack) - FIRST_DAY).days}
        versions |= {name: int(version) for name, version in (overlay.split("==") for overlay in overlays)}
        facts = {"name": stack, "overlays": overlays, "packages": {name: str(n) for name, n in versions.items()}}
        answer, fields = need(**versions), {"command": ["oombench", "run", "llama", "--with", *overlays]} | recorded
        outcome, gib = (answer, 23) if isinstance(answer, str) else ("fits", answer)
        if trace:
            lines = [{"bytes": int((gib - 10) * GiB), "category": "logits", "where": LINE.format(versions["trl"])}]
            sizes = {"lines": lines, "categories": {"logits": int(gib * GiB)}, "reserved_bytes": int(gib * GiB)}
            fields["breakdown"] = traced()["breakdown"] | sizes
        return Result(record(outcome, gib, stack=facts, **fields), Path("record.json"), reused=False)

    row = tuple(DatedRelease(str(n), FIRST_DAY + timedelta(n)) for n in range(newest + 1 if newest else count))
    return sweep(Releases("trl", row[:count], row[-1]), share_of(count, *shard), MadeUpTrials(run), stride, today)


def as_json(sweeps):
    return summary(sweeps).as_json()


def steps(answer, key="changes"):
    return [
        (each["before"], each["after"], each["before_bytes"] / GiB, each["after_bytes"] / GiB) for each in answer[key]
    ]


def test_a_rise_that_a_later_release_undid_is_found_with_its_line():
    found = swept(lambda trl, zoo: 16 if trl == 4 else 10)
    answer = as_json([found])
    assert steps(answer) == [("3", "4", 10, 16), ("4", "5", 16, 10)]
    rise = answer["changes"][0]
    assert (rise["case"], rise["package"], rise["undone_by"], rise["blame"]) == ("llama", "trl", "5", "alone")
    assert (rise["lines"][0]["where"], rise["lines"][0]["change_bytes"]) == (LINE.format(4), 6 * GiB)
    assert summary([found], check=True).status == 0


@pytest.mark.parametrize("later", [16, 13, "oom"])
def test_check_fails_on_a_rise_that_stays_wholly_or_in_part(later):
    found = swept(lambda trl, zoo: 10 if trl < 4 else 16 if trl < 8 else later)
    assert (summary([found], check=True).status, summary([found], check=False).status) == (1, 0)


def test_a_stride_runs_fewer_releases_and_says_which():
    answer = as_json([swept(lambda trl, zoo: 16 if 21 <= trl < 43 else 10, 65, stride=16)])
    assert steps(answer) == [("20", "21", 10, 16), ("42", "43", 16, 10)]
    unrun = sum(not release["attempts"] for release in answer["releases"])
    assert unrun == answer["markdown"].count("| not run |") == 52
    assert "13 of 65 releases gave figures, and the stride passed over 52." in answer["answer"]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.sampled_from([10, 10, 12, 16, "error"]), min_size=2, max_size=12), st.integers(1, 14))
def test_the_shards_together_find_each_change_once(needs, shards):
    parts = [swept(lambda trl, zoo: needs[trl], len(needs), shard=(n + 1, shards)) for n in range(shards)]
    working = [(str(n), need) for n, need in enumerate(needs) if need != "error"]
    assert steps(as_json(parts)) == [(a, b, old, new) for (a, old), (b, new) in pairwise(working) if old != new]


def beyond_the_base(need):
    """From release 6 on, trl needs a newer zoo than the base has."""
    return lambda trl, zoo: "error" if trl >= 6 and zoo < 6 else need(trl, zoo)


def test_what_the_libraries_of_its_day_change_is_not_laid_to_the_release():
    found = swept(beyond_the_base(lambda trl, zoo: 14 if zoo >= 6 else 10))
    answer = as_json([found])
    assert (steps(answer), steps(answer, "changes_of_others")) == ([], [("5", "6", 10, 14)])
    assert [attempt["stack"] for attempt in answer["releases"][6]["attempts"]] == ["base", "2025-01-07"]
    assert summary([found], check=True).status == 0


def test_between_two_releases_that_needed_their_own_day_the_base_is_tried_last():
    def need(trl, zoo):
        return "error" if (trl == 6) == (zoo > 0) and trl else 16 if trl > 6 else 10

    answer = as_json([swept(need, 9, stride=4)])
    tried = {row["version"]: [each["stack"] for each in row["attempts"]] for row in answer["releases"]}
    assert (tried["8"], tried["6"]) == (["base", "2025-01-09"], ["2025-01-07", "base"])
    assert [(each["before"], each["after"]) for each in answer["changes"]] == [("6", "7")]


@pytest.mark.parametrize(("phase", "attempts"), [("import", 2), ("backward", 1)])
def test_a_release_that_hangs_while_it_is_imported_gets_its_own_day(phase, attempts):
    found = swept(lambda trl, zoo: "timeout", 2, failure={"message": "No end.", "phase": phase})
    assert [len(each) for each in found.attempts.values()] == [attempts] * 2


def test_a_rise_through_the_package_that_comes_with_a_release_is_the_releases_own():
    def run(stack, overlays, trace, **_):
        versions = dict(overlay.split("==") for overlay in overlays)
        versions = {"unsloth-zoo": versions["unsloth"]} | versions
        facts = {"name": stack, "overlays": overlays, "packages": versions}
        return Result(record("fits", 16 if versions["unsloth-zoo"] == "1" else 10, stack=facts), Path("r.json"), False)

    row = tuple(DatedRelease(str(n), FIRST_DAY + timedelta(n)) for n in range(2))
    found = sweep(Releases("unsloth", row, row[-1]), range(1, 2), MadeUpTrials(run), 1, False)
    answer = as_json([found])
    assert (steps(answer), summary([found], check=True).status) == ([("0", "1", 10, 16)], 1)
    assert answer["changes"][0]["companions"] == {"unsloth-zoo": ["0", "1"]}
    assert "count as part of it: unsloth-zoo 0 → 1" in answer["markdown"]


def test_a_release_is_not_judged_with_a_companion_that_did_not_come_with_it():
    """Only a much later zoo, which needs little, lets the first release have the second's torch."""

    def run(stack, overlays, trace, **_):
        versions = dict(overlay.split("==") for overlay in overlays)
        release, torch = versions["unsloth"], versions.get("torch", versions["unsloth"])
        zoo = "9" if torch > release else release
        facts = {"name": stack, "overlays": overlays, "packages": versions | {"torch": torch, "unsloth-zoo": zoo}}
        return Result(record("fits", {"0": 20, "1": 14, "9": 12}[zoo], stack=facts), Path("r.json"), False)

    row = tuple(DatedRelease(str(n), FIRST_DAY + timedelta(n)) for n in range(2))
    answer = as_json([sweep(Releases("unsloth", row, row[-1]), range(1, 2), MadeUpTrials(run), 1, False)])
    assert (steps(answer), answer["changes"][0]["blame"]) == ([("0", "1", 20, 14)], "confirmed")


def test_a_rise_is_found_behind_a_larger_saving_of_other_packages():
    answer = as_json([swept(beyond_the_base(lambda trl, zoo: 16 - 5 * (zoo >= 6) + 2 * (trl >= 6)))])
    assert steps(answer) == [("5", "6", 11, 13)]
    assert (answer["changes"][0]["blame"], answer["changes"][0]["others_bytes"]) == ("confirmed", -5 * GiB)


def test_releases_that_share_no_base_are_not_blamed_for_certain():
    answer = as_json([swept(lambda trl, zoo: "error" if (trl >= 6) != (zoo >= 6) else 16 if trl >= 6 else 10)])
    assert [(each["after"], each["blame"], each["others_bytes"]) for each in answer["changes"]] == [
        ("6", "unconfirmed", None)
    ]
    assert "the cause may be among these: zoo 0 → 6" in answer["markdown"]


def test_where_one_package_cannot_be_held_the_others_still_are():
    def run(stack, overlays, trace, **_):
        named = dict(overlay.split("==") for overlay in overlays)
        versions = {"torch": "1" if stack == "base" else "2", "hub": named["trl"]} | named
        works = versions["hub"] == named["trl"] and (stack, named["trl"]) != ("base", "1")
        gib = 10 + 6 * int(named["trl"]) - 2 * (stack != "base")
        facts = {"name": stack, "overlays": overlays, "packages": versions}
        return Result(record("fits" if works else "error", gib, stack=facts), Path("r.json"), False)

    row = tuple(DatedRelease(str(n), FIRST_DAY + timedelta(n)) for n in range(2))
    answer = as_json([sweep(Releases("trl", row, row[-1]), range(1, 2), MadeUpTrials(run), 1, False)])
    assert (steps(answer), answer["changes"][0]["blame"]) == ([("0", "1", 8, 14)], "unconfirmed")
    assert "the cause may be among these: hub 0 → 1." in answer["markdown"]


@pytest.mark.parametrize(("first", "last"), [(3, 95), (40, 97), (1, 60), (20, 50)])
def test_the_ends_of_a_long_stretch_of_failures_are_found_without_running_all_of_it(first, last):
    found = swept(lambda trl, zoo: 10 if trl < first else "timeout" if trl <= last else 16, count=100, stride=100)
    assert steps(as_json([found])) == [(str(first - 1), str(last + 1), 10, 16)]
    assert len(found.attempts) <= 30


def test_releases_without_figures_leave_a_range():
    [change] = as_json([swept(lambda trl, zoo: "timeout" if trl in (4, 5) else 10 + trl // 5 * 6, 9)])["changes"]
    assert (change["before"], change["after"], change["skipped_between"]) == ("3", "6", ["4", "5"])


@pytest.mark.parametrize(
    "need", [lambda trl, zoo: "unsupported", lambda trl, zoo: "oom", lambda trl, zoo: "error" if trl == 11 else 10]
)
def test_a_sweep_that_could_not_see_does_not_pass(need):
    found = swept(need)
    assert (summary([found], check=False).status, as_json([found])["answer"][:16]) == (3, "llama: No answer")


def test_a_release_that_does_less_work_is_no_fall():
    def run(stack, overlays, **_):
        is_new = overlays == ("trl==2",)
        return result("fits", 4 if is_new else 10, work={"steps": 0 if is_new else 6})

    row = tuple(DatedRelease(str(n), FIRST_DAY + timedelta(n)) for n in range(3))
    found = summary([sweep(Releases("trl", row, row[-1]), range(1, 3), MadeUpTrials(run), 1, False)])
    assert (found.fields["changes"], found.status, "0 of 6 steps" in found.markdown) == ([], 3, True)


def test_small_steps_that_add_up_are_named():
    answer = as_json([swept(lambda trl, zoo: 10 + trl / 16, 17, stride=8)])
    assert (answer["changes"], "add up to 1.00 GiB more" in answer["markdown"]) == ([], True)


@pytest.mark.parametrize(
    ("now", "words", "today"),
    [(16, "It is still there", "still there"), (10, "no longer shows", "gone"), ("error", "not known", "unknown")],
)
def test_a_finding_says_how_the_newest_release_does(tmp_path, now, words, today):
    needs = [10, 10.3, 16, 16, now]
    history, finding, kept = write_pages(swept(lambda trl, zoo: needs[trl], 4, newest=4, today=True), tmp_path)
    assert (history.name, finding.name) == ("trl-0-to-3.md", "rise-in-trl-2.md")  # and none for the 3% before it
    for part in (words, "10.30 GiB → 16.00 GiB", "logits.exp()", "oombench run llama --with trl==1\n"):
        assert part in finding.read_text()
    study = read_study(kept)
    assert [(each.date.day, each.run.peak_allocated_bytes // GiB) for each in study.releases] == [
        (1, 10),
        (2, 10),
        (3, 16),
        (4, 16),
    ]
    small, large = study.steps
    assert (small.finding, large.after, large.finding.today, large.lines[0].where) == (None, "2", today, LINE.format(2))


def test_a_rise_that_a_later_release_mostly_undid_is_not_called_still_higher(monkeypatch):
    monkeypatch.setattr("oombench.analyses.sweep.findings.held_by", lambda *_: 0)  # today's memory is another line's
    needs = [10, 16, 11, 11, 15]
    found = swept(lambda trl, zoo: needs[trl], 4, newest=4, today=True)
    today, words = today_of(found, found.changes[0])
    assert (today, "mostly undone, to 11.00 GiB with 2" in words) == ("undone", True)


def test_a_finding_says_when_the_peak_came_and_has_the_settings_as_a_case_file_does(tmp_path):
    recorded = {"settings": {"load": {"device_map": {"": 0}}}, "peak_at": {"phase": "backward", "step": 1}}
    finding = write_pages(swept(lambda trl, zoo: 16 if trl > 1 else 10, 4, today=True, **recorded), tmp_path)[1]
    assert "device_map: {'': 0}" in finding.read_text()
    assert "| step 1, backward |" in finding.read_text()


def test_a_sweeps_file_is_not_taken_for_a_record(tmp_path):
    *_, kept = write_pages(swept(lambda trl, zoo: 10), tmp_path / "sweeps")
    assert len(required_baseline(saved(tmp_path, record()))) == 1
    with pytest.raises(UserError, match="not a record"):
        read_record(kept)


def test_a_sweeps_file_holds_no_path_of_the_machine(tmp_path):
    study = read_study(write_pages(swept(lambda trl, zoo: 10), tmp_path)[-1])
    notes = [
        f"No {Path.cwd()}/a.py",
        "at /srv/team/jobs/train.py:3",
        "see https://example.org/a/b, x /y and trl/utils.py",
    ]
    assert publishable(study.model_copy(update={"notes": notes})).notes == ["No ./a.py", "at …/train.py:3", notes[2]]


@pytest.mark.parametrize("which", [0, 1])
def test_only_a_sweeps_own_pages_are_replaced(tmp_path, which):
    found = swept(lambda trl, zoo: 10)
    written = write_pages(found, tmp_path)
    assert write_pages(found, tmp_path) == written
    history = written[which]
    history.write_text("mine")
    with pytest.raises(UserError, match="not written by"):
        write_pages(found, tmp_path)
    assert history.read_text() == "mine"


def test_the_range_starts_with_the_release_before_it(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as index:
        for month in range(1, 7):
            index.publish("swept", f"0.{month + 7}", f"2025-0{month}-01", yanked=month == 4)
        releases = releases_between("swept", date(2025, 3, 1), date(2025, 5, 1), "3.11")
        with pytest.raises(UserError, match="no release of sweptt"):
            releases_between("sweptt", date(2025, 3, 1), date(2025, 5, 1), "3.11")
    assert ([each.version for each in releases.row], releases.newest.version) == (["0.9", "0.10", "0.12"], "0.13")


def test_a_release_that_cannot_run_on_the_base_gets_the_libraries_of_its_day(tmp_path, monkeypatch):
    Night(tmp_path, {}).script("a", "import lib", requires=["lib"])
    with serving(tmp_path, monkeypatch) as index:
        publish_stand_ins(index)
        index.publish("helper", "1", "2024-01-01")
        index.publish("helper", "2", "2024-02-20", code="NEW = 1")
        index.publish("lib", "1", "2024-01-01", ["helper"])
        index.publish("lib", "2", "2024-03-05", ["helper"], code="from helper import NEW")
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "harness"))
        ran = oombench(
            "sweep", "a.yaml", "--package=lib", "--since=2024-03-01", "--threshold=0.2", "--json", cwd=tmp_path
        )
    tried = [
        [(each["stack"], each["outcome"]) for each in row["attempts"]] for row in json.loads(ran.stdout)["releases"]
    ]
    assert tried == [[("old", "fits")], [("old", "error"), ("2024-03-05", "fits")]]
    assert "Changes of 20% or less are not listed" in json.loads(ran.stdout)["markdown"]
    assert ran.returncode == 3  # this torch has no GPU, so there is no peak to compare


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--since=0.21.0"], "take dates"),
        (["--since=2999-01-01"], "earlier date"),
        (["--since=2025-02-01", "--until=2025-01-01"], "earlier date"),
        (["--since=2025-02-01", "--threshold=5"], "write 0.05"),
        (["--since=2025-02-01", "--shard=0/2"], "counting from 1"),
        (["--since=2025-02-01", "--shard=1/2", "--check"], "runs only some"),
    ],
)
def test_bad_input(tmp_path, options, message):
    ran = oombench("sweep", "trl-entropy", "--package=trl", *options, cwd=tmp_path)
    assert (ran.returncode, message in ran.stderr, list(tmp_path.iterdir())) == (2, True, [])
