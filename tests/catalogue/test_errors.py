"""A mistake is named with its file, its line and what was probably meant."""

import pytest


@pytest.mark.parametrize(
    ("written", "line", "meant"),
    [
        ("trainning: {bf16: true}", 4, "training"),
        ("card: rtx3900", 2, "rtx3090"),
        ("card:\n  count: 2\n  name: a600", 4, "a6000"),
        ("card:\n  name: t4\n  memroy: 15GiB", 4, "memory"),
        ("model: meta-lama/Llama-2-13b-hf", 1, "meta-llama/Llama-2-13b-hf"),
        ("model: Llama-2-13b-hf", 1, "meta-llama/Llama-2-13b-hf"),
        ("model: Qwen2.5 3B", 1, "Qwen/Qwen2.5-3B"),
        ("data: {token: 5}", 3, "tokens"),
        ("data:\n  - {tokens: 5}\n  - {tokens: 6, image: 5x5}", 5, "images"),
        ("recipe: stf", 4, "sft"),
        ("training:\n  bf16: true\n  gradient_checkpointng: true", 6, "gradient_checkpointing"),
        ("training: {max-steps: 2}", 4, "max_steps"),
        ("load: {device_mpa: auto}", 4, "device_map"),
        ("load:\n  device_map: auto\n  torch_dtype: bflaot16", 6, "bfloat16"),
        ("reported: {phase: froward}", 4, "forward"),
        ("stacks:\n  old:\n    date: 2024-12-03\n    pin: [trl==0.12.1]", 7, "pins"),
        ("stacks: {lastest: {expect: fits}}", 4, "latest"),
        ("variants:\n  a:\n    set:\n      lora.r: 8\n      data.token: 5", 8, "tokens"),
        ("variants:\n  a:\n    set: {lora.lora_alpa: 8}", 6, "lora_alpha"),
        ("variants:\n  a:\n    set: {data.tokens: 5}\n    expect: {latets: fits}", 7, "latest"),
        ("variants: {a: {set: {data.tokens: 5}, expect: fit}}", 4, "fits"),
        ("assumed:\n  - card\n  - dta", 6, "data"),
    ],
)
def test_a_misspelt_name_gets_the_nearest_valid_one(refusal, tmp_path, written, line, meant):
    message = refusal(written)
    assert message.startswith(f"{tmp_path / 'case.yaml'}:{line}:")
    assert f"did you mean {meant!r}?" in message


@pytest.mark.parametrize(
    ("written", "line", "advice"),
    [
        ("card: A100", 2, "a100-40gb or a100-80gb"),
        ("card:", 2, "`card` is missing"),
        ("card: {name: t4, memory: 24}", 2, "like 24GiB"),
        ("card: {name: t4, memory: '14,748GiB'}", 2, "14.748GiB or 14748GiB"),
        ("card: {name: t4, pinned_memory: 210}", 2, "like 210MiB"),
        ("model: ./nowhere", 1, "no config.json"),
        ("model: ./" + "long" * 100, 1, "no config.json"),
        ('model: "a\\0b"', 1, "control character"),
        ("data: 4096", 3, "data: {tokens: 2048}"),
        ("data: {tokens: 4k}", 3, "in digits"),
        ("data: {tokens: 4.096}", 3, "write 4096"),
        ("data: {tokens: 0}", 3, "greater than or equal to 1"),
        ("data: {tokens: [4,096]}", 3, "one number or two"),
        ("data: {tokens: 5, images: [big]}", 3, "WIDTHxHEIGHT"),
        ("training: {max_length: 2.000}", 4, "write 2000"),
        ("training: {bf16}", 4, "'bf16' has no value"),
        ("lora: {r:16}", 4, "a space after the colon"),
        ("lora: {target_modules: q_proj, v_proj}", 4, "put a list in [ ]"),
        ("variants: {a: {set: {data.tokens: 4.000}}}", 4, "write 4000"),
        ("reported: {requested_bytes: 2.38 GB}", 4, "2.38GiB, or 2380000000"),
        ("stacks: {old: {date: 03/12/2024}}", 4, "2024-03-12 or 2024-12-03"),
        ("stacks: {old: {date: 2024-02-30}}", 4, "not a date"),
        ("stacks: {old: {expect: oom}}", 4, "has no date"),
        ("stacks: {latest: {date: 2024-12-03}}", 4, "remove its date"),
        ("stacks: {latest: {pins: [trl 0.12]}}", 4, "like torch==2.0.1"),
        ("stacks: {latest: {pins: [trl==0.12, TRL==0.13]}}", 4, "pinned twice"),
        ("script: train.py", 4, "add `recipe: script`"),
        ("title: OOM: again", 4, "quote text that holds"),
        ("id: other", 4, "the file's name is the case's id"),
    ],
)
def test_a_wrong_value_gets_its_line_and_the_next_step(refusal, written, line, advice):
    message = refusal(written)
    assert f"case.yaml:{line}:" in message
    assert advice in message


@pytest.mark.parametrize(
    ("section", "name"),
    [("load", "load_in_16bit"), ("lora", "use_qalora"), ("generation", "min_length"), ("training", "warmup_steps")],
)
def test_an_argument_that_only_resembles_a_known_one_is_left_to_the_stack(load, section, name):
    assert getattr(load(f"{section}: {{{name}: 1}}"), section) == {name: 1}


@pytest.mark.parametrize("model", ["Qwen/Qwen2.5-72B", "google/gemma-2-2b-it", "somebody/their-model"])
def test_another_size_or_edition_is_a_hub_id_and_no_misspelling(load, model):
    assert load(f"model: {model}").model == model
