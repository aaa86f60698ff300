"""Wheels built from git addresses and local checkouts, once for each state of the source."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from oombench.records.record import Source
from oombench.stacks.checkouts import commit_time, copy_project, git, head_commit, source_of
from oombench.stacks.request import InstallFailed
from oombench.stacks.specs import GitSpec, LocalSpec
from oombench.stacks.uv import Uv
from oombench.storage import build_once, cache_root, digest, digest_files


@dataclass(frozen=True)
class Wheel:
    path: Path
    source: Source
    time: datetime | None
    """Of its commit."""

    @property
    def name(self) -> str:
        return parse_wheel_filename(self.path.name)[0]


def wheel_for(uv: Uv, spec: GitSpec | LocalSpec, python: Path, tag: str, say: Callable[[str], None]) -> Wheel:
    """`python` builds it, and `tag` tells the Pythons apart whose compiled code differs."""
    if isinstance(spec, LocalSpec) and spec.path.is_file():
        return _given_wheel(spec.path)
    state = [spec.subdirectory, _remote_commit(spec)] if isinstance(spec, GitSpec) else [spec, source_of(spec.path)]

    def build(folder: Path) -> None:
        say(f"Building {spec.label}")
        with tempfile.TemporaryDirectory(prefix="oombench-") as scratch:
            copy = Path(scratch, "source")
            project = _fetch(spec, copy) if isinstance(spec, GitSpec) else copy_project(spec.path, copy)
            source = source_of(spec.path if isinstance(spec, LocalSpec) else project)
            time = commit_time(project).isoformat() if source.commit else None
            _build(uv, project, python, folder)
        (folder / "source.json").write_text(json.dumps({"source": source.model_dump(), "time": time}))

    folder = build_once(cache_root() / "wheels" / digest([state, tag]), build)
    notes = json.loads((folder / "source.json").read_text())
    time = datetime.fromisoformat(notes["time"]) if notes["time"] else None
    return Wheel(next(folder.glob("*.whl")), Source(**notes["source"]), time)


def _given_wheel(path: Path) -> Wheel:
    try:
        parse_wheel_filename(path.name)
    except InvalidWheelFilename as error:
        raise InstallFailed(f"{path.name} is not a valid name for a wheel. Give the file its original name.") from error
    contents = digest_files(path.parent, [path])
    folder = cache_root() / "wheels" / contents  # so that a rebuilt wheel makes a new stack
    return Wheel(build_once(folder, partial(shutil.copy, path)) / path.name, Source(edits_digest=contents), None)


def _remote_commit(spec: GitSpec) -> str:
    """What the ref stands for now. A commit stands for itself, and needs no network."""
    ref = spec.ref or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}", ref):
        return ref
    if listed := git(Path("/"), "ls-remote", "--", spec.url, ref).split():
        return " ".join(listed[::2])
    if re.fullmatch(r"[0-9a-f]{7,}", ref):
        return f"{spec.url}@{ref}"
    raise InstallFailed(f"{spec.label}: the repository has no {ref}. Name a branch, a tag or a commit.")


def _fetch(spec: GitSpec, destination: Path) -> Path:
    destination.mkdir()
    git(destination, "init", "--quiet")
    git(destination, "remote", "add", "origin", spec.url)
    try:
        git(destination, "fetch", "--quiet", "--depth=1", "origin", spec.ref or "HEAD")
        wanted = "FETCH_HEAD"
    except InstallFailed:  # an abbreviated commit can be found only in the whole history
        git(destination, "fetch", "--quiet", "origin")
        wanted = spec.ref or "FETCH_HEAD"
    git(destination, "checkout", "--quiet", "--detach", wanted)
    git(destination, "submodule", "update", "--quiet", "--init", "--recursive")
    if not head_commit(destination / spec.subdirectory):
        raise InstallFailed(f"{spec.label}: the repository has no such folder. Correct `subdirectory`.")
    return destination / spec.subdirectory


def _build(uv: Uv, project: Path, python: Path, folder: Path) -> None:
    command = ["build", "--wheel", "--no-sources", f"--python={python}", f"--out-dir={folder}", str(project)]
    try:
        uv.run(*command)
    except InstallFailed as failure:
        try:  # with no network, the stack's own setuptools may do
            uv.run(*command, "--no-build-isolation", env={"PYTHONDONTWRITEBYTECODE": "1"})
        except InstallFailed:
            raise InstallFailed(str(failure)) from None
