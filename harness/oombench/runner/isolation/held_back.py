"""Where a program's writes are held, and what is told and kept of them afterwards."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from oombench.runner.isolation.files import Change, PrivateFiles, Use, is_within

_LARGEST_KEPT, _MOST_BYTES_KEPT, _MOST_FILES_KEPT = 1 << 20, 32 << 20, 1000
_LINES_OF_A_KIND = 40
_SHARED_MEMORY = "/dev/shm"
_SIGN = "changed-files"
_OUTSIDE = "_root"


def _stores(scratch: Path) -> dict[str, Path]:
    """Shared memory must stay memory, since a GPU pins its pages."""
    shared_memory = Path(_SHARED_MEMORY).resolve()
    in_memory = {str(shared_memory): shared_memory / f"oombench-{scratch.name}"}
    return {"/": scratch.resolve().with_suffix(".files"), **(in_memory if os.access(shared_memory, os.W_OK) else {})}


def private_files(scratch: Path, shared: Sequence[str], made_before: Iterable[Change] = ()) -> PrivateFiles:
    """`made_before` are new files that it is to start with."""
    copies = {}
    for folder, store in _stores(scratch).items():
        store.mkdir(mode=0o700, exist_ok=True)
        copies[folder] = tempfile.mkdtemp(dir=store, prefix="")
    files = PrivateFiles(copies, ["/proc", "/sys", str(scratch.resolve()), *shared], (scratch / _SIGN).touch)
    for change in made_before:
        place = files.locate(change.path, Use.NAME, follow=False, thread=os.getpid())
        assert place
        if stat.S_ISDIR(os.lstat(change.copy).st_mode):
            Path(place).mkdir(exist_ok=True)
        else:
            Path(place).unlink(missing_ok=True)
            shutil.copy2(change.copy, place, follow_symlinks=False)
    return files


def variables(scratch: Path) -> dict[str, str]:
    """For the probe's stat.c."""
    return {"OOMBENCH_CHANGED_FILES": str(scratch / _SIGN)}


def remove_private_files(scratch: Path) -> None:
    for store in _stores(scratch).values():
        remove_folder(store)


def remove_folder(folder: Path | str) -> None:
    """A program may leave folders that even their owner cannot change."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def describe(changes: Sequence[Change], cwd: str, env: dict[str, str]) -> list[str]:
    """The record's `held_back`. What libraries leave in temporary folders and caches would drown the rest."""
    cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME')}/.cache"
    unsaid = [os.path.realpath(folder) for folder in (env.get("TMPDIR") or "/tmp", _SHARED_MEMORY, cache)]
    lines = []
    for kind in ("change to", "removal of", "new"):
        paths = {change.path for change in changes if change.kind == kind}
        if kind == "new":
            paths = {path for path in paths if is_within(path, cwd) or not any(is_within(path, u) for u in unsaid)}
        outermost = sorted(_from(cwd, path) for path in paths if os.path.dirname(path) not in paths)
        lines += [f"{kind} {path}" for path in outermost[:_LINES_OF_A_KIND]]
        if more := len(outermost[_LINES_OF_A_KIND:]):
            lines.append(f"{kind} {more} more")
    return [os.fsencode(line).decode(errors="backslashreplace") for line in lines]


def keep_small_files(changes: Sequence[Change], cwd: str, folder: Path) -> None:
    """Copies the new ones, first those of the working folder, and of those first the smallest."""
    new = [(os.lstat(change.copy), change) for change in changes if change.kind == "new"]
    small = [
        (not is_within(change.path, cwd), status.st_size, change)
        for status, change in new
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_KEPT and not change.is_moved
    ]
    room = _MOST_BYTES_KEPT
    for is_outside, size, change in sorted(small)[:_MOST_FILES_KEPT]:
        if (room := room - size) < 0:
            return
        target = folder / (_OUTSIDE + change.path if is_outside else _from(cwd, change.path))
        with contextlib.suppress(OSError):  # the program made it unreadable
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(change.copy, target)


def _from(cwd: str, path: str) -> str:
    return os.path.relpath(path, cwd) if is_within(path, cwd) else path
