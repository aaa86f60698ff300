"""Checks that the work asked for was done. A run that did less would fit, and mean nothing."""

from __future__ import annotations

import functools
import math
import re
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import events
from ..libraries.deepspeed import whole_size
from ..protocol import DETAILED_STEPS, SHAPES_KEPT, WorkDone
from .meter import Meter

# A model may leave these unused: a tower's last layers, all of it without images, an expert that got no token.
_OPTIONAL_PARTS = re.compile(r"vision|visual|image|multi_modal|cross_attn|audio|experts")


class WorkNotDone(Exception):
    pass


def _with_its_twins(model: Any, embedding: Any) -> list[Any]:
    """An encoder and a decoder each have their own module over the one weight."""
    weight = vars(embedding).get("_parameters", {}).get("weight")
    alike = (module for module in model.modules() if type(module) is type(embedding) and module is not embedding)
    return [embedding, *(module for module in alike if weight is not None and module.weight is weight)]


def _embeddings_of(model: Any) -> list[Any]:
    try:
        embedding = model.get_input_embeddings()
    except (AttributeError, NotImplementedError):  # as for a ResNet
        return []
    return _with_its_twins(model, embedding) if hasattr(embedding, "register_forward_pre_hook") else []


def is_being_compiled() -> bool:
    """torch.compile traces hooks too, and would compile again whenever a counter that one reads has changed."""
    dynamo = sys.modules.get("torch._dynamo")
    return bool(dynamo and hasattr(dynamo, "is_compiling") and dynamo.is_compiling())


def shapes_in(inputs: Any) -> list[list[int]]:
    """Of the token ids where there are any, or else of every tensor."""
    if isinstance(inputs, Mapping):
        tokens = [value for key, value in inputs.items() if str(key).endswith("input_ids")]
        inputs = tokens or [value for key, value in inputs.items() if key != "labels"]
    return (
        [list(value.shape) for value in inputs if hasattr(value, "is_cuda")]
        if isinstance(inputs, (list, tuple))
        else []
    )


class Work:
    def __init__(self, meter: Meter, is_checked: bool, reads_embeddings: bool) -> None:
        """`is_checked` for a recipe: nobody has said what somebody's own program should do.

        `reads_embeddings` where nothing else calls `note_batch`.
        """
        self._meter, self.is_checked, self._reads_embeddings = meter, is_checked, reads_embeddings
        self._find_model: Callable[[], Any] = lambda: None
        self._trainable: int | None = None
        self.batches: dict[int, list[list[int]]] = {}
        self.optimizer_steps = 0
        self.steps_planned: int | None = None
        self.steps_left_out = 0
        self._without_gradient: set[str] | None = None
        self._got_gradient: set[int] = set()

    @property
    def _model(self) -> Any:
        return self._find_model()

    def watch(self, model: Any) -> None:
        """Without holding it: a program may delete its model to make room for the next."""
        if model is self._model:
            return
        self._find_model = weakref.ref(model)
        self._trainable = sum(whole_size(weight) for weight in model.parameters() if weight.requires_grad)
        # Wrappers call `forward` directly and trainers bypass the head, but every token passes the embedding.
        for embedding in _embeddings_of(model) if self._reads_embeddings else ():
            embedding.register_forward_pre_hook(lambda _, inputs: self.note_batch(inputs[:1]))

    def note_batch(self, inputs: Any) -> None:
        meter = self._meter
        if not is_being_compiled() and meter.step is not None:
            shapes = shapes_in(inputs)
            meter.batches += shapes
            if meter.step <= DETAILED_STEPS or self.is_checked:
                self.batches.setdefault(meter.step, []).extend(shapes)

    def follow_gradients(self, model: Any) -> None:
        """For a library that takes each gradient away as soon as it is there."""
        for weight in model.parameters() if self.is_checked else ():
            if weight.requires_grad:
                register = getattr(weight, "register_post_accumulate_grad_hook", weight.register_hook)
                register(functools.partial(self._note_gradient, id(weight)))

    def _note_gradient(self, weight: int, _: Any) -> None:
        self._got_gradient.add(weight)

    def note_gradients(self) -> None:
        if self._model is not None and self.is_checked and self._without_gradient != set():
            weights = self._trainable_parameters()
            missing = {name for name, weight in weights if weight.grad is None and id(weight) not in self._got_gradient}
            self._without_gradient = missing if self._without_gradient is None else self._without_gradient & missing

    def _trainable_parameters(self) -> list[tuple[str, Any]]:
        # FSDP leaves a rank empty shards of the parameters that others hold.
        weights = self._model.named_parameters()
        return [(name, weight) for name, weight in weights if weight.requires_grad and whole_size(weight)]

    def report(self, settled_batch_size: int | None) -> None:
        batches = [shapes[:SHAPES_KEPT] for _, shapes in sorted(self.batches.items())[:DETAILED_STEPS]]
        planned, left_out = self.steps_planned, self.steps_left_out
        events.emit(WorkDone(self._meter.steps_done, self._trainable, batches, planned, left_out, settled_batch_size))

    def check_tokens(self, asked: Sequence[Sequence[int]]) -> None:
        """`asked` holds the sample lengths of each step. Padding and images only add tokens."""
        if self._meter.steps_done < len(asked):
            raise WorkNotDone(f"Only {self._meter.steps_done} of {len(asked)} steps ran. Check the case's `training`.")
        for step, lengths in enumerate(asked, 1):
            shapes = self.batches.get(step, [])
            if sum(map(math.prod, shapes)) < sum(lengths) or max(shape[-1] for shape in shapes) < max(lengths):
                raise WorkNotDone(
                    f"Step {step} should have had {len(lengths)} samples of up to {max(lengths)} tokens, but the "
                    f"model got batches of {shapes[:4]}. If a library cut them, raise its limit (training.max_length, "
                    "or unsloth's load.max_seq_length) or lower data.tokens."
                )

    def check_gradients(self) -> None:
        trainable = {name for name, _ in self._trainable_parameters()}
        missing = trainable if self._without_gradient is None else self._without_gradient & trainable
        needed = sorted(missing if missing == trainable else (n for n in missing if not _OPTIONAL_PARTS.search(n)))
        if needed or not trainable:
            raise WorkNotDone(
                f"{len(needed)} of {len(trainable)} trainable parameters got no gradient ({', '.join(needed[:2])}). "
                "Check `lora`; under gradient checkpointing, older releases need `input_require_grads: true`."
            )

    def check_optimizer(self) -> None:
        if not self.optimizer_steps:
            raise WorkNotDone(
                "The optimizer never stepped, so its state was never allocated: fp16 overflowed in every step. "
                "Raise training.max_steps."
            )
        if self.optimizer_steps < self._meter.steps_done:
            events.caveat("fp16 overflowed and an optimizer step was skipped, so its state may have come a step late.")
