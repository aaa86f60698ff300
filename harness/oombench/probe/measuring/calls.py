"""Tells which settings the libraries really got, their own defaults among them."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping
from typing import Any

from .. import events
from ..libraries import gathered
from ..libraries.arguments import name_in_use
from ..protocol import Called
from .frames import current_frame, is_users, short_path

_CHECKPOINTING = ("gradient_checkpointing", "activation_checkpointing")
_NOT_PLAIN = object()


def report(
    section: str, callee: str, values: Mapping[str, Any], given: Collection[str] = (), took: Collection[str] = ()
) -> None:
    """`given` are the names that the caller used, and `took` the case's keys that were laid over them."""
    arguments = {name: plain for name, value in values.items() if (plain := _plain(value)) is not _NOT_PLAIN}
    names = {}
    for aliases in gathered("renamed"):
        if present := [alias for alias in aliases if alias in arguments]:
            value = next((arguments[alias] for alias in present if arguments[alias] is not None), None)
            names.update({alias: name_in_use(alias, given, present) or alias for alias in aliases})
            arguments.update(dict.fromkeys(aliases, value))
    frame = current_frame()
    file = frame.f_code.co_filename if frame else ""
    where = f"{short_path(file)}:{frame.f_lineno}" if frame and is_users(file) else None
    events.emit(Called(section, callee, arguments, names, list(took), where, file.endswith("hf_argparser.py")))


def report_config(section: str, config: Any, given: Collection[str] = (), took: Collection[str] = ()) -> None:
    report(section, type(config).__name__, vars(config), given, took)


def report_training(config: Any, model: Any) -> None:
    """Checkpointing can be switched on at the model, whatever the config says."""
    is_on = any(vars(module).get(name) for module in model.modules() for name in _CHECKPOINTING)
    report("training", type(config).__name__, {**vars(config), **dict.fromkeys(_CHECKPOINTING, is_on)})


def report_model(callee: str, model: Any, given: Mapping[str, Any], took: Collection[str] = ()) -> None:
    kinds = {type(weight).__name__ for weight in model.parameters()}
    found = {
        "dtype": str(model.dtype).removeprefix("torch."),
        "load_in_4bit": "Params4bit" in kinds,
        "load_in_8bit": "Int8Params" in kinds,
    }
    if attention := getattr(model.config, "_attn_implementation", None):
        found["attn_implementation"] = attention
    report("load", callee, {**given, **found}, given, took)


def _plain(value: Any) -> Any:
    value = value.value if isinstance(value, enum.Enum) else value
    return value if value is None or isinstance(value, (bool, int, float, str)) else _NOT_PLAIN
