"""A program's own view of the file system: a copy that is made only as far as the program changes it.

Each path of a system call is looked up here, and the kernel is given the place that stands for it. So the kernel
still does all the work, and gives its own errors. An entry that is to be renamed, removed or listed first gets an empty
**placeholder** of its type in the copy. That stands for the user's own, wherever it is moved, until it is written to.
"""

import contextlib
import errno
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from os.path import join
from typing import Literal, NamedTuple

_PLACEHOLDERS_TIME = 86_400 * 10**9  # tells one from a later file that got its inode
_MOST_LINKS = 40
_LINK_TO_AN_OPEN_FILE = re.compile(r"/proc/\d+/.*")


class Use(Enum):
    LOOK = auto()
    READ = auto()
    """Opens it, and so may list it."""
    MAKE = auto()
    """Fails if it is there."""
    NAME = auto()
    """Links, renames or removes the name, and leaves what it holds alone."""
    CHANGE = auto()
    """Its mode, owner, times or size."""
    WRITE = auto()
    OVERWRITE = auto()


class Change(NamedTuple):
    kind: Literal["new", "change to", "removal of"]
    path: str
    copy: str
    is_moved: bool = False
    """It is one of the user's under a new name."""


class _Entry(NamedTuple):
    path: str
    """As the program knows it, free of links."""
    copy: str | None
    original: str | None = None
    """The user's file or folder that it still stands for."""
    taken: set[str] | None = None
    """Of a folder with both: the names for which the copy alone counts."""

    @property
    def place(self) -> str:
        return self.original or self.copy or ""


