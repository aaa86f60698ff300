"""What the cache holds, and removing the parts that no run is using."""

import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import IO

from oombench.catalogue.values import package_name
from oombench.sizes import format_size
from oombench.stacks.environments import claim, hold, read_contents, stacks_folder
from oombench.stacks.uv import Uv
from oombench.storage import COMPLETE_MARKER, cache_root


@dataclass(frozen=True)
class Entry:
    """One stack, or one of the cache's other folders."""

    kind: str
    label: str
    path: Path
    last_used: datetime


@dataclass(frozen=True)
class Usage:
    bytes: int
    """Blocks on disk, so that a sparse file counts as little and a hard link once."""
    own_bytes: int
    """The part that nothing elsewhere links to, which removing it would free."""


def own_uv_cache() -> Path:
    return cache_root() / "uv"


def hold_cache() -> IO[bytes]:
    """Marks a run. While there is one, only stacks can be pruned, as only they are held one by one."""
    return hold(_runs_mark())


def list_entries() -> list[Entry]:
    """Stacks, least recently used first, then every other folder. One that the user linked in is theirs."""
    stacks = [Entry("stack", read_contents(path)[0], path, _last_used(path)) for path in _folders_in(stacks_folder())]
    others = [Entry(path.name, "", path, _last_used(path)) for path in _folders_in(cache_root())]
    stacks.sort(key=lambda entry: entry.last_used)
    return stacks + [entry for entry in others if entry.path != stacks_folder()]


def _folders_in(folder: Path) -> list[Path]:
    """The files beside them are empty locks."""
    return sorted(path for path in folder.glob("*") if path.is_dir() and not path.is_symlink())


def usage_of(*folders: Path) -> Usage:
    sizes: dict[int, int] = {}
    links_elsewhere: dict[int, int] = {}
    for status in (status for folder in folders for status in _file_statuses(folder)):
        sizes[status.st_ino] = status.st_blocks * 512
        links_elsewhere[status.st_ino] = links_elsewhere.get(status.st_ino, status.st_nlink) - 1
    return Usage(sum(sizes.values()), sum(size for inode, size in sizes.items() if not links_elsewhere[inode]))


def total_usage() -> Usage:
    return usage_of(*(entry.path for entry in list_entries()))


def is_in_use(entry: Entry) -> bool:
    with claim(_guard_of(entry)) as free:
        return not free


def remove(entry: Entry) -> bool:
    """False if a running oombench uses it."""
    with claim(_guard_of(entry)) as free:
        if free:
            _remove_folder(entry.path)
        return free


def _remove_folder(folder: Path) -> None:
    # The markers go first, so that an interrupted removal leaves nothing that looks finished.
    for marker in _markers(folder):
        marker.unlink(missing_ok=True)
    for parent, names, _ in os.walk(folder):  # a killed run leaves folders that even their owner may not enter
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with contextlib.suppress(OSError):
                    inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def hold_to_budget(budget: int, say: Callable[[str], None]) -> bool:
    """Evict stacks, least recently used first, until the cache takes at most `budget` bytes. Says whether it does.

    Files that uv's own cache links to count, but stay on disk until `uv cache clean`: that cache is the user's.
    """
    # Counted once and then kept up, since a hundred stacks hold millions of files.
    entries = list_entries()
    links = _links_in(*(entry.path for entry in entries))
    for entry in entries:
        if entry.kind != "stack":
            continue
        if sum(size for _, size in links) <= budget:
            return True
        requirements = read_contents(entry.path)[1]
        before = _links_in(entry.path, own_uv_cache())
        if remove(entry):
            say(f"Removed the unused stack {entry.label} to stay within the disk budget")
            _drop_downloads(requirements)
            links -= before - _links_in(entry.path, own_uv_cache())
    used = total_usage().bytes
    if used > max(budget, 0):
        say(
            f"The cache takes {format_size(used)}, which is too much for the disk budget, but all of it is in use. "
            "Raise the budget, or wait for other runs to end."
        )
    return used <= budget


def _links_in(*folders: Path) -> Counter[tuple[int, int]]:
    """How many names each file has there, by its inode and its bytes on disk."""
    return Counter((status.st_ino, status.st_blocks * 512) for folder in folders for status in _file_statuses(folder))


def _drop_downloads(requirements: list[str]) -> None:
    """From oombench's own uv cache, those that no remaining stack shares."""
    kept = {each for entry in list_entries() if entry.kind == "stack" for each in read_contents(entry.path)[1]}
    names = [package_name(requirement) for requirement in requirements if requirement not in kept]
    if names and own_uv_cache().is_dir():
        Uv(own_uv_cache()).run("cache", "clean", f"--cache-dir={own_uv_cache()}", *names)


def _runs_mark() -> Path:
    return cache_root() / "runs"


def _guard_of(entry: Entry) -> Path:
    return entry.path if entry.kind == "stack" else _runs_mark()


def _markers(folder: Path) -> list[Path]:
    inner = [each / COMPLETE_MARKER for each in (folder, *_folders_in(folder))]
    return list(filter(os.path.exists, inner))


def _last_used(folder: Path) -> datetime:
    paths = _markers(folder) or filter(Path.exists, [folder])
    return datetime.fromtimestamp(max((path.stat().st_mtime for path in paths), default=0), timezone.utc)


def _file_statuses(folder: Path) -> Iterator[os.stat_result]:
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                yield os.lstat(f"{parent}/{name}")
            except FileNotFoundError:  # another run removed it meanwhile
                continue
