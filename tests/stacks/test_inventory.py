import json
import sys
import venv
import zipfile
from io import BytesIO
from pathlib import Path

import pytest

from oombench.stacks import uv
from oombench.stacks.request import InstallFailed, StackRequest
from tiny_index import git, make_checkout, wheel_bytes


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """A virtual environment that uv had no part in: its request, and its site-packages."""
    monkeypatch.setattr(uv, "_executable", lambda: pytest.fail("an interpreter is taken without uv"))
    venv.create(tmp_path / "env", symlinks=True)
    [site_packages] = tmp_path.glob("env/lib/*/site-packages")
    return StackRequest("python", ("torch",), python=tmp_path / "env" / "bin" / "python"), site_packages


def unpack(folder, name, version):
    zipfile.ZipFile(BytesIO(wheel_bytes(name, version, [], f"VERSION = {version!r}\n"))).extractall(folder)


def test_current_lists_this_interpreters_packages(new_run):
    request = StackRequest("current", ("torch",), python=Path(sys.executable))
    assert new_run().describe(request) is None
    packages = new_run().provide(request).facts.packages
    assert packages["pytest"] == pytest.__version__
    assert "pyyaml" in packages  # its metadata says PyYAML


def test_the_digest_follows_contents_and_not_times(new_run, environment):
    request, site_packages = environment
    unpack(site_packages, "models", "1.0")
    module = site_packages / "models" / "__init__.py"
    installed = new_run().provide(request).facts.digest
    module.touch()
    assert new_run().provide(request).facts.digest == installed
    module.write_text("VERSION = '1.9'\n")
    assert new_run().provide(request).facts.digest != installed


def test_the_digest_follows_an_editable_install(new_run, environment, tmp_path):
    request, site_packages = environment
    checkout = make_checkout(tmp_path / "my models", "models", "1.0")
    unpack(site_packages, "models", "1.0")
    origin = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    (site_packages / "models-1.0.dist-info" / "direct_url.json").write_text(json.dumps(origin))
    clean = new_run().provide(request).facts
    (checkout / "source" / "main.py").unlink()
    edited = new_run().provide(request).facts
    assert clean.sources["models"].commit == git(checkout, "rev-parse", "HEAD")
    assert edited.sources["models"].edits_digest
    assert edited.digest != clean.digest


def test_pythonpath_is_passed_on_and_comes_first(new_run, environment, imported, tmp_path, monkeypatch):
    request, site_packages = environment
    unpack(site_packages, "models", "1.0")
    unpack(tmp_path / "carried", "models", "2.0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "carried")
    stack = new_run().provide(request)
    assert stack.facts.packages["models"] == imported(stack, "models") == "2.0"
    (tmp_path / "carried" / "patches.py").write_text("LEAK = []\n")
    assert new_run().provide(request).facts.digest != stack.facts.digest


def test_a_program_that_is_no_python_is_named(new_run, tmp_path):
    program = tmp_path / "impostor"
    program.write_text("#!/bin/sh\necho hello\n")
    program.chmod(0o755)
    with pytest.raises(InstallFailed, match="impostor did not list its packages"):
        new_run().provide(StackRequest("python", (), python=program))
