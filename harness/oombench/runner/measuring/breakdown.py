"""Replays an allocation trace to say what was alive at the peak or the OOM."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oombench.records.record import Allocation, Breakdown, CardPeak, Oom, Work
from oombench.records.traces import Trace, explained_card, read_trace

CATEGORIES = (
    "weights",
    "adapters",
    "gradients",
    "optimizer state",
    "activations",
    "logits",
    "temporaries",
    "fragmentation",
)

_RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_TIMELINE_POINTS = 400
_BLOCKS_LISTED = 12
_LINES_LISTED = 60


@dataclass
class _Block:
    size: int
    place: int
    born: int
    phase: str | None
    died: float = float("inf")
    role: str | None = None
    outlived_forward: bool = False


class _Replay:
    def __init__(self, trace: Trace) -> None:
        self.blocks: list[_Block] = []
        self.timeline: list[tuple[int, int, int]] = []
        self.marks_at: list[dict[str, Any] | None] = []
        self.last_oom: int | None = None
        self._live: dict[int, _Block] = {}
        self._newest_by_address: dict[int, _Block] = {}
        self._marks = [mark for mark in trace.marks if len(mark["allocations"]) > trace.card][::-1]
        in_tensors = reserved = 0
        for index, (action, address, size, place) in enumerate(trace.events):
            if action == "alloc":
                self._pass_marks(trace.card)
                self._live[address] = _Block(size, place, index, self._marks[-1]["phase"] if self._marks else None)
                self._newest_by_address[address] = self._live[address]
                self.blocks.append(self._live[address])
                in_tensors += size
            elif action in ("free_requested", "free") and address in self._live:
                self._live.pop(address).died = index
                in_tensors -= size
            elif action == "oom":
                self.last_oom = index
                self._apply_oom_mark(trace.card)
            reserved += _RESERVING.get(action, 0) * size
            self.timeline.append((index, in_tensors, reserved))
            self.marks_at.append(self._marks[-1] if self._marks else None)
        self._pass_marks(trace.card)

    def _pass_marks(self, card: int) -> None:
        """A mark was taken after some number of allocations, and before the next."""
        while self._marks and self._marks[-1]["allocations"][card] <= len(self.blocks):
            self._apply(self._marks.pop())

    def _apply_oom_mark(self, card: int) -> None:
        for mark in self._marks:
            if mark["oom"] and mark["allocations"][card] == len(self.blocks):
                self._apply(mark)

    def _apply(self, mark: dict[str, Any]) -> None:
        # Not only the live ones: some were freed between the mark and the next allocation.
        newest = self._newest_by_address
        for role, addresses in mark["roles"].items():
            for address in addresses:
                if address in newest:
                    newest[address].role = newest[address].role or role
        if mark["phase"] == "forward":
            for block in self._live.values():
                block.outlived_forward = True


def breakdown_of(folder: Path, cards: Sequence[CardPeak], oom: Oom | None, work: Work) -> Breakdown | None:
    """None if the run was not traced."""
    trace = read_trace(folder, explained_card(cards, oom))
    if trace is None or not trace.events:
        return None
    replay = _Replay(trace)
    at_oom = oom is not None and oom.kind == "device" and replay.last_oom is not None
    moment = replay.last_oom if at_oom and replay.last_oom else max(replay.timeline, key=lambda point: point[1])[0]
    _, in_tensors, reserved = replay.timeline[moment]
    batches = {(math.prod(shape[:-1]), shape[-1]) for step in work.batches for shape in step if shape}
    live = [
        Allocation(bytes=block.size, category=_category(block, trace, batches), where=trace.places[block.place])
        for block in replay.blocks
        if block.born <= moment < block.died
    ]
    categories = dict.fromkeys(CATEGORIES, 0) | {"fragmentation": reserved - in_tensors}
    for block in live:
        categories[block.category] += block.bytes
    mark = replay.marks_at[moment] or {}
    return Breakdown(
        moment="oom" if at_oom else "peak",
        phase=mark.get("phase"),
        step=mark.get("step"),
        categories=categories,
        reserved_bytes=reserved,
        largest_blocks=sorted(live, key=lambda block: -block.bytes)[:_BLOCKS_LISTED],
        lines=_by_line(live)[:_LINES_LISTED],
        timeline=_thinned(replay.timeline),
    )


def _category(block: _Block, trace: Trace, batches: set[tuple[int, int]]) -> str:
    if block.role:
        return block.role
    if block.phase in ("load", "prepare"):
        return "weights" if block.died == float("inf") or block.outlived_forward else "temporaries"
    if trace.holds_logits(block.size, batches):
        return "logits"
    return "activations" if block.phase == "forward" and block.outlived_forward else "temporaries"


def _by_line(live: Sequence[Allocation]) -> list[Allocation]:
    sizes: Counter[tuple[str, str]] = Counter()
    counts = Counter((block.where, block.category) for block in live)
    for block in live:
        sizes[block.where, block.category] += block.bytes
    return [
        Allocation(bytes=size, blocks=counts[key], where=key[0], category=key[1]) for key, size in sizes.most_common()
    ]


def _thinned(timeline: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Each stretch keeps its lowest and its highest point, so that no peak is lost."""
    stretch = max(1, 2 * len(timeline) // _TIMELINE_POINTS)
    parts = (timeline[start : start + stretch] for start in range(0, len(timeline), stretch))
    return sorted({pick(part, key=lambda point: point[1]) for part in parts for pick in (min, max)})
