"""What a stack's torch was built for, found without the seconds that importing it takes."""

import json
import mmap
import re
import site
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from oombench.stacks.inventory import library_path
from oombench.stacks.request import Stack

_SUPPORTED_CUDA = (11, 12, 13)
_TARGET = re.compile(r"(sm|compute)_(\d+)(\d)([a-z]?)")
_LIST = re.compile(rb"\0((?:sm|compute)_\d+[a-z]?(?: (?:sm|compute)_\d+[a-z]?)+)\0")


class Unsupported(Exception):
    """The cell cannot run on the device asked for. That is a result, not a fault."""


@dataclass(frozen=True)
class TorchBuild:
    site_folders: tuple[Path, ...]
    cuda: tuple[int, int]
    targets: list[str]

    def require_kernels(self, card: str, capability: str) -> None:
        """The virtual device runs none, and so would not notice."""
        if self.targets and not runs_on(self.targets, capability):
            raise Unsupported(
                f"This stack's torch has no kernels for the {card}, whose compute capability is {capability}: "
                f"it was built for {', '.join(self.targets)}. "
                "Pin a torch that was built for this card, or choose another card."
            )


def torch_of(stack: Stack) -> TorchBuild:
    """Raises Unsupported."""
    finding_packages = {**library_path(), "PYTHONUSERBASE": site.getuserbase(), **stack.env}
    return _find(stack.python, tuple(finding_packages.items()))


@cache
def _find(python: Path, env: tuple[tuple[str, str], ...]) -> TorchBuild:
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
    if int(cuda[1]) not in _SUPPORTED_CUDA:
        raise Unsupported(
            f"This torch uses CUDA {cuda[1]}; oombench knows 11 to 13. Pin another torch, or upgrade oombench."
        )
    targets = listed_targets(version.parent) or asked_targets(python, dict(env))
    return TorchBuild(folders, (int(cuda[1]), int(cuda[2])), targets)


def runs_on(targets: Iterable[str], capability: str) -> bool:
    """By CUDA's rules. `targets` are as `torch.cuda.get_arch_list` gives them."""
    card = tuple(map(int, capability.split(".")))
    for kind, major, minor, suffix in _TARGET.findall(" ".join(targets)):
        built = (int(major), int(minor))
        # Machine code serves its own generation and PTX all later ones, unless it uses one chip's or family's features.
        reaches = built == card if suffix == "a" else built[0] == card[0] or (kind == "compute" and not suffix)
        if built <= card and reaches:
            return True
    return False


def listed_targets(torch_folder: Path) -> list[str]:
    """Read from the library. Empty if no list of several is found."""
    try:
        with (
            (torch_folder / "lib" / "libtorch_python.so").open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
        ):
            start = image.find(b"\0sm_")
            while start >= 0 and not (found := _LIST.match(image[start : start + 1000])):
                start = image.find(b"\0sm_", start + 1)
            return found[1].decode().split() if start >= 0 and found else []
    except (OSError, ValueError):
        return []


def asked_targets(python: Path, env: Mapping[str, str]) -> list[str]:
    """torch's own answer. Empty if it cannot be imported, which the cell will show better."""
    code = "import torch; print(); print(torch._C._cuda_getArchFlags())"
    asked = subprocess.run([python, "-B", "-c", code], env=env, cwd="/", capture_output=True, text=True, check=False)
    return [] if asked.returncode else list(filter(_TARGET.fullmatch, asked.stdout.splitlines()[-1].split()))
