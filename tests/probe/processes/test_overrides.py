"""`--set` on somebody's own program, on real cells."""

import pytest

from commands import oombench

pytestmark = pytest.mark.cells

SCRIPT = """
import inspect, peft, torch, transformers

assert "fp16" in inspect.signature(transformers.TrainingArguments).parameters
config = transformers.LlamaConfig(
    vocab_size=4096, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
)
transformers.LlamaForCausalLM(config).save_pretrained("{name}")
model = transformers.AutoModelForCausalLM.from_pretrained("{name}", {load})
model = peft.get_peft_model(model, peft.LoraConfig(r={rank}, target_modules=["q_proj"]))
arguments = transformers.Seq2SeqTrainingArguments(
    "{name}-out", per_device_train_batch_size={batch}, num_train_epochs=1, report_to=[], save_strategy="no"
)
rows = [dict(input_ids=[5] * 256, labels=[5] * 256)] * 6
transformers.Trainer(model, arguments, train_dataset=rows).train()
"""
WITH_FLAGS = """
import dataclasses, torch, transformers

@dataclasses.dataclass
class Arguments:
    rows: int = 1

[arguments] = transformers.HfArgumentParser(Arguments).parse_args_into_dataclasses()
kept = torch.empty(arguments.rows, 1 << 20, dtype=torch.uint8, device="cuda")
"""


def test_settings_give_the_bytes_of_the_script_edited_by_hand(run_script):
    edited = run_script(SCRIPT.format(name="a", load="dtype=torch.bfloat16", rank=32, batch=3)).record
    changes = ["load.dtype=bfloat16", "lora.r=32", "training.per_device_train_batch_size=3"]
    written = SCRIPT.format(name="b", load="torch_dtype=torch.float32", rank=4, batch=1)
    changed = run_script(written, *(f"--set={change}" for change in changes)).record

    assert (changed["outcome"], changed["work"]["batches"]) == ("fits", [[[3, 256]]] * 2)
    assert changed["work"]["trainable_parameters"] == 2 * 2 * 32 * 256
    assert changed["peak_allocated_bytes"] == edited["peak_allocated_bytes"]
    assert {call["callee"]: call["where"] for call in changed["calls"] if call["took"]} == {
        "from_pretrained": "train.py:9",
        "LoraConfig": "train.py:10",
        "Seq2SeqTrainingArguments": "train.py:11",
    }


def test_a_key_reaches_a_programs_argument_parser(run_script):
    record = run_script(WITH_FLAGS, "--set", "framework.rows=24", "--", "--rows", "2").record
    assert (record["outcome"], record["peak_allocated_bytes"]) == ("fits", 24 << 20)


def test_a_setting_that_reaches_nothing_is_an_error(run_script):
    ran = run_script("print('no adapters here')", "--set", "lora.r=8", "--set", "training.bf16=true")
    assert (ran.returncode, ran.record["outcome"]) == (3, "error")
    assert "training.bf16, lora.r had no effect" in ran.record["failure"]["message"]


@pytest.mark.parametrize(
    ("change", "said"),
    [("prepare_for_kbit=true", "cannot change `prepare_for_kbit`"), ("training.bf16=null", "cannot remove")],
)
def test_a_change_that_no_program_can_take_is_refused_at_once(tmp_path, change, said):
    (tmp_path / "train.py").write_text("")
    ran = oombench("run", "train.py", "--card", "t4", "--set", change, cwd=tmp_path)
    assert (ran.returncode, said in ran.stderr) == (2, True)
