"""What the guard of the user's files is told of a cell, and what the cell's record says of the guard."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from oombench.catalogue.settings import Settings
from oombench.runner.files.guarding import GUARD_FOLDER, Outcome, settle
from oombench.runner.files.plan import Plan
from oombench.runner.process import kept, scratch_folder
from oombench.stacks.environments import stacks_folder
from oombench.stacks.request import Stack
from oombench.storage import cache_root

_OVERLAY_ERRORS = ("read-only file system", "value too large for defined data type", "device or resource busy",
                   "invalid cross-device link")  # fmt: skip


def files_plan(settings: Settings, stack: Stack, cwd: Path, scratch: Path, trace: str | None) -> Plan:
    writable = [scratch, cache_root() / "bytecode", cache_root() / "compiled", *([Path(trace)] if trace else [])]
    for folder in writable:
        folder.mkdir(exist_ok=True)
    # Bytecode is shared by a file's device and inode, which an overlay would hide.
    # By those the loader also tells that a clone has the virtual device already.
    packages = [stacks_folder(), cache_root() / "native", *stack.python.parents[1].glob("lib/python*/site-packages")]
    named = (word.rpartition("=")[2] for word in (*settings.args, *settings.command, *settings.env.values()))
    places = [Path.home(), *filter(None, (_nearest_folder(cwd / word) for word in named if "/" in word))]
    return Plan(
        str(scratch.resolve() / GUARD_FOLDER),
        str(cwd.resolve()),
        _real(writable),
        _real(folder for folder in packages if not cwd.resolve().is_relative_to(folder.resolve())),
        _real(filter(os.path.isdir, places)),
    )


def try_guards() -> Outcome:
    """Which guard a program would get here."""
    with scratch_folder() as scratch:
        plan = Plan(str(scratch.resolve() / GUARD_FOLDER), str(Path.cwd()), _real([scratch]))
        with kept([sys.executable, "-ISBc", ""], {}, scratch, scratch, plan) as keeper:
            keeper.wait()
        return settle(plan)


def files_cause(outcome: Outcome, message: str) -> str | None:
    """Why a program failed with this message, if the guard may be why."""
    if outcome.refused:
        return (
            f"The program was not allowed to change {', '.join(outcome.refused[:3])}: it was there before the run, "
            f"and this machine gives no overlay to take the write ({outcome.why_no_overlay}). "
            "Have it write to a new folder, or see `oombench doctor`."
        )
    if not outcome.why_no_overlay and any(sign in message.lower() for sign in _OVERLAY_ERRORS):
        return (
            "The overlay that guards your files may have refused this: it cannot take writes to installed packages, "
            "to files of another user or group, or beside a mount point. Have the program write to a new folder."
        )
    return None


def files_caveats(outcome: Outcome) -> list[str]:
    if not outcome.refused:
        return []
    return ["The program was refused a change to a file that was there before the run, so it may have done less."]


def _nearest_folder(path: Path) -> Path | None:
    return next(filter(os.path.isdir, (path, *path.parents)), None)


def _real(folders: Iterable[Path]) -> list[str]:
    return list(dict.fromkeys(str(folder.resolve()) for folder in folders))
