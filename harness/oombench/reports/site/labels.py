"""Words that only the site uses. All of it is plain text."""

import re
from functools import cached_property

from oombench.records.record import MEASURED, DeviceFacts, Record, StackFacts
from oombench.records.studies import Run
from oombench.reports.labels import counted
from oombench.sizes import format_size
from oombench.verdicts.calibration import Calibration

STACK_MEANINGS = {
    "reported": "the libraries of the report",
    "bad": "a release with the bug",
    "good": "a release without it",
    "latest": "today's libraries",
    "current": "what that machine had installed",
}

_MAKER = re.compile(r"^(NVIDIA |GeForce |Tesla )+")
_PACKAGING = re.compile(r"[ -](\d+GB|SXM|PCIe|NVL|HBM).*", re.IGNORECASE)


def stack_meaning(stack: StackFacts) -> str:
    said = [STACK_MEANINGS.get(stack.label), f"as of {stack.date:%Y-%m-%d}" if stack.date else None]
    return ", ".join(filter(None, said))


def gpu_name(device: DeviceFacts) -> str:
    """`H100` for `NVIDIA H100 80GB HBM3`."""
    return _PACKAGING.sub("", _MAKER.sub("", device.used or "")) or "GPU"


def badge(device: DeviceFacts) -> str:
    if device.kind == "virtual":
        return "virtual"
    return f"GPU {gpu_name(device)}" if device.used else "GPU"


def coverage_label(run: Record | Run) -> str:
    """How much of the job the figures are of. Empty where there are none."""
    if run.outcome not in MEASURED:
        return ""
    coverage = run.coverage
    if run.oom and run.oom.caught and coverage and coverage.whole:
        return "The whole job, less the work that was refused. That needs more."
    if run.oom:
        planned = f" of {coverage.steps_planned:,}" if coverage and coverage.steps_planned else ""
        when = f", in step {run.oom.step:,}{planned}" if run.oom.step else ""
        return f"The job up to its OOM{when}. The rest may need more."
    if coverage is None:
        steps = run.work.steps if isinstance(run, Record) else 0
        ran = f"{counted(steps, 'step')} ran. " if steps else ""
        return ran + ("It was stopped there, and the rest may need more." if run.fits_so_far else "It ran to its end.")
    planned = f"{coverage.steps_run:,} of {counted(coverage.steps_planned, 'step')}" if coverage.steps_planned else ""
    ran = f": {planned or counted(coverage.steps_run, 'step')} ran" if coverage.steps_run else ""
    if coverage.steps_left_out:
        ran += f", and {coverage.steps_left_out:,} were left out because a measured step covers them"
    return f"The whole job{ran}." if coverage.whole else f"Only part of the job{ran}. The rest may need more."


def ranks_label(record: Record) -> str:
    """Empty for a job of one process."""
    if not record.ranks_run:
        return ""
    ranks = record.settings.get("ranks") or record.device.count
    if len(record.ranks_run) >= ranks:
        return f"All {len(record.ranks_run)} ranks ran."
    which = ", ".join(map(str, record.ranks_run))
    return (
        f"Of {ranks} ranks, {'rank' if len(record.ranks_run) == 1 else 'ranks'} {which} ran and stood for the others."
    )


class Accuracy(Calibration):
    """How the virtual device compared with a real GPU, and so how far to trust a figure."""

    @cached_property
    def gpus(self) -> str:
        return " and ".join(sorted({gpu_name(record.device) for record in self.on_gpu}))

    @cached_property
    def torches(self) -> list[str]:
        return sorted(set(map(_torch, self.on_gpu)) - {""})

    @property
    def summary(self) -> str:
        if not self.compared:
            return "These results come with no comparison between the virtual device and a real GPU."
        same = f"{self.equal} of {counted(len(self.compared), 'cell')} had the same peak to the byte"
        worst = f", and the worst was {self.worst_allocated:.2%} off" if self.worst_allocated else ""
        wrong = f" The outcome was wrong in {self.wrong_outcomes}." if self.wrong_outcomes else ""
        return f"Against a real {self.gpus}, {same}{worst}.{wrong}"

    def trust(self, record: Record) -> str:
        """Where one record's figures come from, and what of that has been checked."""
        device = record.device
        if device.kind == "gpu":
            return _on_a_gpu(device)
        is_checked = any(each.device.used_capability == device.capability for each in self.on_gpu)
        unchecked = [] if is_checked else ["this generation of card"]
        unchecked += [f"torch {_torch(record)}"] if _torch(record) not in ("", *self.torches) else []
        beyond = f" That did not cover {' or '.join(unchecked)}." if unchecked and self.compared else ""
        return f"No GPU: the real libraries ran on a virtual {device.used or device.card}. {self.summary}{beyond}"


def _on_a_gpu(device: DeviceFacts) -> str:
    said = f"A real {device.used or 'GPU'}, held to the {format_size(device.memory_bytes)} of the {device.card}."
    if device.used_capability not in (None, device.capability):
        said += " That card is of another generation, and libraries may choose other kernels on it."
    return said


def _torch(record: Record) -> str:
    return record.stack.packages.get("torch", "").partition("+")[0]
