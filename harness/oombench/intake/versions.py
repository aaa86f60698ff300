"""The versions that a report shows, and the draft's stack: those, and a date for all the others."""

import contextlib
import datetime
import re
from collections.abc import Callable, Collection

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from oombench.catalogue.cards import card_table
from oombench.intake import unsloth
from oombench.intake.evidence import Evidence, Source
from oombench.intake.text import flowed
from oombench.libraries import DECISIVE, KNOWN

ReleaseDay = Callable[[str, str], datetime.date | None]
"""From a package and a version to the day of that release, or None if it is not known."""

# The packages whose version dates a report, each with the months of its releases.
_TELLING = {name: library.release_months for name, library in KNOWN.items() if library.dates_reports}
# An implied day may be that of the release to which a development version led.
_ROUGHNESS = datetime.timedelta(days=120)
_OLDEST_TORCH = Version("2.0")
# Earlier releases do not say that they fail with it.
_NUMPY_2 = datetime.date(2024, 6, 16)
_FIRST_FOR_NUMPY_2 = {"deepspeed": Version("0.14.4"), "torch": Version("2.3")}
# Before it, these cards took a build from torch's own index.
_FIRST_TORCH_FOR_BLACKWELL = (Version("2.8.0"), datetime.date(2025, 8, 6))

# Longest first, since one name can begin another.
_NAMES = "|".join(name.replace("-", "[-_ ]") for name in sorted(DECISIVE, key=len, reverse=True))
_PACKAGE = rf"(?<![\w/.-])(?P<name>{_NAMES}|pytorch|llama-factory|swift)"
_SPELLINGS = {"pytorch": "torch", "llama-factory": "llamafactory", "swift": "ms-swift"}
_VERSION = (
    r"v?(?P<version>\d{1,4}(?:\.\d{1,3}){1,3}(?:\.?(?:dev|post|rc|a|b)\d{0,9})*)(?:\+\w+)?(?!\w|\.\d|\.[*x]| ?[GM]i?B)"
)
_VERSION_FORMS = (
    (Source.LOG, rf"{_PACKAGE}(?: version(?: \([\w ]+\?\))? ?[:=]|:| =) ?{_VERSION}"),  # dumps and banners
    (Source.LOG, rf"(?P<name>Unsloth) {_VERSION}(?=: Fast| patched)"),
    (Source.LOG, rf"(?P<name>Unsloth): Fast \w+ patching release {_VERSION}"),
    (Source.LOG, rf"^[^\w\n]{{0,20}}(?:pip3\] |conda\] )?{_PACKAGE}(?:==| {{2,}}| *\| *){_VERSION}"),  # pip and conda
    (Source.LOG, rf"Name: {_PACKAGE}\s+Version: {_VERSION}"),
    (Source.TEXT, rf"{_PACKAGE}: ?release/{_VERSION}"),
    (Source.TEXT, rf"{_VERSION} for {_PACKAGE}\b"),
    (Source.TEXT, rf"{_PACKAGE}(?: version| 的?版本[是为]?:?)?(?: is)?(?: ?==? ?| ?\(| |-)?{_VERSION}"),
)
# A `pip install` line states a wish, and an uninstalled version is gone.
_WISHES = re.compile(
    r"\b(?:(?:pip3?|conda|uv) (?:install|add) +[\w\"'-](?:\\\n|[^`\n])*|[Uu]ninstall.*|existing installation.*)"
)


def stack_of(evidence: Evidence, libraries: Collection[str], release_day: ReleaseDay) -> dict[str, object] | None:
    """None if nothing in the report dates it."""
    versions = _versions(evidence, libraries)
    pinned = {name: version for name, version in versions.items() if _is_published(name, version)}
    known = {name: release_day(name, str(pinned[name])) for name in _TELLING if name in pinned}
    days = [
        day for name in _TELLING if name in versions and (day := known.get(name) or _rough_day(name, versions[name]))
    ]
    day = _choose_day(evidence, max(days, default=None), max(filter(None, known.values()), default=None), pinned)
    package = next((name for name in libraries if name in KNOWN and KNOWN[name].framework), "")
    if package in versions.keys() - pinned.keys():
        pinned |= _release_after(package, versions[package], evidence)
    for name in sorted(versions.keys() - pinned.keys()):
        evidence.ask(f"Which commit is {name} {versions[name]}? It is no release, so the date picks one.")
    if not versions:
        evidence.ask("Which versions are installed? `pip freeze` lists them.")
    if day is None and not pinned:
        return None
    if day is None:
        day = datetime.date.today()
        evidence.ask("When did it happen? The draft takes today for the packages that are not pinned.")
    if package and (framework := KNOWN[package].framework):
        oldest, oldest_day = framework.oldest
        if pinned[package] < Version(oldest) if package in pinned else day < oldest_day:
            return _later_stack(f"The recipe runs no {package} from {day:%B %Y}.", oldest_day, evidence)
    if "unsloth" in libraries and "unsloth" not in pinned and day < unsloth.PUBLISHED_BY:
        return _later_stack(f"In {day:%B %Y} unsloth was installed from git.", unsloth.OLDEST_DAY_RUN, evidence)
    pinned |= _torch_for_the_card(pinned.get("torch"), day, evidence)
    if pinned.get("torch", _OLDEST_TORCH) < _OLDEST_TORCH:
        evidence.warn(f"torch {pinned.pop('torch')} is too old to be measured, so the date picks one.")
    pins = [f"{name}=={version}" for name, version in pinned.items()]
    if day >= _NUMPY_2 and any(pinned.get(name, first) < first for name, first in _FIRST_FOR_NUMPY_2.items()):
        pins.append("numpy<2")
    return {"date": day.isoformat(), "pins": pins}


