"""torch's CUDA allocators: their counters and refusals. Only its own, with the cache on, has both.

For the others both come from native/limits/, which sees every allocation when no cache stands in between.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from .. import events
from ..hooks import wrap
from .interpreter import collector_paused
from .ledger import DEVICE, OnRefusal, ledger

_NOTHING = {"current": 0, "peak": 0, "allocated": 0, "freed": 0}
_POOL_VARIES = (
    "With cudaMallocAsync the driver decides how much is reserved. On a card that varies from run to run, and the "
    "virtual device can be a tenth lower."
)


class Allocator:
    """Nothing is asked of torch before CUDA is initialised, since a program may choose its allocator until then."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._read, self._reset = torch._C._cuda_memoryStats, torch._C._cuda_resetPeakMemoryStats
        self._blank: Any = None
        """torch's statistics, for their form; None while its own figures hold."""
        self.refused: Callable[[int, int], None] = lambda _card, _size: None
        """Gets the card and the bytes asked for, inside the failing allocation."""
        if hasattr(torch._C, "_cuda_cudaCachingAllocator_enable"):
            wrap(torch._C, "_cuda_cudaCachingAllocator_enable", self._enable_cache)
        torch.cuda._lazy_call(self._start)

    def read(self, card: int) -> Any:
        """In the form of `memory_stats_as_nested_dict`."""
        if self._blank is None:
            return self._read(card)
        allocated, reserved = ledger.allocated[card], ledger.reserved[card]
        figures = {
            "allocation": {"allocated": ledger.allocations[card]},
            "allocated_bytes": {"current": allocated.now, "peak": allocated.peak},
            "active_bytes": {"current": allocated.now, "peak": allocated.peak},
            "reserved_bytes": {"current": reserved.now, "peak": reserved.peak},
        }
        known = {name: {**self._blank.get(name, {}), "all": {**_NOTHING, **each}} for name, each in figures.items()}
        return {**self._blank, **known}

    def reset(self, card: int) -> None:
        if self._blank is None:
            self._reset(card)
        for gauge in (ledger.allocated[card], ledger.reserved[card]):
            gauge.peak = gauge.now

    def _start(self) -> None:
        name = self._torch._C._cuda_getAllocatorBackend()
        if name == "native":
            self._torch._C._cuda_attach_out_of_memory_observer(lambda card, size, *_: self.refused(card, size))
        if name == "cudaMallocAsync":
            events.caveat(_POOL_VARIES)
        if name != "native" or self._cache_is_off():
            ledger.all_is_torchs = name == "pluggable"
            self._use_ledger()

    def _cache_is_off(self) -> bool:
        value = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING")
        if value is None or value == "1":
            return value == "1"
        # Older releases take any value for yes, even 0. So see whether torch counts an allocation.
        card = self._torch.empty(1, device="cuda").device.index
        is_off = not self._read(card)["allocation"]["all"]["allocated"]
        self._torch._C._cuda_emptyCache()
        self.reset(card)
        return is_off

    def _enable_cache(self, enable: Callable[[bool], None], value: bool) -> None:
        enable(value)
        if not value and self._blank is None:
            self._use_ledger()

    def _use_ledger(self) -> None:
        # Read now: during a refusal torch holds the lock that reading takes.
        try:
            self._blank = self._read(0)
        except RuntimeError:  # a pluggable allocator has no statistics
            self._blank = {}
        self._callback = ledger.on_refusal = OnRefusal(self._pass_on)

    def _pass_on(self, card: int, size: int) -> None:
        with collector_paused():  # a collection could free a tensor, which takes that lock too
            self.refused(card, size)


@functools.cache
def allocator_of(torch: Any) -> Allocator:
    return Allocator(torch)


def own_words(message: str) -> str | None:
    """The allocator's part of an error's message; None if the error is not its refusal."""
    beginnings = ["CUDA out of memory", "Allocation on device"]
    if ledger.on_refusal and ledger.refused_kind == DEVICE:  # without a cache, torch passes CUDA's own error on
        beginnings.append("CUDA error: out of memory")
    # DataParallel puts the replica's whole traceback before it.
    return next((message[message.index(words) :] for words in beginnings if words in message), None)
