"""Status 1 means a regression, so no trouble of oombench's own may give it."""

import os
import subprocess
import sys

import pytest

import oombench as package
from commands import oombench


@pytest.mark.parametrize("arguments", [["list"], ["list", "--json"], ["schema"], ["--help"], ["--version"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_quietly(arguments, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command, env = [sys.executable, "-m", "oombench", *arguments], os.environ | {"PYTHONUNBUFFERED": unbuffered}
    ran = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=env, check=False)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


def test_a_crash_is_a_breakage_with_its_traceback():
    program = "import oombench.cli.catalogue as c, oombench.cli.main as m; c.find_cases = lambda _: 1 / 0; m.main()"
    ran = subprocess.run([sys.executable, "-c", program, "list"], capture_output=True, text=True, check=False)
    assert ran.returncode == 3
    assert "ZeroDivisionError" in ran.stderr
    assert "oombench itself crashed" in ran.stderr


@pytest.mark.parametrize("home", ["/proc/none", "/sys/none", os.devnull])
def test_a_home_that_cannot_be_written_names_the_way_out(tmp_path, monkeypatch, home):
    monkeypatch.setenv("HOME", home)
    for name in ("OOMBENCH_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    ran = oombench("run", "trl-entropy", cwd=tmp_path)
    assert (ran.returncode, "OOMBENCH_CACHE" in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


def test_the_version_is_the_packages(tmp_path):
    assert oombench("--version", cwd=tmp_path).stdout == f"oombench {package.__version__}\n"


def test_verbose_logs_the_events_wherever_it_is_typed(night):
    case = night.script("a", "")
    assert "'event': 'end'" in night.run(case, "--verbose")[2]
    assert "'event'" not in night.run(case)[2]
