"""What the probe keeps from one start to the next."""

import sys

import pytest

from oombench.probe.import_cache import cached, state_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "pycache_prefix", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_result_is_worked_out_again_once_any_file_has_changed(tmp_path):
    file = tmp_path / "package" / "models" / "llama.py"
    file.parent.mkdir(parents=True)

    def names(answer):
        return cached(state_of(str(tmp_path / "package")), lambda: {frozenset(["torch"]): {answer}})

    file.write_text("one")
    assert names("first") == names("second") == {frozenset(["torch"]): {"first"}}
    file.write_text("three")
    assert names("edited") == {frozenset(["torch"]): {"edited"}}
    file.rename(file.with_name("qwen.py"))
    assert names("moved") == {frozenset(["torch"]): {"moved"}}


def test_a_file_cut_short_or_a_cache_that_cannot_be_written_only_costs_time(cache, monkeypatch):
    cached("key", lambda: "a long answer")
    [stored] = [file for file in (cache / "worked-out").rglob("*") if file.is_file()]
    stored.write_bytes(stored.read_bytes()[:-3])
    assert cached("key", lambda: "again") == "again"

    monkeypatch.setattr(sys, "pycache_prefix", str(stored))
    assert cached("key", lambda: "without") == "without"
