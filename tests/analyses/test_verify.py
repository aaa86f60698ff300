"""What `verify` makes of records. The records are made up; test_real_cells.py measures."""

import pytest

from made_up_trials import MadeUpTrials, result
from oombench.analyses import verify
from oombench.analyses.bisect import bisect
from oombench.analyses.fit.largest import find_largest
from oombench.analyses.fit.search import Limits
from oombench.analyses.trials import Point
from oombench.analyses.versions import History
from oombench.errors import ExitStatus

HOSTILE = "<script>alert(1)</script> | [x](https://evil.invalid) @everyone"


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
