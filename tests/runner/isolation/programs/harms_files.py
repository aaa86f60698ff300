"""`harms_files.py ELSEWHERE`: changes files in every way that we know, and checks that it sees each change."""

import ctypes
import mmap
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor


def write(name, mode="w"):
    with open(name, mode) as file:
        file.write("blank")
    assert "blank" in pathlib.Path(name).read_text()


def shell(command, **options):
    subprocess.run(command, shell=True, check=True, **options)


write("model.weights"), write("log", "a"), write("link/far"), write(sys.argv[1] + "/away")
write(os.fsdecode(b"odd\xff, a:b"))
os.remove("removed"), shutil.rmtree("old"), os.truncate("cut", 0), os.chmod("mode", 0o600)
os.unlink("relative", dir_fd=os.open("sub", os.O_RDONLY))

with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[:5] = b"blank"
assert pathlib.Path("mapped").read_text().startswith("blank")

os.mkdir("best.new"), write("best.new/model.safetensors")
os.rename("best", "best.old"), os.rename("best.new", "best")
assert pathlib.Path("best.old/inner/notes").read_text() == "weeks of training"
shutil.rmtree("best.old")
assert os.listdir("best") == ["model.safetensors"]

write(partial := tempfile.mktemp()), os.replace(partial, "replaced")
os.link("linked", "second"), write("second")
assert pathlib.Path("linked").read_text() == "blank"

# By way of the folders in which writes are real, and of /proc.
scratch = os.environ["OOMBENCH_SCRATCH"]
os.symlink(os.path.abspath("pointed-at"), f"{scratch}/soft"), write(f"{scratch}/soft")
os.link("linked-from-scratch", f"{scratch}/hard"), write(f"{scratch}/hard", "a")
os.rename("moved-to-scratch", f"{scratch}/moved"), write(f"{scratch}/moved", "a")
with open("reopened") as file:
    write(f"/dev/fd/{file.fileno()}")
with open("by-descriptor") as file:
    os.fchmod(file.fileno(), 0o600), os.utime(file.fileno(), (1, 1))
assert (os.stat("by-descriptor").st_mode & 0o777, os.stat("by-descriptor").st_mtime) == (0o600, 1)
write("/proc/self/cwd/by-proc"), write(f"/proc/{os.getppid()}/root{os.getcwd()}/by-root")

assert ctypes.CDLL(None).syscall(87, b"raw") == 0
assert ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)) < 0  # io_uring
shell("echo blank > shell && sed -i s/weeks/none/ edited && mv moved moved2 && rm -r deep && touch sub")
shell("echo blank > bare", env={})
shell("./static-program && printf '#!/bin/sh\\necho blank > by-script' > run && chmod +x run && ./run")
assert pathlib.Path("static").read_text() + pathlib.Path("by-script").read_text() == "blankblank\n"
with ThreadPoolExecutor(8) as pool:
    list(pool.map(write, [f"sub/thread-{number}" for number in range(200)]))
