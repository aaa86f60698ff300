"""Everything that a cell's model needs, fetched and written before the cell starts, and kept in the cache."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from oombench.catalogue.shapes import shape_folder
from oombench.probe.protocol import Ended, FetchKernels, FetchShape, Job, WriteCheckpoint, encode
from oombench.runner.environment import base_environment, fetching_environment, kernel_cache
from oombench.runner.keeper import Order
from oombench.runner.process import Listener, run_probe, scratch_folder
from oombench.stacks.request import Stack
from oombench.storage import PROBE, build_once, cache_root, digest, digest_files

_SHAPE_FILES = ("config.json", "generation_config.json", "preprocessor_config.json", "processor_config.json",
                "video_preprocessor_config.json")  # fmt: skip
TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "tokenizer_config.json", "special_tokens_map.json",
                    "added_tokens.json", "vocab.json", "vocab.txt", "merges.txt", "spiece.model", "chat_template.json",
                    "chat_template.jinja")  # fmt: skip
_TIMEOUT = 900
_OWN_WORDS = "NotImitated: "  # the writer's refusals, which have their own next step
_BUSY = re.compile(r"Too Many Requests|Service Unavailable|Bad Gateway|Gateway Time-?out|Internal Server Error", re.I)


class PreparationFailed(Exception):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class _Partial(Exception):
    """Leaves a cache folder unbuilt, and names what serves in its place."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder


@dataclass(frozen=True)
class Shape:
    """A model without its weights."""

    name: str
    folder: Path
    files: tuple[str, ...]

    @property
    def has_tokenizer(self) -> bool:
        return any(name.endswith(("tokenizer.json", ".model", "vocab.json", "vocab.txt")) for name in self.files)

    @property
    def is_vision(self) -> bool:
        return "vision_config" in json.loads((self.folder / "config.json").read_text(encoding="utf-8-sig"))

    @property
    def digest(self) -> str:
        return digest_files(self.folder, [self.folder / name for name in self.files])


def find_shape(model: str, stack: Stack, listener: Listener) -> Shape:
    """A shipped or local shape as it is; a Hub model's small files, fetched once."""
    folder = shape_folder(model) or fetch_from_hub(model, stack, listener)
    return shape_in(folder, model)


def shape_in(folder: Path, model: str) -> Shape:
    files = tuple(name for name in _SHAPE_FILES + TOKENIZER_FILES if (folder / name).is_file())
    return Shape(Path(model).name, folder, files)


def fetch_from_hub(model: str, stack: Stack, listener: Listener) -> Path:
    """Kept only once the Hub has said of every file whether it exists."""
    files, root = [*_SHAPE_FILES, *TOKENIZER_FILES], cache_root() / "checkpoints"

    def fetch(folder: Path) -> None:
        job = FetchShape(model, files, str(folder))
        next_step = "Check its name and HF_TOKEN, try again later, or name a folder that holds its config.json."
        run_task(stack, job, listener, f"Could not fetch {model} from the Hub", next_step, fetching=True)
        if any(folder.glob("*.unknown")):
            raise _Partial(gathered(dict.fromkeys(shape_in(folder, model).files, folder)))

    try:
        # Not `hub-`: in the folders of that name, a file may be missing only because the Hub was busy.
        return build_once(root / f"fetched-{digest([model, files])}", fetch)
    except _Partial as partial:
        return partial.folder


def gathered(sources: dict[str, Path]) -> Path:
    """A cache folder with each named file, from the folder given for it."""

    def copy(folder: Path) -> None:
        for name, source in sources.items():
            shutil.copyfile(source / name, folder / name)

    key = digest(sorted(digest_files(source, [source / name]) for name, source in sources.items()))
    return build_once(cache_root() / "checkpoints" / f"shape-{key}", copy)


def weightless_checkpoint(shape: Shape, prequantized: bool, stack: Stack, listener: Listener) -> Path:
    """Written by the stack's own transformers, which knows the architecture's tensors."""
    source = stack.facts.sources.get("transformers")
    writer = digest_files(
        PROBE, [PROBE / "libraries" / "transformers.py", *sorted((PROBE / "checkpoint").glob("*.py"))]
    )
    # unsloth reads meaning into a folder's name.
    name = shape.name + ("-bnb-4bit" if prequantized and not shape.name.endswith("-bnb-4bit") else "")
    key = digest([name, shape.digest, stack.facts.packages.get("transformers"), source and source.model_dump(), writer])

    def write(folder: Path) -> None:
        job = WriteCheckpoint(
            str(shape.folder), list(shape.files), str(folder / name), prequantized, not shape.has_tokenizer
        )
        failure = f"This stack's transformers could not build {shape.name}"
        run_task(stack, job, listener, failure, "If the architecture is newer than the stack, use a later one.")

    return build_once(cache_root() / "checkpoints" / key, write) / name


def hub_kernels_ready(checkpoint: Path, stack: Stack, listener: Listener) -> bool:
    """Fetches the kernels that transformers would fetch while loading. The answer holds for the day."""
    published = json.loads((checkpoint / "config.json").read_bytes()).get("quantization_config") or {}
    if published.get("quant_method") == "mxfp4":
        raise PreparationFailed(
            f"With the package `kernels`, transformers keeps {checkpoint.name} in MXFP4, which is not imitated. "
            "Use a stack without it, where the weights become bfloat16 as they do for training."
        )

    def fetch(folder: Path) -> None:
        try:
            run_task(stack, FetchKernels(str(checkpoint)), listener, "", "", fetching=True)
        except PreparationFailed as failure:
            if _BUSY.search(f"{failure} {failure.log}"):
                raise
            (folder / "failed").write_text(str(failure))

    key = digest([str(checkpoint), stack.facts.digest, date.today()])
    try:
        return not (build_once(cache_root() / "checkpoints" / f"kernels-{key}", fetch) / "failed").exists()
    except PreparationFailed:  # a busy Hub is asked again by the next cell
        return False


def _token() -> dict[str, str]:
    """Under both of huggingface_hub's names for it, since old releases read only the second."""
    names = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
    token = next(filter(None, map(os.environ.get, names)), None)
    return dict.fromkeys(names, token) if token else {}


def run_task(stack: Stack, job: Job, listener: Listener, failure: str, next_step: str, fetching: bool = False) -> None:
    with scratch_folder() as scratch:
        env = (
            fetching_environment(stack, scratch) | kernel_cache() | _token()
            if fetching
            else base_environment(stack, scratch) | {"HF_HUB_OFFLINE": "1"}
        )
        order = Order([str(stack.python)], env | {"CUDA_VISIBLE_DEVICES": ""}, str(scratch))
        run = run_probe(order, encode(job), scratch, _TIMEOUT, Listener(stop=listener.stop))
    if run.status != 0:
        faults = [end.failure for end in run.said(Ended) if end.failure]
        if faults and faults[-1].message.startswith(_OWN_WORDS):
            raise PreparationFailed(faults[-1].message.removeprefix(_OWN_WORDS), run.log)
        reason = faults[-1].message.splitlines()[0][:400] if faults else "it crashed or hung"
        raise PreparationFailed(f"{failure} ({reason}). {next_step}", run.log)
