"""Rows of the case's `data`, in place of a Hub data set."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from typing import Any

from .. import events
from ..protocol import STAND_IN_ROWS, DatasetRequest, StoodIn
from .samples import Sample, samples_by_step

_ROWS_TO_EVALUATE = 64
# The program's tokenizer may not be loaded yet. Each of these is one token in any, and in the stand-in tokenizer.
_WORDS = (" an", " as", " at", " be", " by", " do", " if", " in", " is", " it", " no", " of", " on", " or", " to")
_QUESTIONS = ("instruction", "question", "prompt")


def stand_in(request: DatasetRequest, given: dict[str, Any], columns: Sequence[str], data: Any) -> Any:
    """`given` are the arguments of `load_dataset`. A slice gets a whole split: a part might not fill one batch."""
    import datasets

    def split(name: Any) -> Any:
        is_held_out = any(word in str(name) for word in ("test", "val", "dev")) and "train" not in str(name)
        rows = datasets.Dataset.from_list(_rows(columns, data, _ROWS_TO_EVALUATE if is_held_out else STAND_IN_ROWS))
        return rows.to_iterable_dataset() if given.get("streaming") else rows

    events.emit(StoodIn(request.path, list(columns)))
    wanted = given.get("split")
    if isinstance(wanted, (list, tuple)):
        return [split(name) for name in wanted]
    if wanted is not None and not isinstance(wanted, dict):
        return split(wanted)
    names = wanted or {name: name for name in request.data_files or ("train", "validation", "test")}
    kind = datasets.IterableDatasetDict if given.get("streaming") else datasets.DatasetDict
    return kind({key: split(name) for key, name in names.items()})


def _rows(columns: Sequence[str], data: Any, count: int) -> list[dict[str, Any]]:
    entries = data if isinstance(data, list) else [data]
    most_lengths = max(len(entry["tokens"]) if isinstance(entry["tokens"], list) else 1 for entry in entries)
    samples = itertools.cycle(itertools.chain(*samples_by_step(data, len(entries), most_lengths)))
    chance = random.Random(count)
    return [_row(columns, sample, chance) for sample in itertools.islice(samples, count)]


def _row(columns: Sequence[str], sample: Sample, chance: random.Random) -> dict[str, Any]:
    def words(count: int) -> str:
        return "".join(chance.choices(_WORDS, k=count))

    question, answer = words(sample.prompt_tokens), words(sample.tokens - sample.prompt_tokens)
    values = {
        "messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}],
        "conversations": [{"from": "human", "value": question}, {"from": "gpt", "value": answer}],
        "text": question + answer,
        "input": "",
        **dict.fromkeys(_QUESTIONS, question if len(columns) > 1 else question + answer),
    }
    return {name: values[name] if name in values else words(sample.tokens - sample.prompt_tokens) for name in columns}
