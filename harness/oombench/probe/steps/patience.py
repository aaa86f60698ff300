"""Ends a program, in all of its processes, whose loop has long set no new peak or is still going at the timeout."""

from __future__ import annotations

import os
import sys
import threading
import time

from .. import events
from ..measuring.context import Context
from ..protocol import DEADLINE_FILE, STOP_FILE

# However slow the steps are, so many must pass without a new peak.
_QUIET_STEPS = 3
# An optimizer's state is first held in the second step, which a long evaluation or accumulation may put off.
_FIRST_STEPS, _LONGER_BEFORE_THEM = 2, 10
_POLL_SECONDS = 0.25
_SECONDS_TO_WIND_UP = 3
_SECONDS_BEFORE_THE_TIMEOUT = 1


class Stopped(SystemExit):
    """Ends a program's own loop. It passes through `except Exception`, and ends a thread or a child quietly."""


class Patience:
    def __init__(self, context: Context) -> None:
        self._context, self._meter = context, context.meter
        is_endless = context.job.every_step or context.job.is_recipe
        self.seconds = float("inf") if is_endless else float(context.settings["patience"])
        # Files, since one process's new peak is news for all, and a rank cannot go on without the others.
        self._news, self._stop = context.scratch / "news", context.scratch / STOP_FILE
        self._highs, self._quiet_steps, self._slowest_step = 0, 0, 0.0
        self._quiet_since = self._last_step = time.time()
        self._deadline, self._is_out_of_time = float("inf"), False
        self.has_optimizer = False

    def watch(self) -> None:
        if not self._context.job.is_recipe:  # which must do all of its work
            self._read_deadline()
        self._quiet_since = self._last_step = time.time()
        (starting := threading.Lock()).acquire()
        threading.Thread(target=self._watch, args=(starting,), name="oombench", daemon=True).start()
        starting.acquire()  # or the objects that it makes as it starts would move the collector's turns

    def has_run_out(self, is_skipped: bool = False) -> bool:
        """Called once a step. A loop whose steps are skipped runs on, to its end or the timeout."""
        now = time.time()
        if self._meter.steps_done:
            self._slowest_step = max(self._slowest_step, now - self._last_step)
        self._last_step = now
        self._quiet_steps += 1
        if is_skipped:
            self._quiet_since, self._quiet_steps = now, 0
        return self._is_out_of_time or (self._quiet_seconds() > self._allowed() and self._quiet_steps > _QUIET_STEPS)

    def reason(self) -> str:
        step = f" after step {self._meter.steps_done}" if self._meter.steps_done else ""
        if self._is_out_of_time:
            return f"It was stopped{step}, while it was still training at its timeout. Allow more with --timeout."
        quiet = f"{self._allowed():g} s with no new peak"
        return f"It was stopped{step}, after {quiet}. --set patience=SECONDS allows more."

    def stop_all(self) -> None:
        if not self.has_stopped_all():
            events.cut_short(self.reason())
            self._stop.touch()

    def has_stopped_all(self) -> bool:
        return os.access(self._stop, os.F_OK)

    def _allowed(self) -> float:
        is_early = self.has_optimizer and self._meter.steps_done < _FIRST_STEPS
        return self.seconds * (_LONGER_BEFORE_THEM if is_early else 1)

    def _read_deadline(self) -> None:
        self._deadline = float((self._context.scratch / DEADLINE_FILE).read_text()) - _SECONDS_BEFORE_THE_TIMEOUT

    def _quiet_seconds(self) -> float:
        now = time.time()
        if self._meter.highs != self._highs:
            self._highs, self._quiet_since, self._quiet_steps = self._meter.highs, now, 0
            self._news.touch()
        if now - self._quiet_since > self._allowed() and self._news.exists():
            self._quiet_since = max(self._quiet_since, self._news.stat().st_mtime)
        return now - self._quiet_since

    def _is_training(self) -> bool:
        """As opposed to hanging. An evaluation between two steps shows by its allocations."""
        allocations = self._meter.allocations()
        time.sleep(_POLL_SECONDS)
        has_stepped = time.time() - self._last_step < 2 * self._slowest_step + _POLL_SECONDS
        return bool(self._meter.steps_done) and (has_stepped or allocations != self._meter.allocations())

    def _watch(self, starting: threading.Lock) -> None:
        """For loops that have no steps, such as one that only generates, and for a process whose peers have stopped.

        It makes no Python objects while steps go by: that would move the collector's turns, and with them the figures.
        """
        busy_seconds, allocations = 0.0, [0]
        starting.release()
        while not self.has_stopped_all():
            time.sleep(_POLL_SECONDS)
            if time.monotonic() > self._deadline:
                self._read_deadline()  # a download moves it
            if time.monotonic() > self._deadline and self._is_training():
                self._is_out_of_time = True
                self.stop_all()
            elif time.time() - self._last_step < max(self.seconds, _QUIET_STEPS * self._slowest_step):
                busy_seconds = 0.0
            elif allocations != (allocations := self._meter.allocations()):  # preparing data on the host is no loop
                self._meter.flush(only_news=True)
                busy_seconds = min(busy_seconds + _POLL_SECONDS, self._quiet_seconds())
                if busy_seconds > self._allowed():
                    self.stop_all()
        time.sleep(_SECONDS_TO_WIND_UP)
        fits = self._context.end(None)
        sys.stdout.flush()
        os._exit(int(not fits))
