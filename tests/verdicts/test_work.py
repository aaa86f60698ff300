"""Less work never passes for less memory, at any gate. The records are made up; test_real_cells.py measures."""

import pytest

from commands import oombench
from made_up import record, saved, span
from oombench.reports.exports import junit_xml
from oombench.reports.site.pages import site_files
from oombench.reports.summary import summary_markdown
from oombench.verdicts.comparison import compare
from oombench.verdicts.judging import exit_status, judge
from oombench.verdicts.pairing import pair_records
from oombench.verdicts.work import shortfall

CATCH = "train.py:9 in main: except Exception:"


def job(outcome="fits", gib=5, *, steps=6, step=((8, 512),), whole=True, planned=None, work=None, **fields):
    done = {"steps": steps, "trainable_parameters": 1000, "batches": [step] * (steps + (outcome == "oom"))}
    coverage = {"steps_run": steps, "steps_planned": planned, "whole": whole and outcome == "fits"}
    defaults = {"settings": {"script": "train.py"}, "work": done | (work or {}), "coverage": coverage}
    return record(outcome, gib, **defaults | fields)


def trainer(batch, accumulation):
    arguments = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
    return [{"section": "training", "callee": "TrainingArguments", "arguments": arguments}]


RAGGED = {"batches": [[[8, length]] for length in (500, 400, 450, 480, 300, 510)]}
LESS = {
    "no step": (job(gib=10), job(steps=0), "0 of 6 steps"),
    "fewer steps, same peak": (job(), job(steps=5), "5 of 6 steps"),
    "no GPU": (job(gib=10), job(peak_allocated_bytes=None), "never used the GPU"),
    "smaller batches": (job(gib=10), job(step=[[7, 512]]), "88% as much"),
    "shorter samples": (job(gib=10), job(step=[[8, 256]]), "50% as much"),
    "fewer batches": (job(gib=10, step=[[8, 512]] * 4), job(), "25% as much"),
    "smaller images": (job(gib=10, step=[[8, 3, 64, 64]]), job(step=[[8, 3, 32, 32]]), "25% as much"),
    "a recipe's smaller default": (
        job(gib=10, settings={}, calls=trainer(8, 1)),
        job(settings={}, calls=trainer(2, 1)),
        "2 samples in place of 8",
    ),
    "frozen": (job(gib=10), job(work={"trainable_parameters": 10}), "10 of 1,000 parameters"),
    "lowered": (job(gib=10), job(work={"settled_batch_size": 4}), "batch size to 4"),
    "lowered further": (job(work={"settled_batch_size": 4}), job(work={"settled_batch_size": 2}), "batch size to 2"),
    "so far": (job(), job(steps=60, whole=False), "cut short"),
    "no evaluation": (job(gib=10, phases=[span("evaluate", None, 10)]), job(), "did not evaluate"),
    "crash in place of the OOM": (job("oom", steps=0, oom={"step": 1}), job(steps=0), "no step"),
    "crash in place of a caught OOM": (
        job("oom", steps=0, work={"batches": []}, oom={"step": None, "caught": CATCH}),
        job(steps=0),
        "may have crashed",
    ),
    "crash in the OOM's step": (job("oom", steps=2, oom={"step": 3, "caught": CATCH}), job(steps=2), "2 of 3"),
    "crash after the OOM's step": (job("oom", steps=1), job(steps=3, planned=6), "3 of 6"),
    "lowered in place of the OOM": (job("oom", steps=1), job(work={"settled_batch_size": 4}), "batch size to 4"),
    "truncated in place of the OOM": (job("oom", steps=0, oom={"step": 1}), job(step=[[8, 64]]), "12% as much"),
}
AS_MUCH = {
    "the same": (job(gib=10), job(), "shrank"),
    "more steps": (job(gib=10), job(steps=9), "shrank"),
    "accumulated": (job(gib=10, calls=trainer(8, 1)), job(step=[[2, 512]] * 4, calls=trainer(2, 4)), "shrank"),
    "accumulated past what a record keeps": (job(gib=10, step=[[64, 512]]), job(step=[[1, 512]] * 16), "shrank"),
    "one by one, unpadded": (job(gib=10, step=[[2, 512]]), job(step=[[1, 512], [1, 100]]), "shrank"),
    "packed": (job(gib=10), job(step=[[1, 3000]]), "shrank"),
    "shuffled": (job(gib=10, work=RAGGED), job(step=[[8, 430]]), "shrank"),
    "a recipe's resized images": (job("oom", steps=1, settings={}), job(step=[[8, 100]], settings={}), "fixed"),
    "lowered as before": (job(work={"settled_batch_size": 4}), job(work={"settled_batch_size": 4}), "unchanged"),
    "both so far": (job(whole=False, peak_at={"phase": "forward", "step": 2}), job(steps=4, whole=False), "unchanged"),
    "past the OOM": (job("oom", steps=1), job(whole=False), "fixed"),
    "past a caught OOM": (job("oom", steps=1, oom={"caught": CATCH}), job(), "fixed"),
    "no training": (job("oom", steps=0, work={"batches": []}, oom={"step": None}), job(steps=0), "fixed"),
    "less work, more memory": (job(), job(gib=10, steps=1), "grew"),
}


