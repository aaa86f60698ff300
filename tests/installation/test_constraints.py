"""constraints.txt pins all that the tests and the linters install. `nox -s lock` brings it up to date."""

import re
from pathlib import Path

import nox
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
LOCK = (ROOT / "constraints.txt").read_text()
# Each pin, with the comment that says who asked for it.
PINS = re.findall(r"^([\w.-]+)==(\S+).*\n((?: +#.*\n)+)", LOCK, re.MULTILINE)


def wanted():
    project = nox.project.load_toml(ROOT / "pyproject.toml")
    groups = nox.project.dependency_groups(project, *project["dependency-groups"])
    listed = [*project["build-system"]["requires"], *project["project"]["dependencies"], *groups]
    return [(canonicalize_name(each.name), each.specifier) for each in map(Requirement, listed)]


def test_it_was_made_for_the_packages_of_pyproject_toml():
    asked_for = {name for name, _, askers in PINS if "pyproject.toml" in askers}
    assert asked_for == {name for name, _ in wanted()}, "Run `nox -s lock`."


def test_its_versions_are_those_that_pyproject_toml_allows():
    pinned = [(name, version, allowed) for name, allowed in wanted() for each, version, _ in PINS if each == name]
    assert [(name, version) for name, version, allowed in pinned if version not in allowed] == [], "Run `nox -s lock`."


def test_it_names_no_index_and_no_folder():
    assert "/" not in LOCK
