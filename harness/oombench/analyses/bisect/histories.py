"""The rows that `bisect` searches: a package's releases, days, or the commits of a checkout. Oldest first."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from packaging.version import InvalidVersion, Version

from oombench.catalogue.case import checked_package
from oombench.catalogue.values import parse_date
from oombench.errors import UserError
from oombench.stacks.checkouts import git
from oombench.stacks.dated import resolve_dated
from oombench.stacks.inventory import take_inventory
from oombench.stacks.request import InstallFailed, StackRequest
from oombench.stacks.resolving import Release, releases_downwards
from oombench.stacks.specs import GitSpec
from oombench.stacks.uv import Uv


@dataclass(frozen=True)
class Point:
    name: str
    """The version, the date or the commit."""
    label: str
    stack: str
    overlays: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    noun: str
    """What a point is."""
    points: Sequence[Point]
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
    releases = (release.version for release in listed_releases(package, python, at_most=newest))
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


def listed_releases(package: str, python: str, at_most: str | None = None) -> Iterator[Release]:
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
