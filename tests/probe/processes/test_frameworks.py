"""The frameworks, through their own commands, on the virtual device."""

import pytest

from frameworks import DATE, PINS

pytestmark = pytest.mark.large

KEYS = {
    "llamafactory": {"template": "qwen", "cutoff_len": 256, "per_device_train_batch_size": 2, "bf16": True},
    "swift": {"model_type": "llama", "template": "qwen", "max_length": 256, "per_device_train_batch_size": 2},
    "axolotl": {"sequence_len": 256, "micro_batch_size": 2, "learning_rate": 2e-4},
}
# What reports' configurations hold beside that.
BESIDE = {
    "llamafactory": {"report_to": "wandb", "push_to_hub": True, "preprocessing_num_workers": 128, "plot_loss": True},
    "swift": {"report_to": "swanlab", "swanlab_project": "x", "dataset_num_proc": 64, "dataloader_num_workers": 2},
    "axolotl": {"wandb_project": "x", "hub_model_id": "me/mine", "tokenizer_type": "LlamaTokenizer"},
}
QWEN2_VL = {
    "architectures": ["Qwen2VLForConditionalGeneration"],
    "model_type": "qwen2_vl",
    "rope_scaling": {"type": "mrope", "mrope_section": [8, 12, 12]},
    "vision_config": {"depth": 1, "embed_dim": 64, "num_heads": 2, "hidden_size": 256},
    # The real ids, since ms-swift's template knows them by heart.
    "vocab_size": 151936,
    "vision_start_token_id": 151652,
    "vision_end_token_id": 151653,
    "image_token_id": 151655,
    "video_token_id": 151656,
}


@pytest.fixture
def run(tiny_case, run_cells):
    def run(recipe, keys=None, *options, stack=None, **fields):
        stacks = {"new": stack or {"date": DATE, "pins": PINS[recipe]}}
        framework = KEYS[recipe] | {"gradient_accumulation_steps": 1} | (keys or {})
        [record] = run_cells(
            tiny_case(recipe=recipe, framework=framework, lora=None, training={}, stacks=stacks, **fields), *options
        )
        return record

    return run


@pytest.mark.parametrize("recipe", KEYS)
def test_each_rank_gets_the_stated_lengths_in_order(run, recipe):
    data = [{"tokens": 128}, {"tokens": [256, 128]}, {"tokens": 192}]
    record = run(recipe, data=data, ranks=2, card={"name": "rtx3090", "count": 2})

    assert record["outcome"] == "fits", record["failure"]
    assert record["work"]["batches"] == [[[2, 128]], [[2, 256]], [[2, 192]]]
    assert [card["peak_allocated_bytes"] > 0 for card in record["cards"]] == [True, True]
    assert record["coverage"]["whole"]


