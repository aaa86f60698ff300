import sys
from datetime import datetime, timezone
from pathlib import Path

import pytest

from oombench.catalogue.loading import load_case
from oombench.errors import UserError
from oombench.planning.stack_choice import request_for
from oombench.stacks.specs import parse_spec

NOW = datetime(2025, 6, 1, 12, tzinfo=timezone.utc)
CASE = """
model: Qwen/Qwen2.5-0.5B
card: t4
data: {tokens: 8}
stacks:
  reported: {date: 2023-07-28, pins: [torch==2.0.1]}
  latest: {pins: [triton==2.3.1]}
"""


@pytest.fixture
def choose(tmp_path):
    (tmp_path / "case.yaml").write_text(CASE)
    case = load_case(tmp_path / "case.yaml")
    return lambda choice, *overlays: request_for(case, case, choice, overlays, NOW)


@pytest.mark.parametrize(
    ("choice", "moment", "pins"),
    [
        ("reported", "2023-07-28T23:59:59", ("torch==2.0.1",)),
        ("2024-12-03", "2024-12-03T23:59:59", ()),
        ("2025-06-01", "2025-06-01T23:59:59", ()),
        ("latest", "2025-06-01T12:00:00", ("triton==2.3.1",)),
        ("2025-05-01T08:30:00Z", "2025-05-01T08:30:00", ("triton==2.3.1",)),
    ],
)
def test_dated_choices(choose, choice, moment, pins):
    request = choose(choice)
    assert (request.name, request.date.isoformat(), request.pins) == (choice, f"{moment}+00:00", pins)
    assert "transformers" in request.libraries


def test_an_interpreter_keeps_its_link(choose, tmp_path):
    link = tmp_path / "env" / "bin" / "python"
    link.parent.mkdir(parents=True)
    link.symlink_to(sys.executable)
    assert (choose(str(link)).name, choose(str(link)).python) == ("python", link)
    assert choose(str(tmp_path / "env")).python == link
    assert choose("current").python == Path(sys.executable)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ("reproted", "Did you mean reported"),
        ("2024-13-01", "not a date"),
        ("2025-06-02", "in the future"),
        ("/no/such/python", "no Python at"),
        ("", "has no stack"),
    ],
)
def test_bad_choices(choose, choice, message):
    with pytest.raises(UserError, match=message):
        choose(choice)


@pytest.mark.parametrize(
    ("overlays", "message"),
    [
        (["trl=0.22.2"], "not a requirement"),
        ([""], "not a requirement"),
        (["--index-url"], "not a requirement"),
        (["./no-such-folder"], "no such folder"),
        (["/"], "no pyproject.toml"),
        (["https://forge.invalid/owner/trl"], "git URL"),
        (["git+https://forge.invalid"], "malformed"),
        (["git+https://forge.invalid/a/b@--force"], "malformed"),
        (["trl==0.1", "TRL==0.2"], "names trl 2 times"),
    ],
)
def test_bad_overlays(choose, overlays, message):
    with pytest.raises(UserError, match=message):
        choose("latest", *overlays)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("trl == 0.22.2", "trl==0.22.2"),
        ("https://forge.invalid/o/trl/pull/4013/files", "git+https://forge.invalid/o/trl@refs/pull/4013/head"),
        ("git+https://ada:secret@forge.invalid/o/trl@fix/entropy", "git+https://forge.invalid/o/trl@fix/entropy"),
        ("trl@git+https://forge.invalid/o/trl#subdirectory=a", "trl @ git+https://forge.invalid/o/trl#subdirectory=a"),
        ("git+file:///home/ada/trl@main", "git+file:./trl@main"),
    ],
)
def test_specs_survive_their_text_and_publish_no_secret(text, label):
    spec = parse_spec(text)
    assert spec.label == label
    assert parse_spec(spec.text) == spec


def test_a_checkout_is_made_absolute(choose, tmp_path, monkeypatch):
    (tmp_path / "setup.py").touch()
    monkeypatch.chdir(tmp_path)
    assert choose("latest", ".").overlays == (str(tmp_path),)
