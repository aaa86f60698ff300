"""Can this machine run cells?"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

import psutil

from oombench.catalogue.cards import card_table
from oombench.catalogue.loading import find_cases
from oombench.errors import UserError
from oombench.runner.device.choice import visible_gpus
from oombench.runner.device.native import find_compiler, require_supported_system
from oombench.runner.processes.keeper import Order
from oombench.runner.processes.running import Listener, run_probe, scratch_folder
from oombench.sizes import GiB, format_size
from oombench.stacks.request import InstallFailed
from oombench.stacks.uv import Uv, find_python, suitable_versions
from oombench.storage import cache_root

Status = Literal["ok", "warning", "problem"]
Verdict = tuple[Status, str]

_ROOM_FOR_A_STACK = 8 * GiB
_HOST_BYTES_A_CELL = 4 * GiB
_SECONDS_FOR_A_TRIAL = 60
_SAMPLE_LIBRARY = '#include <dlfcn.h>\n#include <pthread.h>\nvoid *sample(void) { return dlopen("", RTLD_NOW); }\n'


@dataclass(frozen=True)
class Diagnosis:
    check: str
    status: Status
    """No cell runs with a problem. A warning rules some out, or slows them."""
    message: str


def diagnose() -> Iterator[Diagnosis]:
    checks: dict[str, Callable[[], Verdict]] = {
        "system": _system,
        "compiler": _compiler,
        "uv": _uv,
        "pythons": _pythons,
        "git": _git,
        "disk": _disk,
        "files": _files,
        "memory": _memory,
        "gpu": _gpu,
    }
    for name, check in checks.items():
        try:
            yield Diagnosis(name, *check())
        except UserError as error:
            yield Diagnosis(name, "problem", str(error))


def _system() -> Verdict:
    require_supported_system()
    return "ok", "Linux x86-64 with glibc."


def _compiler() -> Verdict:
    compiler = find_compiler()
    with tempfile.TemporaryDirectory(prefix="oombench-") as folder:
        Path(folder, "sample.c").write_text(_SAMPLE_LIBRARY)
        command = [*compiler, "-fPIC", "-shared", "sample.c", "-o", "sample.so", "-ldl", "-lpthread"]
        compiled = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if compiled.returncode:
        complaint = " ".join(compiled.stderr.split())[:200] or f"status {compiled.returncode}"
        return "problem", (
            f"{compiler[0]} cannot build a shared library ({complaint}). "
            "Install the C library's headers (`apt install libc6-dev`), or set CC to another compiler."
        )
    return "ok", f"{compiler[0]} builds shared libraries."


def _uv() -> Verdict:
    try:
        return "ok", f"{Uv().run('--version').strip()}."
    except UserError as missing:
        return "warning", str(missing)
    except InstallFailed as failure:
        return "warning", f"uv does not run ({failure}). Reinstall it, or use `--stack current`."


def _pythons() -> Verdict:
    if _uv()[0] != "ok":
        return "warning", "Not checked, since uv finds them."
    days = {stack.date for case in find_cases([]) for stack in case.stacks.values() if stack.date}
    moments = [datetime.now(timezone.utc), *(datetime(day.year, day.month, day.day) for day in days)]
    needs = set(map(suitable_versions, moments))
    installed = {version: python for version in set().union(*needs) if (python := find_python(Uv(), version))}
    found = f"Installed: {', '.join(sorted(installed, key=lambda version: int(version[2:]))) or 'none that suits'}."
    if bare := sorted(version for version, python in installed.items() if not has_headers(python)):
        packages = " ".join(f"python{version}-dev" for version in bare)
        return "warning", f"{found} Triton needs Python's headers, so run `apt install {packages}`."
    if missing := " ".join(sorted(versions[0] for versions in needs if not installed.keys() & set(versions))):
        return "warning", f"{found} uv will download {missing}; to do it now, run `uv python install {missing}`."
    return "ok", f"{found} One suits each stack of the catalogue."


def has_headers(python: Path) -> bool:
    asked = [str(python), "-c", "import sysconfig; print(sysconfig.get_path('include'))"]
    folder = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.strip()
    return Path(folder, "Python.h").is_file()


def _git() -> Verdict:
    if path := shutil.which("git"):
        return "ok", f"{path}."
    return "warning", "Not found. Install it to use git URLs with --with, or to bisect commits."


def _disk() -> Verdict:
    root = cache_root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        is_sparse = _keeps_files_sparse(root)
    except OSError as error:
        return "problem", f"Cannot write to {root}: {error.strerror}. Set OOMBENCH_CACHE to another folder."
    if not is_sparse:
        return "problem", f"{root} has no sparse files, which checkpoints are. Set OOMBENCH_CACHE to another disk."
    free = shutil.disk_usage(root).free
    room = f"{format_size(free)} free in {root}."
    if free < _ROOM_FOR_A_STACK:
        return "warning", f"{room} Each torch takes about 5 GB. Run `oombench cache --prune`, or set OOMBENCH_CACHE."
    if (uv_cache := _uv_cache()) and uv_cache.stat().st_dev != root.stat().st_dev:
        return "warning", f"{room} uv's cache is on another disk, so each stack is a full copy. Set UV_CACHE_DIR."
    return "ok", room


def _keeps_files_sparse(folder: Path) -> bool:
    size = 64 * 2**20
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        return os.fstat(file.fileno()).st_blocks * 512 < size


def _uv_cache() -> Path | None:
    """The nearest folder of it that exists."""
    try:
        cache = Path(Uv().run("cache", "dir").strip())
    except (UserError, InstallFailed):
        return None
    return next((folder for folder in (cache, *cache.parents) if folder.exists()), None)


def _files() -> Verdict:
    if _disk()[0] == "problem":
        return "warning", "Not checked, since it needs the cache."
    with scratch_folder() as scratch:
        order = Order([sys.executable, "-ISBc", "open('trial', 'x')"], {}, str(scratch.parent), True, shared=[])
        run = run_probe(order, {}, scratch, _SECONDS_FOR_A_TRIAL, Listener())
    if run.held_back != ["new trial"]:
        return "problem", f"A trial program's write was not held back ({run.log.strip()[-200:]}). Please report this."
    return "ok", "A program's writes go to a private copy, and it reaches no server."


def _memory() -> Verdict:
    available = psutil.virtual_memory().available
    text = f"{format_size(available)} available."
    if available < _HOST_BYTES_A_CELL:
        return "warning", f"{text} A cell can need {format_size(_HOST_BYTES_A_CELL)}. Close other programs."
    return "ok", text


def _gpu() -> Verdict:
    gpus = visible_gpus()
    if not gpus:
        return "ok", "None found, so cells run on the virtual device."
    largest = max(gpu.memory for gpu in gpus)
    cards = ", ".join(card.name for card in card_table().values() if card.memory <= largest)
    found = ", ".join(f"{gpu.product} ({format_size(gpu.memory)})" for gpu in gpus)
    return "ok", f"{found}, driver {gpus[0].driver}. Large enough to act as: {cards or 'no card of the table'}."
