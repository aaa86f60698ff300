"""transformers and Triton read through their own files at each start, and always find the same."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..hooks import wrap_on_import
from ..import_cache import cached, state_of
from . import Library


@functools.cache
def _once(package: str, scan: Callable[..., Any], *args: Any) -> Any:
    return cached(f"{scan.__name__}\n{state_of(sys.modules[package].__path__[0])}", lambda: scan(*args))


def _list_models(scan: Callable[..., Any], module_path: Any) -> Any:
    models = Path(sys.modules["transformers"].__path__[0], "models")
    is_all = Path(module_path) in (models, models / "__init__.py")
    return _once("transformers", scan, module_path) if is_all else scan(module_path)


def _install(_virtual: bool) -> None:
    wrap_on_import("transformers.utils.import_utils:create_import_structure_from_path", _list_models)
    for module in ("triton.runtime.cache", "triton.compiler.compiler"):  # where its releases have had it
        wrap_on_import(f"{module}:triton_key", functools.partial(_once, "triton"))


LIBRARY = Library(install=_install)
