import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def repository(tmp_path):
    """Somebody else's repository. Calling it writes files there and runs pytest, which finds the plugin by itself."""

    def run_pytest(*arguments, files=None):
        for name, text in {"pytest.ini": "[pytest]\n", **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        command = [sys.executable, "-m", "pytest", "-rA", "--strict-markers", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run_pytest


@pytest.fixture(autouse=True)
def _outside_xdist(monkeypatch):
    """pytest-benchmark switches itself off in any process that inherits a worker's variables."""
    for name in ("PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT", "PYTEST_XDIST_TESTRUNUID"):
        monkeypatch.delenv(name, raising=False)
