"""What `verify`, `bisect` and `fit` make of records. The records are made up; test_real_cells.py measures."""

from pathlib import Path

import pytest

from made_up import record, span
from made_up_trials import MadeUpTrials
from oombench.analyses import verify
from oombench.analyses.bisect import bisect
from oombench.analyses.fit.largest import find_largest, trial_of
from oombench.analyses.fit.search import Limits
from oombench.analyses.trials import Point
from oombench.analyses.versions import History, date_history
from oombench.cell import Result
from oombench.errors import ExitStatus, UserError
from oombench.sizes import GiB

HOSTILE = "<script>alert(1)</script> | [x](https://evil.invalid) @everyone"


def result(*arguments, reused=False, **fields):
    return Result(record(*arguments, **fields), Path("record.json"), reused)


def check(before, after, **fields):
    changed = {"name": "latest", "overlays": ["./trl"], "packages": {"torch": "2.8.0", "trl": "0.22.0"}}
    return result(*before, **fields), result(*after, stack=changed, **fields)


@pytest.mark.parametrize(
    ("before", "after", "verdict", "status"),
    [
        (("oom", 23), ("fits", 12), "fixed", ExitStatus.OK),
        (("oom", 23), ("oom", 22), "still OOM", ExitStatus.OK),
        (("fits", 20), ("fits", 10), "shrank", ExitStatus.OK),
        (("fits", 10), ("fits", 10), "unchanged", ExitStatus.OK),
        (("fits", 10), ("fits", 16), "grew", ExitStatus.REGRESSION),
        (("fits", 10), ("oom", 23), "new OOM", ExitStatus.REGRESSION),
        (("error",), ("fits", 10), "not comparable", ExitStatus.BROKEN),
        (("oom", 23), ("install-failed",), "broken", ExitStatus.BROKEN),
        (("oom", 23), ("unsupported",), "not comparable", ExitStatus.BROKEN),
    ],
)
def test_verify_says_fixed_only_after_an_oom(before, after, verdict, status):
    checks = [check(before, after, about={"reported": {}})]
    assert verify.summary(checks).fields["cells"][0]["verdict"] == verdict
    assert verify.summary(checks).status == status
    assert ("fixed" in verify.summary(checks).markdown.lower()) == (verdict == "fixed")


def test_verify_does_not_call_a_release_safe_that_it_could_not_check():
    fine, unknown, worse = (check(("fits", 10), after) for after in [("fits", 10), ("unsupported",), ("fits", 11)])
    assert verify.summary([fine, fine]).headline.startswith("Nothing got worse")
    assert verify.summary([fine, unknown]).headline.startswith("Not every cell could be checked")
    assert verify.summary([unknown, worse]).headline.startswith("Something got worse")


def test_verify_warns_when_the_oom_that_went_is_not_the_reported_one():
    notes = verify.summary([check(("oom", 23), ("fits", 12), about={"reported": {"where": "VisionAttention"}})]).fields[
        "cells"
    ][0]["notes"]
    assert any("not the one in the report" in note for note in notes)


def bisected(outcome_of, zoo_of=lambda release: 0, count=20):
    """Releases 0, 1, … of trl, each of which brings some release of zoo along unless that is held."""

    def run(stack, overlays=(), changes=(), fresh=False, trace=False):
        named = {name: int(version) for name, version in (overlay.split("==") for overlay in overlays)}
        versions = {"zoo": zoo_of(named["trl"])} | named
        facts = {"name": stack, "overlays": overlays, "packages": {name: str(n) for name, n in versions.items()}}
        return result(*outcome_of(**versions), stack=facts)

    points = [Point(str(n), f"trl {n}", "base", (f"trl=={n}",)) for n in range(count)]
    return bisect(History("release", points, "trl"), MadeUpTrials(run), 16).as_json()


@pytest.mark.parametrize(
    ("earlier", "later", "verdict"),
    [
        (("fits", 10), ("oom", 23), "new OOM"),
        (("oom", 23), ("fits", 10), "fixed"),
        (("fits", 10), ("fits", 16), "grew"),
        (("fits", 16), ("fits", 10), "shrank"),
    ],
)
def test_bisect_finds_breaks_and_fixes_by_outcome_and_by_peak(earlier, later, verdict):
    answer = bisected(lambda trl, zoo: later if trl >= 7 else earlier)
    assert (answer["before"], answer["after"], answer["verdict"], answer["blame"]) == ("6", "7", verdict, "alone")
    assert "with trl 7" in answer["answer"]
    assert answer["runs"] <= 2 + 5


def test_bisect_by_peak_looks_past_drift():
    answer = bisected(lambda trl, zoo: ("fits", 10 + trl / 5 + 8 * (trl >= 13)))
    assert answer["after"] == "13"
    assert "Over the whole range" in answer["markdown"]


def test_bisect_says_when_skips_leave_a_range():
    answer = bisected(lambda trl, zoo: ("error",) if trl in (7, 8) else ("oom", 23) if trl > 7 else ("fits", 10))
    assert (answer["before"], answer["after"], answer["skipped_between"]) == ("6", "9", ["7", "8"])
    assert "2 releases in between gave no answer" in answer["answer"]


@pytest.mark.parametrize(
    ("outcome_of", "blame"),
    [
        (lambda trl, zoo: ("oom", 23) if trl >= 7 else ("fits", 10), "confirmed"),
        (lambda trl, zoo: ("oom", 23) if zoo >= 7 else ("fits", 10), "others"),
        (lambda trl, zoo: ("error",) if zoo > trl else ("oom", 23) if trl >= 7 else ("fits", 10), "confirmed"),
        (lambda trl, zoo: ("error",) if zoo != trl else ("oom", 23) if trl >= 7 else ("fits", 10), "unconfirmed"),
    ],
)
def test_bisect_blames_a_release_only_after_a_rerun_on_one_base(outcome_of, blame):
    answer = bisected(outcome_of, zoo_of=lambda release: release)
    assert (answer["after"], answer["blame"], answer["moved_along"]) == ("7", blame, {"zoo": ["6", "7"]})
    assert ("with trl 7" in answer["answer"]) == (blame == "confirmed")


