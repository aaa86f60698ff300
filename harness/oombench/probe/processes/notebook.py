"""Runs a notebook's cells in IPython, which also keeps alive what a notebook would: each cell's last value."""

from __future__ import annotations

import contextlib
import json
import re
import sys
import types
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import events

_INSTALLING = re.compile(r"\b(pip3?|conda|mamba|apt|apt-get)\s+(-\S+\s+)*(install|uninstall|update|upgrade)\b")


def run_notebook(path: Path, main: types.ModuleType) -> None:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), user_module=main)
    errors: list[BaseException] = []
    # Also of a cell inside `%%capture`, which hides them.
    shell.events.register(
        "post_run_cell", lambda ran: errors.extend(filter(None, [ran.error_before_exec, ran.error_in_exec]))
    )
    shell.showtraceback = lambda *_, **__: None
    shell.enable_gui = lambda *_: None
    _stand_in_for_installers(shell)
    sys.path.insert(0, "")
    for cell in json.loads(path.read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            if "google.colab import" in "".join(cell["source"]):  # only then, since libraries look for it too
                _stand_in_for_colab()
            shell.run_cell("".join(cell["source"]), store_history=True)
        if errors:
            raise errors[0]


def _stand_in_for_installers(shell: Any) -> None:
    """The stack is built beforehand, and other cells share it."""
    run = shell.system

    def system(line: str) -> None:
        if _INSTALLING.search(line):
            _compare_with_stack(line)
            return
        run(line)
        if shell.user_ns.get("_exit_code") and "nvidia-smi" not in line:
            events.caveat(f"The notebook went on although this line failed: !{line[:120]}")

    def shell_cell(_options: str, cell: str) -> None:
        lines = cell.replace("\\\n", " ").splitlines()
        system("\n".join(":" if _INSTALLING.search(line) else line for line in lines))

    shell.system = system
    for name in ("pip", "uv", "conda"):
        shell.register_magic_function(_compare_with_stack, "line", name)
    for name in ("shell", "bash", "sh"):
        shell.register_magic_function(shell_cell, "cell", name)


def _compare_with_stack(line: str) -> None:
    for name, wanted in re.findall(r"([\w.-]+)==([\d.]+\w*)", line):
        with contextlib.suppress(metadata.PackageNotFoundError):
            if not (installed := metadata.version(name)).startswith(wanted):
                events.caveat(f"The notebook would install {name} {wanted}, and the stack has {installed}.")


def _stand_in_for_colab() -> None:
    """Mounting a drive and downloading a result do nothing, and there are no secrets."""

    def nothing(*_: Any, **__: Any) -> None:
        pass

    colab = types.ModuleType("google.colab")
    for part, functions in {
        "drive": ("mount", "flush_and_unmount"),
        "files": ("download",),
        "userdata": ("get",),
    }.items():
        module = sys.modules[f"google.colab.{part}"] = types.ModuleType(f"google.colab.{part}")
        vars(module).update(dict.fromkeys(functions, nothing))
        setattr(colab, part, module)
    sys.modules["google.colab"] = colab
