"""Records every allocation with the line that made it, and which blocks are weights, gradients or optimizer state."""

from __future__ import annotations

import gzip
import json
import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from .. import events
from ..libraries.torch import record_allocations
from .frames import describe, is_telling
from .meter import Meter
from .ooms import OomWatch

_MAX_EVENTS = 20_000_000
_ADAPTER_WORDS = ("lora_", "modules_to_save", "prompt_encoder", "ia3_")


def _tensors(value: Any, depth: int = 3) -> Iterator[Any]:
    """The CUDA tensors inside containers and plain objects, such as a weight's quantisation state."""
    if hasattr(value, "data_ptr"):
        local = getattr(value, "_local_tensor", value)
        if local.is_cuda and local.numel():
            yield local
    elif depth:
        inner = (
            value.values()
            if isinstance(value, dict)
            else value
            if isinstance(value, (list, tuple))
            else getattr(value, "__dict__", {}).values()
        )
        for part in list(inner):
            yield from _tensors(part, depth - 1)


class Tracer:
    """Keeps addresses, never tensors, so that it changes no figure."""

    def __init__(self, folder: str, meter: Meter, ooms: OomWatch) -> None:
        self.folder, self._meter = Path(folder), meter
        self._model: Callable[[], Any] = lambda: None
        self._optimizer: Callable[[], Any] = lambda: None
        self._head: list[int | None] = [None, None]
        self._marks: list[dict[str, Any]] = []
        meter.at_phase_end.append(self._mark)
        ooms.at_oom.append(lambda _card: self._mark(oom=True))

    def attach(self, torch: Any) -> None:
        self._torch = torch
        torch.cuda._lazy_call(lambda: record_allocations(_MAX_EVENTS))

    def watch_model(self, model: Any) -> None:
        self._model = weakref.ref(model)
        head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
        self._head = [getattr(head, side, None) for side in ("out_features", "in_features")]

    def watch_optimizer(self, optimizer: Any) -> None:
        if optimizer is not None:  # under DeepSpeed, a trainer may not have one of its own
            self._optimizer = weakref.ref(optimizer)

    def _mark(self, oom: bool = False) -> None:
        """Notes what lives at each address now. The count of allocations so far places the mark in the trace."""
        counts = [
            self._torch._C._cuda_memoryStats(card)["allocation"]["all"]["allocated"] for card in self._meter.cards()
        ]
        roles: dict[str, list[int]] = {}
        for role, holder in self._holders():
            roles.setdefault(role, []).extend(
                tensor.data_ptr() - tensor.storage_offset() * tensor.element_size() for tensor in _tensors(holder)
            )
        self._marks.append(
            {"allocations": counts, "phase": self._meter.phase, "step": self._meter.step, "oom": oom, "roles": roles}
        )

    def _holders(self) -> Iterator[tuple[str, Any]]:
        model, optimizer = self._model(), self._optimizer()
        if optimizer is not None:
            yield "optimizer state", list(optimizer.state.values())
        if model is None:
            return
        yield "weights", list(model.buffers())
        yield "weights", [getattr(module, "state", None) for module in model.modules()]  # 8-bit layers
        for name, weight in model.named_parameters():
            role = (
                "adapters"
                if any(word in name for word in _ADAPTER_WORDS) and "original_module" not in name
                else "weights"
            )
            yield role, weight
            yield role, getattr(weight, "quant_state", None)
            yield role, getattr(weight, "SCB", None)
            yield "gradients", weight.grad

    def save(self) -> None:
        if not self._meter.cards():
            return
        snapshot = self._torch.cuda.memory._snapshot()
        places: dict[str, int] = {}
        cards = [[_compact(entry, places) for entry in trace] for trace in snapshot["device_traces"]]
        trace = {
            "cards": cards,
            "places": list(places),
            "marks": self._marks,
            "head": self._head,
        }
        path, packed = self.folder / f"trace-{events.rank()}.json.gz", gzip.compress(json.dumps(trace).encode(), 3)
        # A launcher counts as rank 0 too, and ends after the process that did the work.
        if path.exists() and path.stat().st_size > len(packed):
            return
        path.write_bytes(packed)
        with (self.folder / f"snapshot-{events.rank()}.pickle").open("wb") as file:
            pickle.dump(snapshot, file)


_described: dict[tuple[str, int, str], str | None] = {}


def _place(frames: Iterable[dict[str, Any]]) -> str:
    for frame in frames:
        key = (frame["filename"], frame["line"], frame["name"])
        if key not in _described:
            _described[key] = describe(*key) if is_telling(key[0]) else None
        if _described[key]:
            return str(_described[key])
    return "torch's backward pass"


def _compact(entry: dict[str, Any], places: dict[str, int]) -> list[Any]:
    place = (
        places.setdefault(_place(entry.get("frames", ())), len(places)) if entry["action"] in ("alloc", "oom") else None
    )
    return [entry["action"], entry.get("addr"), entry["size"], place]