@pytest.mark.parametrize(("old", "new", "reason"), LESS.values(), ids=LESS)
def test_less_work_passes_no_gate(old, new, reason):
    [judgement] = judge([new], [old])
    assert (exit_status([judgement]), pair_records([old], [new]).exit_status) == (3, 3)
    assert reason in judgement.text
    assert not judgement.is_improvement


@pytest.mark.parametrize(("old", "new", "verdict"), AS_MUCH.values(), ids=AS_MUCH)
def test_as_much_work_is_judged_by_its_memory(old, new, verdict):
    assert compare(old, new).verdict == verdict


def limited(steps):
    return {"script": "train.py", "training": {"max_steps": steps}}


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (job(), None),
        (job(steps=0), None),
        (job(steps=3, whole=False, planned=900, settings=limited(3)), None),
        (job(steps=3, settings=limited(50)), "it made 3 of 50 steps"),
        (job(steps=3, planned=6), "it made 3 of 6 steps"),
        (job(whole=False), "it was cut short"),
        (job(peak_allocated_bytes=None), "it never used the GPU"),
        (job(work={"settled_batch_size": 2}), "it lowered its batch size to 2"),
    ],
)
def test_what_a_run_left_undone(run, reason):
    assert shortfall(run) == reason
    assert exit_status(judge([run.model_copy(update={"expect": "fits"})], [])) == (3 if reason else 0)


def test_without_a_baseline_a_report_passes_only_what_fits_or_is_expected(tmp_path):
    runs = {
        "twice": [job("oom"), job("oom")],
        "idle": [job(peak_allocated_bytes=None)],
        "expected": [job("oom", expect="oom")],
    }
    ran = [oombench("report", saved(tmp_path / name, *runs[name]), "--check", cwd=tmp_path) for name in runs]
    assert [each.returncode for each in ran] == [3, 3, 0]
    assert "1 not checked" in ran[0].stderr


def test_an_empty_folder_passes_no_gate(tmp_path):
    (tmp_path / "empty").mkdir()
    saved(tmp_path / "old", job())
    commands = ["report empty --check", "compare old empty"]
    assert [oombench(*command.split(), cwd=tmp_path).returncode for command in commands] == [2, 2]


def test_a_report_is_the_same_from_any_working_folder(tmp_path):
    saved(tmp_path / "project" / "reports" / "records", job())
    saved(tmp_path / "other" / "reports" / "records", job("oom"))
    results = saved(tmp_path / "project" / "out" / "results", job("oom"))
    for folder in ("project", "other"):
        ran = oombench("report", results, "--check", cwd=tmp_path / folder)
        assert (ran.returncode, "1 got worse" in ran.stderr) == (1, True)


def test_a_caught_oom_and_a_lowered_batch_are_shown():
    runs = [job("oom", oom={"caught": CATCH}), job(case="b", work={"settled_batch_size": 4})]
    judgements = judge(runs, [])
    for text in (summary_markdown(judgements), junit_xml(judgements), "".join(site_files(judgements, runs).values())):
        assert [each for each in ("OOM (caught)", CATCH, "fits (batch lowered to 4)") if each not in text] == []
