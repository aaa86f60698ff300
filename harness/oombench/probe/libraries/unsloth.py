"""unsloth."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import re
from collections.abc import Callable
from typing import Any

from .. import events
from ..hooks import after_import, wrap, wrap_on_import
from ..protocol import Measure
from . import Library
from .arguments import method_parameters, parameters, translate, with_dtypes
from .loading import Loaded, Loader
from .transformers import TRAINERS_LOGGING, quantization_config

# These copy the original weight files, or build llama.cpp.
_EXPORTS = re.compile(r"unsloth_(generic_)?(save_pretrained|push_to_hub)_\w+")
_SELF_CHECKS = """_self_check _probe _verified _bits_equal _same_bits _check_fast_launch _grouped_mm_trains_on
    _mask_is_block_causal _bnb_4bit_direct"""
_NO_VLLM = (
    "unsloth's `fast_inference` shares its weights with vLLM, which is not imitated. "
    "Switch it off, or run on a GPU with `requires: [vllm]`."
)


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


class _Loader(Loader):
    _CHECKPOINTING = "use_gradient_checkpointing"
    merges_by_saving = True

    def __init__(self, job: Measure) -> None:
        import unsloth

        super().__init__(job)
        self._class = unsloth.FastVisionModel if self._vision else unsloth.FastLanguageModel

    def load(self) -> Loaded:
        arguments = loading_arguments(self._settings["load"], self._settings["quantization"])
        model, processor = self._class.from_pretrained(self._folder, **arguments)
        return Loaded(model, processor, self)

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

    def for_inference(self, model: Any) -> None:
        self._class.for_inference(model)
        model.eval()

    @staticmethod
    def image_collator(loaded: Loaded) -> Any:
        from unsloth.trainer import UnslothVisionDataCollator

        return UnslothVisionDataCollator(loaded.model, loaded.processor)

    @staticmethod
    def sft_classes(training: dict[str, Any]) -> tuple[Any, Any] | None:
        import unsloth

        is_needed = "embedding_learning_rate" in training
        return (unsloth.UnslothTrainer, unsloth.UnslothTrainingArguments) if is_needed else None


def _install(virtual: bool) -> None:
    for loader in ("FastLanguageModel", "FastModel"):
        wrap_on_import(f"unsloth.models.loader:{loader}.from_pretrained", functools.partial(_load, virtual))


def _load(virtual: bool, load: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Without vLLM some releases go on with their own generation, which takes far less memory."""
    if kwargs.get("fast_inference") and (virtual or not importlib.util.find_spec("vllm")):
        events.refuse(_NO_VLLM)
    return load(*args, **kwargs)


LIBRARY = Library(
    loader=_Loader,
    install=_install,
    gives_up=("No or negligible GPU memory available",),
    only_logs=(rf"Unsloth\w+Trainer\.py in {TRAINERS_LOGGING}",),
    finds_nothing=(r"unsloth\w*/tokenizer_utils\.py in \w+",),  # untrained tokens
    # It also runs a copy of moe_utils.py, from its folder of generated code.
    checks_itself=(rf"(unsloth(_zoo)?/\S+|moe_utils\.py) in \w*({'|'.join(_SELF_CHECKS.split())})(_\w+)?",),
    falls_back_to_pageable=(r"unsloth_zoo/gradient_checkpointing\.py:",),
    saved_and_loaded=("unsloth.models.loader:FastLanguageModel", "unsloth.models.loader:FastModel"),
    takes_settings=(
        ("load", "unsloth.models.loader:FastLanguageModel.from_pretrained"),
        ("load", "unsloth.models.loader:FastModel.from_pretrained"),
        ("load", "unsloth.models.loader:FastVisionModel.from_pretrained"),
        ("lora", "unsloth.models.llama:FastLlamaModel.get_peft_model"),
        ("lora", "unsloth.models.vision:FastBaseModel.get_peft_model"),
    ),
    loading_arguments=loading_arguments,
    in_programs=(lambda: after_import("unsloth.save", _skip_exports),),
)
