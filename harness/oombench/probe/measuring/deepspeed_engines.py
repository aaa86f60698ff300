"""Follows a DeepSpeed engine, which takes the gradients away and may keep its state on the host."""

from __future__ import annotations

from typing import Any

from .. import events
from ..hooks import overridden, wrap_on_import
from ..libraries.deepspeed import gradients_by_rank, host_tensors
from ..protocol import Offloaded
from . import ranks
from .context import Context
from .ledger import ledger

# The optimizer's state is there after its first step, and the buffers for gradients after the second.
_STEPS_LOOKED_AT = 2


class Engines:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._optimizer_steps = self._looks = self._most = 0

    def install(self) -> None:
        wrap_on_import("deepspeed.runtime.engine:DeepSpeedEngine.__init__", self._start)
        wrap_on_import("deepspeed.runtime.engine:DeepSpeedEngine.step", self._step)
        wrap_on_import("deepspeed.runtime.engine:DeepSpeedEngine._configure_distributed_model", self._place)

    def _place(self, place: Any, /, *args: Any, **kwargs: Any) -> Any:
        """It casts the model on the host before it moves it to the card, which would touch every page."""
        with overridden(self._context, "loading_weightless", True):
            return place(*args, **kwargs)

    def _start(self, initialise: Any, engine: Any, /, *args: Any, **kwargs: Any) -> None:
        initialise(engine, *args, **kwargs)
        if (running := ranks.running()) and (sizes := gradients_by_rank(engine)):
            ranks.require([max([*running, *range(len(sizes))], key=sizes.__getitem__)])
        self._context.work.follow_gradients(engine.module)
        self._optimizer_steps, self._looks = self._context.work.optimizer_steps, 0
        self._look_at(engine)

    def _step(self, step: Any, engine: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = step(engine, *args, **kwargs)
        if self._looks < _STEPS_LOOKED_AT and self._optimizer_steps != self._context.work.optimizer_steps:
            self._optimizer_steps, self._looks = self._context.work.optimizer_steps, self._looks + 1
            self._look_at(engine)
        return result

    def _look_at(self, engine: Any) -> None:
        if engine.zero_offload_optimizer() is None and engine.zero_offload_param() is None:
            return
        # Pinned memory is taken from the ledger, since torch rounds each block up and keeps those that were freed.
        storages = [tensor.untyped_storage() for tensor in host_tensors(engine) if not tensor.is_pinned()]
        held = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values()) + ledger.pinned
        if held > self._most:
            self._most = held
            events.emit(Offloaded(held * ranks.stood_for()))
