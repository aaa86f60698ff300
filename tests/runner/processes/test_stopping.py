"""Ctrl-C and SIGKILL, and what they leave behind."""

import os
import signal
import threading

import pytest

from nights import PATIENCE, is_alive, wait_until

# A daemon in a session of its own, whose parent is gone, and which ignores polite signals. The cell then waits.
SPAWNS = """
import os, pathlib, signal, sys, time

for polite in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
    signal.signal(polite, signal.SIG_IGN)
if not os.fork():
    os.setsid()
    if os.fork():
        os._exit(0)
    pathlib.Path(sys.argv[1]).write_text(str(os.getpid()))
    time.sleep(600)
while not os.path.exists("go-on"):
    time.sleep(0.02)
"""


def start_spawning(night, *cases_before):
    """The run, and everything below it once the daemon is there."""
    marker = night.shared / "daemon"
    run = night.start(*cases_before, night.script("spawns", SPAWNS, args=[str(marker)]), "--jobs=1")
    daemon = int(wait_until(lambda: marker.exists() and marker.read_text(), run))
    below = night.descendants(run)
    assert daemon in [process.pid for process in below]
    return run, below


def test_no_descendant_outlives_a_cell_that_ends(night):
    run, below = start_spawning(night)
    (night.folder / "go-on").touch()
    assert night.finish(run)[0] == 0
    assert not any(map(is_alive, below))


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_after_sigkill_nothing_survives_and_finished_records_are_whole(night, kill):
    run, below = start_spawning(night, night.script("first", ""))

    kill(run.pid, signal.SIGKILL)

    wait_until(lambda: not any(map(is_alive, below)))
    assert [record.case for record in night.records().values()] == ["first"]
    assert list((night.cache / "scratch").glob("*/*")) == []


def test_ctrl_c_gives_130_and_no_record_of_the_cell_that_it_stopped(night):
    run, below = start_spawning(night, night.script("first", ""))

    night.press_ctrl_c(run)

    status, _, said = night.finish(run)
    assert (status, "Traceback" in said, any(map(is_alive, below))) == (130, False, False)
    assert [record.case for record in night.records().values()] == ["first"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_half_built_stack_is_not_taken_for_a_good_one(night, index, monkeypatch, stop):
    name, downloading, let_go = f"slow{stop.value}", threading.Event(), threading.Event()
    stacks = night.cache / "stacks"

    class StallingOnceTheBuildBegan(list):
        def append(self, path):
            if name in path and any(not each.with_name(".complete").exists() for each in stacks.glob("*/pyvenv.cfg")):
                downloading.set()
                let_go.wait(PATIENCE)

    index.publish(name, "1.0", "2024-01-01")
    monkeypatch.setattr(index, "requests", StallingOnceTheBuildBegan())
    case = night.script("needs", f"import {name}", requires=[name])
    run = night.start(case)
    wait_until(downloading.is_set, run)

    os.killpg(run.pid, stop)

    assert (night.finish(run)[0], night.records()) == (130 if stop == signal.SIGINT else -stop, {})
    let_go.set()
    assert [record["outcome"] for record in night.run(case)[1]] == ["fits"]


def test_a_half_written_checkpoint_is_not_taken_for_a_good_one(night, index, tiny_case):
    began = night.folder / "began"
    # Importing it is the first thing that writing a checkpoint does: that hangs once, and fails from then on.
    code = f"import os, time\nos.mkdir({str(began)!r})\ntime.sleep(600)"
    index.publish("transformers", "4.37.0", "2024-01-22", code=code)
    index.publish("accelerate", "0.26.1", "2024-01-11")
    case = tiny_case(lora=None, stacks={"old": {"date": "2024-02-01"}})
    run = night.start(case)
    wait_until(began.exists, run)
    below = night.descendants(run)

    run.kill()

    wait_until(lambda: not any(map(is_alive, below)))
    [record] = night.run(case)[1]
    assert "could not build model (FileExistsError" in record["failure"]["message"]


@pytest.mark.cells
@pytest.mark.slow
def test_after_ctrl_c_the_next_run_resumes_and_a_killed_cell_keeps_its_last_figures(real_night, tiny_case):
    night = real_night
    arguments = [tiny_case(variants={"endless": {"set": {"training.max_steps": 5000}}}), "--stack=old", "--jobs=1"]
    run = night.start(*arguments)
    night.wait_for_line(run, "endless on old: step")
    night.press_ctrl_c(run)
    assert night.finish(run)[0] == 130
    [finished] = night.records().values()

    run = night.start(*arguments)
    night.wait_for_line(run, "endless on old: step")
    night.wait_for_line(run, "endless on old: step")  # a later one, so a whole step is done
    keeper, *_, probe = night.descendants(run)  # a template may stand between them
    assert keeper in probe.parents()
    probe.kill()

    status, [first, killed], _ = night.finish(run)
    assert (first, len(night.records())) == (finished.model_dump(mode="json"), 2)
    assert (status, killed["outcome"], "SIGKILL" in killed["failure"]["message"]) == (3, "error", True)
    assert killed["steps"][0]["peak_allocated_bytes"] == first["steps"][0]["peak_allocated_bytes"] > 0
