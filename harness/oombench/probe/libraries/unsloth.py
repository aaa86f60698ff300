"""unsloth."""

from __future__ import annotations

import inspect
import re
from typing import Any

from .. import events
from ..hooks import after_import, wrap
from ..protocol import Measure
from . import Library
from .arguments import method_parameters, parameters, translate, with_dtypes
from .loading import Loaded
from .transformers import TRAINERS_LOGGING, quantization_config

# These copy the original weight files, or build llama.cpp.
_EXPORTS = re.compile(r"unsloth_(generic_)?(save_pretrained|push_to_hub)_\w+")


def _skip_exports(module: Any) -> None:
    def skip(*_: Any, **__: Any) -> None:
        events.caveat("unsloth's merged or converted export was skipped. The recipe `merge` measures it.")

    for name, value in list(vars(module).items()):
        if _EXPORTS.fullmatch(name) and inspect.isfunction(value):
            wrap(module, name, skip)


def loading_arguments(load: dict[str, Any], quantization: dict[str, Any] | None) -> dict[str, Any]:
    arguments = with_dtypes(load)
    if "torch_dtype" in arguments:
        arguments["dtype"] = arguments.pop("torch_dtype")
    if quantization is not None:
        arguments["quantization_config"] = quantization_config(quantization)
    return arguments


class _Loader:
    _CHECKPOINTING = "use_gradient_checkpointing"

    def __init__(self, job: Measure) -> None:
        import unsloth

        self._settings, self._folder, self._vision = job.settings, job.checkpoint, job.vision
        self._class = unsloth.FastVisionModel if self._vision else unsloth.FastLanguageModel

    def load(self) -> Loaded:
        arguments = loading_arguments(self._settings["load"], self._settings["quantization"])
        return Loaded(*self._class.from_pretrained(self._folder, **arguments))

    def add_adapters(self, model: Any) -> Any:
        if self._settings["lora"] is not None:
            import peft

            # Both calls take the checkpointing mode, and the second one's default would undo the first one's value.
            inherited = {name: value for name, value in self._settings["load"].items() if name == self._CHECKPOINTING}
            known = method_parameters(self._class, "get_peft_model") | parameters(peft.LoraConfig)
            model = self._class.get_peft_model(
                model, **translate("lora", {**inherited, **self._settings["lora"]}, known)
            )
        if self._vision:
            self._class.for_training(model)
        return model


LIBRARY = Library(
    loader=_Loader,
    gives_up=("No or negligible GPU memory available",),
    only_logs=(rf"Unsloth\w+Trainer\.py in {TRAINERS_LOGGING}",),
    finds_nothing=(r"unsloth\w*/tokenizer_utils\.py in \w+",),  # untrained tokens
    falls_back_to_pageable=(r"unsloth_zoo/gradient_checkpointing\.py:",),
    saved_and_loaded=("unsloth.models.loader:FastLanguageModel", "unsloth.models.loader:FastModel"),
    takes_settings=(
        ("load", "unsloth.models.loader:FastLanguageModel.from_pretrained"),
        ("load", "unsloth.models.loader:FastModel.from_pretrained"),
        ("load", "unsloth.models.loader:FastVisionModel.from_pretrained"),
        ("lora", "unsloth.models.llama:FastLlamaModel.get_peft_model"),
        ("lora", "unsloth.models.vision:FastBaseModel.get_peft_model"),
    ),
    in_programs=(lambda: after_import("unsloth.save", _skip_exports),),
)
