"""In 10,000 steps of ragged data, a skipped step should cost at most a tenth of a measured one."""

import json
import os
import re
import subprocess
import sys
import time

STACK = os.environ.get("OOMBENCH_BENCHMARK_STACK", "latest")
JOB = """
import random, sys, time, peft, torch, transformers as t
draw = random.Random(0)
rows = [{"input_ids": torch.full((draw.randint(32, 1024),), 1000)} for _ in range(40000)]
def collate(batch):
    tokens = torch.nn.utils.rnn.pad_sequence([row["input_ids"] for row in batch], batch_first=True)
    return {"input_ids": tokens, "attention_mask": tokens.ne(0).long(), "labels": tokens.masked_fill(tokens == 0, -100)}
model = t.AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-0.5B", dtype=torch.bfloat16)
model = peft.get_peft_model(model, peft.LoraConfig(r=16, task_type="CAUSAL_LM"))
args = t.TrainingArguments("out", per_device_train_batch_size=4, num_train_epochs=1, bf16=True, report_to=[])
trainer = t.Trainer(model, args, train_dataset=rows, data_collator=collate)
if sys.argv[1:] == ["load"]:
    started = time.monotonic()
    for batch in trainer.get_train_dataloader():
        pass
    print("loading took", time.monotonic() - started)
else:
    trainer.train()
"""


def run(folder, *options):
    command = [sys.executable, "-m", "oombench", "run", "job.py", "--card=h100", "--device=virtual", "--json"]
    started = time.monotonic()
    ran = subprocess.run(
        [*command, f"--stack={STACK}", *options], cwd=folder, capture_output=True, text=True, check=True
    )
    return time.monotonic() - started, json.loads(ran.stdout)[0], ran.stderr


def test_ten_thousand_ragged_steps(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    loading = float(re.search(r"loading took (\S+)", run(tmp_path, "--", "load")[2])[1])  # it also warms the caches
    three, _, _ = run(tmp_path, "--set=training.max_steps=3")
    whole, record, _ = run(tmp_path)
    thirty, _, _ = run(tmp_path, "--set=training.max_steps=33", "--every-step")
    measured, coverage = (thirty - three) / 30, record["coverage"]
    skipped = (whole - loading - three - (coverage["steps_run"] - 3) * measured) / coverage["steps_left_out"]
    print(f"\n{whole:.1f} s whole, {three:.1f} s three steps. {coverage}")
    print(f"{measured * 1000:.1f} ms a measured step, {skipped * 1000:.1f} ms a skipped one.")
    assert (coverage["whole"], coverage["steps_planned"]) == (True, 10000)
    assert skipped <= measured / 10
