"""The cells of a matrix, in the order in which they are compared."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from oombench.catalogue.case import Case, Matrix, checked_entry, checked_package, is_source, last_count
from oombench.catalogue.changes import folder_of
from oombench.catalogue.values import parse_date
from oombench.errors import UserError
from oombench.stacks.request import InstallFailed
from oombench.stacks.resolving import releases_downwards
from oombench.stacks.specs import GitSpec, parse_spec
from oombench.stacks.uv import Uv, suitable_versions


class Point(NamedTuple):
    choice: str
    """As `--stack` takes it."""
    overlays: tuple[str, ...]
    """As `--with` takes them."""


def base_stack(case: Case) -> str:
    """The stack that versions are laid over unless `--stack` names another."""
    return (case.matrix and case.matrix.stack) or next(iter(case.stacks))


def has_matrix(case: Case) -> bool:
    return bool(case.matrix and (case.matrix.packages or case.matrix.dates))


def case_points(case: Case) -> list[Point]:
    """Of the case's own `matrix`; none if it has none."""
    if not (case.matrix and has_matrix(case)):
        return []
    return points_of(case.matrix, [base_stack(case)], folder_of(case))


def points_of(matrix: Matrix, stacks: Sequence[str], folder: Path) -> list[Point]:
    """Every combination, oldest first. The matrix's dates replace `stacks`; its paths are relative to `folder`."""
    choices = [date.isoformat() for date in sorted(set(matrix.dates))] or stacks
    axes = [_axis(package, entries, folder) for package, entries in matrix.packages.items()]
    return [Point(choice, overlays) for choice in choices for overlays in itertools.product(*axes)]


def _axis(package: str, entries: Sequence[str], folder: Path) -> list[str]:
    """Releases in their order, then branches and checkouts as listed."""
    versions: dict[Version, str] = {}
    sources = []
    for entry in entries:
        if is_source(entry):
            sources.append(_source(package, entry, folder))
            continue
        for version in _last_releases(package, count) if (count := last_count(entry)) else [entry]:
            versions.setdefault(Version(version), version)
    return [*(f"{package}=={versions[version]}" for version in sorted(versions)), *dict.fromkeys(sources)]


def _source(package: str, entry: str, folder: Path) -> str:
    spec = parse_spec(entry if "://" in entry else str(folder / Path(entry).expanduser()))
    return (replace(spec, name=package) if isinstance(spec, GitSpec) else spec).text


@cache  # cases share axes
def _last_releases(package: str, count: int) -> list[str]:
    python = suitable_versions(datetime.now(timezone.utc))[0]
    try:
        releases = list(itertools.islice(releases_downwards(Uv(), package, python), count))
    except InstallFailed as failure:
        raise UserError(
            f"Cannot list the releases of {package}: {failure}. Name the versions instead of `last N`."
        ) from None
    if not releases:
        raise UserError(f"The package index has no release of {package}. Check its name.")
    return [release.version for release in releases]


_FORMS = "Write it like trl=0.21.0,0.22.2 or trl=last:3 or date=2024-01-01,2024-06-01."


def parse_matrix(axes: Sequence[str]) -> Matrix:
    """Each axis is NAME=ENTRY,ENTRY,…; naming one again adds to it."""
    packages: dict[str, list[str]] = {}
    dates = []
    for axis in axes:
        name, _, listed = axis.partition("=")
        entries = [entry.strip() for entry in listed.removeprefix("=").split(",") if entry.strip()]
        if not entries:
            raise UserError(f"--matrix {name} lists no version. {_FORMS}")
        try:
            if name.strip() in ("date", "dates"):
                dates += [parse_date(entry) for entry in entries]
            else:
                packages.setdefault(checked_package(name.strip()), []).extend(map(checked_entry, entries))
        except ValueError as mistake:
            raise UserError(f"--matrix {name}: {mistake}") from None
    return Matrix(packages=packages, dates=dates)
