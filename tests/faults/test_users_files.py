"""No file that was there before a program is changed, under each guard. The programs here need no torch."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from guards import MACHINES, REFUSERS, THEIRS, WITHOUT_RIGHTS, lay_out, machine, tree
from nights import is_alive, wait_until


def fitted(night, code, inside, *arguments, **fields):
    _, [record], said = night.run(night.script("train", code, **fields), *arguments, inside=inside)
    assert record["outcome"] == "fits", said + night.log("train")
    return record


HARMS = """
import ctypes, mmap, os, pathlib, shutil, subprocess, sys

def write(name, mode="w"):
    with open(name, mode) as file:
        file.write("blank")
    assert "blank" in open(name).read()

def mapped():
    with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:5] = b"blank"
    assert open("mapped").read().startswith("blank")

def saved_safely():
    os.mkdir("best.new")
    write("best.new/model.safetensors")
    os.rename("best", "best.old")
    os.rename("best.new", "best")
    assert open("best.old/inner/notes").read() == "weeks of training"
    shutil.rmtree("best.old")
    assert os.listdir("best") == ["model.safetensors"]

def from_the_temporary_folder():
    write(os.environ["TMPDIR"] + "/partial")
    os.replace(os.environ["TMPDIR"] + "/partial", "replaced")
    assert open("replaced").read() == "blank"

def through_a_second_name():
    os.link("linked", "second")
    write("second")
    os.remove("second")

def by_number(*arguments):
    if ctypes.CDLL(None).syscall(*arguments):
        raise PermissionError

def child(command, **options):
    if subprocess.run(command, shell=True, **options).returncode:
        raise PermissionError

harms = [
    lambda: write("model.weights"), lambda: write("log", "a"), lambda: pathlib.Path("state.json").write_text("{}"),
    mapped, saved_safely, from_the_temporary_folder, through_a_second_name,
    lambda: os.remove("removed"), lambda: shutil.rmtree("old"), lambda: os.truncate("cut", 0),
    lambda: os.chmod("mode", 0o600), lambda: write("link/far"), lambda: write(sys.argv[1] + "/away"),
    lambda: os.unlink("relative", dir_fd=os.open("sub", os.O_RDONLY)), lambda: write(os.fsdecode(b"odd\\xff, a:b")),
    lambda: child("echo blank > shell"), lambda: child("sed -i s/weeks/none/ edited"), lambda: child("mv moved moved2"),
]
if sys.argv[2] != "preloaded":
    harms += [lambda: by_number(87, b"raw"), lambda: child("echo blank > bare", env={})]
refused = 0
for harm in harms:
    try:
        harm()
    except PermissionError:
        refused += 1
assert refused == (0 if "overlay" in sys.argv[2] else len(harms)), refused
"""
HARMED = ["model.weights", "log", "state.json", "mapped", "best/model.safetensors", "best/inner/notes", "replaced"]
HARMED += ["linked", "removed", "old/a/b", "cut", "mode", "sub/relative", os.fsdecode(b"odd\xff, a:b"), "shell"]
HARMED += ["edited", "moved", "raw", "bare"]


@pytest.mark.parametrize("kind", MACHINES)
def test_no_way_of_writing_reaches_a_file_that_was_there(night, tmp_path_factory, kind):
    elsewhere = tmp_path_factory.mktemp("else, where: ")
    (night.folder / "link").symlink_to(elsewhere)
    intact, intact_elsewhere = lay_out(night.folder, *HARMED), lay_out(elsewhere, "far", "away")

    record = fitted(night, HARMS, machine(kind), args=[str(elsewhere), kind])

    assert (intact(), intact_elsewhere()) == (True, True)
    assert {"change to model.weights", "change to mapped", "removal of removed"} <= set(record["held_back"])
    assert f"change to {elsewhere}/far" in record["held_back"]
    assert not list(night.folder.glob("best.*"))
    assert any("refused a change" in caveat for caveat in record["caveats"]) == (kind in REFUSERS)


NEW_FILES = """
import os, pathlib, pickle, shutil, zipfile

def write(name, content="new"):
    os.makedirs(os.path.dirname(name), exist_ok=True)
    pathlib.Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

for name in ("train.log", "runs/events", "config.json", "model.safetensors", "all_results.json", "gone"):
    write("out/" + name)
os.remove("out/gone")
for step in (2, 3, 4):
    write("out/partial/trainer_state.json")
    write("out/partial/optimizer.pt")
    os.rename("out/partial", f"out/checkpoint-{step}")
