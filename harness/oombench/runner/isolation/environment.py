"""The variables of a probe.

A case file's cell starts from nothing, so that it is the same job everywhere. A program that has no case file starts
from the user's variables, since those are a part of its job.
"""

import os
import re
import site
from collections.abc import Mapping
from pathlib import Path

from oombench.libraries import KNOWN
from oombench.runner.device.native import find_compiler, plain
from oombench.stacks.inventory import library_path
from oombench.stacks.request import Stack
from oombench.storage import cache_root

_ALWAYS_INHERITED = ("CUDA_HOME", "TZ")
# They are of the user's own Python and cards, and the cell has others.
_NEVER_INHERITED = re.compile(r"OOMBENCH_\w+|PYTHONHOME|PYTHONDONTWRITEBYTECODE|CUDA_VISIBLE_DEVICES")
# What reaching the Hub takes.
_FOR_FETCHING = re.compile(r"HOME|XDG_CACHE_HOME|HF_\w+|\w+_CA_BUNDLE|SSL_CERT_\w+|\w+_proxy", re.IGNORECASE)
_TOKEN_NAMES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")  # old releases of huggingface_hub read only the second
_QUIET = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def users_variables(stack: Stack) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not _NEVER_INHERITED.fullmatch(name)}
    if stack.facts.date is None:  # the user's own Python, whose stack has taken this in already
        variables.pop("PYTHONPATH", None)
    return variables


def bearing_on_memory(variables: Mapping[str, str]) -> dict[str, str]:
    """All of them that a record may hold."""
    known = {name for library in KNOWN.values() for name in library.memory_variables}
    return {name: variables[name] for name in sorted(known & variables.keys())}


def task_environment(stack: Stack, scratch: Path, online: bool = False) -> dict[str, str]:
    if not online:
        return _environment(stack, scratch, _from_nothing(scratch)) | _OFFLINE
    passed_on = {name: value for name, value in os.environ.items() if _FOR_FETCHING.fullmatch(name)}
    if token := next(filter(None, map(os.environ.get, _TOKEN_NAMES)), None):
        passed_on |= dict.fromkeys(_TOKEN_NAMES, token)
    return _environment(stack, scratch, _from_nothing(scratch) | passed_on) | kernel_cache()


def cell_environment(stack: Stack, scratch: Path, inherited: Mapping[str, str]) -> dict[str, str]:
    return {
        **_environment(stack, scratch, inherited or _from_nothing(scratch)),
        **_OFFLINE,
        "CC": find_compiler()[0],
        "OOMBENCH_SCRATCH": str(scratch),
        # Only binaries are shared. torch.compile's cache also holds tuning results, and tuning takes memory.
        "TRITON_CACHE_DIR": str(cache_root() / "compiled" / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
        "TRITON_HOME": str(scratch),
        "CUDA_CACHE_PATH": str(scratch / "cuda"),
    }


def kernel_cache() -> dict[str, str]:
    return {"KERNELS_CACHE": str(cache_root() / "compiled" / "hub-kernels")}


def shared_folders() -> list[Path]:
    """The caches that cells write to."""
    folders = [cache_root() / "bytecode", cache_root() / "compiled"]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    return folders


def _from_nothing(scratch: Path) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _ALWAYS_INHERITED if name in os.environ}
    return inherited | {"HOME": str(scratch), "TMPDIR": str(scratch), "USER": "oombench", "LANG": "C.UTF-8"}


def _environment(stack: Stack, scratch: Path, start: Mapping[str, str]) -> dict[str, str]:
    of_libraries = {name: value for library in KNOWN.values() for name, value in library.variables.items()}
    return {
        "PYTHONHASHSEED": "0",  # libraries walk sets of module names, and allocate in that order
        "TOKENIZERS_PARALLELISM": "false",
        **start,
        **library_path(),
        **stack.env,
        **_QUIET,
        **{name: value.format(scratch=scratch) for name, value in of_libraries.items()},
        "PATH": os.pathsep.join([_programs_of(stack), os.environ.get("PATH", os.defpath)]),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
        "PYTHONPYCACHEPREFIX": str(cache_root() / "bytecode"),
    }


def _programs_of(stack: Stack) -> str:
    folder = stack.python.parent
    # A link to the whole environment, since Python looks for that above the folder that it was found in.
    return str(plain(folder.parent) / folder.name if os.pathsep in str(folder) else folder)
