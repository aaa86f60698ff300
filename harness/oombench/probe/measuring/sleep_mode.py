"""vLLM's sleep mode gives the pages of torch's segments back to the card, and torch goes on counting them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..hooks import wrap_on_import

Sizes = dict[str, int]
"""By the names of torch's statistics."""
_NOTHING = {"allocated_bytes": 0, "reserved_bytes": 0}


class Sleepers:
    """The segments that have no pages."""

    def __init__(self, torch: Any, read: Callable[[int], Any], drain: Callable[[int], Any]) -> None:
        """`drain` ends an interval of the peak counters, which must happen whenever a segment sleeps or wakes."""
        self._torch, self._read, self._drain = torch, read, drain
        self._addresses: dict[int, set[int]] = {}
        self._at_start: dict[int, Sizes] = {}
        self._segments: tuple[object, dict[int, Any]] = None, {}
        wrap_on_import("vllm.cumem_allocator:python_unmap_and_release", self._change(set.add))
        wrap_on_import("vllm.cumem_allocator:python_create_and_map", self._change(set.discard))

    def _change(self, note: Callable[[set[int], int], None]) -> Callable[..., None]:
        def around(own: Callable[..., None], card: int, size: int, address: int, *rest: Any) -> None:
            self._drain(card)
            own(card, size, address, *rest)
            note(self._addresses.setdefault(card, set()), address)
            self._at_start[card] = self.now(card)

        return around

    def now(self, card: int) -> Sizes:
        if not self._addresses.get(card):
            return _NOTHING
        segments = self._by_address(card)
        self._addresses[card].intersection_update(
            segments
        )  # torch may have freed one, and its address may be used again
        asleep = [segments[address] for address in self._addresses[card]]
        return {
            "allocated_bytes": sum(each["allocated_size"] for each in asleep),
            "reserved_bytes": sum(each["total_size"] for each in asleep),
        }

    def end_interval(self, card: int) -> Sizes:
        """What slept throughout it. Less sleeps at its end if a sleeping tensor was freed."""
        before, now = self._at_start.get(card, _NOTHING), self.now(card)
        self._at_start[card] = now
        return {name: min(before[name], now[name]) for name in now}

    def _by_address(self, card: int) -> dict[int, Any]:
        """A snapshot is slow, and hundreds of segments go to sleep with no allocation in between."""
        counts = [self._read(card)[name]["all"] for name in ("allocation", "segment")]
        state = card, [(count["allocated"], count["freed"]) for count in counts]
        if self._segments[0] != state:
            self._segments = state, {each["address"]: each for each in self._torch.cuda.memory_snapshot()}
        return self._segments[1]
