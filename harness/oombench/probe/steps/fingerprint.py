"""One number for everything that a `Trainer`'s step can reach, so that any change to it shows."""

from __future__ import annotations

import ctypes
import functools
import gc
import logging
import operator
import os
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

from ..libraries import gathered
from ..measuring import interpreter
from ..measuring.frames import is_installed
from .batches import true_values

_ADDRESS, _VALUE, _CONTAINER, _DESCRIBED = range(4)  # as in interpreter.c
_COLLECTED = 1 << 14  # the flag of a type that the collector can look into
_PROBE = f"{__name__.rpartition('.steps.')[0]}."
_SCHEDULED = ("lr", "betas")
_OPTIMIZERS_TALLIES = ("state", "param_groups", "_step_count", "_last_scale")
_PLAIN = (str, bytes, int, float, bool)
# Through these everything in the process could be reached. What their code reads comes in by its module's globals.
_NOT_ENTERED = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.FrameType, types.GeneratorType),
    *(weakref.ref, logging.Logger, logging.Handler, threading.Thread, type(functools.cache(bool))),
)
_TORCH_SWITCHES = (
    *("_get_flash_sdp_enabled", "_get_mem_efficient_sdp_enabled", "_get_math_sdp_enabled", "_get_cudnn_sdp_enabled"),
    *("_get_cudnn_enabled", "_get_cudnn_benchmark", "_get_cudnn_deterministic", "_get_deterministic_algorithms"),
    *("is_grad_enabled", "is_anomaly_enabled", "is_autocast_enabled", "is_autocast_cache_enabled", "get_default_dtype"),
    *("_len_torch_dispatch_stack", "_len_torch_function_stack"),
)
_MOST_VALUES = 4096
_layout = operator.attrgetter("shape", "dtype", "is_cuda", "requires_grad", "_backward_hooks", "__dict__")
_fold = ctypes.PyDLL(None).oombench_fold
_fold.argtypes = [*[ctypes.py_object] * 5, ctypes.c_void_p]


class _Kinds(dict[type, int]):
    """How the objects of each type are read."""

    def __init__(self, torch: Any) -> None:
        self._readers: dict[type, Callable[[Any], object]] = {
            torch.nn.Parameter: _layout,
            torch.Tensor: _tensor,
            torch.Generator: lambda generator: generator.get_state().numpy().tobytes(),
            torch.device: str,
            torch.optim.Optimizer: _optimizer,
            random.Random: lambda generator: hash(random.Random.getstate(generator)),
        }
        if numpy := sys.modules.get("numpy"):
            self._readers[numpy.ndarray] = lambda array: (array.shape, array.flat[:_MOST_VALUES].tobytes())
            self._readers[numpy.random.BitGenerator] = operator.attrgetter("state")
        self.reader: dict[type, Callable[[Any], object]] = {}
        self.classes: dict[type, None] = {}

    def __missing__(self, kind: type) -> int:
        self[kind] = self._classify(kind)
        return self[kind]

    def _classify(self, kind: type) -> int:
        tallies = {name for base in kind.__mro__ for name in _tallies_of(base)}
        if kind in _PLAIN:
            return _VALUE
        if "*" in tallies or issubclass(kind, _NOT_ENTERED) or str(kind.__module__).startswith(_PROBE):
            return _ADDRESS
        if reader := next((self._readers[base] for base in kind.__mro__ if base in self._readers), None):
            self.reader[kind] = reader
        elif tallies:
            self.reader[kind] = lambda each: [value for name, value in vars(each).items() if name not in tallies]
        elif not kind.__flags__ & _COLLECTED:
            return _ADDRESS
        self.classes.update(dict.fromkeys(kind.__mro__))
        return _DESCRIBED if kind in self.reader else _CONTAINER


def _tallies_of(owner: type) -> list[str]:
    prefix = f"{str(owner.__module__).partition('.')[0]}:{owner.__name__}."
    return [name.removeprefix(prefix) for name in gathered("tallies") if name.startswith(prefix)]


def _tensor(tensor: Any) -> object:
    """With its values where it could be a flag or a counter."""
    is_flag = tensor.numel() <= (1 if tensor.is_floating_point() else _MOST_VALUES)
    values = true_values(tensor) if is_flag else None
    return _layout(tensor), None if values is None else values.tobytes()


def _optimizer(optimizer: Any) -> object:
    """A schedule moves its rates at every step, but only whether one is zero bears on memory."""
    groups = [
        [bool(value) if isinstance(value, float) else value for name, value in group.items() if name not in _SCHEDULED]
        for group in optimizer.param_groups
    ]
    rest = [value for name, value in vars(optimizer).items() if name not in _OPTIMIZERS_TALLIES]
    return groups, rest, len(optimizer.state)


def fingerprint(trainer: Any) -> int:
    """It keeps no object, since one that a callback drops must be freed."""
    import torch

    kinds, digest, seen = _kinds(torch), ctypes.c_uint64(), dict[int, object]()

    def fold(objects: list[Any]) -> list[Any]:
        containers, described = list[Any](), list[Any]()
        _fold(objects, kinds, seen, containers, described, ctypes.byref(digest))
        return gc.get_referents(*containers) + [kinds.reader[type(each)](each) for each in described]

    hooks = [vars(sys.modules[name]) for name in ("torch.nn.modules.module", "torch.optim.optimizer")]
    level = [trainer, os.environ, [getattr(torch._C, name, bool)() for name in _TORCH_SWITCHES]]
    level += [value for namespace in hooks for name, value in namespace.items() if name.startswith("_global")]
    with torch._C.DisableTorchFunction(), interpreter.collector_paused():
        while level:
            level = fold(level)
        # Of classes, and of the modules that have run in a step, only what their names are bound to.
        classes = gc.get_referents(*map(vars, kinds.classes))
        fold(gc.get_referents(*classes, *_libraries_run(len(interpreter.namespaces))))
    return digest.value


_kinds = functools.cache(_Kinds)


@functools.lru_cache(maxsize=1)
def _libraries_run(_count: int) -> list[dict[str, Any]]:
    return [each for each in list(interpreter.namespaces.values()) if is_installed(each.get("__file__") or "")]
