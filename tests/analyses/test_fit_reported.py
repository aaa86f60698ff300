"""`fit --to reported`, on real cells. The report is a run's own OOM, whose length the search is not told."""

import json

import pytest

from commands import oombench

CARD = {"name": "rtx3090", "memory": "1GiB"}
ON_THE_OLD_STACK = ("--stack", "old", "--device", "virtual", "--json")


def recovered(folder, *options):
    ran = oombench("fit", "tiny.yaml", "--vary", "data.tokens", "--to", "reported", *options, cwd=folder)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


@pytest.mark.cells
@pytest.mark.parametrize(
    ("shape", "hidden", "start"),
    [
        pytest.param({}, 3100, 512, id="attention"),
        pytest.param({"vocab_size": 128000}, 700, 8000, id="logits", marks=pytest.mark.large),
    ],
)
@pytest.mark.slow
def test_the_refused_size_gives_the_length_away(tiny_case, run_cells, tmp_path, shape, hidden, start):
    [record] = run_cells(tiny_case(shape, card=CARD, data={"tokens": hidden}), "--stack", "old")
    reported = {key: record["oom"][key] for key in ("requested_bytes", "allocated_bytes")}
    tiny_case(shape, card=CARD, data={"tokens": start}, reported=reported)
    found = recovered(tmp_path, *ON_THE_OLD_STACK)
    assert found["value"] == pytest.approx(hidden, rel=0.01)
    assert found["runs"] <= 5

    # The card is all but empty at any OOM that asks for so much.
    tiny_case(
        shape, card=CARD, data={"tokens": start}, reported={"requested_bytes": "90GiB", "allocated_bytes": "5GiB"}
    )
    assert recovered(tmp_path, *ON_THE_OLD_STACK, "--max-runs", "4")["value"] is None


def test_a_report_with_nothing_to_match_is_refused(tiny_case, tmp_path):
    tiny_case(reported={"phase": "forward"})
    ran = oombench("fit", "tiny.yaml", "--vary", "data.tokens", "--to", "reported", cwd=tmp_path)
    assert ran.returncode == 2
    assert "neither the place nor a figure" in ran.stderr
