"""A case file as people type and save it gives the clean file's result."""

import codecs
import datetime
import json
import re
from pathlib import Path

import pytest
import yaml

from oombench.catalogue.changes import settings_for
from oombench.catalogue.document import MAX_BYTES
from oombench.catalogue.loading import load_case
from oombench.errors import UserError
from oombench.sizes import GiB, MiB

EXAMPLES = Path(__file__).parent / "examples"
CLEAN = (EXAMPLES / "qlora.yaml").read_text(encoding="utf-8")


def read(tmp_path, content):
    path = tmp_path / "saved.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_case(path).model_dump()


def test_the_qlora_example_loads_as_written():
    case = load_case(EXAMPLES / "qlora.yaml")
    assert (case.id, case.card.name, case.card.memory) == ("qlora", "rtx3090", 24259 * MiB)
    assert case.lora == {"r": 4, "lora_dropout": 0.05, "target_modules": ["q_proj", "v_proj"]}
    assert case.config == {"use_cache": False}
    assert case.stacks["reported"].date == datetime.date(2023, 7, 28)
    assert case.variants["truncated"].set == {"data.tokens": 512}


def test_the_unsloth_example_loads_as_written():
    case = load_case(EXAMPLES / "unsloth-vision.yaml")
    assert [step.images for step in case.data] == [["256x256"], ["1176x1400"]]
    assert case.load == {"load_in_4bit": True, "use_gradient_checkpointing": "unsloth"}
    assert case.reported.requested_bytes == 272 * GiB
    assert case.variants["7b"].expect == {"reported": "oom", "latest": "fits"}


SAVED = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16 and crlf": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "indented with tabs": re.sub(r"(?m)^  ", "\t", CLEAN),
    "tabs after colons": CLEAN.replace(": ", ":\t"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "curly quotes": CLEAN.replace("card: rtx3090", "card: “rtx3090”"),
    "markdown fence": f"```yaml\n{CLEAN}```\n",
    "document markers": f"---\n{CLEAN}---\n",
    "block style": yaml.safe_dump(yaml.safe_load(CLEAN)),
    "json": json.dumps(yaml.safe_load(CLEAN), default=str, separators=(",", ":")),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(tmp_path, way):
    assert read(tmp_path, SAVED[way]) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        *(("rtx3090 ", f"{name} ") for name in ("RTX 3090", "NVIDIA GeForce RTX 3090", "3090", "rtx-3090 24GB")),
        *(("4096", number) for number in ("4,096", "4_096", "4 096", "'4096'", "4096.0")),
        *(("bfloat16", dtype) for dtype in ("bf16", "BF16", "torch.bfloat16")),
        *(("0.05", number) for number in ("5e-2", ".05", "0,05")),
        *(("true", word) for word in ("True", "TRUE", "yes")),
        *(("2023-07-28", day) for day in ("2023/07/28", "2023-7-28", "28.07.2023", "7/28/2023", "20230728")),
        *(("2023-07-28", day) for day in ("July 28, 2023", "28 Jul 2023", "28th July 2023", "2023-07-28T10:00:00Z")),
        *(("[torch==2.0.1]", pins) for pins in ("torch==2.0.1", "[torch == 2.0.1]", "{torch: 2.0.1}")),
        ("meta-llama/Llama-2-13b-hf", "https://huggingface.co/meta-llama/llama-2-13b-hf"),
    ],
)
def test_however_a_value_was_spelt(tmp_path, clean, typed):
    assert clean in CLEAN
    assert read(tmp_path, CLEAN.replace(clean, typed)) == read(tmp_path, CLEAN)


@pytest.mark.parametrize("size", ["24GB", "24 GiB", "24gb", "24G", "24576MiB", "24,576 MB", "25769803776"])
def test_a_cards_gigabytes_are_binary(load, size):
    assert load(f"card: {{name: rtx3090, memory: {size}}}").card.memory == 24 * GiB


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("A100 80GB", "a100-80gb"),
        ("{name: A100, memory: 39.5GiB}", "a100-40gb"),
        ("NVIDIA A100 80GB PCIe", "a100-80gb-pcie"),
        ("Tesla T4", "t4"),
        ("RTX A6000", "a6000"),
        ("H100", "h100"),
    ],
)
def test_a_card_goes_by_its_everyday_names(load, written, name):
    assert load(f"card: {written}").card.name == name


def test_what_yaml_would_retype_keeps_its_meaning(load):
    case = load(
        "training: {learning_rate: 2e-4, save_strategy: no}",
        "stacks: {latest: {pins: {transformers: 4.50}}}",
        "matrix: {packages: {trl: [0.9, 0.10]}}",
        "env: {OFF: no}",
    )
    assert case.training == {"learning_rate": 0.0002, "save_strategy": "no"}
    assert case.stacks["latest"].pins == ["transformers==4.50"]
    assert case.matrix.packages == {"trl": ["0.9", "0.10"]}
    assert case.env == {"OFF": "no"}


def test_aliases_and_merges_share_settings(load):
    case = load("stacks:\n  a: &a {date: 2024-12-03, expect: oom}\n  b: {<<: *a, expect: fits}\n  c: *a")
    assert [(stack.date.day, stack.expect) for stack in case.stacks.values()] == [(3, "oom"), (3, "fits"), (3, "oom")]


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(15))
REFUSED = {
    "duplicate key": (CLEAN + "card: t4\n", r":19: duplicate key 'card', first set on line 4"),
    "duplicate inner key": (CLEAN.replace("r: 4,", "r: 4, r: 8,"), r":11: duplicate key 'r'"),
    "tabs and spaces": (CLEAN.replace("  latest", "\tlatest"), r":16: .* use spaces"),
    "code page": ("card: t4\ntitle: é\n".encode("cp1252"), r":2: .* save the file as UTF-8"),
    "control character": ("card: t4\ntitle: \x1b[0m\n", r":2: the control character 0x1b"),
    "two documents": (f"{CLEAN}---\n{CLEAN}", r":20: a second YAML document"),
    "empty": ("", r":1: this is not a case"),
    "too large": (CLEAN + "#" * MAX_BYTES, "over the limit of 256 KiB"),
    "too deep": ("a: " + "[" * 100_000, "more than 20 levels"),
    "too many values": ("a: [" + "1, " * 50_000 + "]", "over the limit of 10,000"),
    "aliases that multiply": (DOUBLING, "with aliases expanded"),
    "an alias of itself": ("a: &a [*a]", "with aliases expanded"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(tmp_path, fault):
    content, message = REFUSED[fault]
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_quoted_string_stays_a_string_through_variants_and_changes(load):
    case = load(
        """training: {optim_args: "123", report_to: 'None', fsdp: "off", seed: 7}""",
        """lora: {target_modules: ["0", "1e3"]}""",
        """variants: {other: {set: {training.label: "true"}}}""",
    )
    settings = settings_for(case, "other", ['training.tag="4,096"', "training.count=4,096"])
    texts = {"optim_args": "123", "report_to": "None", "fsdp": "off", "label": "true", "tag": "4,096"}
    assert settings.training == texts | {"seed": 7, "count": 4096}
    assert settings.lora == {"target_modules": ["0", "1e3"]}


def test_no_tag_builds_an_object(load):
    assert load("title: !!python/name:os.system ''").title == ""