class PrivateFiles:
    def __init__(self, copies: Mapping[str, str], shared: Iterable[str], on_change: Callable[[], None]) -> None:
        """`copies` gives an empty folder for "/", and for any other whose copy must lie on its own file system.

        Writes in the `shared` folders are real. `on_change` is called before the first that is not.
        """
        self._originals: dict[tuple[int, int], str] = {}
        self._taken: dict[tuple[int, int], set[str]] = {}
        self._opened_as: dict[str, str] = {}
        self.copies, self._on_change, self._is_changed = dict(copies), on_change, False
        self._fixed = {folder: _Entry(folder, folder) for folder in shared}
        self._known_folders: dict[str, tuple[list[_Entry], bool]] = {}
        for path, copy in copies.items():
            self._note_placeholder(copy, path)
            # /proc shows a program where its files really are, and such a path must work too.
            self._fixed[path] = self._fixed[copy] = self._entry_at(path, copy)

    def locate(self, path: str, use: Use, follow: bool, thread: int) -> str | None:
        """Where the kernel is to go for an absolute path; None if that path leads there. Raises the call's error."""
        only_reads = use in (Use.LOOK, Use.READ)
        if only_reads and not self._is_changed:
            return None
        last = path.rpartition("/")[2]
        ending = {"": "/", ".": "/.", "..": "/."}.get(last, "")
        follow = follow or ending == "/." or (ending == "/" and use not in (Use.MAKE, Use.NAME))
        if not only_reads:
            self.forget_lookups()
        trail, is_diverted = self._walk(path, follow, thread)
        if ending and use is Use.OVERWRITE:
            raise OSError(errno.EISDIR, path)
        place = self._to_read(trail, use) if only_reads else self._to_change(trail, use)
        return place + ending if is_diverted or place != trail[-1].path else None

    def forget_lookups(self) -> None:
        self._known_folders.clear()

    def path_of(self, place: str) -> str:
        """The program's name for what the kernel knows as `place`."""
        for path, copy in self.copies.items():
            if is_within(place, copy):
                return os.path.normpath(join(path, os.path.relpath(place, copy)))
        return place

    def changes(self) -> list[Change]:
        """A folder comes before what it holds."""
        return [change for root in self.copies for change in self._compare(self._fixed[root], is_new=False)]

    # ---- finding an entry ----

    def _walk(self, path: str, follow: bool, thread: int) -> tuple[list[_Entry], bool]:
        """The entries from the root to the last one, and whether the way led through any that only the copy has."""
        folder, _, last = path.rpartition("/")
        if known := self._known_folders.get(folder):  # imports look into the same folders thousands of times
            return self._walk_on(list(known[0]), known[1], [last], follow, thread)
        if not last:
            return self._walk_on([self._fixed["/"]], False, path.split("/"), follow, thread)
        passed: list[str] = []
        trail, is_diverted = self._walk_on([self._fixed["/"]], False, [*folder.split("/"), "."], True, thread, passed)
        if not passed:  # links in /proc differ by process, and anybody may change one of the user's
            self._known_folders[folder] = list(trail), is_diverted
        return self._walk_on(trail, is_diverted, [last], follow, thread)

    def _walk_on(
        self,
        trail: list[_Entry],
        is_diverted: bool,
        names: list[str],
        follow: bool,
        thread: int,
        links: list[str] | None = None,
    ) -> tuple[list[_Entry], bool]:
        waiting, links = [name for name in reversed(names) if name], [] if links is None else links
        while waiting:
            if (name := waiting.pop()) in (".", ".."):
                trail = trail[:-1] or trail if name == ".." else trail
                continue
            entry = self._child(trail[-1], name)
            is_diverted |= entry.place != entry.path or entry.path != join(trail[-1].path, name)
            mode = _mode(entry.place) if waiting or follow else 0
            if stat.S_ISLNK(mode) and (target := self._target(entry.place, thread)):
                links.append(entry.path)
                if len(links) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, entry.path)
                trail = [self._fixed["/"]] if target.startswith("/") else trail
                waiting += filter(None, reversed(target.split("/")))
            elif waiting and not stat.S_ISDIR(mode):
                raise OSError(errno.ENOTDIR if mode else errno.ENOENT, entry.path)
            else:
                trail = [entry] if entry.path == "/" else [*trail, entry]
        return trail, is_diverted

    def _target(self, link: str, thread: int) -> str | None:
        """None where only the kernel can follow it, as to a pipe or to a file that has no name."""
        if link in ("/proc/self", "/proc/thread-self"):
            return str(thread)
        target = os.readlink(link)
        if not _LINK_TO_AN_OPEN_FILE.fullmatch(link):
            return target
        return self._opened_as.get(target, target) if target.startswith("/") and os.path.lexists(target) else None

    def _child(self, folder: _Entry, name: str) -> _Entry:
        if fixed := self._fixed.get(path := join(folder.path, name)):
            return fixed
        if folder.original and name not in (folder.taken or ()):
            return _Entry(path, None, join(folder.original, name))
        return self._entry_at(path, join(folder.copy or "", name))

    def _entry_at(self, path: str, copy: str) -> _Entry:
        try:
            status = os.lstat(copy)
        except FileNotFoundError:
            return _Entry(path, copy)
        if stat.S_ISDIR(status.st_mode):
            taken = self._taken.get(_inode(status))
            return _Entry(path, copy, None if taken is None else self._originals[_inode(status)], taken)
        is_placeholder = status.st_mtime_ns == _PLACEHOLDERS_TIME
        return _Entry(path, copy, self._originals.get(_inode(status)) if is_placeholder else None)

    # ---- making it ready for a call ----

    def _to_read(self, trail: list[_Entry], use: Use) -> str:
        entry = trail[-1]
        # An open folder is known by its place, so one that was moved cannot be opened as the original.
        is_moved_folder = entry.original not in (None, entry.path) and stat.S_ISDIR(_mode(entry.place))
        if not entry.taken and not is_moved_folder:
            if entry.original and use is Use.READ:
                self._opened_as[entry.original] = entry.path
            return entry.place
        entry = self._in_copy(trail)
        if use is Use.READ:
            self._fill(entry)
        return entry.copy or ""

    def _to_change(self, trail: list[_Entry], use: Use) -> str:
        mode = _mode(trail[-1].original) if trail[-1].original else 0
        if use is Use.MAKE and mode:
            raise OSError(errno.EEXIST, trail[-1].path)
        if use in (Use.WRITE, Use.OVERWRITE) and stat.S_ISCHR(mode):
            return trail[-1].place
        if use is not Use.NAME and mode and stat.S_IFMT(mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            raise OSError(errno.EACCES, "a pipe or a device of somebody else's")
        entry = self._in_copy(trail)
        assert entry.copy
        if not entry.original or entry.path in self.copies:
            return entry.copy
        if stat.S_ISDIR(mode):  # it may be removed, and another folder may then get its inode
            self._fill(entry)
            del self._taken[_inode(os.lstat(entry.copy))]
        elif use is not Use.NAME:
            if stat.S_ISREG(mode) and not (use is Use.OVERWRITE and os.access(entry.original, os.W_OK)):
                shutil.copyfile(entry.original, entry.copy)
            shutil.copystat(entry.original, entry.copy, follow_symlinks=False)
            del self._originals[_inode(os.lstat(entry.copy))]
        return entry.copy

    def _in_copy(self, trail: list[_Entry]) -> _Entry:
        entry = trail[-1]
        if entry.copy:
            return entry
        return self._take(self._in_copy(trail[:-1]), os.path.basename(entry.path))

    def _fill(self, folder: _Entry) -> None:
        for name in os.listdir(folder.place):
            self._take(folder, name)

    def _take(self, folder: _Entry, name: str) -> _Entry:
        assert folder.copy
        assert folder.taken is not None
        original, copy = join(folder.place, name), join(folder.copy, name)
        if not self._is_changed:
            self._is_changed = True
            self._on_change()
        if name not in folder.taken:
            self.forget_lookups()
            if mode := _mode(original):
                _make_placeholder(copy, mode)
                self._note_placeholder(copy, original)
            folder.taken.add(name)
        return self._entry_at(join(folder.path, name), copy)

    def _note_placeholder(self, copy: str, original: str) -> None:
        status = os.lstat(copy)
        self._originals[_inode(status)] = original
        if stat.S_ISDIR(status.st_mode):
            self._taken[_inode(status)] = set()

    # ---- afterwards ----

    def _compare(self, folder: _Entry, is_new: bool) -> Iterator[Change]:
        assert folder.copy
        own, theirs = _names(folder.copy), set() if is_new else _names(folder.path)
        for name in sorted(own | (folder.taken or set() if folder.original == folder.path else theirs)):
            if (path := join(folder.path, name)) in self._fixed:
                continue
            entry = self._entry_at(path, copy := join(folder.copy, name))
            is_folder = stat.S_ISDIR(_mode(copy))
            if name not in own:
                if name in theirs:
                    yield Change("removal of", path, copy)
            elif name not in theirs:
                yield Change("new", path, copy, is_moved=bool(entry.original))
                yield from self._compare(entry, is_new=True) if is_folder else ()
            elif is_folder and stat.S_ISDIR(_mode(path)):
                yield from self._compare(entry, is_new=False)
            elif entry.original != path and _version(copy) != _version(path):
                yield Change("change to", path, copy)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _make_placeholder(copy: str, mode: int) -> None:
    if stat.S_ISDIR(mode):
        os.mkdir(copy, stat.S_IMODE(mode) | stat.S_IRWXU)
        return
    if stat.S_ISLNK(mode):
        os.symlink("placeholder", copy)
    else:
        os.close(os.open(copy, os.O_CREAT | os.O_EXCL, 0o600))
    os.utime(copy, ns=(_PLACEHOLDERS_TIME, _PLACEHOLDERS_TIME), follow_symlinks=False)


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except FileNotFoundError:
        return 0


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _version(path: str) -> tuple[int, int, int]:
    status = os.lstat(path)
    return status.st_mode, status.st_size, status.st_mtime_ns


def _names(folder: str) -> set[str]:
    with contextlib.suppress(OSError):
        return set(os.listdir(folder))
    return set()
