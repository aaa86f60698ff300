"""What is settled about a framework's case or command before anything is installed."""

import pytest

from oombench.catalogue.packages import libraries_for
from oombench.catalogue.scripts import command_case
from oombench.probe.libraries.swift import as_this_release_names


@pytest.mark.parametrize(
    ("recipe", "written", "said"),
    [
        ("llamafactory", "lora: {r: 8}", "would ignore `lora`"),
        ("swift", "training: {max_steps: 2}", "would ignore `training`"),
        ("axolotl", "quantization: {load_in_4bit: true}", "would ignore `quantization`"),
        ("swift", "loader: unsloth", "would ignore `loader`"),
        ("llamafactory", "framework: {model_name_or_path: Qwen/Qwen3-4B}", "remove `model_name_or_path`"),
        ("swift", "framework: {dataset: alpaca}", "remove `dataset`"),
        ("axolotl", "framework: {output_dir: out}", "remove `output_dir`"),
        ("swift", "framework: {max_steps: -1}", "give 1 or more"),
        ("llamafactory", "framework: {deepspeed: ds_z3.json}", "copy the contents of ds_z3.json under"),
    ],
)
def test_a_setting_that_would_not_count_is_refused(refusal, tmp_path, recipe, written, said):
    message = refusal(f"recipe: {recipe}", written)
    assert message.startswith(f"{tmp_path / 'case.yaml'}:5:")
    assert said in message


def test_two_deepspeed_configs_are_refused(refusal):
    assert "remove one" in refusal("recipe: swift", "framework: {deepspeed: zero3}", "deepspeed: {}")


@pytest.mark.parametrize(
    ("recipe", "keys", "added"),
    [
        ("llamafactory", "{quantization_bit: 4, enable_liger_kernel: true}", {"bitsandbytes", "liger-kernel"}),
        ("llamafactory", "{flash_attn: sdpa, use_unsloth: false, quantization_bit: null}", set()),
        ("llamafactory", "{flash_attn: fa2, optim: adamw_8bit}", {"flash-attn", "bitsandbytes"}),
        ("swift", "{deepspeed: zero3, quant_method: bnb}", {"deepspeed", "bitsandbytes"}),
        ("axolotl", "{flash_attention: true}", {"flash-attn"}),
    ],
)
def test_a_stack_holds_what_the_keys_need(load, recipe, keys, added):
    bare, configured = (libraries_for(load(f"recipe: {recipe}", f"framework: {each}")) for each in ("{}", keys))
    assert set(configured) - set(bare) == added


@pytest.mark.parametrize(
    ("command", "framework"),
    [
        ("llamafactory-cli train qlora.yaml", "llamafactory"),
        ("swift sft --quant_method=bnb", "ms-swift"),
        ("axolotl train qlora.yaml", "axolotl"),
    ],
)
def test_a_command_gets_its_framework_first_and_what_its_config_needs(tmp_path, monkeypatch, command, framework):
    (tmp_path / "qlora.yaml").write_text("quantization_bit: 4")
    monkeypatch.chdir(tmp_path)
    first, *others = libraries_for(command_case(command.split(), "t4"))
    assert first == framework
    assert {"bitsandbytes", "transformers", "torch"} <= set(others)


@pytest.mark.parametrize(
    ("written", "source", "passed"),
    [
        ("train_type", "tuner_type: str", "tuner_type"),
        ("tuner_type", "train_type: str", "train_type"),
        ("train_type", "tuner_type: str\ntrain_type: str", "train_type"),
    ],
)
def test_swifts_renamed_key_gets_the_name_that_the_release_knows(written, source, passed):
    assert as_this_release_names({written: "full", "seed": 1}, source) == {passed: "full", "seed": 1}
