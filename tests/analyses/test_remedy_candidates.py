"""Which changes `remedy` offers for a job, and how it words them. The records are made up; no figure is tested."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from made_up import record
from made_up_trials import result
from oombench.analyses.remedy.candidates import OTHER_TRAINING, SAME_TRAINING, Change, DoesNotApply
from oombench.analyses.remedy.job import Job
from oombench.analyses.remedy.search import Trial, find_remedies
from oombench.analyses.remedy.snippets import lines_to_paste
from oombench.analyses.remedy.summary import summary
from oombench.analyses.trials import Trials
from oombench.catalogue.loading import find_cases
from oombench.catalogue.settings import Settings
from oombench.catalogue.validation import validate
from oombench.options import RunOptions

CANDIDATES = {candidate.name: candidate for candidate in (*SAME_TRAINING, *OTHER_TRAINING)}
BATCH = "A smaller batch with more accumulation"
DATED = {"name": "reported", "date": "2025-01-01T00:00:00Z", "packages": {"transformers": "4.47.0"}}


def call(section, callee="TrainingArguments", names=None, **arguments):
    return {"section": section, "callee": callee, "arguments": arguments, "names": names or {}}


def job(*calls, **settings):
    given = {"model": "Qwen/Qwen2.5-7B", "card": "rtx3090", "data": {"tokens": 4096}} | settings
    return Job(validate(Settings, given, Path.cwd()), record("oom", stack=DATED, calls=calls))


def offered(name, of):
    return [of.in_own_terms(change.set) for change in CANDIDATES[name].changes(of)]


def pasted(of, changes, **fields):
    made = result(**{"stack": DATED, "calls": of.record.calls} | fields)
    return lines_to_paste(of, Trial((Change("it", changes),), made))


@pytest.mark.parametrize(("batch", "sizes"), [(2, [1]), (7, [1]), (9, [3, 1]), (16, [8, 1])])
def test_a_smaller_batch_keeps_the_samples_of_a_step(batch, sizes):
    changes = offered(BATCH, job(call("training", per_device_train_batch_size=batch, gradient_accumulation_steps=3)))
    assert [tuple(each.values()) for each in changes] == [(size, 3 * batch // size) for size in sizes]


def test_a_librarys_own_default_counts_as_on():
    with pytest.raises(DoesNotApply, match="on already"):
        offered("Gradient checkpointing", job(call("training", "SFTConfig", gradient_checkpointing=True), recipe="sft"))


@pytest.mark.parametrize("is_8bit", [False, True])
def test_8_bit_layers_get_the_reentrant_kind_of_checkpointing(is_8bit):
    calls = call("training", gradient_checkpointing_kwargs=None), call("load", load_in_8bit=is_8bit)
    [changes] = offered("Gradient checkpointing", job(*calls, lora={"r": 8}))
    assert changes["training.gradient_checkpointing_kwargs"] == {"use_reentrant": is_8bit}
    assert ("input_require_grads" in changes) == is_8bit


def test_a_setting_keeps_the_name_that_the_job_has_for_it():
    of = job(call("training", "SFTConfig", {"max_length": "max_seq_length"}, max_length=4096), recipe="sft")
    assert offered("Truncation", of)[0] == {"training.max_seq_length": 2048, "data.tokens": 2048}


def test_truncation_leaves_short_samples_and_their_order_alone():
    [half, _] = offered("Truncation", job(data=[{"tokens": 100}, {"tokens": [4000, 50]}]))
    assert half == {"data": [{"tokens": 100}, {"tokens": [2000, 50]}]}


def test_the_allocators_other_options_are_kept():
    of = job(env={"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:128,expandable_segments:False"})
    [changes] = offered("Expandable segments", of)
    assert pasted(of, changes) == ["export PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128,expandable_segments:True"]


def test_full_tuning_is_not_offered_quantisation():
    with pytest.raises(DoesNotApply, match="need adapters"):
        offered("Quantisation", job(training={"bf16": True}))


@pytest.mark.parametrize(
    ("recipe", "source", "lines"),
    [
        ("axolotl", "config", ["# In the YAML file:", "micro_batch_size: 1", "gradient_accumulation_steps: 2"]),
        (
            "swift",
            "command line",
            ["# At the end of the command:", "--per_device_train_batch_size 1 --gradient_accumulation_steps 2"],
        ),
    ],
)
def test_a_framework_is_answered_in_its_own_keys(recipe, source, lines):
    of = job(call("framework", source), call("training", per_device_train_batch_size=2), recipe=recipe)
    [changes] = offered(BATCH, of)
    assert pasted(of, changes) == lines


def test_what_a_remedy_installs_is_among_its_lines():
    of = job(call("training", "SFTConfig"))
    with_liger = DATED | {"packages": {"transformers": "4.47.0", "liger-kernel": "0.5.2"}}
    assert pasted(of, {"training.use_liger_kernel": True, "load.dtype": "bfloat16"}, stack=with_liger) == [
        "pip install liger-kernel==0.5.2",
        "SFTConfig(..., use_liger_kernel=True)",
        "from_pretrained(..., torch_dtype=torch.bfloat16)",
    ]


def test_a_change_under_which_the_job_does_no_work_is_no_remedy():
    def measure(cell, *_):
        steps = 0 if cell.changes else 2
        return result("fits" if cell.changes else "oom", work={"steps": steps}, stack=DATED)

    bench = SimpleNamespace(run=measure, run_all=lambda cells, more_follow: list(map(measure, cells)))
    [case] = find_cases(["llama2-13b-24gb"])
    found = summary(find_remedies(Trials(SimpleNamespace(options=RunOptions(), bench=bench), case, None, "reported")))
    assert {each["fits"] for each in found.fields["remedies"]} == {False}
    assert "does not run out, but it made 0 of 2 steps" in found.markdown
