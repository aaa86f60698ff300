"""A `Trainer` runs to its end, less the steps that measured ones cover."""

import json
import shutil
from pathlib import Path

import pytest

from guards import written

pytestmark = pytest.mark.cells

TRAINER = """
import random, torch, transformers as t
def model():
    sizes = dict(vocab_size=32000, hidden_size=128, intermediate_size=256, num_hidden_layers=1, num_attention_heads=2)
    return t.LlamaForCausalLM(t.LlamaConfig(**sizes))
def rows(lengths):
    return [{"input_ids": [5] * n, "labels": [5] * n} for n in lengths]
def collate(batch):
    pad = lambda key, fill: torch.nn.utils.rnn.pad_sequence([torch.tensor(row[key]) for row in batch], True, fill)
    tokens = pad("input_ids", 0)
    return {"input_ids": tokens, "labels": pad("labels", -100), "attention_mask": tokens.ne(0).long()}
def trainer(data, kind=t.Trainer, parts={}, **settings):
    usual = dict(per_device_train_batch_size=1, num_train_epochs=1, report_to=[], save_strategy="no", disable_tqdm=True)
    args = t.TrainingArguments("out", **usual | settings)
    return kind(model(), args, train_dataset=rows(data), data_collator=collate, **parts)
"""


def said(record, words):
    return any(words in caveat for caveat in record["caveats"])


def test_the_one_long_sample_is_reached(run_script):
    record = run_script((Path(__file__).with_name("programs") / "late_long_sample.py").read_text()).record
    assert (record["outcome"], record["oom"]["step"], record["coverage"]["steps_planned"]) == ("oom", 9, 20)
    assert record["peak_at"]["batches"] == [[1, 16000]]


@pytest.mark.slow
def test_leaving_steps_out_changes_no_peak(run_script):
    """Three jobs in one process, which prints the peak of each."""
    jobs = """
class Late(t.TrainerCallback):
    def on_step_end(self, args, state, control, model, **_):
        if state.global_step == 30:
            model.requires_grad_(True)
        if state.global_step == 45:
            self.kept = torch.empty(1 << 20, device="cuda")
    def on_log(self, args, state, control, logs, **_):
        assert "loss" not in logs or logs["grad_norm"] > 0
random.seed(1)
ragged = [random.randint(20, 600) for _ in range(240)]
frozen = lambda: trainer([300] * 60, parts={"callbacks": [Late()]}, fp16=True, logging_steps=5)
for make in (
    lambda: trainer(ragged, per_device_train_batch_size=2, gradient_accumulation_steps=2),
    lambda: (made := frozen(), made.model.model.requires_grad_(False))[0],
    lambda: trainer([50] * 20, parts={"eval_dataset": rows(ragged[:80])}, eval_strategy="steps", eval_steps=10),
):
    import gc; gc.collect(); torch.cuda.empty_cache(); torch.cuda.reset_peak_memory_stats()
    make().train()
    print("peak:", torch.cuda.max_memory_allocated())
"""
    short, full = run_script(TRAINER + jobs), run_script(TRAINER + jobs, "--every-step")
    assert short.record["outcome"] == "fits", short.stderr
    peaks = [[line for line in ran.stderr.splitlines() if line.startswith("peak:")] for ran in (short, full)]
    assert short.record["peak_allocated_bytes"] == full.record["peak_allocated_bytes"]
    assert (peaks[0], len(peaks[0])) == (peaks[1], 3)
    assert full.record["coverage"] == {"steps_planned": 140, "steps_run": 140, "steps_left_out": 0, "whole": True}
    coverage = short.record["coverage"]
    assert (coverage["whole"], coverage["steps_run"] + coverage["steps_left_out"]) == (True, 140)
    assert coverage["steps_run"] < 70
    assert said(short.record, "--every-step")


@pytest.mark.parametrize(("stack", "seed"), [pytest.param("old", 1, marks=pytest.mark.slow), ("new", 2)])
def test_whatever_makes_a_late_step_larger_the_peak_is_that_of_every_step(
    script_case, run_cells, tmp_path, stack, seed
):
    programs = Path(__file__).with_name("programs")
    (tmp_path / "site-packages").mkdir()
    shutil.copy(programs / "late_library.py", tmp_path / "site-packages")
    case = script_case(
        (programs / "late_changes.py").read_text(), args=[str(seed)], requires=["transformers", "accelerate", "peft"]
    )

    def jobs(*options):
        (record,) = run_cells(case, "--stack", stack, *options)
        assert record["coverage"]["whole"], record["failure"]
        return json.loads((written(tmp_path) / "results.json").read_text())

    default, every_step = jobs(), jobs("--every-step")
    assert {name: peak for name, (peak, _) in default.items()} == {name: peak for name, (peak, _) in every_step.items()}
    assert [name for name, (peak, _) in default.items() if peak < 64 << 20] == ["nothing"]
    assert [name for name, (_, skips_where_it_should) in default.items() if not skips_where_it_should] == []


