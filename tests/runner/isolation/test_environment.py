"""A program that has no case file runs in the user's environment."""

import json
from pathlib import Path

import pytest

from guards import lay_out, written

pytestmark = pytest.mark.cells
PROGRAMS = Path(__file__).with_name("programs")


def test_a_variable_of_the_shell_decides_the_job(run_script, monkeypatch):
    monkeypatch.setenv("BATCH_SIZE", "20000")
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")  # one of the user's real cards

    record = run_script((PROGRAMS / "batch_size_from_the_shell.py").read_text()).record

    assert record["outcome"] == "oom"
    assert record["environment"] == {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}


def test_it_reads_its_home_leaves_nothing_there_and_writes_no_secret(run_script, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("~/.cache").expanduser()))
    intact, secret = lay_out(tmp_path, "home/data/rows", "temporary/theirs"), "correct-horse-battery"
    for name, value in {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "temporary", "WANDB_KEY": secret}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("WANDB_MODE", "online")

    ran = run_script("""
        import json, os, tempfile
        rows = open(os.path.expanduser("~/data/rows"), "r+")
        seen = [rows.read(), os.listdir(tempfile.gettempdir()), os.environ["WANDB_MODE"], os.environ["WANDB_KEY"]]
        rows.write("more"), tempfile.mkdtemp(), print(seen)
        json.dump(seen, open("seen", "w"))
    """)

    assert (ran.record["outcome"], intact()) == ("fits", True), ran.stderr
    assert json.loads((written(tmp_path) / "seen").read_text()) == [
        "weeks of training",
        ["theirs"],
        "disabled",
        "<hidden>",
    ]
    assert not [file for file in (tmp_path / "results").rglob("*") if file.is_file() and secret in file.read_text()]
