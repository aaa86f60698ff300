"""Loads and prepares a case's model, through the library that it names as its loader."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import events
from ..libraries import known
from ..libraries.arguments import UnknownSetting, build
from ..libraries.bitsandbytes import NO_OUTLIERS
from ..libraries.deepspeed import randomise_partitions
from ..libraries.loading import Loaded, Loader
from ..measuring import calls
from ..measuring.context import Context
from ..supply.random_weights import randomise


def loader_of(context: Context) -> type[Loader]:
    loader = known()[context.settings["loader"]].loader
    assert loader, "the catalogue admits only libraries that have one"
    return loader


def load_model(context: Context, set_up: Callable[[], None] | None = None) -> Loaded:
    """`set_up` starts the ranks in its own way, once the loader's library is imported."""
    loader = loader_of(context)(context.job)
    if set_up:
        set_up()
    elif context.settings["ranks"]:
        import accelerate

        # Gives each rank its own card and starts their group, as making `TrainingArguments` first would.
        accelerate.PartialState(backend=context.settings["training"].get("ddp_backend"))
    context.meter.enter("load")
    context.loading_weightless = True
    loaded = loader.load()
    if loaded.tokenizer.pad_token is None:  # as every fine-tuning script does for such a tokenizer
        loaded.tokenizer.pad_token = loaded.tokenizer.eos_token
    if not context.virtual and context.settings["weights"] == "random":
        randomise(loaded.model)
        randomise_partitions(loaded.model)
    if context.tracer is not None:
        context.tracer.watch_model(loaded.model)
    calls.report_model("from_pretrained", loaded.model, context.settings["load"])
    context.meter.enter("prepare")
    _configure(loaded.model, context.settings)
    loaded.model = loader.add_adapters(loaded.model)
    context.loading_weightless = False
    # Not `is_loaded_in_8bit`, which unsloth sets on every model.
    if any(type(weight).__name__ == "Int8Params" for weight in loaded.model.parameters()):
        events.caveat(NO_OUTLIERS)
    return loaded


def _configure(model: Any, settings: dict[str, Any]) -> None:
    for name, value in settings["config"].items():
        owners = [part for part in (model.config, getattr(model.config, "text_config", None)) if hasattr(part, name)]
        if not owners:
            raise UnknownSetting(f"This model's config has no {name}. Remove config.{name}, or correct it.")
        for owner in owners:
            setattr(owner, name, value)
    if settings["resize_embeddings"]:
        model.resize_token_embeddings(settings["resize_embeddings"])
    if settings["input_require_grads"]:
        model.enable_input_require_grads()
    if settings["prepare_for_kbit"] is not False:
        import peft

        arguments = {} if settings["prepare_for_kbit"] is True else settings["prepare_for_kbit"]
        build("prepare_for_kbit", peft.prepare_model_for_kbit_training, {"model": model, **arguments})
