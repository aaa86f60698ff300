"""What has to differ from a stack once `--with` is laid over it."""

import tempfile
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from oombench.catalogue.values import package_name
from oombench.libraries import KNOWN
from oombench.stacks.inventory import Installed, Inventory
from oombench.stacks.request import StackRequest, Unresolvable
from oombench.stacks.resolving import Query, Resolution, allows, newest_release, read_resolution, resolve
from oombench.stacks.uv import Uv
from oombench.stacks.wheels import Wheel
from oombench.storage import cache_root, digest, write_atomically

# A release can need another that came out a little after it, so the cutoff is widened until it resolves.
_DELAYS = (timedelta(hours=1), timedelta(days=2), timedelta(days=45))

# A local version keeps uv from reading the index's metadata for the same release.
_LOCAL = "+held"


@dataclass(frozen=True)
class _Named:
    """A package that `--with` names."""

    name: str
    requirement: str
    time: datetime | None


def resolve_overlay(
    uv: Uv, base: Inventory, request: StackRequest, releases: Sequence[str], wheels: Sequence[Wheel]
) -> Resolution:
    """The packages to install over the base: those named, and those that they force to move."""
    question = [base.digest, request.libraries, request.pins, releases, [wheel.path for wheel in wheels]]
    remembered = cache_root() / "resolutions" / f"overlay-{digest(question)}.txt"
    settled = all(map(_is_exact, releases))  # a range may mean another release tomorrow
    if settled and (resolution := read_resolution(remembered)):
        return resolution
    named = [_named_release(uv, requirement, base) for requirement in releases]
    named += [_Named(wheel.name, f"{wheel.name} @ {wheel.path.as_uri()}", wheel.time) for wheel in wheels]
    if len({each.name for each in named}) < len(named):
        raise Unresolvable("--with names one package twice. Name each once.")
    resolution = _differences(base, _resolve_holding(uv, base, request, named))
    if settled:
        write_atomically(remembered, resolution.to_text())
    return resolution


def _is_exact(requirement: str) -> bool:
    return any(each.operator == "==" and "*" not in each.version for each in Requirement(requirement).specifier)


def _named_release(uv: Uv, text: str, base: Inventory) -> _Named:
    name, extras = package_name(text), ",".join(sorted(Requirement(text).extras))
    release = newest_release(uv, text, base.minor_version)
    return _Named(name, f"{name}[{extras}]=={release.version}".replace("[]", ""), release.time)


def _resolve_holding(uv: Uv, base: Inventory, request: StackRequest, named: Sequence[_Named]) -> Resolution:
    names = tuple(each.name for each in named)
    leaders = [KNOWN[each.name] for each in named if each.name in KNOWN and not _is_installed(each, base)]
    companions = [name for leader in leaders for name in leader.companions if name in base.packages]
    pins = tuple(pin for pin in request.pins if package_name(pin) not in names)
    companions = [name for name in companions if name not in (*names, *map(package_name, pins))]
    libraries = [library for library in request.libraries if package_name(library) in base.packages]
    with tempfile.TemporaryDirectory(prefix="oombench-") as standins:
        held = _write_stand_ins(base, Path(standins), moving={*names, *companions}, named=names)
        query = Query(
            python=base.minor_version,
            requirements=(*(each.requirement for each in named), *companions, *map(package_name, libraries)),
            cutoff=None,
            overrides=tuple(f"{name}=={held[name]}" for name in map(package_name, pins) if name in held),
            undated=names,
            preferred=held,
            options=(f"--find-links={standins}", *(f"--only-binary={name}" for name in companions)),
        )
        return _first_that_resolves(uv, _attempts(query, named, [leader.companions_lag for leader in leaders]))


def _is_installed(named: _Named, base: Inventory) -> bool:
    return named.requirement == f"{named.name}=={base.versions.get(named.name)}"


def _attempts(query: Query, named: Sequence[_Named], lags: list[timedelta]) -> Iterator[Query]:
    """From the least to the most that may move."""
    if all(Requirement(each.requirement).url for each in named):
        yield replace(query, options=(*query.options, "--no-index"))  # a checkout that forces nothing needs no network
    times = [each.time for each in named if each.time]
    cutoffs: list[datetime | None] = []
    if len(times) == len(named):
        widening = sorted({max(times) + max([delay, *lags]) for delay in _DELAYS})
        cutoffs += [cutoff for cutoff in widening if cutoff < datetime.now(timezone.utc)]
    # Overriding comes last because it also frees torchvision from its torch.
    for overrides in (query.overrides, (*query.overrides, *(each.requirement for each in named))):
        for cutoff in [*cutoffs, None]:
            yield replace(query, cutoff=cutoff, overrides=overrides)


def _first_that_resolves(uv: Uv, attempts: Iterator[Query]) -> Resolution:
    reason = ""
    for query in attempts:
        try:
            return resolve(uv, query)
        except Unresolvable as failure:
            reason = str(failure)
    raise Unresolvable(reason.replace(_LOCAL, ""))


def _differences(base: Inventory, whole: Resolution) -> Resolution:
    versions = {name: version.removesuffix(_LOCAL) for name, version in whole.versions.items()}
    installed = base.versions
    moved = {name for name, version in versions.items() if not allows(f"{name}=={version}", installed.get(name))}
    # A release that is named replaces a checkout that claims its number.
    moved |= {name for name, version in whole.versions.items() if _replaces_checkout(base, name, version)}
    # torch finds NVIDIA's libraries by a path relative to its own, so they must lie in one folder.
    bundle = {name for name in versions if name == "torch" or (name.startswith("nvidia-") and name != "nvidia-ml-py")}
    if moved & bundle:
        moved |= bundle
    from_wheels = [line for line in whole.requirements if " @ " in line]
    return Resolution(whole.python, (*from_wheels, *(f"{name}=={versions[name]}" for name in sorted(moved))))


def _replaces_checkout(base: Inventory, name: str, version: str) -> bool:
    return name in base.packages and base.packages[name].source is not None and "+" not in version


def _write_stand_ins(base: Inventory, folder: Path, moving: Collection[str], named: Collection[str]) -> dict[str, str]:
    """One for each package that is not `moving`, with no cap on those `named`. Returns their versions.

    These empty wheels keep the stack's versions on offer whatever the cutoff, and even if no index has them. They also
    let its metadata be edited, which is how a named version wins over other packages' caps.
    """
    versions, installed = {}, base.versions
    for name, package in base.packages.items():
        if name in moving:
            continue
        try:
            version = Version(package.version)
        except InvalidVersion:
            continue
        versions[name] = str(version) if version.local else f"{version}{_LOCAL}"
        _write_wheel(folder, name, versions[name], list(_requirements_that_bind(package, installed, named)))
    return versions


def _requirements_that_bind(package: Installed, installed: Mapping[str, str], named: Collection[str]) -> Iterator[str]:
    """What the stack already goes against, by a pin or by hand, must not move anything."""
    for text in package.requires:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        name = canonicalize_name(requirement.name)
        if name not in installed and "extra" not in str(requirement.marker):
            continue
        if name in named or (name in installed and not allows(text, installed[name])):
            requirement.specifier = SpecifierSet()
        requirement.url = None
        yield str(requirement)


def _write_wheel(folder: Path, name: str, version: str, requirements: list[str]) -> None:
    stem = f"{name.replace('-', '_')}-{version}"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {requirement}" for requirement in requirements]
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