def _torch_for_the_card(stated: Version | None, day: datetime.date, evidence: Evidence) -> dict[str, Version]:
    first, released = _FIRST_TORCH_FOR_BLACKWELL
    listed = card_table().get(evidence.get("card.name"))
    capability = listed.capability if listed else evidence.get("card.capability", "0")
    if float(capability) < 10 or (stated >= first if stated else day >= released):
        return {}
    evidence.guess("stacks.reported.pins", None)
    evidence.warn(f"No torch of that day was published for this card. The draft takes {first}.")
    return {"torch": first}


def _release_after(package: str, version: Version, evidence: Evidence) -> dict[str, Version]:
    """People run frameworks from git. The release before lacks their keys and templates; the one after has them."""
    releases = [Version(row.partition("=")[0]) for row in _TELLING[package].split()]
    following = next((release for release in releases if release > version), None)
    if following is None:
        return {}
    evidence.guess("stacks.reported.pins", None)
    evidence.warn(f"{package} {version} is no release. The draft takes the next one, {following}.")
    return {package: following}


def _later_stack(reason: str, day: datetime.date, evidence: Evidence) -> dict[str, object]:
    evidence.replace("stacks.reported.date", day, Source.GUESS)
    evidence.warn(f"{reason} The draft takes the releases of {day}.")
    return {"date": day.isoformat(), "pins": []}


def _versions(evidence: Evidence, libraries: Collection[str]) -> dict[str, Version]:
    used = {*libraries, *(unsloth.COMES_WITH if "unsloth" in libraries else ())}
    if evidence.get("platform") == "windows":
        used -= {"triton", "xformers"}  # Windows has its own builds of them, with other numbers
    versions = {}
    for name, version in evidence.section("version").items():
        if name in used:
            evidence.note_disagreement(name, evidence.by_source(f"version.{name}"))
            with contextlib.suppress(InvalidVersion):
                versions[name] = Version(version)
    return versions


def _is_published(name: str, version: Version) -> bool:
    is_nvidia_build = name == "torch" and version.is_prerelease
    return not (version.is_devrelease or is_nvidia_build or (name == "unsloth" and version < unsloth.FIRST_PUBLISHED))


def _rough_day(name: str, version: Version) -> datetime.date | None:
    if name.startswith("unsloth"):
        return unsloth.rough_day(version)
    rows = [row.split("=") for row in _TELLING[name].split()]
    months = [month for release, month in rows if Version(release).release <= version.release]
    return datetime.date.fromisoformat(f"{months[-1]}-28") if months else None


def _choose_day(
    evidence: Evidence, implied: datetime.date | None, certain: datetime.date | None, pinned: Collection[str]
) -> datetime.date | None:
    stated: datetime.date | None = evidence.get("date")
    is_labelled = evidence.source_of("date") == Source.TEXT
    if stated and certain and stated < certain:
        if is_labelled:
            evidence.warn(f"The report is dated {stated}, but shows a release of {certain}.")
        stated = None
    # unsloth-zoo must be the one that came with the pinned unsloth, and no banner shows it.
    needs_its_zoo = "unsloth" in pinned and "unsloth-zoo" not in pinned and certain is not None
    if stated and not needs_its_zoo and (is_labelled or implied is None or stated >= implied - _ROUGHNESS):
        evidence.replace("stacks.reported.date", stated, evidence.source_of("date"))
        return stated
    with contextlib.suppress(ValueError):
        implied = implied or datetime.date.fromisoformat(evidence.get("logged_on", ""))
    evidence.guess("stacks.reported.date", implied)
    return implied


def read_versions(text: str, evidence: Evidence) -> None:
    lines = re.sub(r"\*\*|`", "", _WISHES.sub("", text))
    for source, pattern in _VERSION_FORMS:
        by_line = pattern.startswith("^")
        for match in re.finditer(pattern, lines if by_line else flowed(lines), re.IGNORECASE | re.MULTILINE):
            name = canonicalize_name(match["name"].replace(" ", "-"))
            evidence.note(f"version.{_SPELLINGS.get(name, name)}", match["version"], source)
