"""Decides whether a measured step covers another, so that running that one could not raise the peak."""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..measuring.meter import Reading

_COUNTED = re.compile("label|mask|position")


class Batch(NamedTuple):
    kind: tuple[object, ...]
    """What must be equal: names, types, and whether there is padding, which decides the attention kernel."""
    sizes: tuple[int, ...]
    counts: tuple[int, ...]
    """Of real tokens, labels, packed samples and the like. They matter only to a step that reads such values."""
    contents: tuple[object, ...]
    """Of the tensors that are not counted, such as the token ids. They must be equal for a step that reads them."""


class Reads(NamedTuple):
    """How often the values of a tensor on the card have reached Python, or decided a shape."""

    counts: int
    contents: int
    chance: int


class _Opaque(Exception):
    pass


def batch_of(inputs: Any, *place: object) -> Batch | None:
    """None if it holds something whose bearing on memory cannot be told, such as text."""
    kind, sizes, counts, contents = list(place), list[int](), list[int](), list[object]()
    try:
        for name, value in _leaves(inputs, ""):
            if isinstance(value, int) and not isinstance(value, bool):
                kind.append(name)
                sizes.append(value)
            elif hasattr(value, "is_cuda"):
                kind.append((name, value.dtype, value.dim(), value.device))
                sizes += value.shape
                values = true_values(value)
                if values is not None and values.size and _COUNTED.search(name):
                    is_padded, found = _counts(name, values)
                    kind.append(is_padded)
                    counts += found
                else:
                    # What a step does with a tensor on the host cannot be watched.
                    (contents if value.is_cuda else kind).append(object() if values is None else hash(values.tobytes()))
                    _device().mark_as_contents(value)
            else:
                kind.append((name, value))
    except _Opaque:
        return None
    return Batch(tuple(kind), tuple(sizes), tuple(counts), tuple(contents))


def true_values(tensor: Any) -> Any:
    return _device().true_values(tensor)


def reads_so_far() -> Reads:
    return Reads(*_device().reads)


@functools.cache
def _device() -> Any:
    """Not imported before torch is."""
    return importlib.import_module("..device.reads", __package__)


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (Mapping, list, tuple)):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(inner, f"{name}.{key}")
    elif value is None or isinstance(value, (int, float)) or hasattr(value, "is_cuda"):
        yield name, value
    else:
        raise _Opaque


def _counts(name: str, values: Any) -> tuple[bool, list[int]]:
    if "label" in name:
        return False, [int((values >= 0).sum())]
    zeros = int((values == 0).sum())
    if "position" in name:  # each packed sample starts at zero
        return zeros > values.size // values.shape[-1], [zeros, int(values.max())]
    return zeros > 0, [values.size - zeros, int(values.max()), int(values.sum()), int((values != 0).sum(-1).max())]


@dataclass(frozen=True)
class _Cover:
    batch: Batch
    rise: list[int]
    """From the start of its step to that step's peak, on each card."""
    reads: Reads
    """During its step."""
    segments: list[int] | None
    """How many the allocator had taken, if the step took no more."""

    def holds(self, batch: Batch) -> bool:
        pairs = [
            *zip(batch.sizes, self.batch.sizes),
            *(zip(batch.counts, self.batch.counts) if self.reads.counts else ()),
        ]
        is_alike = not self.reads.contents or batch.contents == self.batch.contents
        return is_alike and all(new <= measured for new, measured in pairs)

    def is_repeated_by(self, batch: Batch, now: Reading) -> bool:
        same = batch.sizes == self.batch.sizes and (not self.reads.counts or batch.counts == self.batch.counts)
        return same and self.segments == now.segments_taken


class Covers:
    def __init__(self) -> None:
        self._peaks: list[int] = []
        self._by_kind: dict[tuple[object, ...], list[_Cover]] = {}

    def clear(self) -> None:
        self._by_kind.clear()
        self._peaks = []

    def add(self, batches: Sequence[Batch], before: Reading, after: Reading, reads: Reads) -> None:
        rise = [highest - held for highest, held in zip(after.highest, before.allocated)]
        self._peaks = list(map(max, self._peaks or after.highest, after.highest))
        segments = after.segments_taken if after.segments_taken == before.segments_taken else None
        for batch in batches:
            self._by_kind.setdefault(batch.kind, []).insert(0, _Cover(batch, rise, reads, segments))

    def cover(self, batches: Sequence[Batch], now: Reading) -> bool:
        """Each batch is no larger in any respect than a measured one, and what is held now leaves room for its rise."""
        room = [peak - held for peak, held in zip(self._peaks, now.allocated)]
        return all(
            any(
                cover.holds(batch) and all(rise <= left for rise, left in zip(cover.rise, room))
                for cover in self._by_kind.get(batch.kind, ())
            )
            for batch in batches
        )

    def repeat(self, batches: Sequence[Batch], now: Reading) -> bool:
        """Whether these very shapes ran in the blocks that the allocator has now. Then it would take no others."""
        return all(
            any(cover.is_repeated_by(batch, now) for cover in self._by_kind.get(batch.kind, ())) for batch in batches
        )
