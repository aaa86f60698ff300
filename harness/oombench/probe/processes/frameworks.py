"""Inside a framework's processes: feeds it the samples, and sees that the work is done."""

from __future__ import annotations

import argparse
import contextlib
import functools
import inspect
import json
import os
import re
import socket
from typing import Any

from .. import events
from ..hooks import after_import, wrap, wrap_on_import
from ..libraries import known
from ..libraries.arguments import UnknownSetting
from ..libraries.framework import Framework
from ..measuring.context import Context
from ..protocol import DEFAULT_STEPS
from ..supply.samples import FrameworkData

_ADDS_TOKENS = "transformers.tokenization_utils_base:PreTrainedTokenizerBase.add_special_tokens"
FOLDER, DATA, CHECKED = "framework", "data.jsonl", "checked"


def follow(context: Context) -> None:
    """For every process of any program, since somebody's own command may start a framework too."""
    for name, framework in known_frameworks().items():
        after_import(name, lambda _: _report_refusals(context))
        after_import(name, lambda _: wrap_on_import(_ADDS_TOKENS, _add_within_the_vocabulary))
        if framework.watch_keys:
            framework.watch_keys(functools.partial(_name_dropped_keys, name, context.settings["recipe"] == name))
        if context.settings["recipe"] == name:
            _Training(context, framework).install()
            wrap_on_import("torch.distributed.launcher.api:launch_agent", functools.partial(_start_ranks, context))
            wrap_on_import("accelerate.utils.launch:is_port_in_use", lambda *_: False)  # its own is not used


def known_frameworks() -> dict[str, Framework]:
    return {name: library for name, library in known().items() if isinstance(library, Framework)}


def _start_ranks(context: Context, launch: Any, config: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Each framework ends up in torchrun, but not every release can be told how many ranks, and where they meet."""
    config.nproc_per_node = len(context.job.ranks_run or ()) or context.settings["ranks"] or config.nproc_per_node
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        config.rdzv_endpoint = f"127.0.0.1:{free.getsockname()[1]}"
    return launch(config, *args, **kwargs)


def _name_dropped_keys(name: str, is_recipe: bool, keys: list[str]) -> None:
    if not keys:
        return
    said = f"This release of {name} does not know {', '.join(keys)}"
    if is_recipe:
        raise UnknownSetting(f"{said}, and would ignore it. Correct it in `framework`, or remove it.")
    events.caveat(f"{said}, and ignored it.")


def _report_refusals(context: Context) -> None:
    """A framework refuses a key before it uses the card, and argparse leaves with no exception that says why."""

    def refuse(leave: Any, parser: Any, message: str) -> None:
        try:
            leave(parser, message)
        except SystemExit:
            if context.is_child:
                context.end(UnknownSetting(f"{message}. Correct that setting."))
            raise

    context.is_part_of_the_job = True
    wrap(argparse.ArgumentParser, "error", refuse)


def _add_within_the_vocabulary(add: Any, tokenizer: Any, special_tokens_dict: Any, *args: Any, **kwargs: Any) -> Any:
    """A template's special tokens are in the real vocabulary. After the stand-in's, they would have no embedding."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is not None and backend.token_to_id("<0>") is not None:
        values = (value if isinstance(value, (list, tuple)) else [value] for value in special_tokens_dict.values())
        tokens = dict.fromkeys(str(token) for each in values for token in each)
        if missing := [token for token in tokens if backend.token_to_id(token) is None]:
            state = json.loads(backend.to_str())
            vocabulary = state["model"]["vocab"]
            unused = (piece for piece in reversed(list(vocabulary)) if re.fullmatch(r"<\d+>", piece))
            vocabulary.update({token: vocabulary.pop(piece) for token, piece in zip(missing, unused)})
            backend.model = type(backend).from_str(json.dumps(state)).model
    return add(tokenizer, special_tokens_dict, *args, **kwargs)


class _Training:
    """Only the process that trains knows the template and the batch, so the data is written there."""

    def __init__(self, context: Context, framework: Framework) -> None:
        self._context, self._framework, self._folder = context, framework, context.scratch / FOLDER
        self._data: FrameworkData | None = None

    def install(self) -> None:
        for place in self._framework.reads_data:
            wrap_on_import(place, self._read_data)
        wrap_on_import("transformers.trainer:Trainer.train", self._train)

    def _read_data(self, read: Any, /, *args: Any, **kwargs: Any) -> Any:
        assert self._framework.feed
        settings, own = self._context.settings, self._folder / f"{os.getpid()}.jsonl"
        feed = self._framework.feed(inspect.signature(read).bind(*args, **kwargs).arguments)
        self._data = FrameworkData(feed, settings["data"], settings["framework"].get("max_steps", DEFAULT_STEPS))
        self._data.write(own)
        with contextlib.suppress(FileExistsError):  # every rank writes the same rows
            os.link(own, self._folder / DATA)
        return read(*args, **kwargs)

    def _train(self, train: Any, /, *args: Any, **kwargs: Any) -> Any:
        work = self._context.work
        result = train(*args, **kwargs)
        if self._data is not None:
            self._data.check(work)
            work.check_gradients()
            if not work.steps_left_out:  # none is left out before the optimizer has stepped
                work.check_optimizer()
            (self._folder / CHECKED).touch()
        return result
