"""A GPU's record beside its virtual twin's, and the error between them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from oombench.analyses.calibration.divergence import Divergence, first_difference
from oombench.analyses.calibration.twins import differing_releases
from oombench.cell import Cell
from oombench.records.identity import on_any_stack_and_device, why_not_comparable
from oombench.records.record import MEASURED, DeviceKind, Record
from oombench.records.store import trace_folder
from oombench.records.traces import read_trace
from oombench.verdicts.work import less_progress

ALLOCATED_TOLERANCE = 0.001
RESERVED_TOLERANCE = 0.01
_IN_CALIBRATION = {
    "other settings": "the settings differ",
    "a real card of another compute capability": "the GPU is of another generation than the card",
}


@dataclass(frozen=True)
class Pair:
    name: str
    on_gpu: Record | None
    virtual: Record | None
    divergence: Divergence | None = None

    @property
    def is_broken(self) -> bool:
        return any(half and half.outcome not in MEASURED for half in (self.on_gpu, self.virtual))

    @property
    def obstacle(self) -> str | None:
        """Why the halves cannot be compared."""
        for device, half in (("GPU", self.on_gpu), ("virtual", self.virtual)):
            if half is None:
                return f"no {device} record"
            if half.outcome not in MEASURED:
                return f"{half.outcome} on the {device} side"
        assert self.on_gpu and self.virtual
        if reason := why_not_comparable(self.on_gpu, self.virtual, across_devices=True):
            return _IN_CALIBRATION.get(reason, reason)
        if self.on_gpu.outcome == "fits" and (reason := less_progress(self.on_gpu, self.virtual)):
            return f"the virtual run did less: {reason}"
        if packages := differing_releases(self.on_gpu, self.virtual):
            return f"other releases of {', '.join(packages)}"
        return None

    def error(self, figure: str) -> float | None:
        """Of the virtual figure, as a fraction of the GPU's."""
        if self.obstacle:
            return None
        real, imitated = getattr(self.on_gpu, figure) or 0, getattr(self.virtual, figure) or 0
        return (imitated - real) / max(real, 1)

    @property
    def drift(self) -> str | None:
        allocated, reserved = self.error("peak_allocated_bytes"), self.error("peak_reserved_bytes")
        if allocated is None or reserved is None:
            return None
        assert self.on_gpu and self.virtual
        if self.on_gpu.outcome != self.virtual.outcome:
            return "wrong outcome"
        return (
            "out of tolerance" if abs(allocated) > ALLOCATED_TOLERANCE or abs(reserved) > RESERVED_TOLERANCE else None
        )

    def as_json(self) -> dict[str, Any]:
        shown = {"outcome", "peak_allocated_bytes", "peak_reserved_bytes"}
        return {
            "cell": self.name,
            "gpu": self.on_gpu and self.on_gpu.model_dump(include=shown),
            "virtual": self.virtual and self.virtual.model_dump(include=shown),
            "allocated_error": self.error("peak_allocated_bytes"),
            "reserved_error": self.error("peak_reserved_bytes"),
            "drift": self.drift,
            "not_compared": self.obstacle,
            "first_difference": self.divergence and asdict(self.divergence),
        }


def newest(records: Mapping[Path, Record], cell: Cell, kind: DeviceKind) -> Path | None:
    """`records` are oldest first."""
    wanted = on_any_stack_and_device(cell.case.id, cell.variant, cell.changes)
    matching = (
        path
        for path, record in reversed(list(records.items()))
        if on_any_stack_and_device(record.case, record.variant, record.changes) == wanted
        and record.device.kind == kind
        and record.outcome != "unsupported"
    )
    return next(matching, None)


def pairs_of(cells: Sequence[Cell], records: Mapping[Path, Record]) -> list[Pair]:
    pairs = []
    for cell in cells:
        paths = [newest(records, cell, "gpu"), newest(records, cell, "virtual")]
        on_gpu, virtual = (records[path] if path else None for path in paths)
        real, imitated = (read_trace(trace_folder(path.parent.parent, path)) if path else None for path in paths)
        divergence = first_difference(real, imitated) if real and imitated else None
        pairs.append(Pair(cell.name, on_gpu, virtual, divergence))
    return pairs
