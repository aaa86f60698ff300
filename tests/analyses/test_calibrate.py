"""How two halves are compared."""

from dataclasses import replace

import pytest

from made_up import GPU, record
from oombench.analyses.calibrate import calibration_markdown, first_difference
from oombench.records.traces import Trace
from oombench.verdicts.calibration import Pair

TWIN = {"used_capability": "9.0"}


def pair(**virtual):
    return Pair("llama", record(gib=10, device=GPU), record(**{"gib": 10, "device": TWIN} | virtual))


@pytest.mark.parametrize(
    ("virtual", "drift"),
    [
        ({}, None),
        ({"gib": 10.009}, None),
        ({"gib": 9.98}, "out of tolerance"),
        ({"peak_reserved_bytes": 12 << 30}, "out of tolerance"),
        ({"outcome": "oom"}, "wrong outcome"),
    ],
)
def test_drift(virtual, drift):
    assert pair(**virtual).drift == drift


@pytest.mark.parametrize(
    ("virtual", "reason"),
    [
        ({"outcome": "error"}, "error on the virtual side"),
        ({"settings_digest": "other"}, "the settings differ"),
        ({"device": {"used_capability": "8.6"}}, "another generation"),
        ({"stack": {"name": "twin", "packages": {"torch": "2.9.0+cu130"}}}, "other releases of torch"),
    ],
)
def test_unlike_halves_have_no_error(virtual, reason):
    unlike = pair(**virtual)

    assert unlike.error("peak_allocated_bytes") is None
    assert reason in calibration_markdown([unlike])


def test_the_headline_gives_the_worst_error():
    assert "1 have the same peak. Worst error: 2.000% allocated" in calibration_markdown([pair(), pair(gib=9.8)])


def trace(*sizes):
    events = [("alloc", address, size, 0) for address, size in enumerate(sizes)]
    loaded = {"phase": "load", "allocations": [2]}
    return Trace(0, events, ["model.py:1 in forward"], [loaded], None, None)


def test_traces_may_load_in_any_order_but_not_train_so():
    assert first_difference(trace(1, 2, 3, 4), trace(2, 1, 3, 4)) is None
    found = first_difference(trace(1, 2, 3, 4), trace(2, 1, 4, 3))
    assert (found.after_events, found.on_gpu) == (2, "allocates 3 bytes (model.py:1 in forward)")


def test_a_late_free_is_a_difference():
    kept = trace(1, 2, 3)
    freed = replace(kept, events=[*kept.events, ("free_requested", 2, 3, None)])

    found = first_difference(freed, kept)
    assert (found.on_gpu, found.virtual) == ("frees 3 bytes (model.py:1 in forward)", "ends")
