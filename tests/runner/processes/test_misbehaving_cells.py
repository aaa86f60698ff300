import signal
import sys

from oombench.catalogue.cards import Card, with_table_figures
from oombench.runner.device.choice import Device
from oombench.runner.measuring.findings import measured_fields
from oombench.runner.processes import running

LAST_WORDS = "import ctypes, os, resource, signal, time\nprint('last words')\n"
FAULTS = {
    "hangs": ("signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)", "timeout", "stopped after 5 s"),
    "chatters": ("while True: print('last words'); time.sleep(0.01)", "timeout", "stopped after 5 s"),
    "crashes": ("resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(0)", "error", "SIGSEGV"),
    "exits": ("ctypes.CDLL(None).exit(1)", "error", "exited with status 1"),
    "exits-with-0": ("ctypes.CDLL(None).exit(0)", "error", "exited with status 0"),
    "raises": ("raise RuntimeError('not CUDA, but out of memory it says')", "error", "RuntimeError"),
    "is-killed": ("os.kill(os.getpid(), signal.SIGKILL)", "error", "SIGKILL"),
    "gets-a-nameless-signal": ("os.kill(os.getpid(), signal.SIGRTMIN + 1)", "error", "killed by signal"),
    "wants-host-memory": (
        "resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)); bytearray(2 << 30)",
        "host-oom",
        "MemoryError",
    ),
}


def test_each_fault_gets_its_outcome_and_its_log_and_the_matrix_goes_on(night):
    night.run(night.script("warm-up", ""))  # so that the clock does not count compiling Python's own modules
    cases = [
        night.script(name, LAST_WORDS + code, **({"timeout": 5} if outcome == "timeout" else {}))
        for name, (code, outcome, _) in FAULTS.items()
    ]

    status, [*records, last], said = night.run(*cases, night.script("fine", ""), "--jobs=2")

    assert (status, last["outcome"]) == (3, "fits"), said
    assert {record["case"]: record["outcome"] for record in records} == {name: FAULTS[name][1] for name in FAULTS}
    for record in records:
        failure = record["failure"]
        assert FAULTS[record["case"]][2] in failure["message"]
        assert (failure["phase"], record["oom"]) == ("script", None)
        assert "last words" in failure["log"]
        assert "last words" in night.log(record["case"])
    assert "ctypes" in night.log("crashes")  # where it crashed


def test_a_failed_install_is_an_outcome_and_is_tried_again_next_time(night, index):
    index.publish("fragile", "1.0", "2024-01-01")
    wheel = index.files.pop("fragile-1.0-py3-none-any.whl")
    cases = [night.script(name, "", requires=[name]) for name in ("absent", "fragile")] + [night.script("fine", "")]

    status, records, _ = night.run(*cases)

    assert (status, [record["outcome"] for record in records]) == (3, ["install-failed", "install-failed", "fits"])
    assert "absent" in night.log("absent")
    index.files["fragile-1.0-py3-none-any.whl"] = wheel
    assert night.run("fragile.yaml")[0] == 0


def test_a_sigkill_while_the_kernel_counts_an_oom_kill_is_host_oom(tmp_path, monkeypatch):
    """The kill is real and the count is not: a real one would take a cgroup, or all of the machine's memory."""
    counts = iter([7, 8])
    monkeypatch.setattr(running, "_host_oom_kills", lambda: next(counts))
    killed = [sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"]

    run = running.run_probe(running.Order(killed, {}, str(tmp_path)), {}, tmp_path, 60, running.Listener())

    fields = measured_fields(run, Device("virtual", Card.model_validate(with_table_figures("t4"))), 60)
    assert (run.status, fields["outcome"]) == (-signal.SIGKILL, "host-oom")