@pytest.mark.parametrize(("both", "message"), [(("oom", 23), "both run out"), (("fits", 10), "no change")])
def test_bisect_needs_ends_that_differ(both, message):
    with pytest.raises(UserError, match=message):
        bisected(lambda trl, zoo: both)


def test_bisect_stops_at_an_end_that_does_not_run():
    answer = bisected(lambda trl, zoo: ("install-failed",))
    assert (answer["before"], answer["after"], answer["runs"]) == (None, None, 1)


def test_bisect_over_days_lists_what_moved_and_blames_nothing():
    def run(stack, overlays=(), changes=(), fresh=False, trace=False):
        late = stack >= "2024-03-09"
        return result("fits", 16 if late else 10, stack={"name": stack, "packages": {"trl": "2" if late else "1"}})

    answer = bisect(date_history(("2024-06-01", "2024-01-01")), MadeUpTrials(run), 16).as_json()
    assert (answer["before"], answer["after"], answer["blame"]) == ("2024-03-08", "2024-03-09", None)
    assert answer["moved_along"] == {"trl": ["1", "2"]}


class Batches:
    """2 GiB a sample on top of 4, on a card of 24."""

    def __init__(self, limit=9, beyond="oom"):
        self.limit, self.beyond, self.kept, self.ran = limit, beyond, {}, []

    def __call__(self, stack, overlays=(), changes=(), fresh=False, trace=False):
        value = int(changes[0].split("=")[1])
        if value in self.kept and not fresh:
            return Result(self.kept[value], Path("record.json"), reused=True)
        gib = 4 + 2 * value
        spans = {"phases": [span("backward", 1, gib)], "steps": [span(None, 1, gib, end=4)]}
        self.kept[value] = record("fits" if value <= self.limit else self.beyond, gib, changes=changes, **spans)
        self.ran.append(value)
        return Result(self.kept[value], Path("record.json"), reused=False)

    def fit(self):
        self.ran.clear()
        return find_largest(MadeUpTrials(self), "batch", 2, Limits())


def test_fit_reuses_records_but_runs_both_sides_again():
    batches = Batches()
    first = batches.fit().fields
    assert (first["largest"], first["smallest_oom"], first["runs"]) == (9, 10, len(batches.ran))
    second = batches.fit().fields
    assert (second["largest"], second["runs"], batches.ran) == (9, 2, [9, 10])


def test_fit_believes_the_fresh_run_over_the_record():
    batches = Batches()
    batches.fit()
    batches.limit = 8
    answer = batches.fit().fields
    assert answer["largest"] < answer["smallest_oom"] == 9
    assert answer["largest"] in batches.ran


def test_fit_does_not_take_an_error_for_the_limit():
    found = Batches(limit=5, beyond="error").fit()
    assert found.fields["smallest_oom"] is None
    assert "the limit is not known" in found.headline
    assert found.status == ExitStatus.BROKEN


@pytest.mark.parametrize(
    ("work", "said", "status"),
    [
        ({"steps": 6, "settled_batch_size": 5}, "6 runs out of memory", ExitStatus.OK),
        ({"steps": 0}, "at 6 it made 0 of 6 steps", ExitStatus.BROKEN),
    ],
)
def test_fit_takes_no_value_at_which_the_job_did_less(work, said, status):
    def run(stack, overlays=(), changes=(), fresh=False, trace=False):
        value = int(changes[0].split("=")[1])
        return result("fits", 4 + 2 * min(value, 5), work=work if value > 5 else {"steps": 6, "batches": [[[1, 8]]]})

    found = find_largest(MadeUpTrials(run), "batch", 2, Limits(runs=12))
    assert (found.fields["largest"], found.status) == (5, status)
    assert said in found.headline


def test_bisect_skips_a_release_under_which_the_job_crashes_unseen():
    def run(stack, overlays=(), changes=(), fresh=False, trace=False):
        number = int(overlays[0])
        return result("oom" if number < 3 else "fits", work={"steps": 6 if number > 4 else 0})

    points = [Point(str(n), f"trl {n}", "base", (str(n),)) for n in range(8)]
    answer = bisect(History("release", points, "trl"), MadeUpTrials(run), 16).as_json()
    assert (answer["before"], answer["after"], answer["skipped_between"]) == ("2", "5", ["3", "4"])


def test_fit_watches_pinned_memory_where_that_is_limited():
    limited = record(device={"pinned_limit_bytes": GiB}, peak_pinned_bytes=GiB // 2)
    assert trial_of(1, limited).peaks["pinned"] == 0.5


def test_other_peoples_text_stays_text():
    fields = {"case": HOSTILE, "caveats": [HOSTILE], "oom": {"where": HOSTILE}}

    def run(stack, overlays=(), changes=(), fresh=False, trace=False):
        return result("fits" if overlays == ("new",) else "oom", **fields)

    history = History("commit", [Point(name, HOSTILE, "base", (name,)) for name in ("old", "new")])
    for markdown in (
        verify.summary([check(("oom", 23), ("fits", 10), **fields)]).markdown,
        bisect(history, MadeUpTrials(run), 16).markdown,
        find_largest(MadeUpTrials(run), HOSTILE, 2, Limits()).markdown,
    ):
        assert "alert(1)" in markdown
        assert not any(live in markdown for live in ("<script>", "[x]", "@everyone", "> | ", "&gt; | "))
