"""What the probe knows of each library, a file for each, and all that differs between their releases.

A difference is found by looking at what a library offers, never at its number. A file imports its library only inside
functions, since a stack may lack it, and its `LIBRARY` is found without being listed.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .loading import Loader

NOT_STOPPED_EARLY = "A callback would have stopped training early, on a made-up loss. It ran on to its end."


@dataclass(frozen=True)
class Library:
    loader: type[Loader] | None = None
    """For a case whose `loader` is this file's name."""
    renamed: tuple[tuple[str, ...], ...] = ()
    """Names that different releases gave to one setting."""
    replaced: tuple[tuple[str, str], ...] = ()
    """A setting that is gone, and a successor that takes the same value."""
    gives_up: tuple[str, ...] = ()
    """What it says when it reads the card's free memory and gives up before it allocates."""
    explains: tuple[tuple[str, str], ...] = ()
    """A pattern in an error that it causes, and what to say before that error."""
    only_logs: tuple[str, ...] = ()
    """Patterns of `file in function`, where it reads a loss or a metric only to log it."""
    never_branches: tuple[str, ...] = ()
    """The same, where any value will do."""
    finds_nothing: tuple[str, ...] = ()
    """The same, where a mask looks for a defect. Elsewhere a mask that was not computed keeps every row."""
    checks_itself: tuple[str, ...] = ()
    """The same, for what tests a kernel against a reference, and takes another way unless they agree."""
    falls_back_to_pageable: tuple[str, ...] = ()
    """Patterns of the files that catch a refusal of pinned memory, and keep the same data in pageable memory."""
    tallies: tuple[str, ...] = ()
    """Attributes that change as a job goes on and bear on no step's memory, as `package:Class.name` or `Class.*`."""
    saved_and_loaded: tuple[str, ...] = ()
    """Classes with `save_pretrained` or `from_pretrained`, as `module:Class`."""
    configs: tuple[tuple[str, str], ...] = ()
    """A section of a case, and the class that takes it with all its subclasses, as `module:Class`."""
    takes_settings: tuple[tuple[str, str], ...] = ()
    """Functions that take `load`, `lora`, or a framework's `keys` or `options`, each after that word."""
    loading_arguments: Callable[[dict[str, Any], dict[str, Any] | None], dict[str, Any]] | None = None
    """`load` and `quantization` for its own `from_pretrained`, if that differs from transformers'."""
    uploads: tuple[str, ...] = ()
    """Functions that a program may not call on the Hub."""
    in_programs: tuple[Callable[[], None], ...] = ()
    """Called before somebody's own program starts."""
    install: Callable[[bool], None] | None = None
    """Called in every measured process before any library is imported, with whether the device is virtual."""
    offloads: tuple[str, ...] = ()
    """Patterns of the files in which it works on state that it has moved to the host. They begin with its module."""


@functools.cache
def known() -> dict[str, Library]:
    modules = {each.name: importlib.import_module(f".{each.name}", __name__) for each in pkgutil.iter_modules(__path__)}
    return {name: module.LIBRARY for name, module in modules.items() if hasattr(module, "LIBRARY")}


@functools.cache
def gathered(field: str) -> tuple[Any, ...]:
    """One of the fields, of all libraries."""
    return tuple(item for library in known().values() for item in getattr(library, field))
