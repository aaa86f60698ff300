"""Stacks come from a local index whose torch only says that it is a CUDA build. The runner and the probe are real."""

import os

import pytest

from nights import Night, publish_stand_ins
from tiny_index import serving


@pytest.fixture(scope="session")
def index_and_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, serving(tmp_path_factory.mktemp("faults"), patch) as index:
        env = dict(os.environ)
        patch.undo()
        publish_stand_ins(index)
        yield index, env


@pytest.fixture
def index(index_and_environment):
    return index_and_environment[0]


@pytest.fixture
def night(index_and_environment, tmp_path):
    night = Night(tmp_path, dict(index_and_environment[1]))
    yield night
    night.end()


@pytest.fixture
def real_night(tmp_path):
    """With the real index and the user's cache."""
    night = Night(tmp_path, dict(os.environ))
    yield night
    night.end()
