"""Machines that forbid some system calls, and files for a program to leave alone."""

import os
import sys

# Runs a command with some system calls forbidden, as a container does.
FORBIDDING = """
import ctypes, os, struct, sys
code = [(0x20, 0, 0, 0)]
for number in sys.argv[1].split(","):
    code += [(0x15, 0, 1, int(number)), (6, 0, 0, 0x50001)]
held = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in [*code, (6, 0, 0, 0x7FFF0000)]))
prctl = ctypes.CDLL(None).prctl
assert not prctl(38, 1, 0, 0, 0) and not prctl(22, 2, struct.pack("HP", len(code) + 1, ctypes.addressof(held)), 0, 0)
os.execv(sys.argv[2], sys.argv[2:])
"""
WITHOUT_NAMESPACES = [sys.executable, "-c", FORBIDDING, "165,272,308"]  # mount, unshare, setns
WITHOUT_PTRACE = [sys.executable, "-c", FORBIDDING, "101"]
THEIRS = "weeks of training"


def lay_out(folder, *names):
    """Writes those files. Gives a function that says whether all that is in the folder is still as it is now."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(THEIRS)

    def state():
        paths = [path for path in folder.rglob("*") if path.relative_to(folder).parts[0] not in ("results", "train.py")]
        return {
            path: ((now := os.lstat(path)).st_mode, now.st_ctime_ns, path.is_file() and path.read_bytes())
            for path in paths
        }

    before = state()
    return lambda: state() == before


def written(folder):
    """The small new files of the last program that was run in `folder`."""
    return max((folder / "results" / "logs").glob("*/*.written"), key=lambda kept: kept.stat().st_mtime_ns)


def tree(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
