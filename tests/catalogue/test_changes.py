import pytest

from oombench.catalogue.changes import settings_for, value_at
from oombench.catalogue.packages import libraries_for
from oombench.errors import UserError
from oombench.sizes import GiB


def test_set_goes_over_the_variant_and_leaves_the_case_alone(load):
    case = load("lora: {r: 4, lora_alpha: 8}", "variants: {wide: {set: {lora.r: 64, data.tokens: 64}}}")
    settings = settings_for(case, "wide", ["data.tokens=4,096", "lora.lora_alpha=null", "training.bf16=true"])
    assert (settings.lora, settings.data.tokens, settings.training) == ({"r": 64}, 4096, {"bf16": True})
    assert case.lora == {"r": 4, "lora_alpha": 8}


def test_a_key_reaches_every_step_and_an_index_one(load):
    case = load("data: [{tokens: 1}, {tokens: 2}]")
    assert value_at(settings_for(case, None, ["data.tokens=9"]), "data.tokens") == 9
    assert value_at(settings_for(case, None, ["data.1.tokens=9"]), "data.tokens") == [1, 9]


def test_another_card_brings_its_own_memory_and_keeps_the_count(load):
    case = load("card: {name: t4, memory: 14GiB, count: 2}")
    card = settings_for(case, None, ["card=RTX A6000"]).card
    assert (card.name, card.capability, card.count, card.memory // GiB) == ("a6000", "8.6", 2, 47)
    assert settings_for(case, None, ["card.memory=20GiB", "card=a6000"]).card.memory == 20 * GiB


@pytest.mark.parametrize(
    ("variant", "change", "advice"),
    [
        ("shrot", "data.tokens=1", "did you mean 'short'"),
        (None, "data.tokens", "not KEY=VALUE"),
        (None, "dta.tokens=5", "did you mean 'data'"),
        (None, "data.tokens.x=5", "has no keys"),
        (None, "data.tokens=[1", "not valid YAML"),
    ],
)
def test_a_bad_change_is_refused(load, variant, change, advice):
    with pytest.raises(UserError, match=advice):
        settings_for(load("variants: {short: {set: {data.tokens: 8}}}"), variant, [change])


@pytest.mark.parametrize(
    ("line", "more"),
    [
        ("recipe: trainer", set()),
        ("lora: {r: 8}", {"peft"}),
        ("training: {optim: paged_adamw_8bit}", {"bitsandbytes"}),
        ("training: {optim: adamw_torch_8bit}", set()),
        ("recipe: sft", {"trl", "datasets"}),
        ("model: Qwen/Qwen2-VL-2B-Instruct", {"pillow", "torchvision"}),
        ("loader: unsloth", {"unsloth", "peft", "bitsandbytes", "trl", "datasets"}),
    ],
)
def test_a_stack_holds_only_the_libraries_that_the_case_uses(load, line, more):
    assert set(libraries_for(load(line))) == {"torch", "transformers", "accelerate"} | more


def test_a_scripts_libraries_come_from_its_imports_without_running_it(load, tmp_path):
    (tmp_path / "train.py").write_text("import helper, private_package\nraise SystemExit")
    (tmp_path / "helper.py").write_text("from peft import LoraConfig\nload(load_in_4bit=True)")
    libraries = libraries_for(load("recipe: script", "script: train.py"))
    assert {"peft", "bitsandbytes"} <= set(libraries)
    assert not {"trl", "helper", "private-package"} & set(libraries)


def test_a_model_folder_is_relative_to_the_case_file(load, tmp_path):
    (tmp_path / "shapes" / "tiny").mkdir(parents=True)
    (tmp_path / "shapes" / "tiny" / "config.json").write_text("{}")
    assert load(r"model: shapes\tiny").model == str((tmp_path / "shapes" / "tiny").resolve())


@pytest.mark.parametrize(
    ("variant", "changes", "count", "ranks"),
    [
        (None, ["ranks=4", "card.count=4"], 4, 4),
        (None, ["ranks=4", "card.count=4", "card=a800"], 4, 4),
        (None, ["ranks=4", "card.count=4", "card={name: a800}"], 4, 4),
        (None, ["ranks=2", "card.count=2", "card={name: a800, count: 4}"], 4, 2),
        (None, ["card={name: a800, count: 4}", "card.count=3"], 3, None),
        ("eight", ["card.count=2", "ranks=2"], 2, 2),
        ("eight", ["card.count=1", "ranks=null"], 1, None),
    ],
)
def test_the_count_of_cards_is_checked_after_all_changes(load, variant, changes, count, ranks):
    settings = settings_for(load("variants: {eight: {set: {ranks: 8, card.count: 8}}}"), variant, changes)
    assert (settings.card.count, settings.ranks) == (count, ranks)
