"""Where did the memory go, and which lines account for the difference between two runs?"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from oombench.records.identity import measurement_differences
from oombench.records.record import Allocation, Breakdown, Record
from oombench.verdicts.comparison import differing_packages

_LINE_NUMBER = re.compile(r":\d+(?= in )")


@dataclass(frozen=True)
class Explanation:
    asked: Record
    """The record that was named."""
    traced: Record
    """The same one if it had a trace, else its rerun."""
    path: Path
    """Of the traced record."""
    breakdown: Breakdown
    snapshot: Path | None = None

    @property
    def is_rerun(self) -> bool:
        return self.traced != self.asked

    @property
    def peak_holds(self) -> bool:
        asked, traced = self.asked, self.traced
        return (asked.outcome, asked.peak_allocated_bytes) == (traced.outcome, traced.peak_allocated_bytes)

    @property
    def differences(self) -> list[str]:
        """What sets the rerun apart from the record, other than tracing."""
        packages = ", ".join(change.text for change in differing_packages(self.asked.stack, self.traced.stack))
        words = {
            "settings": "the settings, the model's shape or the script",
            "packages": f"the packages ({packages})" if packages else "the stack's Python or files",
            "device": "the device",
            "environment": "the environment variables",
            "hub_kernels": "transformers' Hub kernels",
            "probe": "oombench's probe",
        }
        return [words.get(name, name) for name in measurement_differences(self.asked, self.traced)]

    @property
    def tracing_moved_the_peak(self) -> bool:
        """Only the virtual device promises the same bytes run after run."""
        return not self.peak_holds and not self.differences and self.traced.device.kind == "virtual"

    @property
    def refused(self) -> Allocation | None:
        """The request that ran out of memory. It is in no category, since it never came to be."""
        oom = self.traced.oom
        if not (oom and oom.kind == "device" and oom.requested_bytes):
            return None
        return Allocation(bytes=oom.requested_bytes, category="refused", where=oom.where or "an unknown place")


@dataclass(frozen=True)
class LineChange:
    where: str
    """As the second run has it, if it does."""
    old_bytes: int
    new_bytes: int

    @property
    def change_bytes(self) -> int:
        return self.new_bytes - self.old_bytes

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"change_bytes": self.change_bytes}


def tensor_bytes(breakdown: Breakdown) -> int:
    return breakdown.reserved_bytes - breakdown.categories.get("fragmentation", 0)


def line_changes(old: Breakdown, new: Breakdown) -> list[LineChange]:
    """Lines that moved with the total come first, the largest at the top; then those that offset them."""
    before, after = _by_source(old.lines), _by_source(new.lines)
    _drop_moved_weights(before, after)
    changes = [
        LineChange((after.get(key) or before[key])[0].where, _total(before.get(key, [])), _total(after.get(key, [])))
        for key in before | after
    ]
    direction = 1 if tensor_bytes(new) >= tensor_bytes(old) else -1
    return sorted(
        (change for change in changes if change.change_bytes),
        key=lambda change: (change.change_bytes * direction < 0, -abs(change.change_bytes)),
    )


def _drop_moved_weights(before: dict[str, list[Allocation]], after: dict[str, list[Allocation]]) -> None:
    """A rewritten loader makes the same weights on a new line. That is no change, but would often be the largest."""

    def only_in(one: dict[str, list[Allocation]], other: dict[str, list[Allocation]]) -> dict[int, str]:
        own = (key for key in one if key not in other and all(line.category == "weights" for line in one[key]))
        return {_total(one[key]): key for key in own}

    gone, come = only_in(before, after), only_in(after, before)
    for size in gone.keys() & come.keys():
        del before[gone[size]], after[come[size]]


def held_by(where: str, breakdown: Breakdown) -> int:
    """What a line holds, under whichever number it has there."""
    return _total(_by_source(breakdown.lines).get(_source(where), []))


def _source(where: str) -> str:
    return _LINE_NUMBER.sub("", where, count=1)


def _by_source(lines: Sequence[Allocation]) -> dict[str, list[Allocation]]:
    """By file, function and source text, since line numbers move between releases."""
    groups: dict[str, list[Allocation]] = {}
    for line in lines:
        groups.setdefault(_source(line.where), []).append(line)
    return groups


def _total(lines: Sequence[Allocation]) -> int:
    return sum(line.bytes for line in lines)
