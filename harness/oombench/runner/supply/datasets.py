"""The Hub data sets that a program loads. It has no network, so it waits while each is fetched outside the cell."""

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

from oombench.catalogue.programs import program_of
from oombench.catalogue.settings import Settings
from oombench.probe.protocol import DATASET_COMMIT, DATASET_FILES, DatasetRequest, FetchDataset, HubDataset
from oombench.runner.processes.running import scratch_folder
from oombench.runner.supply.tasks import PreparationFailed, Tasks
from oombench.storage import build_once, cache_root, digest, is_built

# A stand-in gets the first columns of which the program names a sign. What it reads comes before what it makes of that.
_COLUMNS = {
    ("prompt", "chosen", "rejected"): "chosen dpo orpo simpo cpo rm reward DPOTrainer ORPOTrainer RewardTrainer",
    ("instruction", "input", "output"): "instruction alpaca",
    ("question", "answer"): "question",
    ("conversations",): "conversations sharegpt standardize_sharegpt standardize_data_formats",
    ("prompt",): "grpo rloo GRPOTrainer RLOOTrainer",
    ("messages",): "messages chat_template",
}
_NEXT_STEP = (
    "--set data.tokens=N stands in for it with rows of N tokens. Or load a local file; "
    "--set dataset_limit=SIZE allows a larger download."
)


def stand_in_columns(settings: Settings) -> list[str] | None:
    """None where the real data is wanted."""
    if settings.data is None:
        return None
    words = program_of(settings).words
    return list(next((columns for columns, signs in _COLUMNS.items() if words & set(signs.split())), ["text"]))


class Datasets:
    """One for a command, which asks the Hub once whether each has changed."""

    def __init__(self) -> None:
        self._folders: dict[str, Path] = {}

    def for_program(self, request: DatasetRequest, most_bytes: int, tasks: Tasks) -> HubDataset:
        key = f"dataset-{digest(asdict(request))}"
        try:
            folder = self._folders.get(key) or self._folders.setdefault(key, _fetch(request, key, most_bytes, tasks))
        except PreparationFailed as failure:
            return HubDataset(why_not=str(failure))
        return HubDataset(str(folder / request.folder), json.loads((folder / DATASET_FILES).read_text()))


def _fetch(request: DatasetRequest, key: str, most_bytes: int, tasks: Tasks) -> Path:
    """The cache has a folder for each commit. Where the Hub does not say which is current, the newest serves."""
    root = cache_root() / "checkpoints"
    kept = sorted(filter(is_built, root.glob(f"{key}-*")), key=lambda folder: folder.stat().st_mtime)
    if not kept:
        tasks.listener.on_output("stderr", f"oombench: fetching the data set {request.path}.\n".encode())
    with scratch_folder() as out:
        job = FetchDataset(request, most_bytes, str(out), [folder.name.rpartition("-")[2] for folder in kept])
        try:
            tasks.run(job, f"Could not fetch {request.path}", _NEXT_STEP, online=True)
        except PreparationFailed:
            if not kept or (out / DATASET_COMMIT).exists():
                raise
            return kept[-1]

        def move(folder: Path) -> None:
            shutil.copytree(out, folder, copy_function=os.link, dirs_exist_ok=True)

        return build_once(root / f"{key}-{(out / DATASET_COMMIT).read_text()}", move)
