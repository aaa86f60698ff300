"""Chooses a cell's device, and sets a process up for it."""

import csv
import json
import os
import re
import site
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from oombench.catalogue.cards import Card, card_table
from oombench.options import DeviceChoice
from oombench.records.record import DeviceFacts, DeviceKind
from oombench.runner.architectures import asked_targets, listed_targets, runs_on
from oombench.runner.environment import on_virtual_device
from oombench.runner.native import SUPPORTED_CUDA, virtual_library
from oombench.runner.process import Listener
from oombench.sizes import MiB, format_size
from oombench.stacks.inventory import library_path
from oombench.stacks.request import Stack
from oombench.stacks.source_only import uncompiled_in
from oombench.storage import cache_root

_FIELDS = "index,uuid,name,memory.total,compute_cap,driver_version"


@dataclass(frozen=True)
class Gpu:
    index: str
    uuid: str
    product: str
    memory: int
    capability: str
    driver: str


@cache
def visible_gpus() -> tuple[Gpu, ...]:
    command = ["nvidia-smi", f"--query-gpu={_FIELDS}", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
        rows = csv.reader(listing.splitlines(), skipinitialspace=True)
        gpus = [
            Gpu(index, uuid, name, int(mib) * MiB, capability, driver)
            for index, uuid, name, mib, capability, driver in rows
        ]
    except (OSError, subprocess.SubprocessError, ValueError):
        return ()
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return tuple(gpus)
    names = [name.strip() for name in visible.split(",") if name.strip()]
    return tuple(gpu for gpu in gpus if any(name == gpu.index or gpu.uuid.startswith(name) for name in names))


class Unsupported(Exception):
    """The cell cannot run on the device asked for. That is a result, not a fault."""


@dataclass(frozen=True)
class Device:
    kind: DeviceKind
    card: Card
    gpus: tuple[Gpu, ...] = ()
    why: str | None = None
    """Why `auto` did not take a GPU."""

    def facts(self) -> DeviceFacts:
        card, gpu = self.card, self.gpus[0] if self.gpus else None
        imitated = (card.product, card.capability) if self.kind == "virtual" else (None, None)
        used, used_capability = (gpu.product, gpu.capability) if gpu else imitated
        listed = card_table().get(card.name)
        return DeviceFacts(
            kind=self.kind,
            card=card.name,
            capability=card.capability,
            multiprocessors=None if listed and listed.multiprocessors == card.multiprocessors else card.multiprocessors,
            count=card.count,
            memory_bytes=card.memory,
            overhead_bytes=card.overhead,
            pinned_limit_bytes=card.pinned_memory,
            used=used,
            used_capability=used_capability,
            driver=gpu.driver if gpu else None,
        )

    @property
    def is_other_generation(self) -> bool:
        return bool(self.gpus) and self.gpus[0].capability != self.card.capability

    def environment(self, env: dict[str, str], stack: Stack) -> dict[str, str]:
        if self.kind == "gpu":
            return {**env, **_showing(self.gpus)}
        build = _torch_build(stack.python, _finding(stack))
        return on_virtual_device(env, virtual_library(build.site_folders, build.cuda), self.card)

    @contextmanager
    def alone(self, listener: Listener) -> Iterator[None]:
        """A real GPU runs one cell at a time, across runs too."""
        with ExitStack() as held:
            for gpu in self.gpus:
                lock = FileLock(cache_root() / f"{gpu.uuid}.lock")
                while not lock.is_locked:
                    try:
                        held.enter_context(lock.acquire(timeout=0.2))
                    except Timeout:
                        if listener.stop.is_set():
                            raise KeyboardInterrupt from None
            yield


def choose_hardware(choice: DeviceChoice, card: Card) -> Device:
    """What the machine offers, before anything is installed. Raises Unsupported."""
    if choice == "virtual":
        return Device("virtual", card)
    gpus = visible_gpus()
    large = sorted(
        (gpu for gpu in gpus if gpu.memory >= card.memory), key=lambda gpu: gpu.capability != card.capability
    )
    if len(large) >= card.count:
        return Device("gpu", card, tuple(large[: card.count]))
    needed = f"the case needs {card.count} × {format_size(card.memory)}"
    return _without_gpu(
        choice, card, f"{needed}, and this machine has {len(large)} that large" if gpus else "no GPU was found"
    )


def confirm_with_stack(choice: DeviceChoice, device: Device, stack: Stack, env: dict[str, str]) -> Device:
    """Raises Unsupported."""
    _require_kernels(stack.python, _finding(stack), device.card.name, device.card.capability)
    # With `--device gpu` it runs until it calls a kernel, which a stack may hold and the job never use.
    is_offered = device.kind == "gpu" and choice == "auto"
    if is_offered and (uncompiled := uncompiled_in(_torch_build(stack.python, _finding(stack)).site_folders)):
        return _without_gpu(choice, device.card, f"this stack's {uncompiled[0]} has no compiled kernels")
    if device.kind == "gpu" and (
        trouble := _trouble_on_gpu(stack.python, tuple((env | _showing(device.gpus)).items()))
    ):
        return _without_gpu(
            choice, device.card, f"this stack's torch does not run on the {device.gpus[0].product} ({trouble})"
        )
    return device


def _without_gpu(choice: DeviceChoice, card: Card, why: str) -> Device:
    if choice == "gpu":
        raise Unsupported(f"{why[0].upper()}{why[1:]}. Use --device virtual.")
    return Device("virtual", card, why=why)


def _showing(gpus: tuple[Gpu, ...]) -> dict[str, str]:
    # By number, since some libraries parse the variable; nvidia-smi numbers cards in the order of the bus.
    indices = ",".join(gpu.index for gpu in gpus)
    return {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": indices,
        # These tell which of the cell's cards a child means, when it is given a list of its own.
        "OOMBENCH_GPU_INDICES": indices,
        "OOMBENCH_GPU_UUIDS": ",".join(gpu.uuid for gpu in gpus),
    }


@cache
def _trouble_on_gpu(python: Path, env: tuple[tuple[str, str], ...]) -> str | None:
    """An old build lacks kernels for a new card, and a new one needs a new driver. A full card is no such trouble."""
    code = "import torch; torch.ones(2, device='cuda').sum().item()"
    tried = subprocess.run([python, "-c", code], env=dict(env), cwd="/", capture_output=True, text=True, check=False)
    if not tried.returncode or "out of memory" in tried.stderr:
        return None
    return next((line for line in reversed(tried.stderr.splitlines()) if "Error" in line), "it crashed")[:200]


def _finding(stack: Stack) -> tuple[tuple[str, str], ...]:
    """The variables that its Python needs to start, and to find its packages."""
    return tuple({**library_path(), "PYTHONUSERBASE": site.getuserbase(), **stack.env}.items())


@cache
def _require_kernels(python: Path, env: tuple[tuple[str, str], ...], card: str, capability: str) -> None:
    targets = listed_targets(_torch_build(python, env).folder) or asked_targets(python, dict(env))
    if targets and not runs_on(targets, capability):
        raise Unsupported(
            f"This stack's torch has no kernels for the {card}, whose compute capability is {capability}: "
            f"it was built for {', '.join(targets)}. Pin a torch that was built for this card, or choose another card."
        )


class _TorchBuild(NamedTuple):
    site_folders: tuple[Path, ...]
    folder: Path
    cuda: tuple[int, int]


@cache
def _torch_build(python: Path, env: tuple[tuple[str, str], ...]) -> _TorchBuild:
    """Found without the seconds that importing torch takes."""
    code = "import json, sys; print(json.dumps(sys.path[1:]))"
    listed = subprocess.run(
        [python, "-B", "-c", code], env=dict(env), cwd="/", capture_output=True, text=True, check=True
    )
    folders = tuple(map(Path, json.loads(listed.stdout.splitlines()[-1])))
    version = next((file for folder in folders if (file := folder / "torch" / "version.py").is_file()), None)
    if version is None:
        raise Unsupported("This stack has no torch. Install it there (`pip install torch`), or use --stack latest.")
    cuda = re.search(r"^cuda\b.*= *'(\d+)\.(\d+)", version.read_text(), re.MULTILINE)
    if not cuda:
        raise Unsupported("This stack's torch is no CUDA build, which both devices need. Use --stack latest.")
    if int(cuda[1]) not in SUPPORTED_CUDA:
        raise Unsupported(
            f"This torch uses CUDA {cuda[1]}; oombench knows 11 to 13. Pin another torch, or upgrade oombench."
        )
    return _TorchBuild(folders, version.parent, (int(cuda[1]), int(cuda[2])))
