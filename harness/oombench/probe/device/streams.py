"""Streams and graphs on the virtual device, where work is over as soon as it is queued and a replay does nothing."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from .. import events
from ..hooks import wrap
from . import operators, values

_HELD_BACK = (
    "Tensors were handed to other streams with record_stream. A card reuses their memory only once those streams "
    "catch up, and the virtual device does so at once, so peak reserved memory can be higher on a card."
)
_RESERVED_TOLERANCE = 0.01

_waits = ctypes.c_uint64.in_dll(ctypes.CDLL(None), "oombench_waits")


class _Written:
    """The storages that a graph writes. The references are weak, so that they hold no memory."""

    def __init__(self) -> None:
        self._storages: dict[int, tuple[int, Any]] = {}

    def add(self, tensor: Any) -> None:
        if tensor.is_cuda and tensor.layout is torch.strided:
            storage = tensor.untyped_storage()
            if storage._cdata not in self._storages:
                self._storages[storage._cdata] = (storage._weak_ref(), tensor.dtype)

    def doubt(self) -> None:
        """What they hold stays as the plausible value, but no longer passes for computed."""
        for key, (reference, dtype) in list(self._storages.items()):
            storage = torch.UntypedStorage._new_with_weak_ptr(reference)
            if storage is None:
                torch.UntypedStorage._free_weak_ref(self._storages.pop(key)[0])
                continue
            tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage)
            state = values.state_of(tensor)
            values.remember(tensor, state and replace(state, doubt=values.Doubt.UNCOMPUTED))


class _Recorded:
    """What record_stream was given since the host last waited for the card: the most that a card could hold back."""

    def __init__(self) -> None:
        self._waits, self._bytes = 0, 0

    def add(self, tensor: Any) -> None:
        if self._waits != _waits.value:
            self._waits, self._bytes = _waits.value, 0
        self._bytes += tensor.untyped_storage().nbytes()
        if self._bytes > _RESERVED_TOLERANCE * torch.cuda.max_memory_reserved(tensor.device):
            events.caveat(_HELD_BACK)


_written: weakref.WeakKeyDictionary[Any, _Written] = weakref.WeakKeyDictionary()
_recorded = _Recorded()


def install() -> None:
    wrap(torch.cuda.CUDAGraph, "capture_begin", _capture_begin)
    wrap(torch.cuda.CUDAGraph, "capture_end", _capture_end)
    wrap(torch.cuda.CUDAGraph, "replay", _replay)
    wrap(torch.Tensor, "record_stream", _record_stream)


def _capture_begin(begin: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> None:
    begin(graph, *args, **kwargs)
    _written[graph] = _Written()
    operators.on_write[id(graph)] = _written[graph].add


def _capture_end(end: Callable[..., Any], graph: Any) -> None:
    """The ops were repeated on the host, though a card only notes them."""
    operators.on_write.pop(id(graph), None)
    end(graph)
    _written[graph].doubt()


def _replay(replay: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> None:
    replay(graph, *args, **kwargs)
    if graph in _written:
        _written[graph].doubt()


def _record_stream(record: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> None:
    record(tensor, *args, **kwargs)
    # Any other kind stands in for a tensor while it is compiled, or hands the call on to those that it holds.
    is_plain = type(tensor) is torch.Tensor or isinstance(tensor, torch.nn.Parameter)
    if is_plain and tensor.is_cuda and tensor.layout is torch.strided:
        _recorded.add(tensor)
