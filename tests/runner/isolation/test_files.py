"""Nothing that a program writes reaches the user's folders. The programs here need no torch."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from commands import oombench
from guards import WITHOUT_NAMESPACES, WITHOUT_PTRACE, lay_out, tree, written
from nights import is_alive, wait_until

PROGRAMS = Path(__file__).with_name("programs")
HARMED = ["model.weights", "log", "mapped", "best/model.safetensors", "best/inner/notes", "replaced", "linked"]
HARMED += ["removed", "old/a/b", "cut", "mode", "sub/relative", os.fsdecode(b"odd\xff, a:b"), "shell", "edited"]
HARMED += ["moved", "raw", "bare", "pointed-at", "linked-from-scratch", "moved-to-scratch", "reopened", "static"]
HARMED += ["by-descriptor", "by-proc", "by-root", "by-script", "deep/a/b/c/d/e/f/g/h", "deep/z"]
STATIC = '#include <stdio.h>\nint main(void) { return fputs("blank", fopen("static", "w")) < 0; }'


def fitted(night, case, inside=()):
    _, [record], said = night.run(case, inside=inside)
    assert record["outcome"] == "fits", said + night.log("train")
    return record


@pytest.mark.parametrize("machine", [[], WITHOUT_NAMESPACES], ids=["with namespaces", "without"])
def test_no_way_of_writing_reaches_the_users_folders(night, tmp_path_factory, machine):
    elsewhere = tmp_path_factory.mktemp("else, where: ")
    (night.folder / "link").symlink_to(elsewhere)
    compiling = ["cc", "-static", "-xc", "-", "-o", night.folder / "static-program"]
    subprocess.run(compiling, input=STATIC, text=True, check=True)
    case = night.script("train", (PROGRAMS / "harms_files.py").read_text(), args=[str(elsewhere)])
    intact, intact_elsewhere = lay_out(night.folder, *HARMED), lay_out(elsewhere, "far", "away")

    record = fitted(night, case, machine)

    assert (intact(), intact_elsewhere()) == (True, True)
    assert {"change to mapped", "removal of removed", "removal of deep", "new second"} <= set(record["held_back"])
    assert f"change to {elsewhere}/far" in record["held_back"]


def test_a_program_sees_what_it_would_without_oombench(night):
    for twin in ("bare", "kept"):
        for seed in range(120):
            chance, folder = random.Random(seed), night.folder / twin / str(seed)
            lay_out(folder, "a/a/a", "a/b", "b/a", chance.choice(["b/b/c", "b/c", "a/c/b"]))
            (folder / "c").symlink_to(chance.choice(["a", "b/a", "a/a", "b/b", folder / "b"]))
    program = PROGRAMS / "random_file_calls.py"
    bare = subprocess.run([sys.executable, program, "bare"], cwd=night.folder, capture_output=True, text=True)
    case = night.script("train", program.read_text(), args=["kept"])
    intact = lay_out(night.folder)

    fitted(night, case)

    assert len(bare.stdout.splitlines()) > 120 * 60
    assert night.log("train").splitlines() == bare.stdout.splitlines()
    assert intact()


def test_small_new_files_are_kept_beside_the_log_and_are_no_records(night):
    code = """
        import os
        os.makedirs("out/inner")
        for name, size in {"model.safetensors": 10, "inner/metrics.json": 10, "train.log": 2 << 20}.items():
            open("out/" + name, "wb").write(b"1" * size)
        os.rename("theirs", "out/theirs")
    """
    case = night.script("train", code)
    intact = lay_out(night.folder, "theirs")

    assert fitted(night, case)["held_back"] == ["removal of theirs", "new out"]

    assert intact()
    assert tree(written(night.folder) / "out") == ["inner", "inner/metrics.json", "model.safetensors"]
    reported = oombench("report", cwd=night.folder)
    assert (reported.returncode, "metrics.json" in reported.stderr) == (0, False)
    assert not list((night.folder / "site").rglob("metrics.json"))


def test_shared_memory_and_devices_work_and_nothing_stays(night):
    code = """
        import multiprocessing, multiprocessing.shared_memory, os, sys
        multiprocessing.Lock(), os.openpty(), open("/dev/null", "w").write("gone")
        open(sys.argv[1], "w").write("stays")
        assert os.stat(sys.argv[1]).st_dev == int(sys.argv[2])
    """
    left = Path("/dev/shm", f"left-by-{os.getpid()}")
    fitted(night, night.script("train", code, args=[str(left), str(left.parent.stat().st_dev)]))
    assert not left.exists()


KEEPS_WRITING = """
import os, sys, time
os.mkdir("out")
if not os.fork():
    while True:
        open("notes", "w").write("blank")
open(sys.argv[1], "w").write(str(os.getpid()))
time.sleep(600)
"""


@pytest.mark.parametrize("victim", ["program", "keeper", "oombench"])
def test_sigkill_leaves_nothing(night, victim):
    case = night.script("train", KEEPS_WRITING, args=[str(said := night.shared / "pid")])
    intact = lay_out(night.folder, "notes")
    run = night.start(case)
    program = psutil.Process(int(wait_until(lambda: said.exists() and said.read_text(), run)))
    below = night.descendants(run)
    copy_of_shared_memory = Path("/dev/shm", f"oombench-{Path(program.parent().cmdline()[-1]).name}")
    assert copy_of_shared_memory.exists()

    {"program": program, "keeper": program.parent(), "oombench": run}[victim].send_signal(signal.SIGKILL)

    night.finish(run)
    wait_until(lambda: not any(map(is_alive, below)))
    assert (intact(), copy_of_shared_memory.exists()) == (True, False)
    assert list(night.cache.joinpath("scratch").glob("*/*")) == []


def test_a_machine_that_forbids_the_guard_runs_nothing(night):
    case = night.script("train", "open('notes', 'w')")
    intact = lay_out(night.folder, "notes")

    status, records, said = night.run(case, inside=WITHOUT_PTRACE)

    assert (status, records, intact()) == (2, [], True)
    assert "SYS_PTRACE" in said


def test_zeros_take_no_disk_and_read_back(night):
    code = """
        import os
        content = b"head" + bytes(32 << 20) + b"middle" + bytes(100_000)
        for mode in ("wb", "r+b", "ab"):
            with open("blank", mode) as file:
                file.write(content)
            assert open("blank", "rb").read() == content * (1 + (mode == "ab"))
            assert (os.stat("blank").st_blocks * 512 < 1 << 20) == (mode == "wb")
    """
    fitted(night, night.script("train", code))
