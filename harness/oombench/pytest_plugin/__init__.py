"""The pytest plugin: case files as tests, and the fixture `oombench`.

pytest loads this module in every run. The rest of oombench is imported only once a case is collected or the fixture
is asked for.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from oombench.pytest_plugin.fixture import MemoryChecks


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("oombench_cases", "Glob patterns of the case files to collect.", "args", ["oom_*.yaml", "oom_*.yml"])
    option = parser.getgroup("oombench", "GPU memory tests").addoption
    stack = "A stack that the case names, a date, latest, current, or a Python's path."
    overlay = "A requirement, git URL or local checkout to lay over the stack."
    option("--oombench-stack", action="append", metavar="S", help=f"{stack} Repeatable.")
    option("--oombench-with", action="append", metavar="SPEC", help=f"{overlay} Repeatable.")
    option("--oombench-device", choices=("auto", "gpu", "virtual"), default="auto", help="auto prefers a real GPU.")
    option("--oombench-results", metavar="DIR", help="Where records go and are reused from. Default: pytest's cache.")
    option("--oombench-baseline", metavar="DIR", help="Also fail a cell that got worse than its accepted record here.")
    option("--oombench-fresh", action="store_true", help="Reuse no record.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "oombench: a cell of a case file, collected by oombench")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml") or not _is_case(file_path, parent):
        return None
    from oombench.pytest_plugin.cells import CaseFile

    return CaseFile.from_parent(parent, path=file_path)


@pytest.fixture
def oombench(request: pytest.FixtureRequest) -> "MemoryChecks":
    """Asserts that a case fits a card, or that its peak stays under a size."""
    from oombench.pytest_plugin.fixture import MemoryChecks

    return MemoryChecks(request.node)


def _is_case(path: Path, parent: pytest.Collector) -> bool:
    """A file named on the command line needs no pattern, but it may be another plugin's."""
    if any(path.match(pattern) for pattern in parent.config.getini("oombench_cases")):
        return True
    if not parent.session.isinitpath(path):
        return False
    return re.search(r"^card *:", path.read_bytes().replace(b"\0", b"").decode("ascii", "ignore"), re.M) is not None
