"""Ordinary training programs, whose output would mislead a later real run."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from guards import WITHOUT_NAMESPACES, lay_out

pytestmark = pytest.mark.cells
PROGRAMS = Path(__file__).with_name("programs")
MACHINES = pytest.mark.parametrize("machine", [[], WITHOUT_NAMESPACES], ids=["with namespaces", "without"])


@MACHINES
def test_a_database_that_the_program_logs_to_stays_whole(run_script, tmp_path, machine):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        database.executescript("pragma journal_mode=wal; create table losses (step, loss, note)")
    intact = lay_out(tmp_path)

    ran = run_script((PROGRAMS / "logs_to_sqlite.py").read_text(), inside=machine)

    assert (ran.record["outcome"], intact()) == ("fits", True), ran.stderr
    assert "new runs.db-wal" in ran.record["held_back"]


@MACHINES
def test_a_marker_of_finished_work_does_not_make_the_next_run_fit(run_script, tmp_path, machine):
    intact, program = lay_out(tmp_path), (PROGRAMS / "skips_finished_work.py").read_text()
    outcomes = [run_script(program, "--", rows, inside=machine).record["outcome"] for rows in (100, 20000)]
    assert (outcomes, intact()) == (["fits", "oom"], True)