shutil.rmtree("out/checkpoint-2")
os.symlink("checkpoint-4", "out/newest")
os.symlink("train.log", "out/shortcut")
write("out/epoch_1/last.ckpt"), write("out/epoch_1/state.json"), write("out/epoch_2/samples.txt")
write("out/run_epoch3/model.pt"), write("out/run_epoch3/train.log")
write("out/sharded/.metadata"), write("out/sharded/__0_0.distcp")
write("out/unnamed/a", b'\\2\\0\\0\\0\\0\\0\\0\\0{"x"'), write("out/unnamed/b", b"\\x80\\x04 torch._utils")
write("out/plain.data", pickle.dumps([1]))
with zipfile.ZipFile("out/plain.zip", "w") as archive:
    archive.writestr("a/data.csv", "1")
os.mkdir("out/empty")
"""


@pytest.mark.parametrize("kind", ["overlay without rights", *REFUSERS])
def test_new_files_appear_but_no_weights_and_no_part_of_a_checkpoint(night, kind):
    intact = lay_out(night.folder, "out/checkpoint-1/model.safetensors")

    record = fitted(night, NEW_FILES, machine(kind))

    assert intact()
    assert tree(night.folder / "out") == [
        "all_results.json", "checkpoint-1", "checkpoint-1/model.safetensors", "empty", "epoch_2", "epoch_2/samples.txt",
        "plain.data", "plain.zip", "run_epoch3", "run_epoch3/train.log", "runs", "runs/events", "shortcut", "train.log",
    ]  # fmt: skip
    assert (night.folder / "out" / "shortcut").read_text() == "new"
    names = ["checkpoint-3", "checkpoint-4", "config.json", "epoch_1", "model.safetensors", "newest"]
    names += ["run_epoch3/model.pt", "sharded", "unnamed"]
    assert record["held_back"] == [f"new weights in out/{name}" for name in names]


@pytest.mark.parametrize("kind", REFUSERS)
def test_without_an_overlay_the_write_fails_and_the_record_says_why(night, kind):
    intact = lay_out(night.folder, "notes")

    status, [record], _ = night.run(night.script("train", "open('notes', 'w')"), inside=machine(kind))

    assert (status, intact(), record["held_back"]) == (3, True, ["change to notes"])
    assert record["failure"]["message"].startswith("The program was not allowed to change notes")
    assert "notes was there before the run" in record["failure"]["log"]


KEEPS_WRITING = """
import contextlib, os, time

def harm():
    with contextlib.suppress(OSError):
        open("notes", "w").write("blank")

harm()
os.mkdir("out"), os.mkdir("out/checkpoint-1")
open("out/checkpoint-1/config.json", "w").close()
open("out/log", "w").write(str(os.getpid()))
if not os.fork():
    keeper = int(open(f"/proc/{os.getppid()}/stat").read().split()[3])
    while os.path.exists(f"/proc/{keeper}/fd/0"):
        time.sleep(0.01)
    harm()
    os._exit(0)
