import json

from guards import written

TOKENS = {
    "HF_TOKEN": "hf_" + "aB3" * 11,
    "GITHUB_TOKEN": "a-token-of-the-runner",
    "AWS_SECRET_ACCESS_KEY": "a-key-of-the-cloud",
    "DATABASE_URL": "a-secret-under-a-harmless-name",
}
USER = "annabel"


def as_a_user(night):
    """Her checkout is in her home, which holds a token too."""
    home = night.folder = night.folder / "home" / USER
    (home / ".cache" / "huggingface").mkdir(parents=True)
    (home / ".cache" / "huggingface" / "token").write_text("a-token-in-a-file")
    night.env |= TOKENS | {"HOME": str(home), "USER": USER, "LOGNAME": USER}
    return home


def published(night):
    return "\n".join(path.read_text() for path in (night.folder / "results").rglob("*") if path.is_file())


def test_a_cell_sees_none_of_the_parents_secrets(night, index):
    as_a_user(night)
    code = """
    import json, os, pathlib

    token = pathlib.Path("~/.cache/huggingface/token").expanduser().exists()
    pathlib.Path("seen").write_text(json.dumps([dict(os.environ), token]))
    """
    assert night.run(night.script("looks", code, env={"ITS_OWN": "kept"}))[0] == 0

    seen, token_file = json.loads((written(night.folder) / "seen").read_text())
    assert (seen["ITS_OWN"], token_file) == ("kept", False)
    assert [secret for secret in (*TOKENS.values(), index.url) if secret in json.dumps(seen)] == []


def test_records_logs_and_the_summary_hold_no_secret_index_user_or_home(night, index):
    home = as_a_user(night)
    night.env["UV_DEFAULT_INDEX"] = index.url.replace("//", f"//{USER}:index-password@")
    index.publish("vanished", "1.0", "2024-01-01")
    del index.files["vanished-1.0-py3-none-any.whl"]
    code = """
    import os, sys

    print("marker", __file__, os.getcwd(), sys.argv, os.environ, "/scratch/annabel/data")
    raise OSError(f"cannot read {os.path.abspath('data')} with {os.environ['WANDB_API_KEY']}")
    """
    arguments = [f"--data={home}/data", f"--hub_token={TOKENS['HF_TOKEN']}", "--api-key", "a-key-as-an-argument"]
    arguments += ["--eos_token", "<|im_end|>", "--password", "a@b-password", "--wandb-key=a-key-of-wandb"]
    arguments += ["--hfToken", "a-token-in-camel-case", "https://data.invalid/a.json?sig=a-signature"]
    arguments += ['{"tracker": {"api_key": "a-key-in-json"}}']
    tells = night.script("tells", code, args=arguments, env={"WANDB_API_KEY": "a-key-in-the-case"})
    uninstallable = night.script("uninstallable", "", requires=["vanished"])

    _, records, _ = night.run(tells, uninstallable, "--set", "env.MY_PASSWORD=a-password-as-an-option")

    assert [record["outcome"] for record in records] == ["error", "install-failed"]
    text = published(night)
    assert ("marker" in text, "<|im_end|>" in records[0]["settings"]["args"]) == (True, True)
    secrets = [*TOKENS.values(), "a-key-in-the-case", "a-key-as-an-argument", "a-password-as-an-option"]
    secrets += ["b-password", "a-key-of-wandb", "a-token-in-camel-case", "a-signature", "a-key-in-json"]
    places = [USER, str(home.parent), "index-password", "127.0.0.1"]
    assert [each for each in secrets + places if each in text] == []
