"""What every recipe that builds a `Trainer` shares."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from ..libraries.arguments import name_among, parameters
from ..libraries.deepspeed import filled_config, stand_alone
from ..libraries.loading import Loaded
from ..libraries.peft import lora_config
from ..libraries.transformers import split_training
from ..measuring import calls
from ..measuring.context import Context
from ..measuring.garbage_collection import report_garbage
from ..protocol import DEFAULT_STEPS
from ..steps import phases
from ..supply.samples import Sample, samples_by_step
from .models import load_model

# A cell is a few steps that leave nothing behind. A case may still set any of these.
_QUIET = {
    "output_dir": "out",
    "max_steps": DEFAULT_STEPS,
    "report_to": "none",
    "save_strategy": "no",
    "disable_tqdm": True,
}


def _configured(
    context: Context, trainer_class: Any, config_class: Any, defaults: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The config, and the arguments that only the trainer takes."""
    known = parameters(config_class) | parameters(trainer_class)
    training = context.settings["training"]
    if context.settings["deepspeed"] is not None:
        training = {**training, "deepspeed": filled_config(context.settings["deepspeed"], training)}
    stated = {name_among(name, known) for name in training}
    offered = {n: v for n, v in {**_QUIET, **defaults}.items() if name_among(n, known) not in {None, *stated}}
    for_config, for_trainer = split_training({**offered, **training}, config_class, trainer_class)
    return config_class(**for_config), for_trainer


def load_for_training(context: Context, classes: Callable[[], tuple[Any, Any]]) -> Loaded:
    """`classes` gives the trainer and its config. ZeRO-3 partitions a loading model only while a config is alive."""
    if context.settings["deepspeed"] is None and not context.settings["training"].get("deepspeed"):
        return load_model(context)
    stand_alone()
    alive = []
    return load_model(context, lambda: alive.append(_configured(context, *classes(), {})))


class TrainerPlan:
    """A case's `training`, turned into a config and the trainer's other arguments."""

    def __init__(
        self, context: Context, loaded: Loaded, trainer_class: Any, config_class: Any, **defaults: Any
    ) -> None:
        self._context, self._loaded, self._class = context, loaded, trainer_class
        self.config, self._for_trainer = _configured(context, trainer_class, config_class, defaults)
        calls.report_config("training", self.config, context.settings["training"])

    def samples(self, per_step: int | None = None) -> list[list[Sample]]:
        """This process's samples in each step."""
        per_step = per_step or self.batch_size * self.config.gradient_accumulation_steps
        return samples_by_step(self._context.settings["data"], self.config.max_steps, per_step)

    def evaluation_samples(self) -> list[Sample]:
        """A batch like each step's, if the case evaluates while it trains."""
        if not phases.evaluates(self.config):
            return []
        return rows_of(self.samples(self.cards_sharing_a_batch * self.config.per_device_eval_batch_size))

    def datasets(self, make: Callable[[list[Sample]], Any], for_training: list[Sample]) -> dict[str, Any]:
        """The trainer's arguments for them."""
        arguments = {"train_dataset": make(for_training)}
        if for_evaluation := self.evaluation_samples():
            arguments["eval_dataset"] = make(for_evaluation)
            if self._context.settings["compute_metrics"]:
                arguments["compute_metrics"] = count_predictions
        return arguments

    @property
    def batch_size(self) -> int:
        return int(self.config.per_device_train_batch_size * self.cards_sharing_a_batch)

    @property
    def cards_sharing_a_batch(self) -> int:
        # One process spreads a batch over all cards, unless the model itself is spread over them.
        spread = len(set(getattr(self._loaded.model, "hf_device_map", {}).values())) > 1
        return 1 if spread else max(int(self.config.n_gpu), 1)

    def build(self, **arguments: Any) -> Any:
        if self._context.settings["lora_by_trainer"]:
            arguments["peft_config"] = lora_config(self._context.settings)
        trainer = self._class(model=self._loaded.model, args=self.config, **self._for_trainer, **arguments)
        trainer.add_callback(phases.trainer_callback(self._context))
        if getattr(self.config, "torch_compile", False):  # the embeddings are then inside compiled code
            trainer._prepare_inputs = functools.partial(self._note_batch, trainer._prepare_inputs)
        return trainer

    def _note_batch(self, prepare: Any, inputs: Any) -> Any:
        self._context.work.note_batch(inputs)
        return prepare(inputs)


def count_predictions(evaluation: Any, **_: Any) -> dict[str, int]:
    return {"predictions": len(evaluation.predictions)}


def rows_of(by_step: list[list[Sample]]) -> list[Sample]:
    """The samples of all ranks, and one step's more: a trainer treats the end of its data specially."""
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    return [sample for samples in [*by_step, by_step[-1]] for sample in samples * ranks]


def lengths_of(by_step: list[list[Sample]]) -> list[list[int]]:
    return [[sample.tokens for sample in samples] for samples in by_step]


def keep_order(trainer: Any) -> None:
    import torch

    trainer._get_train_sampler = lambda *_, **__: torch.utils.data.SequentialSampler(trainer.train_dataset)


def train(context: Context, trainer: Any, lengths: list[list[int]]) -> None:
    phases.watch_backward(context, lambda: "optimizer")
    phases.watch_optimizers(context)
    trainer.train()
    context.at_end.append(functools.partial(report_garbage, context.meter, trainer))
    context.work.check_tokens(lengths)
    context.work.check_gradients()
    context.work.check_optimizer()
