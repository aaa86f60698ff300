"""A GPU's record against the virtual device's of the same cell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from oombench.libraries import DECISIVE
from oombench.records.identity import on_any_stack_and_device, why_not_comparable
from oombench.records.record import MEASURED, Record
from oombench.verdicts.work import less_progress

TOLERANCES = {"peak_allocated_bytes": 0.001, "peak_reserved_bytes": 0.01}
_IN_CALIBRATION = {
    "other settings": "the settings differ",
    "a real card of another compute capability": "the GPU is of another generation than the card",
}


@dataclass(frozen=True)
class Pair:
    name: str
    on_gpu: Record | None
    virtual: Record | None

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
        # A stack holds only the packages that its case uses.
        real, imitated = decisive_releases(self.on_gpu), decisive_releases(self.virtual)
        others = [name for name, version in real.items() if imitated.get(name, version) != version]
        return f"other releases of {', '.join(others)}" if others else None

    def error(self, figure: str) -> float | None:
        """Of the virtual figure, as a fraction of the GPU's."""
        if self.obstacle:
            return None
        real, imitated = getattr(self.on_gpu, figure) or 0, getattr(self.virtual, figure) or 0
        return (imitated - real) / max(real, 1)

    @property
    def drift(self) -> str | None:
        if self.obstacle or not (self.on_gpu and self.virtual):
            return None
        if self.on_gpu.outcome != self.virtual.outcome:
            return "wrong outcome"
        is_off = any(abs(self.error(figure) or 0) > most for figure, most in TOLERANCES.items())
        return "out of tolerance" if is_off else None


class Calibration:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = pairs
        self.compared = [pair for pair in pairs if not pair.obstacle]
        self.on_gpu = [pair.on_gpu for pair in self.compared if pair.on_gpu]
        allocated, reserved = ([abs(pair.error(figure) or 0) for pair in self.compared] for figure in TOLERANCES)
        self.equal = allocated.count(0)
        self.worst_allocated, self.worst_reserved = max(allocated, default=0), max(reserved, default=0)
        self.wrong_outcomes = sum(pair.drift == "wrong outcome" for pair in self.compared)


def newest_on(kind: str, records: Iterable[Record]) -> dict[tuple[object, ...], Record]:
    """For each cell on any stack. `records` are oldest first."""
    usable = (each for each in records if each.device.kind == kind and each.outcome != "unsupported")
    return {on_any_stack_and_device(each.case, each.variant, each.changes): each for each in usable}


def decisive_releases(record: Record) -> dict[str, str]:
    """Without a build's own label, such as +cu128, which no index has."""
    packages = record.stack.packages
    return {name: Version(packages[name]).public for name in DECISIVE if name in packages}
