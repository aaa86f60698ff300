"""The versions that `verify`, `bisect` and `sweep` run, and the cases that a package bears on."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from oombench.analyses.trials import Point
from oombench.catalogue.case import Case, checked_package
from oombench.catalogue.packages import libraries_for
from oombench.catalogue.values import package_name, parse_date
from oombench.errors import UserError
from oombench.planning.stack_choice import request_for
from oombench.stacks.checkouts import git
from oombench.stacks.dated import resolve_dated
from oombench.stacks.inventory import take_inventory
from oombench.stacks.request import InstallFailed, StackRequest
from oombench.stacks.resolving import Release, releases_downwards
from oombench.stacks.specs import GitSpec, ReleaseSpec, parse_spec
from oombench.stacks.uv import Uv
from oombench.stacks.wheels import wheel_for


@dataclass(frozen=True)
class History:
    noun: str
    """What a point is."""
    points: Sequence[Point]
    """Oldest first."""
    package: str | None = None


def python_of(request: StackRequest) -> str:
    """Which releases there are depends on it. Nothing is installed to find out."""
    try:
        if request.python:
            return take_inventory(request.python, {}).minor_version
        return resolve_dated(Uv(), request).python
    except InstallFailed as failure:
        raise UserError(f"The stack {request.name} cannot be used: {failure} Choose another with --stack.") from None


def release_history(package: str, ends: tuple[str, str], stack: str, python: str) -> History:
    package = package_option(package)
    oldest, newest = sorted(ends, key=_version)
    _require_two(_version(oldest), _version(newest))
    releases = (release.version for release in _listed_releases(package, python, at_most=newest))
    found = list(itertools.takewhile(lambda version: Version(version) >= Version(oldest), releases))
    if not found:
        raise UserError(
            f"The index has no release of {package} from {oldest} to {newest}. Check the name and versions."
        )
    # An end is taken at the user's word even if it is yanked or a pre-release.
    versions = {Version(version): version for version in (oldest, newest, *found)}
    names = [versions[version] for version in sorted(versions)]
    return History("release", [release_point(package, name, stack) for name in names], package)


def package_option(name: str) -> str:
    try:
        return checked_package(name)
    except ValueError as mistake:
        raise UserError(f"--package: {mistake}") from None


def _listed_releases(package: str, python: str, at_most: str | None = None) -> Iterator[Release]:
    """Newest first."""
    try:
        yield from releases_downwards(Uv(), package, python, at_most)
    except InstallFailed as failure:
        raise UserError(f"Cannot list the releases of {package}: {failure} Check the network.") from None


def release_point(package: str, version: str, stack: str) -> Point:
    return Point(version, f"{package} {version}", stack, (f"{package}=={version}",))


def date_history(ends: tuple[str, str]) -> History:
    oldest, newest = sorted(map(_date, ends))
    _require_two(oldest, newest)
    days = [(oldest + timedelta(days=offset)).isoformat() for offset in range((newest - oldest).days + 1)]
    return History("day", [Point(day, day, day) for day in days])


def commit_history(checkout: Path, ends: tuple[str, str], stack: str) -> History:
    """Along first parents, so that a merged branch is one point."""
    checkout = checkout.expanduser().resolve()
    first, second = (_commit(checkout, end) for end in ends)
    _require_two(first, second)
    for older, newer in ((first, second), (second, first)):
        if not git(checkout, "rev-list", "--max-count=1", f"{newer}..{older}"):
            between = git(checkout, "rev-list", "--first-parent", "--ancestry-path", "--reverse", f"{older}..{newer}")
            commits = list(dict.fromkeys([older, *between.split(), newer]))
            return History("commit", _commit_points(checkout, commits, stack))
    raise UserError(f"Neither of {ends[0]} and {ends[1]} is an ancestor of the other. Use their merge base as one end.")


def _commit_points(checkout: Path, commits: list[str], stack: str) -> list[Point]:
    root = git(checkout, "rev-parse", "--show-toplevel").rstrip("\n")
    subdirectory = git(checkout, "rev-parse", "--show-prefix").rstrip("/\n")
    log = git(checkout, "log", "--no-show-signature", "--format=%H %s", commits[-1], "--not", f"{commits[0]}^@")
    subjects = {line[:40]: line[41:] for line in log.split("\n")}
    return [
        Point(each, f"{each[:10]} ({subjects[each]})", stack, (GitSpec(f"file://{root}", each, subdirectory).text,))
        for each in commits
    ]


def _version(text: str) -> Version:
    try:
        return Version(text)
    except InvalidVersion:
        raise UserError(f"{text!r} is not a version. For commits, give --checkout in place of --package.") from None


def _date(text: str) -> date:
    try:
        return parse_date(text)
    except ValueError:
        raise UserError(f"{text!r} is not a date. For versions add --package, and for commits --checkout.") from None


def _commit(checkout: Path, ref: str) -> str:
    try:
        return git(checkout, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").strip()
    except InstallFailed:
        raise UserError(
            f"{checkout} has no commit {ref!r}. Name a git checkout, and a commit, tag or branch of it."
        ) from None


def _require_two(one: object, other: object) -> None:
    if one == other:
        raise UserError(f"--good and --bad are both {one}. Give one from each side of the change.")


class DatedRelease(NamedTuple):
    version: str
    day: date


@dataclass(frozen=True)
class Releases:
    package: str
    row: tuple[DatedRelease, ...]
    """By version. It starts with the last one from before the range, to which the first within it is compared."""
    newest: DatedRelease
    """Today's, which may lie beyond the range."""


@cache  # cases share them, and each release costs a call of uv
def releases_between(package: str, since: date, until: date, python: str) -> Releases:
    found = []
    for release in _listed_releases(package, python):
        if release.time is None:
            raise UserError(f"The index does not say when {package} {release.version} came out. Use one that does.")
        found.append(DatedRelease(release.version, release.time.date()))
        if found[-1].day < since:
            break
    row = tuple(release for release in reversed(found) if release.day <= until)
    if not row:
        raise UserError(f"The index has no release of {package} up to {until}. Check the name and the dates.")
    return Releases(package, row, found[0])


def share_of(count: int, number: int, shards: int) -> range:
    """The places in a row of `count` releases that shard `number`, from 1, compares with their predecessors."""
    steps = count - 1
    return range(1 + steps * (number - 1) // shards, 1 + steps * number // shards)


def package_of(overlay: str, say: Callable[[str], None]) -> str:
    """Only building a checkout tells for certain what it is called."""
    spec = parse_spec(overlay)
    if isinstance(spec, ReleaseSpec):
        return package_name(spec.requirement)
    if isinstance(spec, GitSpec) and spec.name:
        return package_name(spec.name)
    try:
        return wheel_for(Uv(), spec, Path(sys.executable), "{}.{}".format(*sys.version_info), say).name
    except InstallFailed as failure:
        raise UserError(f"Cannot tell which package {spec.label} is: {failure} Repair it, or name a case.") from None


def cases_using(package: str, cases: Sequence[Case]) -> list[Case]:
    """Those that use it themselves. For a package that none does, such as triton, those whose libraries need it."""
    direct = [case for case in cases if package in map(package_name, libraries_for(case))]
    now = datetime.now(timezone.utc)
    return direct or [case for case in cases if _needs(case, package, now)]


def _needs(case: Case, package: str, now: datetime) -> bool:
    try:
        return package in resolve_dated(Uv(), request_for(case, case, "latest", (), now)).versions
    except InstallFailed as failure:
        raise UserError(f"Cannot tell whether {case.id} needs {package}: {failure} Name the cases to run.") from None
