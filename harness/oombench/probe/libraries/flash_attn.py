"""flash-attn: fills the placeholder that a stack holds for its CUDA extension. A real build is left alone."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import events
from ..hooks import after_import
from . import Library

_REAL_BUILD = "run on a GPU with a real build: give `--with` its wheel, or `--stack` a Python that has it"
_NOT_ON_A_GPU = f"This stack's flash-attn has no compiled kernels. Use --device virtual, or {_REAL_BUILD}."
_FIRST_GENERATION = f"flash-attn 1 is not imitated. Pin `flash-attn>=2`, or {_REAL_BUILD}."


def _install(virtual: bool) -> None:
    after_import("flash_attn_2_cuda", _imitate if virtual else functools.partial(_refuse, _NOT_ON_A_GPU))
    after_import("flash_attn_cuda", functools.partial(_refuse, _FIRST_GENERATION))


def _is_placeholder(module: Any) -> bool:
    return "IS_PLACEHOLDER" in vars(module)


def _refuse(reason: str, module: Any) -> None:
    """Only when a kernel is called: libraries import it just to see whether it is there."""
    if _is_placeholder(module):
        names = ("fwd", "varlen_fwd", "fwd_kvcache", "fwd_block")
        vars(module).update(dict.fromkeys(names, lambda *_, **__: events.refuse(reason)))


def _imitate(module: Any) -> None:
    if not _is_placeholder(module):
        return
    stand_ins = importlib.import_module("..device.flash_attn.extension", __package__)
    functions: dict[str, Callable[..., Any]] = stand_ins.functions(
        Path(module.__file__).with_suffix(".cpp").read_text()
    )
    vars(module).update(functions)
    # torch.compile cannot look into an extension.
    after_import(
        "torch._dynamo", lambda dynamo: vars(module).update({name: dynamo.disable(f) for name, f in functions.items()})
    )


LIBRARY = Library(install=_install)
