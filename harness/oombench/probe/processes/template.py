"""Lets a process that has imported the libraries be the template of many trials, each of which is a clone of it.

A fresh process passes the same point in the same state, so both give the same bytes. The runner's keeper is the
other end of the channel.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import events
from ..hooks import after_import
from ..measuring.context import Context
from ..measuring.garbage_collection import settle_collector
from ..protocol import EVENTS_FILE, JOB_FILE, TEMPLATE_CHANNEL, Measure, decode_job

_process = ctypes.PyDLL(None, use_errno=True)
# pyarrow's allocator starts it, and does without it after a fork.
_HARMLESS_THREAD = "jemalloc_bg_thd"
_STREAMS = {"stdout": 1, "stderr": 2}


class _Settings(dict):  # type: ignore[type-arg]
    """Notes which are read. A template serves only the jobs that agree in those that its imports may depend on."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        self.read.update(self.keys())
        return super().__iter__()

    def items(self) -> Any:
        return {name: self[name] for name in self}.items()

    def values(self) -> Any:
        return dict(self.items()).values()


class _BeforeBackward:
    """Stands in for torch's engine. A backward pass starts its threads, and unsloth runs one as it is imported."""

    def __init__(self, engine: Any, action: Callable[[], None]) -> None:
        self._engine, self._action = engine, action

    def __getattr__(self, name: str) -> Any:
        if name == "run_backward":
            self._action()
        return getattr(self._engine, name)


class Template:
    def __init__(self, job: Measure, scratch: Path) -> None:
        """Before anything reads the job. From here on, `job` stands for it."""
        self._settings, self._scratch = _Settings(job.settings), scratch
        self.job = replace(job, settings=self._settings)
        channel = os.environ.pop(TEMPLATE_CHANNEL, None)
        self._channel = socket.socket(fileno=int(channel)) if channel else None
        self._given = {path for path in scratch.iterdir() if path.name not in (EVENTS_FILE, *_STREAMS)}

    def install(self, context: Context) -> None:
        context.imports_are_done = lambda: self._imports_are_done(context)
        after_import("torch", lambda torch: self._watch_engine(torch.autograd.Variable, context))

    def _watch_engine(self, owner: Any, context: Context) -> None:
        if not self._channel:
            return
        engine = owner._execution_engine
        owner._execution_engine = _BeforeBackward(engine, lambda: self._become_clone(context))
        context.at_start.append(lambda: setattr(owner, "_execution_engine", engine))

    def _imports_are_done(self, context: Context) -> None:
        self._become_clone(context)
        context.start()
        settle_collector(holds_tensors=any(map(context.meter.allocated, context.meter.cards())))

    def _become_clone(self, context: Context) -> None:
        """Returns only in a process that is to run a job."""
        channel, self._channel = self._channel, None
        if not channel:
            return
        context.meter.flush(only_news=True)
        self._serve(channel)
        job = decode_job(json.loads((self._scratch / JOB_FILE).read_text()))
        assert isinstance(job, Measure)
        self._settings.update(job.settings)
        context.job = replace(job, settings=self._settings)
        context.meter.flush(only_news=True)  # so that no phase counts the time that the template waited
        if context.tracer and job.trace:
            context.tracer.folder = Path(job.trace)

    def _serve(self, channel: socket.socket) -> None:
        obstacle, files = self._obstacle(channel), self._files()
        channel.send(json.dumps({"obstacle": obstacle, "settings_read": sorted(self._settings.read)}).encode())
        while True:
            text = channel.recv(1 << 16)
            if not text:
                os._exit(0)
            order = json.loads(text)
            if order["restore"]:
                _restore(files)
            clone = _checked(_process.oombench_clone())
            if not clone:
                channel.close()
                self._move_in(order["cwd"])
                return
            _, status, usage = os.wait4(clone, 0)
            peak = 1024 * max(usage.ru_maxrss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
            ending = {"status": os.waitstatus_to_exitcode(status), "peak_host_bytes": peak, "clone": clone}
            channel.send(json.dumps(ending).encode())

    def _obstacle(self, channel: socket.socket) -> str | None:
        """Something that a clone would lack, or would share with the next."""
        threads = [each for each in Path("/proc/self/task").iterdir() if each.name != str(os.getpid())]
        names = {(thread / "comm").read_text().strip() for thread in threads} - {_HARMLESS_THREAD}
        if names or threading.active_count() > 1:
            return f"threads are running: {sorted(names)}"
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
            return "it has started a process"
        own = [*(str(self._scratch.resolve() / name) for name in (EVENTS_FILE, "ledger", *_STREAMS)), "/dev/null"]
        for descriptor in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # the listing's own
                if (file := os.readlink(descriptor)) not in own and descriptor.name != str(channel.fileno()):  # noqa: PTH115
                    return f"{file} is open"
        return "it shares memory" if b" rw-s " in Path("/proc/self/maps").read_bytes() else None

    def _files(self) -> dict[Path, tuple[int, bytes | None]]:
        """The mode and contents of what the imports left in the scratch folder, which is emptied after each trial."""
        tops = set(self._scratch.iterdir()) - self._given - {self._scratch / "ledger"}
        paths = [path for top in sorted(tops) for path in (top, *sorted(top.rglob("*")))]
        return {path: (path.stat().st_mode, None if path.is_dir() else path.read_bytes()) for path in paths}

    def _move_in(self, cwd: str) -> None:
        """Becomes what the keeper would have started."""
        os.setsid()
        os.chdir(cwd)
        for name, number in _STREAMS.items():
            with (self._scratch / name).open("ab") as stream:
                os.dup2(stream.fileno(), number)
        events.open_stream(self._scratch / EVENTS_FILE)


def _restore(files: dict[Path, tuple[int, bytes | None]]) -> None:
    for path, (mode, contents) in files.items():
        if contents is None:
            path.mkdir(mode, exist_ok=True)
        else:
            path.write_bytes(contents)
            path.chmod(mode)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
