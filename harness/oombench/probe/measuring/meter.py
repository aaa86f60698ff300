"""Reads torch's allocator at every change of phase."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import events
from ..protocol import DETAILED_STEPS, SHAPES_KEPT, CardMemory, PhaseBegan, PhaseEnded
from .allocator import allocator_of
from .ledger import cell_card, ledger
from .sleep_mode import Sleepers

_SECONDS_BETWEEN_LATE_PHASES = 0.5
_STATISTICS = ("allocated_bytes", "reserved_bytes")


class Reading(NamedTuple):
    """Each field has an entry for each card."""

    allocated: list[int]
    requested: list[int]
    """Without the allocator's rounding, which depends on the blocks that it happens to have."""
    highest: list[int]
    """Allocated, since the reading before."""
    reserved: list[int]
    segments_taken: list[int]
    allocations: list[int]
    """How many there have been."""


class Meter:
    """Splits a run into phases and emits each one's memory, card by card.

    It needs torch's peak counters to itself, and so does many a script. Each gets its own view: the real counters are
    drained into both whenever either resets them.
    """

    def __init__(self, is_quiet: bool = False) -> None:
        """A quiet one tells no phase until it uses a card: most processes that a program starts never do."""
        self._is_quiet = is_quiet
        self.phase = "import"
        self.step: int | None = None
        self.steps_done = 0
        self.peak_allocated = 0
        self.phase_of_peak: str | None = None
        self.at_phase_end: list[Callable[[], None]] = []
        self.batches: list[list[int]] = []
        """The shapes of the present step."""
        self.highs = 0
        """Counts new peaks, and new highs in what a phase leaves behind, so that growth under an old peak shows too."""
        self._highest: dict[object, int] = {}
        self._started = self._last_told = time.monotonic()
        self._reading_peaks: dict[tuple[int, str], int] = {}
        self._own_peaks: dict[tuple[int, str], int] = {}
        self._shown_peaks: dict[tuple[int, str], int] = {}
        self._lock = threading.RLock()
        self._tell_phase()

    def attach(self, torch: Any) -> None:
        self._read, self._reset = allocator_of(torch).read, allocator_of(torch).reset
        self._sleepers = Sleepers(torch, self._read, self._drain)
        torch._C._cuda_memoryStats, torch._C._cuda_resetPeakMemoryStats = self._read_for_others, self._reset_for_others
        if hasattr(torch._C, "_accelerator_resetPeakStats"):  # torch.accelerator reaches the same counters
            torch._C._accelerator_resetPeakStats = self._reset_for_others
            torch._C._accelerator_getDeviceStats = self._read_for_others

    def enter(self, phase: str, step: int | None = None) -> None:
        with self._lock:
            if (phase, step) != (self.phase, self.step):
                self.flush(only_news=(self.step or 0) > DETAILED_STEPS)
                if step != self.step or step is None:
                    self.batches = []
                self.phase, self.step = phase, step
                self._tell_phase()

    def _tell_phase(self) -> None:
        is_due = (self.step or 0) <= DETAILED_STEPS or self._started - self._last_told > _SECONDS_BETWEEN_LATE_PHASES
        if is_due and (self.cards() or not self._is_quiet):
            self._last_told = self._started
            events.emit(PhaseBegan(self.phase, self.step))

    def enter_in_step(self, phase: str) -> None:
        self.enter(phase, self.steps_done + 1)

    def flush(self, only_news: bool = False) -> None:
        with self._lock:
            for action in self.at_phase_end:
                action()
            cards = {card: self._take(card) for card in self.cards()}
            peak = max((card.peak_allocated_bytes for card in cards.values()), default=0)
            if peak > self.peak_allocated:
                self.peak_allocated, self.phase_of_peak = peak, self.phase
            started, self._started = self._started, time.monotonic()
            if self._note_highs(cards) or not only_news:
                numbered = {cell_card(card): figures for card, figures in cards.items()}
                host = ledger.peak_pinned, ledger.peak_managed
                ended, batches = self._started, self.batches[:SHAPES_KEPT]
                events.emit(PhaseEnded(self.phase, self.step, ended - started, numbered, *host, ended, batches))

    def reading(self) -> Reading:
        with self._lock:
            cards = [self._drain(card) for card in self.cards()]
            return Reading(
                [each["allocated_bytes"]["all"]["current"] for each in cards],
                [each.get("requested_bytes", each["allocated_bytes"])["all"]["current"] for each in cards],
                [self._reading_peaks.pop((card, "allocated_bytes")) for card in range(len(cards))],
                [each["reserved_bytes"]["all"]["current"] for each in cards],
                [each["segment"]["all"]["allocated"] for each in cards],
                [each["allocation"]["all"]["allocated"] for each in cards],
            )

    def allocations(self) -> list[int]:
        return [self._read(card)["allocation"]["all"]["allocated"] for card in self.cards()]

    def _note_highs(self, cards: dict[int, CardMemory]) -> bool:
        """Whether there is a new peak."""
        is_peak = self._rises("pinned", ledger.peak_pinned) | self._rises("managed", ledger.peak_managed)
        is_growth = False
        for card, figures in cards.items():
            is_peak |= self._rises((card, "allocated"), figures.peak_allocated_bytes)
            is_peak |= self._rises((card, "reserved"), figures.peak_reserved_bytes)
            is_growth |= self._rises((card, self.phase), figures.allocated_bytes)
        self.highs += is_peak or is_growth
        return is_peak

    def _rises(self, what: object, value: int) -> bool:
        rises = value > self._highest.get(what, 0)
        if rises:
            self._highest[what] = value
        return rises

    def cards(self) -> range:
        """No card is touched before the libraries do: they set allocator options first."""
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        return range(cuda.device_count() if hasattr(self, "_read") and cuda and cuda.is_initialized() else 0)

    def allocated(self, card: int) -> int:
        return int(self._read(card)["allocated_bytes"]["all"]["current"])

    def _take(self, card: int) -> CardMemory:
        statistics, asleep = self._drain(card), self._sleepers.now(card)
        figures = {name: statistics[name]["all"]["current"] - asleep[name] for name in _STATISTICS}
        return CardMemory(**figures, **{f"peak_{name}": self._own_peaks.pop((card, name)) for name in _STATISTICS})

    def _drain(self, card: int) -> Any:
        statistics = self._read(card)
        self._reset(card)
        asleep = self._sleepers.end_interval(card)
        for name in _STATISTICS:
            # Only the record leaves out what sleeps. A program sees torch's own figures, as it would anywhere.
            for peaks, less in ((self._own_peaks, asleep[name]), (self._shown_peaks, 0), (self._reading_peaks, 0)):
                peaks[card, name] = max(peaks.get((card, name), 0), statistics[name]["all"]["peak"] - less)
        return statistics

    def _read_for_others(self, card: int) -> Any:
        statistics = self._read(card)
        for name in _STATISTICS:
            counter = statistics[name]["all"]
            counter["peak"] = max(counter["peak"], self._shown_peaks.get((card, name), 0))
        return statistics

    def _reset_for_others(self, card: int) -> None:
        with self._lock:
            self._drain(card)
            for name in _STATISTICS:
                del self._shown_peaks[card, name]
