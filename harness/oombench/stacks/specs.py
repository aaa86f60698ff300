"""What `--with` accepts: a requirement, a git address or a local checkout."""

import os.path
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit, urlunsplit

from packaging.requirements import InvalidRequirement, Requirement

from oombench.errors import UserError

_PULL_REQUEST = re.compile(r"(https://[^/]+/[^/]+/[^/]+)/pull/(\d+)(?:[/#?].*)?")
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_FORMS = "Give a release (trl==0.22.2), a git URL (git+https://HOST/OWNER/REPO@REF), a pull request, or a folder."


@dataclass(frozen=True)
class ReleaseSpec:
    requirement: str

    @property
    def text(self) -> str:
        return self.requirement

    label = text


@dataclass(frozen=True)
class GitSpec:
    url: str
    ref: str | None = None
    subdirectory: str = ""
    name: str | None = None
    """As in `trl @ git+…`. It lets reports set the branch beside that package's releases."""

    @property
    def text(self) -> str:
        return self._with_url(self.url)

    @property
    def label(self) -> str:
        parts = urlsplit(self.url)
        if parts.scheme == "file":
            return self._with_url(f"file:{path_label(Path(parts.path))}")
        return self._with_url(urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", "")))

    def _with_url(self, url: str) -> str:
        ref = f"@{self.ref}" if self.ref else ""
        name = f"{self.name} @ " if self.name else ""
        return f"{name}git+{url}{ref}" + (f"#subdirectory={self.subdirectory}" if self.subdirectory else "")


@dataclass(frozen=True)
class LocalSpec:
    path: Path
    """A project's folder, or a wheel."""

    @property
    def text(self) -> str:
        return str(self.path)

    @property
    def label(self) -> str:
        return path_label(self.path)


# Each has `text`, which parses to the same spec from any folder, and `label`, which is fit to publish.
Spec = ReleaseSpec | GitSpec | LocalSpec


def path_label(path: Path) -> str:
    """The folders above it would give away a user's name."""
    return f"./{path.name}"


def parse_spec(text: str) -> Spec:
    text = text.strip()
    if named := re.fullmatch(r"([\w.-]+)\s*@\s*git\+(.*)", text):
        return replace(_parse_git(named[2]), name=named[1])
    if pull_request := _PULL_REQUEST.fullmatch(text):
        return GitSpec(pull_request[1], f"refs/pull/{pull_request[2]}/head")
    if text.startswith("git+"):
        return _parse_git(text.removeprefix("git+"))
    if "://" in text:
        raise UserError(f"--with got an address that is neither a git URL nor a pull request. {_FORMS}")
    if "/" in text or text.startswith((".", "~")) or text.endswith(".whl") or (text and _is_project(Path(text))):
        return _parse_local(text)
    return _parse_release(text)


def _parse_git(address: str) -> GitSpec:
    try:
        parts = urlsplit(address)
    except ValueError as error:
        raise UserError(f"--with got a malformed git URL. {_FORMS}") from error
    path, _, ref = parts.path.partition("@")
    subdirectory = parse_qs(parts.fragment).get("subdirectory", [""])[0]
    if parts.scheme not in ("https", "http", "ssh", "git", "file") or not path.strip("/") or ref.startswith("-"):
        raise UserError(f"--with got a malformed git URL. {_FORMS}")
    if Path(subdirectory).is_absolute() or ".." in Path(subdirectory).parts:
        raise UserError(f"The subdirectory {subdirectory!r} lies outside the repository. Give a path within it.")
    if parts.scheme == "file":
        return GitSpec(f"file://{Path(path).absolute()}", ref or None, subdirectory)
    return GitSpec(urlunsplit((parts.scheme, parts.netloc, path, "", "")), ref or None, subdirectory)


def _is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _PROJECT_FILES)  # noqa: PTH113 (pathlib raises on a long name)


def _parse_local(text: str) -> LocalSpec:
    path = Path(text).expanduser().resolve()
    if not path.exists():
        raise UserError(f"--with {text}: there is no such folder. {_FORMS}")
    if not _is_project(path) and path.suffix != ".whl":
        raise UserError(f"--with {text}: it has no pyproject.toml or setup.py. Name the root of a checkout.")
    return LocalSpec(path)


def _parse_release(text: str) -> ReleaseSpec:
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        raise UserError(f"--with {text!r} is not a requirement. {_FORMS}") from error
    if requirement.url or requirement.marker:
        raise UserError(f"--with {text!r} is more than a name and a version. {_FORMS}")
    return ReleaseSpec(str(requirement))
