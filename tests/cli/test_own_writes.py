"""oombench's own commands leave alone what they did not write."""

import json

import pytest

from commands import oombench
from made_up import record, saved


def test_accept_keeps_somebodys_summary_and_renews_its_own(tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "summary.md").write_text("# oombench summary\n\nMy own notes.")
    for cases in ("a", "ab"):
        saved(tmp_path / "results", record(case=cases[-1]))
        ran = oombench("accept", cwd=tmp_path)
        assert (ran.returncode, "stays as it is" in " ".join(ran.stderr.split())) == (0, True)
        assert f"\n{len(cases)} cell" in (tmp_path / "reports" / "oombench-summary.md").read_text()
    assert (tmp_path / "reports" / "summary.md").read_text().endswith("My own notes.")


def test_a_report_keeps_a_file_that_somebody_put_in_the_place_of_one_of_its_own(tmp_path):
    saved(tmp_path / "results", record())
    assert oombench("report", cwd=tmp_path).returncode == 0
    (tmp_path / "site" / "cells.csv").write_text("mine")

    assert oombench("report", cwd=tmp_path).returncode == 2
    assert (tmp_path / "site" / "cells.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["case.schema.json", "case-reference.md"])
def test_schema_replaces_only_its_own_files(tmp_path, name):
    assert [oombench("schema", "--out", ".", cwd=tmp_path).returncode for _ in range(2)] == [0, 0]
    (tmp_path / name).write_text(json.dumps("mine"))

    assert oombench("schema", "--out", ".", cwd=tmp_path).returncode == 2
    assert (tmp_path / name).read_text() == '"mine"'
