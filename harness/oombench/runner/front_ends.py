"""Runs a framework on the case's checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path

from oombench.catalogue.settings import keys_with_bearing
from oombench.probe.protocol import Measure
from oombench.runner.launching import Launch


@dataclass(frozen=True)
class FrontEndLaunch(Launch):
    def _launcher(self) -> list[str]:
        """The framework starts its own ranks."""
        return [str(self.stack.python)]

    def _job(self, scratch: Path, trace_folder: Path | None) -> Measure:
        job = super()._job(scratch, trace_folder)
        return replace(job, settings=job.settings | {"framework": keys_with_bearing(job.settings["framework"])})

    def _environment(self, scratch: Path) -> dict[str, str]:
        # It saves the model at its end, which would otherwise fill the disk.
        return {"OOMBENCH_HOLES": "1"} | super()._environment(scratch)
