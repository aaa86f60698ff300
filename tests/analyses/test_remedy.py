"""`remedy` on real cells."""

import json
import re
import shutil
from pathlib import Path

import pytest

from commands import oombench
from conftest import STACKS
from oombench.records.store import read_study

pytestmark = pytest.mark.cells

SMALL_CARD = {"name": "rtx3090", "memory": "1GiB"}
FRAGMENTS = """
import torch

def block(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")

block(512)
kept = block(64)  # in the freed segment, which can then not be given back
block(576)
"""
LATE_LONG_SAMPLE = Path(__file__).parents[1] / "cells" / "programs" / "late_long_sample.py"


@pytest.fixture
def remedy(tmp_path):
    def answer(*target):
        ran = oombench("remedy", "--device", "virtual", "--json", *target, cwd=tmp_path)
        assert ran.returncode == 0, ran.stderr + ran.stdout
        return json.loads(ran.stdout)

    return answer


def as_options(changes):
    return [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]


@pytest.mark.slow
def test_a_script_that_fragments_the_card_is_told_so(remedy, run_cells, python, tmp_path):
    (tmp_path / "train.py").write_text(FRAGMENTS)
    target = ["train.py", "--card", "t4", "--set", "card.memory=1GiB", "--stack", python]
    setting, card = remedy(*target, "--out", "kept")["remedies"]

    assert (setting["fits"], setting["paste"]) == (True, ["export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"])
    assert (card["fits"], card["set"]) == (True, {"card": "rtx3070", "card.memory": None})
    [record] = run_cells(*target, *as_options(setting["set"]))
    assert record["peak_allocated_bytes"] == setting["peak_allocated_bytes"] == (576 + 64) << 20

    [kept] = (tmp_path / "kept").glob("*/*.remedy.json")
    study = read_study(kept)
    assert (study.before.outcome, [each.set for each in study.remedies]) == ("oom", [setting["set"], card["set"]])
    assert study.remedies[0].run.peak_allocated_bytes == record["peak_allocated_bytes"]
    assert not re.search(r"[\s\"=]/\w+/", kept.read_text())


@pytest.mark.large
def test_a_remedy_gives_the_bytes_that_it_promised(tiny_case, remedy, run_cells, python):
    case = tiny_case(
        card=SMALL_CARD, training={"per_device_train_batch_size": 2, "max_steps": 1}, data={"tokens": 6000}
    )
    found = remedy(case, "--stack", python)
    fitting = [each for each in found["remedies"] if each["fits"]]

    assert fitting[0]["set"] == {"training.per_device_train_batch_size": 1, "training.gradient_accumulation_steps": 2}
    assert fitting[0]["paste"] == [
        "TrainingArguments(..., per_device_train_batch_size=1, gradient_accumulation_steps=2)"
    ]
    assert [each["changes_training"] for each in fitting] == [False, False, True, False]
    assert (fitting[2]["set"], fitting[3]["set"]) == ({"data.tokens": 3000}, {"card": "rtx3070"})
    assert "liger-kernel" in found["not_run"]["A fused or chunked loss"]
    [record] = run_cells(case, "--stack", python, "--fresh", *as_options(fitting[0]["set"]))
    assert (record["outcome"], record["peak_allocated_bytes"]) == ("fits", fitting[0]["peak_allocated_bytes"])


def test_a_command_that_fits_is_left_alone(remedy, python):
    found = remedy(
        "--card", "t4", "--stack", python, "--", "python", "-c", "import torch; torch.ones(9, device='cuda')"
    )
    assert (found["remedies"], found["runs"]) == ([], 1)
    assert "already fits" in found["answer"]


@pytest.mark.large
def test_changes_are_combined_where_none_is_enough(tiny_case, remedy, python):
    case = tiny_case(
        card=SMALL_CARD, training={"per_device_train_batch_size": 6, "max_steps": 1}, data={"tokens": 24000}
    )
    [best, *_] = remedy(case, "--stack", python)["remedies"]
    assert (best["fits"], best["changes_training"]) == (True, True)
    assert (best["set"]["training.per_device_train_batch_size"], best["set"]["data.tokens"]) == (1, 6000)


@pytest.mark.large
def test_where_nothing_fits_the_nearest_is_given(tiny_case, remedy, run_cells, python):
    case = tiny_case(card=SMALL_CARD, data={"tokens": 80000})
    found = remedy(case, "--stack", python)
    assert [list(each["set"]) for each in found["remedies"] if each["fits"]] == [["card"]]
    assert found["nearest"]["set"]["data.tokens"] == 20000

    [roomy] = run_cells(case, "--stack", python, *as_options(found["nearest"]["set"] | {"card.memory": "24GiB"}))
    assert (roomy["outcome"], roomy["peak_allocated_bytes"]) == ("fits", found["nearest"]["needs_bytes"])


@pytest.mark.large
def test_a_scripts_remedy_pasted_by_hand_gives_the_same_bytes(remedy, run_cells, tmp_path):
    script = Path(shutil.copy(LATE_LONG_SAMPLE, tmp_path / "train.py"))
    case = {"recipe": "script", "script": "train.py", "card": "t4", "stacks": {"new": STACKS["new"]}}
    (tmp_path / "late.yaml").write_text(json.dumps(case))
    [best, *_] = remedy("late.yaml")["remedies"]
    assert (best["fits"], best["changes_training"]) == (True, False)

    arguments = best["paste"][-1].partition("(..., ")[2].rpartition(")")[0]
    script.write_text(script.read_text().replace('save_strategy="no"', f'save_strategy="no", {arguments}'))
    [record] = run_cells("late.yaml")
    assert (record["outcome"], record["peak_allocated_bytes"]) == ("fits", best["peak_allocated_bytes"])