time.sleep(600)
"""


@pytest.mark.parametrize("kind", ["overlay without rights", "watch"])
@pytest.mark.parametrize("victim", ["program", "keeper", "oombench"])
def test_sigkill_loses_nothing_and_leaves_the_log_that_was_seen_growing(night, kind, victim):
    intact, log = lay_out(night.folder, "notes"), night.folder / "out" / "log"
    run = night.start(night.script("train", KEEPS_WRITING), inside=machine(kind))
    program = psutil.Process(int(wait_until(lambda: log.exists() and log.read_text(), run)))
    wait_until(program.children, run)
    below = night.descendants(run)
    # From inside, removing the scratch folder would reach the real /dev.
    assert ".files" not in Path(f"/proc/{program.ppid()}/mountinfo").read_text()

    {"program": program, "keeper": program.parent(), "oombench": run}[victim].send_signal(signal.SIGKILL)

    night.finish(run)
    wait_until(lambda: not any(map(is_alive, below)))
    assert (intact(), tree(night.folder / "out")) == (True, ["log"])
    assert victim == "keeper" or tree(Path(night.env["OOMBENCH_CACHE"], "oombench-cache", "scratch")) == []


def test_a_log_that_was_shown_is_followed_as_it_is_replaced_and_removed(night):
    code = """
        import os, time
        def wait_for(name):
            while not os.path.exists(name):
                time.sleep(0.02)
        os.mkdir("out")
        for name in ("kept", "dropped", "taken"):
            open("out/" + name, "w").write("first")
        wait_for("go-on")
        open("out/next", "w").write("second")
        os.replace("out/next", "out/kept")
        os.remove("out/dropped"), os.remove("out/taken")
        assert os.listdir("out") == ["kept"]
    """
    run = night.start(night.script("train", code), inside=machine("overlay"))
    wait_until((night.folder / "out" / "taken").exists, run)
    lay_out(night.folder, "out/saved-by-an-editor")
    (night.folder / "out" / "saved-by-an-editor").replace(night.folder / "out" / "taken")
    (night.folder / "go-on").touch()

    assert night.finish(run)[0] == 0
    assert {file.name: file.read_text() for file in (night.folder / "out").iterdir()} == {
        "kept": "second",
        "taken": THEIRS,
    }


def test_mounts_in_the_working_folder_shared_memory_and_a_cache_among_the_files(night):
    machine("overlay")
    night.env["OOMBENCH_CACHE"] = str(night.folder / "cache")
    intact = lay_out(night.folder, "notes", "best/model.bin", "cache/mine")
    (night.folder / "large").write_bytes(bytes(2 << 20))
    (night.folder / "my disk").mkdir()
    mounts = (
        "mount -t tmpfs tmpfs 'my disk' && mount -t tmpfs tmpfs /dev/shm && echo theirs | tee 'my disk/a' /dev/shm/a"
    )
    around = f'{mounts} >/dev/null; "$@"; grep -r . my* /dev/shm | sort > found'
    code = """
        import multiprocessing, os
        for name in ("notes", "best/model.bin", "cache/mine", "my disk/a", "my disk/new", "new", "/dev/null"):
            open(name, "w").write("blank")
        for name in ("large", "/dev/shm/a"):
            assert not os.access(name, os.W_OK)
        multiprocessing.Lock(), os.openpty()
    """

    fitted(night, code, ["unshare", "-rm", "sh", "-c", around, "sh", *WITHOUT_RIGHTS])

    assert (intact(), (night.folder / "new").read_text()) == (True, "blank")
    assert (night.folder / "found").read_text().splitlines() == [
        "/dev/shm/a:theirs",
        "my disk/a:theirs",
        "my disk/new:blank",
    ]
    assert tree(night.folder / "cache" / "oombench-cache" / "scratch") == []


@pytest.mark.parametrize("kind", ["overlay", "watch"])
def test_a_second_start_finds_nothing_of_the_first(night, kind):
    code = f"""
        import os, sys, time
        from oombench_probe.programs.hub import _start_again_with
        os.mkdir("out")
        open("out/log", "a").write("once")
        if not os.path.exists({str(marker := Path(night.env["OOMBENCH_CACHE"], "oombench-cache", "compiled", kind))!r}):
            open({str(marker)!r}, "w").close()
            while not os.path.exists("go-on"):
                time.sleep(0.02)
            _start_again_with("nobody/nothing")
    """
    night.env["HF_HUB_OFFLINE"] = "1"
    run = night.start(night.script("train", code), inside=machine(kind))
    wait_until((night.folder / "out" / "log").exists, run)
    (night.folder / "go-on").touch()

    status, _, said = night.finish(run)
    assert (status, (night.folder / "out" / "log").read_text()) == (0, "once"), said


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
    fitted(night, code, [])


@pytest.mark.parametrize("version", ["3.9", "3.10"])
def test_pathlib_of_an_old_python_is_guarded_too(night, version):
    listing = (
        subprocess.run(["uv", "python", "find", version], capture_output=True, text=True)
        if shutil.which("uv")
        else None
    )
    found = [*Path.home().glob(f".pyenv/versions/{version}.*/bin/python"), *(listing.stdout.split() if listing else [])]
    if not found:
        pytest.skip(f"no Python {version} here")
    subprocess.run([found[0], "-m", "venv", "--without-pip", night.folder / "env"], check=True)
    (torch := night.folder / "env" / "lib" / f"python{version}" / "site-packages" / "torch").mkdir()
    (torch / "version.py").write_text("cuda = '12.1'\n")
    intact = lay_out(night.folder, "a.pt", "b.pt")
    code = """
        import contextlib, json, pathlib, sys
        for harm in (lambda: pathlib.Path("a.pt").write_text(""), pathlib.Path("b.pt").unlink):
            with contextlib.suppress(PermissionError):
                harm()
        json.dump(sys.version, open("version", "w"))
    """

    record = fitted(night, code, [], "--stack", night.folder / "env" / "bin" / "python")

    assert (intact(), record["held_back"]) == (True, ["change to a.pt", "removal of b.pt"])
    assert json.loads((night.folder / "version").read_text()).startswith(version)