def test_two_ranks_have_the_bytes_of_all(run):
    keys, zero = (
        {"finetuning_type": "full"},
        {"zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}}},
    )
    few, every = (run("llamafactory", keys, "--ranks", 3, *more, deepspeed=zero) for more in ([], ["--every-rank"]))

    assert (few["outcome"], few["ranks_run"], every["ranks_run"]) == ("fits", [0, 2], [0, 1, 2]), few["failure"]
    for figure in ("peak_allocated_bytes", "peak_reserved_bytes", "offloaded_bytes"):
        assert few[figure] == every[figure] > 0


@pytest.mark.parametrize(
    ("recipe", "keys", "tokens", "batch"),
    [
        ("llamafactory", {"stage": "dpo"}, 128, [4, 128]),
        ("swift", {"rlhf_type": "dpo"}, 128, [4, 128]),
        ("axolotl", {"sample_packing": True}, 64, [2, 256]),
    ],
    ids=["llamafactory-dpo", "swift-dpo", "axolotl-packing"],
)
def test_a_report_of_eight_ranks_runs_two(run, recipe, keys, tokens, batch):
    record = run(recipe, keys | BESIDE[recipe], "--ranks", 8, data={"tokens": tokens})

    assert (record["outcome"], record["ranks_run"]) == ("fits", [0, 7]), record["failure"]
    assert record["work"]["batches"] == [[batch]] * 3


@pytest.mark.parametrize(
    ("recipe", "keys", "batch"),
    [
        ("llamafactory", {"stage": "rm"}, [4, 120]),
        ("llamafactory", {"stage": "pt"}, [2, 256]),
        ("llamafactory", {"packing": True}, [2, 256]),
        ("swift", {"rlhf_type": "rm"}, [4, 120]),
        ("swift", {"rlhf_type": "orpo"}, [4, 120]),
    ],
    ids=["llamafactory-rm", "llamafactory-pt", "llamafactory-packing", "swift-rm", "swift-orpo"],
)
def test_pairs_and_packs(run, recipe, keys, batch):
    record = run(recipe, keys, data={"tokens": 120})  # more than the template, and two to a pack

    assert record["outcome"] == "fits", record["failure"]
    assert record["work"]["batches"] == [[batch]] * 3


@pytest.mark.parametrize(
    ("recipe", "keys", "rows"),
    [
        ("llamafactory", {"template": "qwen2_vl"}, 2),
        ("swift", {"model_type": "qwen2_vl", "template": "qwen2_vl", "rlhf_type": "dpo"}, 4),
    ],
    ids=["llamafactory", "swift-dpo"],
)
def test_images_come_on_top(run, recipe, keys, rows):
    more = {"requires": ["qwen-vl-utils"]} if recipe == "swift" else {}
    record = run(recipe, keys, shape=QWEN2_VL, data={"tokens": 128, "images": ["224x224"]}, **more)

    assert record["outcome"] == "fits", record["failure"]
    [[samples, tokens]] = record["work"]["batches"][0]
    # A token for each 28 pixels square, and one on either side. LLaMA-Factory pads to a multiple of 8.
    assert samples == rows
    assert 128 + 64 + 2 <= tokens <= 200


@pytest.mark.parametrize(
    ("recipe", "date", "pin"),
    [
        ("llamafactory", "2024-07-31", "llamafactory==0.8.3"),
        ("swift", "2025-01-10", "ms-swift==3.0.2"),
        ("axolotl", "2024-11-30", "axolotl==0.5.2"),
    ],
)
def test_releases_that_reports_were_made_with(run, recipe, date, pin):
    record = run(recipe, BESIDE[recipe], stack={"date": date, "pins": ["torch==2.5.1", pin]}, data={"tokens": 128})

    assert record["outcome"] == "fits", record["failure"]
    assert record["work"]["batches"] == [[[2, 128]]] * 3


@pytest.mark.parametrize("recipe", KEYS)
def test_an_unknown_key_is_named(run, recipe):
    record = run(recipe, {"lora_rnak": 4})

    assert record["outcome"] == "error"
    assert "lora_rnak" in record["failure"]["message"]


def test_samples_beyond_the_limit_are_an_error(run):
    record = run("llamafactory", data={"tokens": 257})

    assert record["outcome"] == "error"
    assert "Raise framework.cutoff_len" in record["failure"]["message"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"do_train": False}, "ended without training"), ({"max_samples": 1}, "should have had 2 samples")],
)
def test_less_work_than_stated_is_an_error(run, keys, said):
    record = run("llamafactory", keys)

    assert record["outcome"] == "error"
    assert said in record["failure"]["message"]


def test_deepspeed_gets_the_case_s_config(run):
    record = run("llamafactory", deepspeed={"zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}}})

    assert record["outcome"] == "fits", record["failure"]
    assert record["offloaded_bytes"] > 0


def test_an_oom_in_the_framework_s_process_is_an_oom(run):
    record = run("llamafactory", {"per_device_train_batch_size": 512}, card={"name": "rtx3090", "memory": "2GiB"})

    assert (record["outcome"], record["oom"]["step"]) == ("oom", 1)
