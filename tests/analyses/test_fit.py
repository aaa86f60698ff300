import itertools
from pathlib import Path

import pytest

from made_up import record, span
from made_up_trials import MadeUpTrials, result
from oombench.analyses.fit.largest import find_largest, trial_of
from oombench.analyses.fit.search import Limits, Trial, bracket, search
from oombench.cell import Result
from oombench.errors import ExitStatus
from oombench.sizes import GiB

RESTING = 0.3


def card(limit, square=0.0, fragmentation=0.02):
    """Memory that grows partly with the square, on a card that takes values up to `limit`."""

    def attempt(value):
        share = value / (limit + 0.5)
        peak = RESTING + (1 - fragmentation - RESTING) * ((1 - square) * share + square * share**2)
        return Trial(value, value <= limit, {"backward": peak, "optimizer": 0.6}, RESTING, fragmentation * 1.5)

    return attempt


def sides(trials):
    return tuple(side and side.value for side in bracket(trials))


@pytest.mark.parametrize("start", [1, 8, 64])
def test_a_batch_size_comes_out_exactly(start):
    for limit in range(1, 41):
        trials = search(start, card(limit), Limits())
        assert sides(trials) == (limit, limit + 1)
        assert len(trials) <= 8


@pytest.mark.parametrize(("square", "fragmentation"), list(itertools.product([0, 0.5, 0.9], [0.002, 0.02, 0.05])))
@pytest.mark.parametrize("start", [512, 4096, 8192])
def test_a_length_is_bracketed_far_tighter_than_by_halving(start, square, fragmentation):
    trials = search(start, card(3900, square, fragmentation), Limits())
    largest, beyond = sides(trials)
    assert largest <= 3900 < beyond
    assert beyond - largest < 0.04 * 3900
    assert len({trial.value for trial in trials}) == len(trials) <= 8


def test_more_runs_give_the_exact_length():
    assert sides(search(512, card(3900, 0.5), Limits(runs=20))) == (3900, 3901)


def test_a_cliff_that_the_slope_does_not_show_is_still_closed_in_on():
    def attempt(value):
        return Trial(value, value <= 100, {"forward": RESTING + value / 100_000}, RESTING)

    assert sides(search(50, attempt, Limits(runs=30))) == (100, 101)


def test_stays_within_its_limits():
    assert sides(search(4096, card(3900), Limits(highest=1000))) == (1000, None)
    trials = search(4096, card(10), Limits(lowest=100))
    assert sides(trials) == (None, 100)
    assert len(trials) <= 5


def test_an_oom_while_loading_goes_straight_to_the_lowest_value():
    trials = search(4096, lambda value: Trial(value, False, before_training=True), Limits())
    assert [trial.value for trial in trials] == [4096, 1]


def test_stops_early_on_a_setting_that_changes_nothing():
    trials = search(1, lambda value: Trial(value, True, {"backward": 0.5}, RESTING), Limits())
    assert len(trials) == 3
    assert trials[-1].value < 100


def test_the_bracket_ignores_failures_below_the_largest_fit():
    assert sides([Trial(10, True), Trial(11, False), Trial(12, True), Trial(20, False), Trial(14, False)]) == (12, 14)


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


def test_fit_watches_pinned_memory_where_that_is_limited():
    limited = record(device={"pinned_limit_bytes": GiB}, peak_pinned_bytes=GiB // 2)
    assert trial_of(1, limited).peaks["pinned"] == 0.5
