import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oombench.analyses.bisect import Side, find_boundary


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
