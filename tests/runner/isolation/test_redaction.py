"""Every secret here is made up. test_secrets.py follows them through a real run."""

import json
import random
import string
from pathlib import Path

import pytest

import oombench
from oombench.runner.isolation.redaction import Redactor


def drawn(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


HEX = drawn(40, "0123456789abcdef")
GIVEN = [
    (["--password", "{}"], "a@b c'd\"e"),
    (["--password", "{}"], "1234"),
    (["--db-pass={}"], "hunter2"),
    (["--wandb-key", "{}"], "plain-words-only"),
    (["--hfToken", "{}"], "plain-words-only"),
    (["--COMETKEY", "{}"], "plain-words-only"),
    (["--api_keys", "first-one", "{}"], "plain-words-only"),
    (["logger.api_key={}"], "plain-words-only"),
    (["--data", "https://a.invalid/d.json?sv=2024&sig={}"], "Zm9v%2Bbar%3D"),
    (["--data", "https://a.invalid/d.json?X-Amz-Signature={}&a=1"], HEX),
    (["--data", "https://a.invalid/d.json?anything={}"], HEX),
    (["--db", "postgresql://me:{}@a.invalid:5432/db"], "p@ss:word"),
    (["--db", "redis://:{}@a.invalid"], "pa/ssword"),
    (["--config", '{{"tracker": {{"api_key": "{}"}}}}'], "plain words only"),
    (["--config", "{{'clientSecret': '{}'}}"], "plain-words-only"),
    (["-H", "Authorization: Bearer {}"], "plain-words-only"),
    (["bash", "-c", "PGPASSWORD={} python train.py"], "swordfish"),
    (["bash", "-c", "python train.py --password '{}' --lr 1"], "sword fish"),
    (["-u", "me:{}"], "plain-words-only"),
    (["--headers", '[["Authorization", "Bearer {}"]]'], "plain-words-only"),
    (["login", "{}"], HEX),
    (["-p", "{}"], "Tr0ub4dor&3"),
    (["--id", "{}"], "3f2b8c1e-9d4a-4c6f-8a7b-1e2d3c4b5a69"),
    (["--x", "{}"], f"{drawn(17)}/{drawn(9)}+{drawn(12)}"),
]
PRINTED = [
    "ghp_" + drawn(36),
    "AKIA" + drawn(16, string.ascii_uppercase),
    "xoxb-1234-5678-abcdefabcdef",
    "hf_" + drawn(34, string.ascii_lowercase),
    drawn(52),
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abcdefghijk",
]


@pytest.mark.parametrize(("words", "secret"), GIVEN)
def test_a_given_secret_is_struck_wherever_it_turns_up(words, secret):
    words = [word.format(secret) for word in words]
    redactor = Redactor({"args": words})
    fields = redactor.value({"settings": {"args": words}, "command": ["oombench", *words]})
    written = [*fields["settings"]["args"], *fields["command"], redactor.text(f"{words} and then {secret}.")]
    assert [text for text in written if secret[:3] in text and secret[-3:] in text.replace("password", "")] == []


@pytest.mark.parametrize("name", ["WANDB_KEY", "OPENAI_KEY", "PGPASSWORD", "AZURE_STORAGE_KEY", "DBPASS", "SENTRY_DSN"])
def test_a_variable_is_hidden_whether_it_is_set_or_inherited(name, monkeypatch):
    settings = {"env": {name: "in-the-case"}}
    assert Redactor(settings).value({"settings": settings}) == {"settings": {"env": {name: "<hidden>"}}}
    monkeypatch.setenv(name, "inherited-one")
    assert Redactor().text("failed with inherited-one") == "failed with <hidden>"


def test_a_dump_of_the_environment_hides_what_is_not_known(monkeypatch):
    variables = {"ODD": "who-knows-what", "BATCH": "64", "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Redactor().text(str(variables)) == str(variables | {"ODD": "<hidden>"})


@pytest.mark.parametrize("secret", PRINTED)
def test_a_key_from_elsewhere_is_known_by_its_form(secret):
    assert Redactor().text(f"got {secret} from a file") == "got <hidden> from a file"


def test_random_keys_are_found_under_any_name():
    keys = [drawn(length, seed=seed) for length in (24, 32, 48) for seed in range(100)]
    assert sum(key in Redactor().text(key) for key in keys) <= 9


def test_ordinary_values_stay_readable():
    line = f"""--model Qwen/Qwen3-30B-A3B-FP8 --revision {HEX} --max-tokens 512 --pad_token PADDING --eos_token <|end|>
        --tokenizer gpt2-large --token-budget 4096 --text_key content --use_auth_token True --size 24GiB --lr 1e-4
        --num_key_value_heads 8 --class Qwen2_5_VLForConditionalGeneration --with git+https://a.invalid/b@{HEX}
        --data https://a.invalid/d.json?download=true&revision={HEX} --weights hub/snapshots/{HEX}/model"""
    settings = {"args": line.split(), "env": {"TOKENIZERS_PARALLELISM": "false", "GIT_SHA": HEX, "DTYPE": "bfloat16"}}
    settings["args"].append(json.dumps({"pad_token": "[PAD]", "max_new_tokens": 20}))
    assert Redactor(settings).value({"settings": settings}) == {"settings": settings}
    log = "key = self.k_proj(x1)\nattend(query, key=key_states, token=args.token)\nKeyError: 'qwen3_moe'\ncuda 12.8.4.1"
    assert Redactor(settings).text(log) == log


def test_the_published_records_lose_nothing():
    for record in oombench.load_records(Path(__file__).parents[3] / "reports")[::8]:
        fields = record.model_dump(mode="json")
        assert Redactor(record.settings, record.changes).value(fields) == fields


def test_a_password_that_is_a_common_word_leaves_the_record_whole():
    fields = {"outcome": "fits", "settings": {"args": ["--password", "fits"]}}
    assert Redactor(fields["settings"]).value(fields) == fields | {"settings": {"args": ["--password", "<hidden>"]}}
