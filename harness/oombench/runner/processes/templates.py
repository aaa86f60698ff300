"""Keeps processes that have imported the libraries, so that the next trial like theirs starts after the imports."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from oombench.runner.isolation.held_back import remove_folder
from oombench.runner.processes.running import Keeper, Run, scratch_folder, started_keeper

_log = logging.getLogger(__name__)
_MOST_IDLE = 3  # each holds up to a GiB of the host


class _Template:
    """It runs one trial at a time, always in one scratch folder: libraries note that path as they are imported."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.depends_on: dict[str, Any] = {}
        self._held = ExitStack()
        self.scratch = self._held.enter_context(scratch_folder())
        self.keeper = self._held.enter_context(started_keeper(self.scratch))

    def suits(self, key: str, settings: Mapping[str, Any]) -> bool:
        return key == self.key and all(settings[name] == value for name, value in self.depends_on.items())

    def close(self) -> None:
        self._held.close()


class Templates:
    def __init__(self) -> None:
        self._idle: list[_Template] = []
        self._hopeless: set[str] = set()
        self._lock = threading.Lock()

    def run(self, key: str, settings: Mapping[str, Any], trial: Callable[[Path, Keeper], Run]) -> Run | None:
        """`key` stands for all that a process is started with, but its settings. None if it takes a fresh process."""
        if key in self._hopeless:
            return None
        template = self._take(key, settings)
        try:
            run = trial(template.scratch, template.keeper)
        except BaseException:
            template.close()
            raise
        if run.settings_read is None:
            template.close()
        else:
            template.depends_on = {name: settings[name] for name in run.settings_read}
            self._keep(template)
        if not run.obstacle:
            return run
        _log.debug("Trials cannot share their imports: %s", run.obstacle)
        self._hopeless.add(key)
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self, key: str, settings: Mapping[str, Any]) -> _Template:
        with self._lock:
            for template in self._idle:
                if template.suits(key, settings) and template.keeper.poll() is None:
                    self._idle.remove(template)
                    return template
        return _Template(key)

    def _keep(self, template: _Template) -> None:
        remove_folder(template.scratch)
        template.scratch.mkdir(mode=0o700)
        with self._lock:
            self._idle.append(template)
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0).close()
