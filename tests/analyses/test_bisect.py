import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from made_up_trials import MadeUpTrials, result
from oombench.analyses.bisect import Side, bisect, find_boundary
from oombench.analyses.trials import Point
from oombench.analyses.versions import History, date_history
from oombench.errors import UserError


def search(count, change, broken=(), max_skips=1000):
    asked = []

    def side_of(index):
        asked.append(index)
        return Side.SKIP if index in broken else Side.AFTER if index >= change else Side.BEFORE

    return find_boundary(count, side_of, max_skips), asked


@pytest.mark.parametrize("count", [2, 3, 7, 64, 65, 300])
def test_finds_every_boundary_in_logarithmic_runs(count):
    for change in range(1, count):
        boundary, asked = search(count, change)
        assert boundary == (change - 1, change)
        assert len(asked) <= math.ceil(math.log2(count - 1))


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(1, 39), st.sets(st.integers(1, 38)))
def test_skips_leave_the_narrowest_range_that_can_be_known(change, broken):
    boundary, asked = search(40, change, broken)
    working = [index for index in range(40) if index not in broken]
    assert boundary[0] == max(index for index in working if index < change)
    assert boundary[1] == min(index for index in working if index >= change)
    assert len(asked) == len(set(asked))
    assert not {0, 39} & set(asked)


@pytest.mark.parametrize("change", [10, 190])
def test_a_broken_stretch_away_from_the_change_is_stepped_over(change):
    boundary, asked = search(200, change, broken=range(40, 160))
    assert boundary == (change - 1, change)
    assert len(asked) <= 14


def test_gives_up_on_a_long_broken_stretch_after_closing_in_on_it():
    boundary, asked = search(200, 100, broken=range(40, 160), max_skips=16)
    assert boundary == (39, 160)
    assert sum(40 <= index < 160 for index in asked) == 17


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


def test_bisect_skips_a_release_under_which_the_job_crashes_unseen():
    def run(stack, overlays=(), changes=(), fresh=False, trace=False):
        number = int(overlays[0])
        return result("oom" if number < 3 else "fits", work={"steps": 6 if number > 4 else 0})

    points = [Point(str(n), f"trl {n}", "base", (str(n),)) for n in range(8)]
    answer = bisect(History("release", points, "trl"), MadeUpTrials(run), 16).as_json()
    assert (answer["before"], answer["after"], answer["skipped_between"]) == ("2", "5", ["3", "4"])
