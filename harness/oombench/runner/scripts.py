"""Runs somebody's own script. It has no network, so each Hub model that it asks for is fetched outside the cell."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oombench.catalogue.programs import program_of
from oombench.catalogue.scripts import models_in
from oombench.probe.protocol import HubModel, Measure, ModelMissed, ModelWanted, ProgramExited, StoodIn
from oombench.records.record import MEASURED
from oombench.runner.launching import Launch
from oombench.runner.process import Listener, Run
from oombench.runner.script_datasets import DatasetSupply, stand_in_columns, stand_in_notes
from oombench.runner.script_models import hub_model
from oombench.storage import cache_root, digest, write_atomically

_MOST_STARTS = 10
_NO_NETWORK = ("offline", "network is unreachable", "couldn't reach", "couldn't connect", "name or service not known",
               "name resolution", "on the hub")  # fmt: skip
_OTHER_DATA = ("keyerror", "indexerror", "column")


@dataclass(frozen=True)
class ScriptLaunch(Launch):
    models: dict[str, HubModel] = field(default_factory=dict)
    datasets_refused: list[str] = field(default_factory=list)
    fetched: dict[tuple[str, Path], HubModel] = field(default_factory=dict, kw_only=True)
    """By id and Python. Trials share it: without a network, the Hub's client takes 20 s to give up."""

    def run(self, timeout: float, listener: Listener, trace_folder: Path | None) -> Run:
        assert self.cwd
        program = program_of(self.settings)
        # What the same program asked for last time spares it the restarts.
        notes = cache_root() / "checkpoints" / f"asked-{digest([program.digest, program.arguments])}"
        asked = (notes / "ids").read_text().split() if (notes / "ids").is_file() else []
        wanted = [*models_in(program, self.cwd), *asked]
        for _ in range(_MOST_STARTS):
            self.models.update({name.lower(): self._model(name, listener) for name in wanted})
            run = super().run(timeout, listener, trace_folder)
            wanted = list(dict.fromkeys(event.model for event in run.said(ModelWanted)))
            if not wanted:
                break
            asked += wanted
            write_atomically(notes / "ids", "\n".join(asked))
            listener.on_output("stderr", f"oombench: starting the script again, with {', '.join(wanted)}.\n".encode())
        return run

    def _model(self, name: str, listener: Listener) -> HubModel:
        if (key := (name, self.stack.python)) not in self.fetched:
            self.fetched[key] = hub_model(name, self.stack, listener)
        return self.fetched[key]

    def _run_in(self, scratch: Path, job: Measure, timeout: float, listener: Listener) -> Run:
        datasets = DatasetSupply(self.stack, self.settings.dataset_limit, scratch, listener)
        run = super()._run_in(scratch, job, timeout, datasets.listener)
        self.datasets_refused[:] = datasets.refusals
        return run

    def _can_be_cloned(self) -> bool:
        """Commands and notebooks have no opening imports to share."""
        is_script = self.settings.recipe == "script" and str(self.settings.script).lower().endswith(".py")
        return is_script and super()._can_be_cloned()

    def _template_key(self) -> str:
        return digest([super()._template_key(), program_of(self.settings).digest])

    def _job(self, scratch: Path, trace_folder: Path | None) -> Measure:
        job = super()._job(scratch, trace_folder)
        return replace(job, hub_models=self.models, stand_in_columns=stand_in_columns(self.settings))

    def _environment(self, scratch: Path) -> dict[str, str]:
        env = {"UNSLOTH_COMPILE_LOCATION": str(scratch / "unsloth_compiled_cache"), "OOMBENCH_HOLES": "1"}
        return env | super()._environment(scratch)

    def findings(self, run: Run, measured: dict[str, Any]) -> dict[str, Any]:
        """What a script adds to the measured fields."""
        # The first rank to fail speaks for all. A script that crashed never said, so its process does.
        added: dict[str, Any] = {
            "script_status": next(filter(None, (event.status for event in run.said(ProgramExited))), run.status),
            "held_back": run.held_back,
            "caveats": [*measured.get("caveats", []), *stand_in_notes(run)],
        }
        if self.settings.data and not run.said(StoodIn) and measured["outcome"] in MEASURED:
            added["caveats"].append("`data` had no effect: it stands in for Hub data sets, and none was loaded.")
        failure = measured.get("failure")
        if failure is None or not (cause := self._cause(run, failure.message.lower())):
            return added
        return {**added, "failure": failure.model_copy(update={"message": f"{cause}\n{failure.message}"})}

    def _cause(self, run: Run, message: str) -> str | None:
        if run.said(ModelWanted):
            return f"The script still asked for other Hub models after {_MOST_STARTS} starts. Load them from folders."
        if self.datasets_refused:
            return None if self.datasets_refused[-1].lower() in message else self.datasets_refused[-1]
        is_offline = any(sign in message for sign in _NO_NETWORK)
        for name in reversed([event.model.lower() for event in run.said(ModelMissed)]):
            if is_offline or name in message:
                return self.models[name].why_not
        if is_offline:
            return "A script runs without the network. Save what it downloads to a local file first."
        if (stood_in := run.said(StoodIn)) and any(sign in message for sign in _OTHER_DATA):
            return (
                f"The stand-in for {stood_in[-1].dataset} has few rows, and only {', '.join(stood_in[-1].columns)}. "
                "If the program needs more, have it load a local file."
            )
        return None
