"""What a library that loads models gives a recipe."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..protocol import Measure


@dataclass
class Loaded:
    model: Any
    processor: Any
    """The tokenizer itself, for a text model."""
    loader: Loader

    @property
    def tokenizer(self) -> Any:
        return getattr(self.processor, "tokenizer", self.processor)


class Loader:
    """A library's way to load and prepare a case's model. The defaults are those of transformers, peft and trl."""

    image_collator: Any = None
    """Makes its own collator from a `Loaded`, if it has one. That takes the rows as a plain list."""
    merges_by_saving = False

    def __init__(self, job: Measure) -> None:
        self._settings, self._folder, self._vision = job.settings, job.checkpoint, job.vision

    def load(self) -> Loaded:
        raise NotImplementedError

    def add_adapters(self, model: Any) -> Any:
        raise NotImplementedError

    def for_inference(self, model: Any) -> None:
        model.eval()

    @staticmethod
    def sft_classes(_training: dict[str, Any]) -> tuple[Any, Any] | None:
        """Its own trainer and config, where the settings need them."""
        return None
