"""Runs oombench as a process of its own, on scripts that misbehave, and watches it from outside."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import yaml

from oombench.records.store import read_record

PATIENCE = 300  # seconds; reached only where a test fails


def publish_stand_ins(index):
    """What the stack of a script holds. This torch only says that it is a CUDA build."""
    index.publish("torch", "2.2.0", "2024-01-30", files={"torch/version.py": "cuda = '12.1'\n"})
    index.publish("numpy", "1.26.3", "2024-01-02")
    index.publish("setuptools", "69.0.3", "2023-12-23")


def hear_ctrl_c():
    """For `preexec_fn`: where the tests run as a background job, a child inherits "ignore"."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def wait_until(condition, run=None):
    """Fails at once if the `run` that should bring it about has ended."""
    deadline = time.monotonic() + PATIENCE
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        assert run is None or run.poll() is None, run.communicate()[1]
        time.sleep(0.02)
    return answer


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Night:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env
        self._started = []

    @property
    def cache(self):
        return Path(self.env["OOMBENCH_CACHE"], "oombench-cache")

    @property
    def shared(self):
        """A folder in which a program's writes are real, so that it can give a sign while it runs."""
        folder = self.cache / "compiled" / self.folder.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def script(self, name, code, **fields):
        """Writes a case that runs `code`."""
        (self.folder / f"{name}.py").write_text(textwrap.dedent(code))
        case = {"recipe": "script", "script": f"{name}.py", "card": "t4", "stacks": {"old": {"date": "2024-02-01"}}}
        (self.folder / f"{name}.yaml").write_text(yaml.safe_dump(case | fields))
        return f"{name}.yaml"

    def start(self, *arguments, inside=()):
        """In a process group of its own, as a shell starts a job. `inside` is a command to put before it."""
        command = [*inside, sys.executable, "-m", "oombench", "run", *arguments, "--device=virtual", "--json"]
        run = psutil.Popen(
            list(map(str, command)),
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=hear_ctrl_c,
        )
        self._started.append(run)
        return run

    def finish(self, run):
        """The exit status, the records printed, and standard error."""
        printed, said = run.communicate(timeout=PATIENCE)
        return run.returncode, json.loads(printed or "[]"), said

    def run(self, *arguments, inside=()):
        return self.finish(self.start(*arguments, inside=inside))

    def wait_for_line(self, run, words):
        assert any(words in line for line in run.stderr), f"it never said {words!r}"

    def press_ctrl_c(self, run):
        os.killpg(run.pid, signal.SIGINT)

    def descendants(self, run):
        """They are killed after the test, should oombench have left them."""
        found = run.children(recursive=True)
        self._started += found
        return found

    def records(self):
        """Raises if one is not whole."""
        return {path: read_record(path) for path in sorted((self.folder / "results").glob("*/*.json"))}

    def log(self, case):
        [log] = (self.folder / "results" / "logs" / case).glob("*.log")
        return log.read_text()

    def end(self):
        for process in filter(is_alive, self._started):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
