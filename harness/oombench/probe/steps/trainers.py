"""Follows a program's `Trainer` to its end. It hooks the one object while it trains, whichever library made it."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

from .. import events
from ..hooks import overridden, wrap_on_import
from ..libraries import NOT_STOPPED_EARLY
from ..measuring.context import Context
from ..measuring.work import shapes_in
from . import phases
from .loops import Loops, step_limit, stopped_by_limit
from .patience import Patience
from .skipping import Skipping
from .watching import watch_the_compiler

# fp16's loss scale starts at 2**16 and halves at each skipped step.
_MOST_SKIPPED_STEPS = 16
_GIVEN_METRICS = ("on_log", "on_evaluate")


class Trainers:
    def __init__(self, context: Context, loops: Loops, patience: Patience) -> None:
        self._context, self._loops, self._patience = context, loops, patience
        self._skipping = Skipping(context)

    def install(self) -> None:
        watch_the_compiler()
        wrap_on_import("transformers.trainer_callback:CallbackHandler.__init__", self._count_steps)
        wrap_on_import("transformers.trainer:Trainer.train", self._train)
        for method in ("evaluate", "predict"):
            wrap_on_import(f"transformers.trainer:Trainer.{method}", self._evaluate)

    def _count_steps(self, initialise: Any, handler: Any, *args: Any, **kwargs: Any) -> None:
        initialise(handler, *args, **kwargs)
        handler.add_callback(phases.trainer_callback(self._context))

    def _train(self, train: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        self._loops.hand_over(to_trainer=True)
        self._context.work.optimizer_steps = 0
        training = _Training(self._context, trainer, self._skipping, self._patience)
        with contextlib.ExitStack() as hooks:
            hooks.callback(self._skipping.reset)
            for owner, name, around in training.hooks():
                if hasattr(owner, name):
                    hooks.enter_context(overridden(owner, name, functools.partial(around, getattr(owner, name))))
            try:
                result = train(trainer, *args, **kwargs)
            except BaseException as error:
                if not self._context.ooms.recognise(error) and not self._patience.has_stopped_all():
                    events.cut_short(f"{type(error).__name__} ended the training before its last step.")
                raise
            finally:
                self._loops.in_trainer = False
        self._loops.hand_over(to_trainer=False)
        if not self._context.work.optimizer_steps:
            events.caveat("The trainer's optimizer never stepped, so its state is not in these figures.")
        return result

    def _evaluate(self, evaluate: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        meter, skipping, step = self._context.meter, self._skipping, trainer.prediction_step

        def predict(model: Any, inputs: Any, *rest: Any, **named: Any) -> Any:
            meter.batches = max(meter.batches, shapes_in(inputs), key=lambda shapes: sum(map(math.prod, shapes)))
            return skipping.predict(trainer, inputs, lambda: step(model, inputs, *rest, **named))

        if meter.phase == "evaluate" and "prediction_step" in vars(trainer):  # it calls itself for each data set
            skipping.begin_evaluation()
            return evaluate(trainer, *args, **kwargs)
        before = meter.phase, meter.step
        meter.enter("evaluate")
        skipping.begin_evaluation()
        try:
            with overridden(trainer, "prediction_step", predict):
                result = evaluate(trainer, *args, **kwargs)
        finally:
            if not self._loops.in_trainer:
                skipping.reset()
        meter.enter(*before)
        return result


class _Training:
    """One call of `train`."""

    def __init__(self, context: Context, trainer: Any, skipping: Skipping, patience: Patience) -> None:
        self._context, self._trainer, self._skipping, self._patience = context, trainer, skipping, patience
        self._fetched: list[Any] | None = None
        self._is_in_step = False
        self._steps = 0
        self._last_logs: dict[str, Any] = {}
        self._has_given_metrics = False

    def hooks(self) -> list[tuple[Any, str, Any]]:
        return [
            (self._trainer, "get_batch_samples", self._fetch),
            (self._trainer, "training_step", self._step),
            (self._trainer.callback_handler, "call_event", self._call_event),
        ]

    def _fetch(self, fetch: Any, *args: Any, **kwargs: Any) -> Any:
        fetched = fetch(*args, **kwargs)
        self._fetched = fetched[0] if isinstance(fetched[0], list) and fetched[0] else None
        return fetched

    def _step(self, step: Any, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._is_in_step:
            self._is_in_step = True
            is_alone = self._trainer.args.gradient_accumulation_steps == 1
            self._skipping.begin_step(self._trainer, self._fetched or ([inputs] if is_alone else None))
            self._fetched = None
        self._context.work.note_batch(inputs)
        return self._skipping.train(self._trainer, lambda: step(model, inputs, *args, **kwargs))

    def _call_event(self, call: Any, event: str, args: Any, state: Any, control: Any, **details: Any) -> Any:
        if event == "on_train_begin":  # again, where it searches for a batch size that fits
            self._is_in_step = False
            self._skipping.reset()
        elif event == "on_step_end":
            self._is_in_step = False
            self._skipping.end_step(self._trainer)
        elif event == "on_log" and "loss" in details["logs"]:
            # What a trainer notes during a step is missing after steps that were left out, and callbacks expect it.
            details["logs"].update({**self._last_logs, **details["logs"]})
            self._last_logs = dict(details["logs"])
        was_stopping = control.should_training_stop
        control = call(event, args, state, control, **details)
        self._has_given_metrics |= event in _GIVEN_METRICS
        if state.global_step < state.max_steps and not was_stopping:
            if control.should_training_stop and event in _GIVEN_METRICS:
                control.should_training_stop = False
                events.caveat(NOT_STOPPED_EARLY)
            elif control.should_training_stop and self._has_given_metrics:
                events.cut_short("A callback stopped the training, after callbacks had been given made-up metrics.")
            if event == "on_step_end" and not control.should_training_stop:
                self._stop_if_asked(args, control)
        return control

    def _stop_if_asked(self, args: Any, control: Any) -> None:
        self._steps += 1
        context, skipping = self._context, self._skipping
        is_tired = self._patience.has_run_out(is_skipped=skipping.is_skipping)
        if self._steps >= step_limit(context) + (0 if context.work.optimizer_steps else _MOST_SKIPPED_STEPS):
            events.cut_short(stopped_by_limit(context))
        elif not skipping.is_skipping and skipping.all_ranks_say(is_tired):
            events.cut_short(self._patience.reason())
        else:
            return
        control.should_training_stop = True
        phases.evaluate_before_the_end(args, control)
        context.meter.enter("evaluate" if control.should_evaluate else "finish")