def test_no_step_is_left_out_where_a_later_one_may_differ(run_script):
    jobs = """
kept = []
class Leaking(t.Trainer):
    def compute_loss(self, *args, **named):
        kept.append(torch.empty(1, device="cuda"))
        return super().compute_loss(*args, **named)
class Scheduled(t.Trainer):
    def compute_loss(self, *args, **named):
        if self.state.global_step == 11:
            torch.empty(1 << 35, dtype=torch.uint8, device="cuda")
        return super().compute_loss(*args, **named)
trainer([50] * 12, Leaking).train()
trainer([50] * 12, Scheduled).train()
"""
    record = run_script(TRAINER + jobs).record
    assert (record["outcome"], record["oom"]["step"], record["coverage"]["steps_left_out"]) == ("oom", 24, 0)


def test_early_stopping_and_gathered_logits_do_not_shorten_a_job(run_script):
    jobs = """
parts = {"eval_dataset": rows([20]), "callbacks": [t.EarlyStoppingCallback(1, 1.0)]}
stopping = trainer([50] * 30, parts=parts, eval_strategy="steps", eval_steps=2, metric_for_best_model="loss")
assert stopping.train().global_step == 30
images = [{"pixel_values": torch.zeros(3, 32, 32), "labels": 1}] * 40
resnet = t.ResNetForImageClassification(t.ResNetConfig(depths=[1], hidden_sizes=[16], embedding_size=8))
args = t.TrainingArguments("out", report_to=[], save_strategy="no")
assert t.Trainer(resnet, args, train_dataset=images).train().global_step == 15
parts = {"eval_dataset": rows([2000] * 100), "compute_metrics": lambda _: {}}
trainer([50], parts=parts, per_device_eval_batch_size=1).evaluate()
"""
    ran = run_script(TRAINER + jobs)
    assert ran.record["outcome"] == "oom", ran.stderr
    assert (ran.record["oom"]["phase"], ran.record["work"]["steps"]) == ("evaluate", 45)
    assert said(ran.record, "stopped training early")


def test_a_callback_that_stops_on_a_noted_metric_or_raises_leaves_a_job_that_fits_so_far(run_script):
    jobs = """
class Noting(t.TrainerCallback):
    loss = 9
    def on_log(self, args, state, control, logs, **_):
        self.loss = logs.get("loss", 9)
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = self.loss < 1
class Pruning(t.TrainerCallback):
    def on_log(self, *_, **__):
        raise LookupError
trainer([50] * 12, parts={"callbacks": [Noting()]}, logging_steps=1).train()
try:
    trainer([50] * 12, parts={"callbacks": [Pruning()]}, logging_steps=1).train()
except LookupError:
    pass
class Large(t.Trainer):
    def compute_loss(self, model, inputs, **named):
        torch.empty(len(inputs["input_ids"]) << 30, dtype=torch.uint8, device="cuda")
        return super().compute_loss(model, inputs, **named)
trainer([50] * 32, Large, per_device_train_batch_size=16, auto_find_batch_size=True).train()
"""
    record = run_script(TRAINER + jobs).record
    assert (record["outcome"], record["coverage"]["whole"]) == ("fits", False)
    assert said(record, "A callback stopped the training") and said(record, "LookupError ended the training")
    assert record["work"]["settled_batch_size"] == 12


@pytest.mark.slow
def test_ranks_leave_out_the_same_steps(run_script):
    ran = run_script(
        TRAINER + "trainer([random.Random(n).randint(20, 300) for n in range(120)]).train()", "--ranks", "2"
    )
    coverage = ran.record["coverage"]
    assert (ran.record["outcome"], coverage["steps_planned"], coverage["whole"]) == ("fits", 60, True), ran.stderr
    assert coverage["steps_left_out"] > 20


def test_max_steps_makes_it_fit_so_far(run_script, tmp_path):
    record = run_script(TRAINER + "trainer([50] * 12).train()", "--set", "training.max_steps=2").record
    assert record["coverage"] == {"steps_planned": 12, "steps_run": 2, "steps_left_out": 0, "whole": False}
    assert said(record, "training.max_steps")
    assert "fits so far" in (tmp_path / "results" / "summary.md").read_text()


def test_a_recipe_evaluates_and_says_when_max_steps_cut_its_data_short(tiny_case, run_cells):
    training = {"per_device_train_batch_size": 1, "max_steps": 1, "evaluation_strategy": "steps"}
    (record,) = run_cells(tiny_case(training=training, data=[{"tokens": 64}, {"tokens": 4096}]), "--stack", "old")
    assert (record["outcome"], record["peak_at"]["phase"]) == ("fits", "evaluate"), record["failure"]
    assert record["coverage"] == {"steps_planned": 2, "steps_run": 1, "steps_left_out": 0, "whole": False}
