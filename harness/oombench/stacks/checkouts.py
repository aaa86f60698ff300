"""Reading a project's folder, as git sees it where it can. Nothing here writes to it."""

import hashlib
import os
import re
import shutil
import subprocess
from datetime import datetime, timezone
from pathlib import Path

from oombench.records.record import Source
from oombench.stacks.request import InstallFailed
from oombench.stacks.uv import publishable
from oombench.storage import digest

_BY_PRODUCTS = re.compile(r"__pycache__|\..+|.+\.egg-info")
# Records written into a checkout are no edit of it; else each run would make the one before it stale.
_RECORD = re.compile(r".*_(gpu|virtual)_\d{8}T\d{6}_[0-9a-f]{8}\.json")
# A hook that runs oombench sets these for its own repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def git(folder: Path, *arguments: str) -> str:
    """Raises InstallFailed."""
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
    try:
        finished = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, env=env, input=b"")
    except FileNotFoundError as error:
        raise InstallFailed("git was not found, and checkouts and git URLs need it. Install git.") from error
    if finished.returncode:
        raise InstallFailed(f"git {arguments[0]} failed: {publishable(finished.stderr.decode(errors='replace'))}")
    return os.fsdecode(finished.stdout)


def head_commit(folder: Path) -> str | None:
    """None for a folder that git does not track, even if it lies inside another project's repository."""
    try:
        return git(folder, "rev-parse", "HEAD").strip() if git(folder, "ls-tree", "HEAD") else None
    except InstallFailed:
        return None


def commit_time(folder: Path) -> datetime:
    return datetime.fromtimestamp(int(git(folder, "log", "-1", "--format=%ct").split()[-1]), timezone.utc)


def source_of(folder: Path) -> Source:
    commit = head_commit(folder)
    edited = _edited_files(folder) if commit else _plain_files(folder)
    edits = {name: _contents(folder / name) for name in edited if not _RECORD.fullmatch(name)}
    return Source(commit=commit, edits_digest=digest(edits) if edits else None)


def copy_project(folder: Path, destination: Path) -> Path:
    """A copy to build in, since builds leave files behind. Returns the project's place in it."""
    if not head_commit(folder):
        _copy_files(folder, _plain_files(folder), destination)
        return destination
    root = Path(git(folder, "rev-parse", "--show-toplevel").rstrip("\n"))
    # With its history, from which some projects take their version.
    git(root, "clone", "--quiet", "--shared", "--no-checkout", ".", str(destination))
    git(destination, "reset", "--quiet", git(root, "rev-parse", "HEAD").strip())
    _copy_files(root, _listed(root, "ls-files", "--cached", "--others", "--exclude-standard"), destination)
    return destination / folder.resolve().relative_to(root)


def _listed(folder: Path, *arguments: str) -> list[str]:
    return [name for name in git(folder, *arguments, "-z").split("\0") if name]


def _edited_files(folder: Path) -> list[str]:
    """Unlike `git diff`, `git status` heeds GIT_OPTIONAL_LOCKS, and leaves the index as it is."""
    entries = _listed(folder, "status", "--porcelain", "--no-renames", "--untracked-files=all", ".")
    prefix = git(folder, "rev-parse", "--show-prefix").removesuffix("\n")
    return [entry[len("XY ") :].removeprefix(prefix).rstrip("/") for entry in entries]


def _plain_files(folder: Path) -> list[str]:
    names = []
    for parent, folders, files in os.walk(folder):
        skipped = {"build", "dist"} if Path(parent) == folder else set()
        folders[:] = [
            name
            for name in folders
            if not (name in skipped or _BY_PRODUCTS.fullmatch(name) or Path(parent, name, "pyvenv.cfg").exists())
        ]
        names += [Path(parent, name).relative_to(folder).as_posix() for name in files]
    return sorted(names)


def _contents(path: Path) -> str | None:
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    if path.is_symlink():
        return str(path.readlink())
    return digest(source_of(path)) if path.is_dir() else None


def _copy_files(root: Path, names: list[str], destination: Path) -> None:
    for name in names:
        source, copy = root / name, destination / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_file():
            shutil.copy(source, copy)
        elif source.is_symlink():
            copy.symlink_to(source.readlink())
        elif source.is_dir():  # a submodule
            _copy_files(source, _plain_files(source), copy)
