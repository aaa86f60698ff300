"""Starts the probe on one prepared cell."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oombench.catalogue.settings import Settings
from oombench.libraries import KNOWN, RECIPES
from oombench.probe.protocol import Measure, encode
from oombench.runner.devices import Device
from oombench.runner.environment import cell_environment, kernel_cache
from oombench.runner.keeper import Order
from oombench.runner.process import Listener, Run, run_probe, scratch_folder
from oombench.runner.templates import Template, Templates
from oombench.stacks.request import Stack
from oombench.storage import cache_root, digest


@dataclass(frozen=True)
class Launch:
    settings: Settings
    stack: Stack
    device: Device
    checkpoint: Path | None = None
    vision: bool = False
    hub_kernels: bool | None = None
    """None where the stack would fetch none."""
    cwd: Path | None = None
    """The scratch folder, if None."""
    every_step: bool = field(default=False, kw_only=True)
    templates: Templates | None = field(default=None, kw_only=True)
    """Given where more cells like this one may follow."""
    template: Template | None = field(default=None, kw_only=True)
    written: Path | None = field(default=None, kw_only=True)
    """The folder for a program's small new files."""

    def run(self, timeout: float, listener: Listener, trace_folder: Path | None) -> Run:
        def trial(template: Template) -> Run:
            job = self._job(template.scratch, trace_folder)
            return replace(self, template=template)._run_in(template.scratch, job, timeout, listener)

        if self.templates and self._can_be_cloned():
            run = self.templates.run(f"{self._template_key()} {bool(trace_folder)}", self._settings(), trial)
            if run:
                return run
        with scratch_folder() as scratch, self.device.alone(listener):
            return self._run_in(scratch, self._job(scratch, trace_folder), timeout, listener)

    def _run_in(self, scratch: Path, job: Measure, timeout: float, listener: Listener) -> Run:
        shared = None
        if RECIPES[self.settings.recipe].is_program:
            folders = [cache_root() / "bytecode", cache_root() / "compiled", *([Path(job.trace)] if job.trace else [])]
            for folder in folders:
                folder.mkdir(exist_ok=True)
            shared = [str(folder.resolve()) for folder in folders]
        env, written = self._environment(scratch), str(self.written) if self.written else None
        order = Order(self._launcher(), env, str(self.cwd or scratch), True, shared, written)
        return run_probe(
            order, encode(job), scratch, timeout, listener, self.template.keeper if self.template else None
        )

    def _can_be_cloned(self) -> bool:
        """A real card's state is the driver's, and does not survive a fork."""
        is_one_process = self.settings.ranks is None and not RECIPES[self.settings.recipe].is_framework
        return self.device.kind == "virtual" and is_one_process

    def _template_key(self) -> str:
        """All that a process is started with, but for its settings and its model, which come after the imports."""
        anywhere = Path("/scratch")
        job = replace(replace(self, checkpoint=None, vision=False)._job(anywhere, None), settings={})
        stack = [str(self.stack.python), self.stack.facts.model_dump(mode="json")]
        return digest([stack, encode(job), self._environment(anywhere), str(self.cwd)])

    def _settings(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", include=set(Settings.model_fields))

    def _launcher(self) -> list[str]:
        python = str(self.stack.python)
        if self.settings.ranks is None:
            return [python]
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        return [python, "-m", "torch.distributed.run", f"--nproc-per-node={self.settings.ranks}", *meeting]

    def _job(self, scratch: Path, trace_folder: Path | None) -> Measure:
        return Measure(
            RECIPES[self.settings.recipe].entry,
            self._settings(),
            self.device.kind,
            checkpoint=str(_own_copy(self.checkpoint, scratch)) if self.checkpoint else None,
            vision=self.vision,
            every_step=self.every_step,
            uses=[name for name, library in KNOWN.items() if library.used_by(self._settings())],
            trace=str(trace_folder.absolute()) if trace_folder else None,
        )

    def _environment(self, scratch: Path) -> dict[str, str]:
        env = self.device.environment(cell_environment(self.stack, scratch, self.settings.card), self.stack)
        kernels = {} if self.hub_kernels is None else kernel_cache() if self.hub_kernels else {"USE_HUB_KERNELS": "0"}
        # A case's variables come last, but cannot take the device away from under the probe.
        own = {
            name: value for name, value in self.settings.env.items() if not name.startswith(("OOMBENCH_", "LD_PRELOAD"))
        }
        if "LD_LIBRARY_PATH" in own and "LD_LIBRARY_PATH" in env:
            own["LD_LIBRARY_PATH"] = f"{env['LD_LIBRARY_PATH']}:{own['LD_LIBRARY_PATH']}"
        return env | kernels | own


def _own_copy(checkpoint: Path, scratch: Path) -> Path:
    """Of links. unsloth parks embeddings in the model's folder, and cells that shared one would read each other's."""
    folder = scratch / "checkpoint" / checkpoint.name
    folder.mkdir(parents=True)
    for file in checkpoint.iterdir():
        (folder / file.name).symlink_to(file)
    return folder
