import re

from packaging.requirements import Requirement

from oombench.catalogue.loading import find_cases
from oombench.catalogue.values import package_name
from oombench.planning.stack_choice import locks_needed
from oombench.stacks.dated import locks_folder
from oombench.stacks.resolving import read_resolution


def test_every_dated_stack_of_the_catalogue_has_its_lock_and_no_lock_is_unused():
    assert set(locks_needed(find_cases([]))) == set(locks_folder().glob("*.txt")), "run `oombench lock`"


def test_locks_hold_their_libraries_and_pins():
    for path, request in locks_needed(find_cases([])).items():
        versions = read_resolution(path).versions
        assert set(map(package_name, request.libraries)) <= versions.keys(), path.name
        for pin in request.pins:
            assert versions[package_name(pin)] in Requirement(pin).specifier, path.name


def test_locks_name_no_index():
    for path in locks_folder().glob("*.txt"):
        assert not re.search(r"://|^-", path.read_text(), re.MULTILINE), path.name
