"""The setting `deepspeed`, before anything runs."""

import json
from pathlib import Path

import pytest

from oombench.catalogue.document import parse_document
from oombench.catalogue.errors import Mistake
from oombench.catalogue.loading import case_from
from oombench.catalogue.packages import libraries_for
from oombench.catalogue.scripts import command_case
from oombench.probe.libraries.deepspeed import filled_config

CASE = {"model": "Qwen/Qwen2.5-0.5B", "card": "t4", "data": {"tokens": 8}, "deepspeed": {}}


def case(**fields):
    return case_from(parse_document(json.dumps(CASE | fields)), Path("case.yaml"))


def test_only_a_case_with_it_installs_it():
    assert "deepspeed" in libraries_for(case())
    assert "deepspeed" not in libraries_for(case(deepspeed=None))


@pytest.mark.parametrize(
    "command",
    [
        "deepspeed train.py",
        "torchrun train.py --deepspeed zero.json",
        "accelerate launch --config_file a.yaml train.py",
    ],
)
def test_a_command_that_uses_it_installs_it(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"train.py": "import torch", "zero.json": "{}", "a.yaml": "distributed_type: DEEPSPEED"}.items():
        (tmp_path / name).write_text(text)

    assert "deepspeed" in libraries_for(command_case(command.split(), "t4"))


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"recipe": "generate"}, "does not train"),
        ({"recipe": "command", "command": "python"}, "brings its own"),
        ({"training": {"deepspeed": "zero.json"}}, "remove one of them"),
        ({"card": {"name": "t4", "count": 4}}, "add `ranks: 4`"),
        ({"deepspeed": {"bf16": True}}, "keys and values"),
        ({"deepspeed": {"zero_optimization": {"stage": 4}}}, "no stage 4"),
    ],
)
def test_it_is_refused_where_it_cannot_hold(fields, advice):
    with pytest.raises(Mistake, match=advice):
        case(**fields)


def test_only_what_it_leaves_out_is_auto():
    config = {"zero_optimization": {"stage": 3, "reduce_bucket_size": 5}, "optimizer": {"type": "AdamW"}}
    filled = filled_config(config, {})

    assert filled["zero_optimization"]["reduce_bucket_size"] == 5
    assert filled["zero_optimization"]["stage3_prefetch_bucket_size"] == "auto"
    assert filled["optimizer"]["params"]["lr"] == filled["bf16"]["enabled"] == filled["train_batch_size"] == "auto"
    assert config["optimizer"] == {"type": "AdamW"}


def test_the_precision_that_the_job_does_not_use_is_left_out():
    filled = filled_config({}, {"bf16": "auto", "fp16": None})
    assert (filled["bf16"], filled.get("fp16")) == ({"enabled": "auto"}, None)
